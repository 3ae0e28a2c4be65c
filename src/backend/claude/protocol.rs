//! The JSON lines that `claude -p` reads and writes, with its control protocol.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::backend::json::{count, items, text};
use crate::backend::{
    Cause, Driver, Event, Failure, ModelSource, SERVER, Turn, TurnContext, WorkerConfig,
};

use crate::error::UserError;
use crate::permissions::{Decision, Permissions, Source, ToolCall};
use crate::secrets::{self, Findings, Secrets};
use crate::store::{Answer, AskKind, Question};
use crate::types::Usage;
use crate::wire::{self};

pub struct Claude {
    /// Empty when a turn that a hook deferred is taken up again.
    task: String,
    /// What it should say that its model is, while that is one of relay's. The gateway then keeps the record.
    alias: Option<String>,
    permissions: Permissions,
    folder: PathBuf,
    secrets: Arc<Secrets>,
    /// For the caller, once it has started.
    note: Option<String>,
    last_message: String,
    /// Why the last request failed. The result leaves out some of this.
    cause: Option<Cause>,
    /// By the id of each MCP request that is under way, the id of the control request that it came in.
    calls: HashMap<String, Value>,
}

impl Claude {
    pub fn new(launch: &WorkerConfig, context: &TurnContext<'_>, note: Option<String>) -> Self {
        let alias = if let ModelSource::Relayed(model, _) = context.source {
            Some(model.alias())
        } else {
            None
        };
        Self {
            task: context.task.into(),
            alias,
            permissions: launch.permissions.clone(),
            folder: launch.folder().to_owned(),
            secrets: Arc::clone(context.secrets),
            note,
            last_message: String::new(),
            cause: None,
            calls: HashMap::new(),
        }
    }

    fn pass_on(&mut self, request: Value, message: Value) -> Vec<Event> {
        if let (Some(id), Some(_)) = (message.get("id"), message.get("method")) {
            self.calls.insert(id.to_string(), request);
            return vec![Event::ToServer(message)];
        }
        // It waits for a reply even to a notification.
        let receipt = json!({ "mcp_response": { "jsonrpc": "2.0", "id": 0, "result": {} } });
        vec![
            Event::ToServer(message),
            Event::Send(response(&request, &receipt)),
        ]
    }

    fn started(&mut self, line: &Value) -> Event {
        // With `--worktree`, it is known only now.
        self.folder = text(&line["cwd"]).into();
        let model = text(&line["model"]);
        match self.alias.as_ref().filter(|alias| **alias != model) {
            None => Event::Opened {
                id: text(&line["session_id"]),
                cwd: Some(self.folder.clone()),
            },
            Some(alias) => {
                let problem = UserError::new(format!(
                    "Claude Code's settings put {model} in the place of {alias}"
                ));
                Cause::Other
                    .because(problem.hint(format!("add \"{alias}\" to availableModels")))
                    .into()
            }
        }
    }

    fn said(&mut self, message: &Value) -> Option<Event> {
        let mut said: String = items(&message["content"])
            .filter_map(|block| block["text"].as_str())
            .collect();
        if said.is_empty() {
            return None;
        }
        // Each block of a message comes in a line of its own.
        if std::mem::replace(&mut self.last_message, text(&message["id"])) == message["id"] {
            said.insert(0, '\n');
        }
        Some(Event::Said {
            message: self.last_message.clone(),
            text: said,
        })
    }

    /// With no refusal, the call goes on to the usual permission check.
    fn check(&self, request: &Value, tool: &str, input: &Value, cwd: &Value) -> Vec<Event> {
        let mut call = ToolCall::new(tool, input);
        if call.command.is_some() {
            // An earlier command may have changed its folder.
            call.folder = cwd.as_str().map(PathBuf::from);
        }
        // `claude` makes its own check afterwards, so the baseline here objects to nothing.
        let ruling = self.permissions.check(&call, &self.folder, Decision::Allow);
        let mask = || {
            if self.alias.is_some() {
                self.secrets.current_mask()
            } else {
                self.secrets.key_mask().into()
            }
        };
        let objection = if ruling.source == Source::ToolLimit {
            // `--tools` alone would leave the MCP tools.
            Some((
                Decision::Deny,
                "This agent may not use this tool.".to_owned(),
            ))
        } else if let Some(loss) =
            secrets::objection(tool, input, &self.folder, &self.secrets, mask)
        {
            Some((Decision::Deny, loss))
        } else {
            match ruling.decision {
                Decision::Allow => None,
                Decision::Ask => Some((Decision::Ask, ruling.source.to_string())),
                Decision::Deny => Some((Decision::Deny, format!("Denied by {}", ruling.source))),
            }
        };
        let verdict = match objection {
            Some((decision, reason)) => json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": reason,
            } }),
            None => json!({}),
        };
        let denied = ruling
            .policy_rule()
            .filter(|_| ruling.decision == Decision::Deny)
            .map(|rule| crate::backend::Denial {
                action: crate::types::action(tool, input),
                rule: Some(rule.describe()),
            });
        let called = self
            .alias
            .is_none()
            .then(|| Event::Called(crate::types::action(tool, input)));
        [Event::Send(response(request, &verdict))]
            .into_iter()
            .chain(called)
            .chain(denied.map(Event::Denied))
            .collect()
    }

    /// On its own login no gateway masks what it reads, and a file may hold another provider's key.
    fn without_keys(&self, request: &Value, output: &Value) -> Event {
        let (mut hidden, mut findings) = (output.clone(), Findings::default());
        self.secrets.key_mask().hide_in(&mut hidden, &mut findings);
        let updated = json!({ "hookSpecificOutput": { "hookEventName": "PostToolUse", "updatedToolOutput": hidden } });
        Event::Send(response(
            request,
            &if findings.kept_back.is_empty() {
                json!({})
            } else {
                updated
            },
        ))
    }

    fn ended(&self, line: &Value) -> Vec<Event> {
        let structured = line
            .get("structured_output")
            .filter(|it| !it.is_null())
            .map(Value::to_string);
        let result = structured.unwrap_or_else(|| text(&line["result"]));
        // An API failure comes with `subtype: "success"`.
        let failure = (line["is_error"] == true || line["subtype"] != "success").then(|| {
            let said = items(&line["errors"])
                .map(text)
                .chain([result.clone()])
                .collect::<Vec<_>>()
                .join(" ");
            self.cause
                .filter(|_| self.alias.is_none())
                .unwrap_or(Cause::Other)
                .because(said)
        });
        let deferred = line
            .get("deferred_tool_use")
            .filter(|_| line["stop_reason"] == "tool_deferred");
        let turn = Turn {
            result: Some(result),
            failure,
            was_aborted: text(&line["terminal_reason"]).starts_with("aborted"),
            deferred: deferred
                .map(|call| crate::types::action(&text(&call["name"]), &call["input"])),
            cut_short: None,
        };
        let denied = items(&line["permission_denials"]).map(|it| {
            Event::Denied(crate::backend::Denial::of(crate::types::action(
                &text(&it["tool_name"]),
                &it["tool_input"],
            )))
        });
        let used = usage(line)
            .filter(|_| self.alias.is_none())
            .map(Event::Used);
        denied.chain(used).chain([Event::Ended(turn)]).collect()
    }
}

impl Driver for Claude {
    fn open(&mut self) -> Vec<Value> {
        // This has `claude` check each tool call with relay first.
        let mut hooks = json!({ "PreToolUse": [{ "hookCallbackIds": ["relay"] }] });
        if self.alias.is_none() {
            hooks["PostToolUse"] = json!([{ "hookCallbackIds": ["relay-output"] }]);
        }
        let request = json!({ "subtype": "initialize", "hooks": hooks });
        let mut lines =
            vec![json!({ "type": "control_request", "request_id": "relay", "request": request })];
        if !self.task.is_empty() {
            // Without `client_composed`, a leading `/cost` would run as a command, and `@/path` would inline that file.
            let message = json!({ "role": "user", "content": std::mem::take(&mut self.task) });
            lines.push(json!({ "type": "user", "message": message, "client_composed": true }));
        }
        lines
    }

    fn read(&mut self, mut line: Value) -> Vec<Event> {
        let (mut request, is_own) = (
            wire::take(&mut line, "request"),
            line["parent_tool_use_id"].is_null(),
        );
        let (input, message) = (wire::take(&mut request, "input"), &line["message"]);
        let event = match (
            &*text(&line["type"]),
            line["subtype"].as_str().or(request["subtype"].as_str()),
        ) {
            ("system", Some("init")) => {
                return self
                    .note
                    .take()
                    .map(Event::Note)
                    .into_iter()
                    .chain([self.started(&line)])
                    .collect();
            }
            ("system", Some("api_retry")) if self.alias.is_none() => {
                Some(Event::Retrying(setback(&line)))
            }
            ("stream_event", _) if is_own => line["event"]["delta"]["text"]
                .as_str()
                .map(|it| Event::Typed(it.into())),
            // Claude Code words its own errors as messages from this model.
            ("assistant", _) if is_own && message["model"] == "<synthetic>" => {
                self.cause = Some(cause(&line));
                None
            }
            ("assistant", _) if is_own => self.said(message),
            ("user", _)
                if items(&message["content"]).any(|block| block["type"] == "tool_result") =>
            {
                let outcome = &line["tool_use_result"];
                let changed = outcome
                    .get("structuredPatch")
                    .map(|_| Event::Changed(text(&outcome["filePath"])));
                return changed
                    .into_iter()
                    .chain(is_own.then_some(Event::WentOn))
                    .collect();
            }
            ("control_request", Some("can_use_tool")) => Some(Event::Asks {
                request: json!({ "id": line["request_id"], "questions": input["questions"] }),
                subject: subject(text(&request["tool_name"]), input),
            }),
            ("control_request", Some("hook_callback"))
                if input["hook_event_name"] == "PostToolUse" =>
            {
                Some(self.without_keys(&line["request_id"], &input["tool_response"]))
            }
            ("control_request", Some("hook_callback")) => {
                return self.check(
                    &line["request_id"],
                    &text(&input["tool_name"]),
                    &input["tool_input"],
                    &input["cwd"],
                );
            }
            ("control_request", Some("mcp_message")) if request["server_name"] == SERVER => {
                return self.pass_on(
                    line["request_id"].clone(),
                    wire::take(&mut request, "message"),
                );
            }
            ("control_cancel_request", _) => Some(Event::Withdrew {
                id: line["request_id"].clone(),
            }),
            ("result", _) => return self.ended(&line),
            _ => None,
        };
        event.into_iter().collect()
    }

    fn carry(&mut self, message: Value) -> Option<Value> {
        if message.get("method").is_some() {
            let request =
                json!({ "subtype": "mcp_message", "server_name": SERVER, "message": message });
            return Some(
                json!({ "type": "control_request", "request_id": uuid::Uuid::new_v4().to_string(), "request": request }),
            );
        }
        let request = self.calls.remove(&message["id"].to_string())?;
        Some(response(&request, &json!({ "mcp_response": message })))
    }

    fn answer(&self, request: &Value, answer: &Answer) -> Value {
        let decision = match answer {
            Answer::Allow => json!({ "behavior": "allow" }),
            Answer::Deny { reason } => json!({ "behavior": "deny", "message": reason }),
            Answer::Replies { replies } => {
                let questions = &request["questions"];
                let answers: Value = items(questions)
                    .map(|it| text(&it["question"]))
                    .zip(replies.clone())
                    .collect();
                json!({ "behavior": "allow", "updatedInput": { "questions": questions, "answers": answers } })
            }
        };
        response(&request["id"], &decision)
    }
}

fn setback(line: &Value) -> Failure {
    let cause = line["error_status"]
        .as_u64()
        .map_or(Cause::Down, Cause::of_status);
    cause.because(text(&line["error"]).replace('_', " "))
}

fn cause(line: &Value) -> Cause {
    let reset = line["api_error_params"]["rate_limit_info"]["resetsAt"].as_u64();
    let wait = reset
        .and_then(|at| Duration::from_secs(at).checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?));
    match (line["api_error"].as_str(), line["error"].as_str()) {
        (Some("no_credential"), _) => Cause::SignedOut,
        (Some("usage_limit_reached"), _) | (_, Some("billing_error")) => Cause::UsageLimit(wait),
        (_, Some("authentication_failed")) => Cause::BadLogin,
        (_, Some("server_error" | "overloaded")) => Cause::Down,
        _ => Cause::of_status(count(&line["api_error_status"])),
    }
}

/// Of this turn, with its subagents. The cost is by Anthropic's price list, whatever the plan.
fn usage(line: &Value) -> Option<Usage> {
    let models = line["model_usage_since_last_result"]
        .as_object()
        .filter(|models| !models.is_empty())?;
    let each = models.values().map(|used| Usage {
        input_tokens: count(&used["inputTokens"]),
        output_tokens: count(&used["outputTokens"]),
        cache_read_tokens: count(&used["cacheReadInputTokens"]),
        cache_write_tokens: count(&used["cacheCreationInputTokens"]),
        estimated_cost: used["costUSD"].as_f64().unwrap_or_default(),
        ..Usage::default()
    });
    Some(Usage {
        requests: count(&line["num_turns"]),
        ..each.sum()
    })
}

fn subject(tool: String, input: Value) -> AskKind {
    if tool != "AskUserQuestion" {
        return AskKind::Permission { tool, input };
    }
    AskKind::Question {
        questions: items(&input["questions"])
            .map(Question::from_json)
            .collect(),
    }
}

fn response(id: &Value, response: &Value) -> Value {
    json!({ "type": "control_response", "response": { "subtype": "success", "request_id": id, "response": response } })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_output_is_never_granted_anything() {
        let driver = || Claude {
            task: String::new(),
            alias: None,
            permissions: Permissions::default(),
            folder: "/p".into(),
            secrets: Arc::default(),
            note: None,
            last_message: String::new(),
            cause: None,
            calls: HashMap::new(),
        };
        let (input, counts) = (
            json!({ "command": "ls" }),
            json!({ "inputTokens": 9, "outputTokens": 7 }),
        );
        let lines = json!([
            { "type": "system", "subtype": "init", "cwd": "/p", "model": "m", "session_id": "s" },
            { "type": "assistant", "message": { "id": "1", "content": [{ "text": "So." }] } },
            { "type": "control_request", "request_id": 1, "request": { "subtype": "hook_callback", "input": { "tool_name": "Bash", "tool_input": input } } },
            { "type": "control_request", "request_id": 2, "request": { "subtype": "can_use_tool", "tool_name": "Bash", "input": input } },
            { "type": "control_request", "request_id": 3, "request": { "subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": { "questions": [{ "question": "Which?", "options": [{ "label": "A" }] }] } } },
            { "type": "assistant", "message": { "model": "<synthetic>" }, "api_error_params": { "rate_limit_info": { "resetsAt": 1 } } },
            { "type": "result", "subtype": "success", "result": "So.", "model_usage_since_last_result": { "a": counts, "b": counts } },
        ]);
        crate::backend::event::tests::assert_never_grants(driver, &lines, "\"allow\"");
    }
}
