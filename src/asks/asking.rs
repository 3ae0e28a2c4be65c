//! Making an ask on purpose, with the `ask` tool or `relay ask`, and reading what came of it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Triage;
use super::auto_answer::roles::{Role, Schema};
use super::envelope::{self, Code};
use crate::config::{Config, ServerConfig};
use crate::error::UserError;
use crate::os::environment;
use crate::permissions::Decision;
use crate::secrets;
use crate::store::{
    Answer, AnsweredBy, Ask, AskContext, AskKind, AskType, NewAsk, Origin, Question, Run, Store,
    Time,
};
use crate::types::AskId;

const LONGEST_ASK: usize = 64_000;
const MAX_ASKS: usize = 50;

// The input of the `ask` tool, so every doc comment here costs each worker tokens.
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

/// Whoever asks: a run's worker, or a script or session with no run.
pub struct Asker<'a> {
    pub run: Option<&'a Run>,
    pub project: &'a Path,
    pub triage: &'a Triage,
    pub config: &'a Config,
}

impl Asker<'_> {
    /// Records the ask. If the same one has an answer still to come or to be collected, gives that one instead.
    pub fn pose(&self, store: &Store, query: AskInput) -> Result<Ask> {
        let written = serde_json::to_string(&query)?;
        if written.len() > LONGEST_ASK {
            bail!(
                UserError::new("the ask is over the limit of 64 KB")
                    .hint("name the files that hold the rest")
            );
        }
        let mask = secrets::mask_for_keys(self.config);
        let mut query: AskInput = serde_json::from_str(&mask.redact(&written))?;
        let ask_type = query.ask_type();
        self.check_role(&query, ask_type)?;
        let built = envelope::build(
            store,
            self.run,
            &self.triage.folder,
            &self.triage.permissions.policy,
            query.role_id.as_deref(),
        )?;
        let context_envelope =
            query.take_envelope(serde_json::from_str(&mask.redact(&built.to_string()))?)?;
        let (subject, time_limit) = (
            query.subject(ask_type)?,
            query
                .timeout_s
                .map_or(self.config.ask_timeout, Duration::from_secs),
        );
        let inquiry = AskContext {
            ask_type,
            job_id: environment::text("TASK_RELAY_JOB_ID"),
            step_id: environment::text("TASK_RELAY_STEP_ID"),
            role_id: query.role_id,
            input: query.input,
            output_schema: query.output_schema,
            context_hash: envelope::hash(&context_envelope),
            context_envelope,
        };
        let run = self.run.map(|run| &run.id);
        let is_denied = self
            .triage
            .rule_for(&subject)
            .is_some_and(|rule| rule.decision == Decision::Deny);
        let is_fresh = |it: &Ask| !is_denied && Time::now() < it.expires_at;
        store.atomically(|| {
            let is_same = |it: &Ask| {
                it.run.as_ref() == run
                    && it.subject == subject
                    && it.inquiry.as_ref() == Some(&inquiry)
            };
            if let Some(earlier) = store
                .uncollected_asks(self.project)?
                .into_iter()
                .filter(is_fresh)
                .find(is_same)
            {
                return Ok(earlier);
            }
            let so_far = run.map_or_else(
                || store.open_asks(Some(self.project)),
                |run| store.asks(run),
            )?;
            if so_far.iter().filter(|it| it.inquiry.is_some()).count() >= MAX_ASKS {
                bail!(
                    UserError::new(format!(
                        "there have been {MAX_ASKS} asks, which is the limit"
                    ))
                    .hint("go on by your own judgement, and say so in your report")
                );
            }
            let time_limit = time_limit.min(Duration::from_secs(7 * 24 * 60 * 60));
            store.add_ask(&NewAsk {
                run,
                project: self.project,
                subject: &subject,
                inquiry: Some(&inquiry),
                time_limit,
            })
        })
    }

    /// So that a mistake comes back to whoever made it, and does not wait for a person.
    fn check_role(&self, query: &AskInput, ask_type: AskType) -> Result<()> {
        query
            .output_schema
            .clone()
            .map(Schema::new)
            .transpose()
            .map_err(|it| UserError::new(format!("`output_schema`: {it}")))?;
        if query.role_id.is_some() || query.input.is_some() {
            let role = Role::load(
                query.role_id.as_deref().unwrap_or(ask_type.usual_role()),
                &ServerConfig::load()?,
            )?;
            if let Some((schema, input)) = role.input.as_ref().zip(query.input.as_ref()) {
                let hint = format!("its schema is {}", schema.json);
                schema.check(input).map_err(|it| {
                    UserError::new(format!("`input` does not fit {}: {it}", role.id)).hint(hint)
                })?;
            }
        }
        Ok(())
    }
}

impl AskInput {
    fn ask_type(&self) -> AskType {
        self.ask_type.unwrap_or(match self {
            Self {
                options: Some(options),
                ..
            } if !options.is_empty() => AskType::Choice,
            Self {
                command: Some(command),
                ..
            } if !command.is_empty() => AskType::Approval,
            _ => AskType::Clarification,
        })
    }

    fn subject(&self, ask_type: AskType) -> Result<AskKind, UserError> {
        let [command, path] =
            [&self.command, &self.path].map(|it| it.as_deref().filter(|it| !it.is_empty()));
        let (reason, options) = (self.prompt.trim(), self.options.clone().unwrap_or_default());
        let permission = |tool: &str, input| AskKind::Permission {
            tool: tool.into(),
            input,
        };
        Ok(match (ask_type, command, path) {
            _ if reason.is_empty() => {
                return Err(UserError::new("the ask is empty").hint("write what you need to know"));
            }
            (AskType::PolicyDecision | AskType::Approval, Some(command), _) => {
                permission("Bash", json!({ "command": command, "reason": reason }))
            }
            (AskType::PolicyDecision | AskType::Approval, _, Some(path)) => {
                permission("Edit", json!({ "file_path": path, "reason": reason }))
            }
            (AskType::PolicyDecision | AskType::Approval, ..) => {
                permission("Approval", json!({ "description": reason }))
            }
            (_, _, path) => {
                let question =
                    path.map_or_else(|| reason.to_owned(), |path| format!("{reason} ({path})"));
                AskKind::Question {
                    questions: vec![Question { question, options }],
                }
            }
        })
    }

    /// Its own if it brings one, else the one that relay has `built`.
    fn take_envelope(&mut self, mut built: Value) -> Result<Value, UserError> {
        let tools = self.allowed_tools.take();
        match (self.context_envelope.take(), &self.context_hash) {
            (None, None) => {
                tools.inspect(|tools| {
                    built["tool_caps"] = tools.iter().map(|tool| (tool, json!({}))).collect()
                });
                Ok(built)
            }
            (Some(own @ Value::Object(_)), claimed) => {
                claimed
                    .iter()
                    .try_for_each(|claimed| envelope::check(&own, claimed))?;
                match tools.into_iter().flatten().find(|tool| {
                    own.get("tool_caps")
                        .is_some_and(|caps| caps.get(tool).is_none())
                }) {
                    Some(tool) => Err(Code::CapsViolation
                        .error(format!("`{tool}` is not among the envelope's `tool_caps`"))),
                    None => Ok(own),
                }
            }
            _ => Err(Code::NoContextEnvelope
                .error("there is no envelope to go with the hash")
                .hint("give both, or neither")),
        }
    }
}

/// For an ask that a worker's CLI has made in its own way.
pub(super) fn native_inquiry(ask: &Ask, triage: &Triage) -> Result<AskContext> {
    let store = Store::open()?;
    let run = ask.run.as_ref().map(|id| store.run(id)).transpose()?;
    let context_envelope = envelope::build(
        &store,
        run.as_ref(),
        &triage.folder,
        &triage.permissions.policy,
        None,
    )?;
    let ask_type = if let AskKind::Permission { .. } = ask.subject {
        AskType::Approval
    } else {
        AskType::Clarification
    };
    Ok(AskContext {
        ask_type,
        context_hash: envelope::hash(&context_envelope),
        context_envelope,
        ..AskContext::default()
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Pending,
    Answered,
    Rejected,
    Timeout,
}

/// What the asker is given.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub ask_id: AskId,
    pub status: Status,
    pub answer_text: String,
    #[serde(flatten)]
    pub origin: Option<Origin>,
    /// Why it went up the ladder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

impl Outcome {
    /// Checks that an answer is to the context that was `posed`, and marks it as collected.
    pub fn collect(store: &Store, posed: &Ask) -> Result<Self> {
        let Ask {
            id,
            answer,
            origin,
            remark,
            ..
        } = store.ask(&posed.id)?;
        if let Some((attestation, inquiry)) = origin
            .as_ref()
            .and_then(|it| it.attestation.as_ref())
            .zip(posed.inquiry.as_ref())
        {
            envelope::check(&inquiry.context_envelope, &attestation.context_hash)?;
        }
        let (status, answer_text) = match answer {
            None => (
                Status::Pending,
                "Nobody has answered yet. Ask the same again to go on waiting.".into(),
            ),
            Some(Answer::Allow) => (Status::Answered, "ALLOW".into()),
            Some(Answer::Replies { replies }) => (Status::Answered, replies.join("\n")),
            Some(Answer::Deny { reason })
                if origin
                    .as_ref()
                    .is_some_and(|it| it.answered_by == AnsweredBy::Nobody) =>
            {
                (Status::Timeout, reason)
            }
            Some(Answer::Deny { reason }) => (Status::Rejected, reason),
        };
        if status != Status::Pending {
            store.mark_collected(&id)?;
        }
        Ok(Self {
            ask_id: id,
            status,
            answer_text,
            origin,
            remark,
        })
    }

    pub fn is_answered(&self) -> bool {
        self.status == Status::Answered
    }
}
