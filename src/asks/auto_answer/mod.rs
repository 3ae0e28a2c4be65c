//! The Answer Runner: one of the user's models, which may answer a question and refuse a
//! permission, but grant none.

mod assignment;
mod file_tools;
mod model_client;
mod reply;
mod roles;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde_json::{Value, json};

use self::assignment::Assignment;
use self::file_tools::{FileTool, FileTools};
use self::model_client::{ModelClient, ToolUse};
use self::reply::Reply;
pub use self::roles::Role;
pub use self::schema::Schema;
use super::triage::SharedStore;
use super::{Triage, envelope};
use crate::config::off::Off;
use crate::config::{Config, ModelRef};
use crate::os::deadline;
use crate::store::{
    Answer, AnsweredBy, Ask, AskContext, AskKind, AskType, Attestation, Origin, Store,
};
use crate::text::one_line;

const TIME_LIMIT: Duration = Duration::from_mins(1);

/// What the Answer Runner makes of an ask.
pub enum Verdict {
    /// No model is named for it, or it has been turned off.
    Off,
    Answered(Answer, Box<Origin>),
    /// It leaves the ask to the caller, for this reason.
    PassedOn(String),
}

/// Puts an ask to the Answer Runner.
pub async fn consult(
    ask: &Ask,
    triage: &Triage,
    config: &Config,
    store: &SharedStore,
) -> Result<Verdict> {
    let chain = config.answer_runner_chain()?;
    if chain.is_empty() {
        return Ok(Verdict::Off);
    }
    if let Some(off) = Off::at(&triage.folder) {
        return Ok(Verdict::PassedOn(off.to_string()));
    }
    let context = match (&ask.context, &ask.subject) {
        (Some(context), _) => context.clone(),
        (None, AskKind::Question { questions }) if questions.len() > 1 => {
            return Ok(Verdict::PassedOn("it takes one question at a time".into()));
        }
        (None, _) => context_of_prompt(&store.lock(), ask, triage, config)?,
    };
    envelope::check_hash(&context.context_envelope, &context.context_hash)?;
    check_chain(chain, config)?;
    let conversation = Conversation {
        assignment: Assignment::new(ask, context, config.server()?)?,
        client: ModelClient::new(ask, chain, &triage.folder, store.clone()),
        file_tools: Arc::new(FileTools::new(triage, config)),
        tools_used: IndexSet::new(),
        tool_calls: 0,
        has_read_a_file: false,
    };
    deadline::timeout(TIME_LIMIT, conversation.run())
        .await
        .context("it took over a minute")?
}

/// A context for a prompt of a worker's CLI, which comes with none.
fn context_of_prompt(
    store: &Store,
    ask: &Ask,
    triage: &Triage,
    config: &Config,
) -> Result<AskContext> {
    let run = ask.run.as_ref().map(|id| store.run(id)).transpose()?;
    let context_envelope = envelope::build(store, run.as_ref(), triage, config.server()?, None)?;
    Ok(AskContext {
        ask_type: match ask.subject {
            AskKind::Permission { .. } => AskType::Approval,
            AskKind::Question { .. } => AskType::Clarification,
        },
        context_hash: envelope::hash(&context_envelope),
        context_envelope,
        ..AskContext::default()
    })
}

fn check_chain(chain: &[String], config: &Config) -> Result<()> {
    for name in chain {
        ensure!(
            matches!(config.model_ref(name)?, ModelRef::Model(_)),
            "`askAnswer.runner.model` takes only models at endpoints, and `{name}` is none"
        );
    }
    Ok(())
}

/// The exchange with the model about one ask.
struct Conversation<'a> {
    assignment: Assignment<'a>,
    client: ModelClient<'a>,
    file_tools: Arc<FileTools>,
    tools_used: IndexSet<FileTool>,
    tool_calls: u32,
    has_read_a_file: bool,
}

impl Conversation<'_> {
    /// Runs the model's tool calls until it replies. A faulty reply gets one repair try.
    async fn run(mut self) -> Result<Verdict> {
        let mut messages = vec![user_message(self.assignment.prompt())];
        let mut has_tried_repair = false;
        loop {
            let response = self.client.send(&self.assignment, &messages).await?;
            messages.push(json!({ "role": "assistant", "content": response.content }));
            if !response.tool_uses.is_empty() {
                let mut results = Vec::new();
                for tool_use in response.tool_uses {
                    results.push(self.call_tool(tool_use).await?);
                }
                messages.push(user_message(results));
                continue;
            }
            match Reply::parse(&response.text, &self.assignment) {
                Ok(Reply::Answer { answer, json }) => return Ok(self.conclude(answer, json)),
                Ok(Reply::PassOn(reason)) => return Ok(Verdict::PassedOn(one_line(&reason, 400))),
                Err(fault) if has_tried_repair => bail!("its reply was faulty twice: {fault}"),
                Err(fault) => {
                    let ask = self.assignment.ask;
                    let run = ask.run.as_ref().map(tracing::field::display);
                    tracing::info!(run, "the runner must mend its reply to {}: {fault}", ask.id);
                    has_tried_repair = true;
                    let request = format!("That reply is faulty: {fault}. Send it again, mended.");
                    messages.push(user_message(request));
                }
            }
        }
    }

    /// Gives the call's `tool_result` block. It fails only if the model has broken its limits.
    async fn call_tool(&mut self, tool_use: ToolUse) -> Result<Value> {
        let ToolUse { id, name, input } = tool_use;
        self.tool_calls += 1;
        let tool = self.assignment.check_call(&name, self.tool_calls)?;
        self.tools_used.insert(tool);
        let file_tools = Arc::clone(&self.file_tools);
        let output = tokio::task::spawn_blocking(move || file_tools.call(tool, &input)).await?;
        let is_error = output.is_err();
        if tool == FileTool::ReadFile && !is_error {
            self.has_read_a_file = true;
        }
        Ok(json!({
            "type": "tool_result",
            "tool_use_id": id,
            "content": output.unwrap_or_else(|error| error.to_string()),
            "is_error": is_error,
        }))
    }

    fn conclude(&self, answer: Answer, json: Option<Value>) -> Verdict {
        let is_fetch = self.assignment.context.ask_type == AskType::ResourceFetch;
        if is_fetch && !self.is_based_on_files(json.as_ref()) {
            return Verdict::PassedOn("its answer is not from files that it has read".into());
        }
        let origin = Origin {
            answer_json: json,
            attestation: Some(self.attestation()),
            ..AnsweredBy::Runner.into()
        };
        Verdict::Answered(answer, Box::new(origin))
    }

    /// An answer that lists files must list real ones, after a search or a read. Any other answer
    /// must come after a read.
    fn is_based_on_files(&self, json: Option<&Value>) -> bool {
        let paths = json.map_or_default(reply::listed_paths);
        if paths.is_empty() {
            return self.has_read_a_file;
        }
        self.tool_calls > 0 && paths.iter().all(|path| self.file_tools.can_read(path))
    }

    fn attestation(&self) -> Attestation {
        let Assignment { context, role, .. } = &self.assignment;
        Attestation {
            context_hash: envelope::hash(&context.context_envelope),
            role_id: role.id.clone(),
            role_version: role.version,
            model: self.client.last_model(),
            prompt_fingerprint: envelope::sha256(self.assignment.prompt().as_bytes()),
            tools_used: self.tools_used.iter().map(ToString::to_string).collect(),
            policy_version: envelope::policy_version(&context.context_envelope).into(),
        }
    }
}

fn user_message(content: impl Into<Value>) -> Value {
    json!({ "role": "user", "content": content.into() })
}
