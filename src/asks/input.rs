//! What an asker writes, with the `ask` tool or `relay ask`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::envelope::{self, ErrorCode};
use crate::error::UserError;
use crate::store::{AskKind, AskType, Question};

/// The input of the `ask` tool. Every worker pays for the doc comments of its fields.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskInput {
    pub prompt: String,
    pub ask_type: Option<AskType>,
    /// For CHOICE
    pub options: Option<Vec<String>>,
    /// The shell command to be approved
    pub command: Option<String>,
    /// The file to be edited or fetched
    pub path: Option<String>,
    pub role_id: Option<String>,
    /// For the role
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    pub input: Option<Value>,
    // The rest is for programs.
    #[schemars(skip)]
    pub output_schema: Option<Value>,
    #[schemars(skip)]
    pub allowed_tools: Option<Vec<String>>,
    #[schemars(skip)]
    pub timeout_s: Option<u64>,
    #[schemars(skip)]
    pub context_envelope: Option<Value>,
    #[schemars(skip)]
    pub context_hash: Option<String>,
}

impl AskInput {
    /// The type that is written, else the one that the other fields imply.
    pub(super) fn ask_type(&self) -> AskType {
        let has_options = self.options.as_ref().is_some_and(|all| !all.is_empty());
        match self.ask_type {
            Some(written) => written,
            None if has_options => AskType::Choice,
            None if self.command().is_some() => AskType::Approval,
            None => AskType::Clarification,
        }
    }

    /// Some models fill each field that they do not use with an empty text.
    fn command(&self) -> Option<&str> {
        self.command.as_deref().filter(|text| !text.is_empty())
    }

    fn path(&self) -> Option<&str> {
        self.path.as_deref().filter(|text| !text.is_empty())
    }

    pub(super) fn subject(&self) -> Result<AskKind, UserError> {
        let prompt = self.prompt.trim();
        if prompt.is_empty() {
            return Err(UserError::new("the ask is empty").hint("write what you need to know"));
        }
        Ok(match self.ask_type() {
            AskType::PolicyDecision | AskType::Approval => self.as_permission(prompt),
            AskType::Clarification | AskType::Choice | AskType::ResourceFetch => {
                self.as_question(prompt)
            }
        })
    }

    /// The tool call that the policy is to rule on.
    fn as_permission(&self, reason: &str) -> AskKind {
        let (tool, input) = match (self.command(), self.path()) {
            (Some(command), _) => ("Bash", json!({ "command": command, "reason": reason })),
            (None, Some(path)) => ("Edit", json!({ "file_path": path, "reason": reason })),
            (None, None) => ("Approval", json!({ "description": reason })),
        };
        AskKind::Permission {
            tool: tool.into(),
            input,
        }
    }

    fn as_question(&self, prompt: &str) -> AskKind {
        let question = match self.path() {
            Some(path) => format!("{prompt} ({path})"),
            None => prompt.to_owned(),
        };
        let options = self.options.clone().unwrap_or_default();
        AskKind::Question {
            questions: vec![Question { question, options }],
        }
    }

    /// The asker's own envelope if it brings one, else the one that relay has `built`.
    pub(super) fn envelope(&self, mut built: Value) -> Result<Value, UserError> {
        match (&self.context_envelope, &self.context_hash) {
            (None, None) => {
                if let Some(tools) = &self.allowed_tools {
                    envelope::limit_tools(&mut built, tools);
                }
                Ok(built)
            }
            (Some(own @ Value::Object(_)), _) => {
                self.check_own_envelope(own)?;
                Ok(own.clone())
            }
            _ => Err(ErrorCode::NoContextEnvelope
                .error("there is no envelope to go with the hash")
                .hint("give both, or neither")),
        }
    }

    fn check_own_envelope(&self, own: &Value) -> Result<(), UserError> {
        if let Some(claimed) = &self.context_hash {
            envelope::check_hash(own, claimed)?;
        }
        for tool in self.allowed_tools.iter().flatten() {
            if !envelope::allows_tool(own, tool) {
                let problem = format!("`{tool}` is not among the envelope's `tool_caps`");
                return Err(ErrorCode::CapsViolation.error(problem));
            }
        }
        Ok(())
    }
}
