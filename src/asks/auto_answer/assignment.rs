//! An ask as it is put to the Answer Runner's model.

use anyhow::Result;
use strum::VariantArray;

use super::file_tools::FileTool;
use super::{Role, Schema};
use crate::asks::envelope::{self, ErrorCode};
use crate::config::ServerConfig;
use crate::error::UserError;
use crate::store::{Ask, AskContext};
use crate::text::{one_line, without_middle};

const MAX_SUBJECT_BYTES: usize = 40_000;

const BASE_PROMPT: &str = "You answer for a worker that has paused. Reply with one JSON object \
    and nothing else. Put your answer in `answer_json` if the role gives it a schema, and \
    otherwise in `answer_text`, in at most 1,000 characters. Go only by what is given here and by \
    what your tools show, and make nothing up. If that is not enough, reply with only `ask_back`, \
    saying what is missing, and a person will answer.";

/// An ask, with the role and the tools that the model has for it.
pub struct Assignment<'a> {
    pub ask: &'a Ask,
    pub context: AskContext,
    /// Its output schema is the ask's own, if the ask brings one.
    pub role: Role,
    /// The tools that both the role and the envelope allow.
    pub tools: Vec<FileTool>,
}

impl<'a> Assignment<'a> {
    pub fn new(ask: &'a Ask, context: AskContext, server: &ServerConfig) -> Result<Self> {
        let mut role = Role::for_ask(context.role_id.as_deref(), context.ask_type, server)?;
        if let Some(schema) = &context.output_schema {
            role.output_schema = Some(Schema::new(schema.clone()).map_err(anyhow::Error::msg)?);
        }
        let mut tools = FileTool::VARIANTS.to_vec();
        tools.retain(|tool| {
            let name = tool.to_string();
            role.tools.contains(&name) && envelope::allows_tool(&context.context_envelope, &name)
        });
        Ok(Self {
            ask,
            context,
            role,
            tools,
        })
    }

    /// The base, the role, the context and the task. What changes least comes first.
    pub fn prompt(&self) -> String {
        let context = format!("The context: {}", self.context.context_envelope);
        [BASE_PROMPT, &self.role.prompt(), &context, &self.task()].join("\n\n---\n\n")
    }

    fn task(&self) -> String {
        let ask_type = self.context.ask_type;
        let (subject, _) = without_middle(&self.ask.subject.to_string(), MAX_SUBJECT_BYTES);
        let input = match &self.context.input {
            Some(input) => format!("\nIts input: {input}"),
            None => String::new(),
        };
        format!("A {ask_type} ask. The worker waits for {subject}{input}")
    }

    /// Gives the tool of this name, if the model has it and may make that many calls.
    pub fn check_call(&self, name: &str, call_number: u32) -> Result<FileTool, UserError> {
        let Some(tool) = self.tools.iter().find(|tool| tool.to_string() == name) else {
            let problem = format!("it called `{}`, which it does not have", one_line(name, 60));
            return Err(ErrorCode::CapsViolation.error(problem));
        };
        let max_calls = self.role.max_tool_calls;
        if call_number > max_calls {
            let problem = format!("it made more than its {max_calls} tool calls");
            return Err(ErrorCode::CapsViolation.error(problem));
        }
        Ok(*tool)
    }
}
