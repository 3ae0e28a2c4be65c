//! The Answer Runner: one of the user's models, which may answer a question and refuse a permission, but grant none.

mod file_tools;
pub(super) mod roles;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexSet;
use serde_json::{Value, json};

use self::file_tools::FileTools;
use self::roles::{Role, Schema};
use super::Triage;
use super::asking::native_inquiry;
use super::envelope::{self, Code};
use crate::config::off::Off;
use crate::config::{Config, ModelRef, ServerConfig};
use crate::gateway::{self, Gateway, GatewayEvent, RouteOptions};
use crate::store::{
    Answer, AnsweredBy, Ask, AskContext, AskKind, AskType, Attestation, Origin, RunEvent, Store,
};
use crate::structured_output::json_in;
use crate::text::{one_line, variant_name, without_middle};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_TOKENS: u32 = 4096;
const MAX_TOOL_CALLS: u32 = 8;
const LONGEST_SUBJECT: usize = 40_000;

const BASE: &str = "You answer for a worker that has paused. Reply with one JSON object and nothing else. Put your answer \
                    in `answer_json` if the role gives it a schema, and otherwise in `answer_text`, in at most 1,000 \
                    characters. Go only by what is given here and by what your tools show, and make nothing up. If that \
                    is not enough, reply with only `ask_back`, saying what is missing, and a person will answer.";

pub enum Reply {
    Answers(Answer, Box<Origin>),
    PassesUp(String),
}

pub struct Runner<'a> {
    pub triage: &'a Triage,
    pub serving: &'a ServerConfig,
    pub config: &'a Config,
    pub chain: Vec<String>,
}

/// One ask, as it is put to the model.
struct Case<'a> {
    ask: &'a Ask,
    inquiry: AskContext,
    role: Role,
    tools: Vec<Value>,
}

impl Runner<'_> {
    pub async fn answer(&self, ask: &Ask) -> Result<Reply> {
        if let Some(off) = Off::at(&self.triage.folder) {
            return Ok(Reply::PassesUp(off.to_string()));
        }
        let inquiry = match &ask.inquiry {
            Some(inquiry) => inquiry.clone(),
            None if matches!(&ask.subject, AskKind::Question { questions } if questions.len() > 1) =>
            {
                return Ok(Reply::PassesUp("it takes one question at a time".into()));
            }
            None => native_inquiry(ask, self.triage)?,
        };
        envelope::check(&inquiry.context_envelope, &inquiry.context_hash)?;
        for name in &self.chain {
            let is_callable = matches!(self.config.choice(name)?, ModelRef::Model(_));
            anyhow::ensure!(
                is_callable,
                "`askAnswer.runner.model` takes only models at endpoints, and `{name}` is none"
            );
        }
        let mut role = Role::load(
            inquiry
                .role_id
                .as_deref()
                .unwrap_or(inquiry.ask_type.usual_role()),
            self.serving,
        )?;
        role.output = inquiry
            .output_schema
            .clone()
            .map(Schema::new)
            .transpose()
            .map_err(|it| anyhow!(it))?
            .or(role.output);
        let is_allowed = |tool: &Value| {
            let (name, caps) = (
                tool["name"].as_str().unwrap_or_default(),
                inquiry.context_envelope.get("tool_caps"),
            );
            role.tool_whitelist.iter().any(|it| it == name)
                && caps.is_none_or(|caps| caps.get(name).is_some())
        };
        let tools = file_tools::tools().into_iter().filter(is_allowed).collect();
        let case = Case {
            ask,
            inquiry,
            role,
            tools,
        };
        crate::os::deadline::timeout(TIME_LIMIT, self.converse(&case))
            .await
            .context("it took over a minute")?
    }

    async fn converse(&self, case: &Case<'_>) -> Result<Reply> {
        let (prompt, shelf) = (
            case.prompt(),
            Arc::new(FileTools::new(self.triage, self.config)),
        );
        let (gateway, answering) = self.gateway(case.ask)?;
        let mut messages = vec![json!({ "role": "user", "content": prompt })];
        let (mut used, mut calls, mut has_read, mut has_been_repaired) =
            (IndexSet::new(), 0, false, false);
        loop {
            let content = self.request(&gateway, case, &messages).await?;
            messages.push(json!({ "role": "assistant", "content": content }));
            let mut results = Vec::new();
            for call in content.iter().filter(|block| block["type"] == "tool_use") {
                let name = call["name"].as_str().unwrap_or_default();
                calls += 1;
                case.check_caps(name, calls)?;
                used.insert(name.to_owned());
                let (shelf, tool, input) =
                    (Arc::clone(&shelf), name.to_owned(), call["input"].clone());
                let outcome =
                    tokio::task::spawn_blocking(move || shelf.use_tool(&tool, &input)).await?;
                has_read |= outcome.is_ok() && name == "read_file";
                let (is_error, text) = (
                    outcome.is_err(),
                    outcome.unwrap_or_else(|error| error.to_string()),
                );
                results.push(
                    json!({ "type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": is_error }),
                );
            }
            if !results.is_empty() {
                messages.push(json!({ "role": "user", "content": results }));
                continue;
            }
            let said: String = content
                .iter()
                .filter_map(|block| block["text"].as_str())
                .collect();
            let (answer, json) = match case.read(&said) {
                Ok(Ok(read)) => read,
                Ok(Err(why)) => return Ok(Reply::PassesUp(one_line(&why, 400))),
                Err(fault) if std::mem::replace(&mut has_been_repaired, true) => {
                    bail!("its reply was faulty twice: {fault}")
                }
                Err(fault) => {
                    messages.push(json!({ "role": "user", "content": format!("That reply is faulty: {fault}. Send it again, mended.") }));
                    continue;
                }
            };
            let is_founded = json
                .as_ref()
                .and_then(|it| shelf.has_all(it))
                .map_or(has_read, |has_all| has_all && calls > 0);
            if case.inquiry.ask_type == AskType::ResourceFetch && !is_founded {
                return Ok(Reply::PassesUp(
                    "its answer is not from files that it has read".into(),
                ));
            }
            let attestation = Attestation {
                context_hash: envelope::hash(&case.inquiry.context_envelope),
                role_id: case.role.id.clone(),
                role_version: case.role.version,
                model: answering.lock().expect("no panic holds this lock").clone(),
                prompt_fingerprint: envelope::sha256(prompt.as_bytes()),
                tools_used: used.into_iter().collect(),
                policy_version: case.inquiry.context_envelope["job_snapshot"]["policy_version"]
                    .as_str()
                    .unwrap_or("1.0")
                    .into(),
            };
            let origin = Origin {
                answer_json: json,
                attestation: Some(attestation),
                ..AnsweredBy::Runner.into()
            };
            return Ok(Reply::Answers(answer, Box::new(origin)));
        }
    }

    /// A gateway that counts what is used, with the name of the model that has answered last.
    fn gateway(&self, ask: &Ask) -> Result<(Arc<Gateway>, Arc<Mutex<String>>)> {
        let (store, run, model) = (
            Mutex::new(Store::open()?),
            ask.run.clone(),
            Arc::new(Mutex::new(String::new())),
        );
        let answering = Arc::clone(&model);
        let gateway = Gateway::observed_by(move |observation| {
            let store = store.lock().expect("no panic holds this lock");
            // A lost count is no reason to leave the worker waiting.
            let _ = match (observation.seen, &run) {
                (GatewayEvent::Used { model, usage }, _) => {
                    answering
                        .lock()
                        .expect("no panic holds this lock")
                        .clone_from(&model);
                    store.add_usage(run.as_ref(), &model, usage)
                }
                (GatewayEvent::Event(event @ RunEvent::FellBack { .. }), Some(run)) => store
                    .add_event(
                        run,
                        &RunEvent::Note {
                            text: format!("the runner: {event}"),
                        },
                    ),
                _ => Ok(()),
            };
        });
        Ok((Arc::new(gateway), model))
    }

    async fn request(
        &self,
        gateway: &Arc<Gateway>,
        case: &Case<'_>,
        messages: &[Value],
    ) -> Result<Vec<Value>> {
        let max_tokens = case.role.limits.max_tokens.unwrap_or(MAX_TOKENS);
        let mut request =
            json!({ "model": self.chain[0], "max_tokens": max_tokens, "messages": messages });
        if !case.tools.is_empty() {
            request["tools"] = json!(case.tools);
        }
        let folder = Some(self.triage.folder.clone());
        let terms = RouteOptions {
            fallbacks: self.chain[1..].to_vec(),
            folder,
            ..RouteOptions::default()
        };
        let caller = gateway::Caller {
            agent: Some(case.ask.id.to_string()),
            terms,
            ..gateway::Caller::default()
        };
        let answer = async {
            gateway
                .accept(request.to_string().into(), caller)?
                .answer(None)
                .await
        };
        let message = serde_json::to_value(
            answer
                .await
                .map_err(|error| anyhow!(error.message))?
                .message,
        )?;
        Ok(message["content"].as_array().cloned().unwrap_or_default())
    }
}

impl Case<'_> {
    /// Base, role, context and task, in that order, so that what changes least comes first.
    fn prompt(&self) -> String {
        let Self { role, inquiry, .. } = self;
        let mut about_role = vec![
            format!(
                "Your role is {}. {}",
                role.id,
                role.purpose.as_deref().unwrap_or_default()
            ),
            role.system.clone(),
        ];
        about_role.extend(role.guardrails.iter().map(|rule| format!("- {rule}")));
        about_role.extend(
            role.output
                .as_ref()
                .map(|it| format!("The schema of `answer_json`: {}", it.json)),
        );
        about_role.extend(role.examples.as_ref().map(|it| format!("Examples: {it}")));
        let context = format!("The context: {}", inquiry.context_envelope);
        let (subject, _) = without_middle(&self.ask.subject.to_string(), LONGEST_SUBJECT);
        let input = inquiry
            .input
            .as_ref()
            .map(|it| format!("\nIts input: {it}"))
            .unwrap_or_default();
        let task = format!(
            "A {} ask. The worker waits for {subject}{input}",
            variant_name(&inquiry.ask_type)
        );
        [BASE, &about_role.join("\n"), &context, &task].join("\n\n---\n\n")
    }

    fn check_caps(&self, tool: &str, calls: u32) -> Result<()> {
        let most = self.role.limits.max_tool_calls.unwrap_or(MAX_TOOL_CALLS);
        if !self.tools.iter().any(|it| it["name"] == tool) {
            bail!(Code::CapsViolation.error(format!(
                "it called `{}`, which it does not have",
                one_line(tool, 60)
            )));
        } else if calls > most {
            bail!(Code::CapsViolation.error(format!("it made more than its {most} tool calls")));
        }
        Ok(())
    }

    /// The outer error is a fault to mend. The inner one is why the ask goes up.
    fn read(&self, said: &str) -> Result<Result<(Answer, Option<Value>), String>, String> {
        let reply = json_in(said).ok_or("there is no JSON object in it")?;
        let field = |name| reply.get(name).filter(|it| !it.is_null() && **it != "");
        let (text, json) = (
            field("answer_text").and_then(Value::as_str),
            field("answer_json"),
        );
        if let Some(why) = field("ask_back") {
            return Ok(Err(why
                .as_str()
                .map_or_else(|| why.to_string(), Into::into)));
        }
        let json = json.or((text.is_none() && self.role.output.is_some()).then_some(&reply));
        if let Some(schema) = &self.role.output {
            schema.check(json.ok_or("`answer_json` is missing")?)?;
        }
        let answer = match &self.ask.subject {
            AskKind::Permission { .. } => match json.filter(|it| it["decision"] == "DENY") {
                Some(verdict) => Answer::Deny {
                    reason: one_line(
                        &format!("Denied by the Answer Runner: {}", verdict["rules"]),
                        600,
                    ),
                },
                None => return Ok(Err("only the user can grant it".into())),
            },
            AskKind::Question { questions } => {
                let answer = json
                    .map(Value::to_string)
                    .or(text.map(Into::into))
                    .ok_or("`answer_text` is missing")?;
                let (chosen, options) = (
                    json.and_then(|it| it["choice"].as_str()).unwrap_or(&answer),
                    &questions[0].options,
                );
                let is_named =
                    |option: &String| option == chosen || option.split(": ").next() == Some(chosen);
                if self.inquiry.ask_type == AskType::Choice
                    && !options.is_empty()
                    && !options.iter().any(is_named)
                {
                    return Err("the answer must be exactly one of the options".into());
                }
                Answer::Replies {
                    replies: vec![answer],
                }
            }
        };
        Ok(Ok((answer, json.cloned())))
    }
}
