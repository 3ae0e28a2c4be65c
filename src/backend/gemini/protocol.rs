//! One turn in the Agent Client Protocol, as Gemini speaks it.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::policy;
use crate::backend::json::{call, count, items, refuse, reply, text};
use crate::backend::{
    Access, Cause, Decision, Driver, Event, Failure, SERVER, SessionStart, Turn, TurnContext,
};
use crate::store::Answer;
use crate::types::Usage;

pub struct Gemini {
    access: Access,
    /// The id, from the start if it is resumed.
    session: Option<String>,
    servers: Value,
    /// `None` once it is sent. Until then, any update is history being replayed.
    prompt: Option<String>,
    notes: Vec<String>,
    responses: u64,
    has_responded: bool,
    /// The copies that stand in for files with secrets, for as long as it runs.
    _copies: Option<TempDir>,
}

impl Gemini {
    pub(super) fn new(
        access: Access,
        context: &TurnContext<'_>,
        prompt: String,
        notes: Vec<String>,
        copies: Option<TempDir>,
    ) -> Self {
        let server = |command: &[String]| json!({ "name": SERVER, "command": command[0], "args": command[1..], "env": [] });
        let session = if let SessionStart::Resume(id) = context.opening {
            Some(id.clone())
        } else {
            None
        };
        let servers = context.server.map(server).into_iter().collect();
        Self {
            access,
            session,
            servers,
            prompt: Some(prompt),
            notes,
            responses: 0,
            has_responded: false,
            _copies: copies,
        }
    }

    /// Each answer leads to the next request.
    fn go_on(&mut self, answered: &str, result: &Value) -> Vec<Event> {
        match answered {
            "initialize" => {
                let mut params =
                    json!({ "cwd": self.access.folders[0], "mcpServers": self.servers });
                self.session
                    .iter()
                    .for_each(|id| params["sessionId"] = json!(id));
                vec![Event::Send(call(
                    if self.session.is_some() {
                        "session/load"
                    } else {
                        "session/new"
                    },
                    params,
                ))]
            }
            "session/new" | "session/load" => {
                let id = self
                    .session
                    .get_or_insert_with(|| text(&result["sessionId"]))
                    .clone();
                // Words in front keep a task that begins with `/` or `$` from running as a command.
                let prompt = json!([{ "type": "text", "text": format!("Task:\n{}", self.prompt.take().unwrap_or_default()) }]);
                let request = call(
                    "session/prompt",
                    json!({ "sessionId": id, "prompt": prompt }),
                );
                let notes = self.notes.drain(..).map(Event::Note);
                [Event::Opened { id, cwd: None }, Event::Send(request)]
                    .into_iter()
                    .chain(notes)
                    .collect()
            }
            "session/prompt" => {
                let reason = text(&result["stopReason"]);
                let cut_short =
                    (reason != "end_turn").then(|| format!("gemini stopped early: {reason}"));
                let turn = Turn {
                    was_aborted: reason == "cancelled",
                    cut_short,
                    ..Turn::default()
                };
                vec![
                    Event::Used(self.usage(&result["usage"])),
                    Event::Ended(turn),
                ]
            }
            _ => Vec::new(),
        }
    }

    fn updated(&mut self, update: &Value) -> Vec<Event> {
        let said = text(&update["content"]["text"]);
        match (update["sessionUpdate"].as_str(), update["status"].as_str()) {
            (Some("agent_message_chunk"), _) => {
                // A call of a tool that it lacks gives no update, so only the end of a response tells of that step.
                let is_new =
                    std::mem::take(&mut self.has_responded) || update["_meta"]["reset"] == true;
                let again = is_new.then_some(Event::WentOn);
                again
                    .into_iter()
                    .chain([
                        Event::Typed(said.clone()),
                        Event::Said {
                            message: String::new(),
                            text: said,
                        },
                    ])
                    .collect()
            }
            (Some("agent_thought_chunk"), _) if said.starts_with("[Retry ") => {
                let status = said
                    .split_once("\"code\":")
                    .and_then(|(_, rest)| rest.trim_start().get(..3)?.parse().ok());
                vec![Event::Retrying(
                    status.map_or(Cause::Down, Cause::of_status).because(said),
                )]
            }
            (Some("usage_update"), _) => {
                (self.responses, self.has_responded) = (self.responses + 1, true);
                Vec::new()
            }
            (Some("tool_call"), _) => {
                let (tool, input) = described(update);
                vec![
                    Event::WentOn,
                    Event::Called(crate::types::action(&tool, &input)),
                ]
            }
            (Some("tool_call_update"), Some("completed")) if update["kind"] == "edit" => {
                paths(update)
                    .map(|path| Event::Changed(path.into()))
                    .collect()
            }
            (Some("tool_call_update"), Some("failed"))
                if update["content"].to_string().contains("denied by policy") =>
            {
                let rules = Vec::from_iter(policy::suspects(&self.access));
                let is_ours = name(update) == "run_shell_command" && !rules.is_empty();
                let denied = if is_ours {
                    crate::backend::Denial {
                        action: "a command".into(),
                        rule: Some(rules.join(", or ")),
                    }
                } else {
                    crate::backend::Denial::of(name(update))
                };
                vec![Event::WentOn, Event::Denied(denied)]
            }
            _ => Vec::new(),
        }
    }

    fn asked(&self, request: Value) -> Vec<Event> {
        let call = &request["params"]["toolCall"];
        let permit = match (
            call["_meta"]["gemini-cli"]["mcp"]["server_name"].as_str(),
            &*name(call),
        ) {
            // The server holds the worker to its own tasks and runs.
            (Some(SERVER), _) => Decision::Allow,
            (Some(_), _) => self.access.others,
            (_, "write_file" | "replace") => paths(call)
                .map(|path| self.access.to_edit(Path::new(path)))
                .max()
                .unwrap_or(Decision::Deny),
            (_, "run_shell_command") => self.access.commands,
            (_, "web_fetch" | "google_web_search") => self.access.fetching,
            (_, "enter_plan_mode" | "exit_plan_mode") => Decision::Deny,
            _ => self.access.others,
        };
        let (tool, input) = described(call);
        crate::backend::access::decide(&self.access, self, request, permit, tool, input)
    }

    fn usage(&self, counts: &Value) -> Usage {
        let [input, cached, output, thoughts] = [
            "inputTokens",
            "cachedReadTokens",
            "outputTokens",
            "thoughtTokens",
        ]
        .map(|name| count(&counts[name]));
        Usage {
            requests: self.responses,
            unpriced_requests: self.responses,
            input_tokens: input.saturating_sub(cached),
            output_tokens: output + thoughts,
            cache_read_tokens: cached,
            ..Usage::default()
        }
    }
}

impl Driver for Gemini {
    fn open(&mut self) -> Vec<Value> {
        vec![call(
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": {} }),
        )]
    }

    fn read(&mut self, line: Value) -> Vec<Event> {
        match (line["method"].as_str(), line.get("id"), line.get("error")) {
            (Some("session/request_permission"), ..) => self.asked(line),
            (Some(_), Some(_), _) => vec![Event::Send(refuse(&line))],
            (Some("session/update"), ..) if self.prompt.is_none() => {
                self.updated(&line["params"]["update"])
            }
            (Some(_), ..) => Vec::new(),
            (None, _, Some(error)) => vec![failure(error).into()],
            (None, ..) => self.go_on(&text(&line["id"]), &line["result"]),
        }
    }

    /// With an account login that has lapsed, it would wait for a code.
    fn read_text(&mut self, line: &str) -> Option<Event> {
        line.contains("Please visit the following URL to authorize")
            .then(|| Cause::SignedOut.because("").into())
    }

    fn answer(&self, request: &Value, answer: &Answer) -> Value {
        let option = if *answer == Answer::Allow {
            "proceed_once"
        } else {
            "cancel"
        };
        reply(
            request,
            json!({ "outcome": { "outcome": "selected", "optionId": option } }),
        )
    }
}

/// The tool's name is given only as the start of the call's id.
fn name(call: &Value) -> String {
    let id = text(&call["toolCallId"]);
    id.split_once("__")
        .map_or(&*id, |(name, _)| name)
        .to_owned()
}

fn paths(call: &Value) -> impl Iterator<Item = &str> {
    items(&call["locations"]).filter_map(|place| place["path"].as_str())
}

/// A call's tool and input, as Claude Code would name them.
fn described(call: &Value) -> (String, Value) {
    let (title, shown) = (&call["title"], &call["content"][0]);
    match call["kind"].as_str() {
        Some("execute") => {
            // It is written as `[in sub] (what it is for)`, unless it is the session's own.
            let place = text(&shown["content"]["text"]);
            let folder = place.strip_prefix("[in ").map(|rest| {
                rest.split_once("] (")
                    .map_or(rest.trim_end_matches(']'), |(it, _)| it)
            });
            ("Bash".into(), json!({ "command": title, "folder": folder }))
        }
        Some("edit") => {
            let change =
                similar::TextDiff::from_lines(text(&shown["oldText"]), text(&shown["newText"]));
            (
                "Edit".into(),
                json!({ "file_path": paths(call).next(), "diff": change.unified_diff().to_string() }),
            )
        }
        Some("fetch") => ("WebFetch".into(), json!({ "description": title })),
        _ => (name(call), json!({ "description": title })),
    }
}

fn failure(error: &Value) -> Failure {
    let said = error["data"]["details"]
        .as_str()
        .map_or_else(|| text(&error["message"]), Into::into);
    // The API's own error may come as JSON within the message.
    let inner = serde_json::from_str::<Value>(&said)
        .ok()
        .and_then(|it| it["error"]["message"].as_str().map(Into::into));
    let said: String = inner.unwrap_or(said);
    let cause = match error["code"].as_i64().unwrap_or_default() {
        -32000 => Cause::SignedOut,
        _ if said.contains("Invalid session identifier")
            || said.contains("No previous sessions") =>
        {
            Cause::SessionLost
        }
        400 if said.contains("API key") => Cause::BadLogin,
        429 if said.contains("quota") => Cause::UsageLimit(None),
        // An unknown model comes as 500 too.
        500 if said.contains("not found") => Cause::Other,
        code @ 400.. => Cause::of_status(code.unsigned_abs()),
        _ => Cause::Other,
    };
    cause.because(if cause == Cause::Other {
        format!("gemini: {said}")
    } else {
        said
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_output_is_never_granted_anything() {
        let driver = || Gemini {
            access: crate::backend::access::tests::access("/p".as_ref(), "").unwrap(),
            session: None,
            servers: json!([]),
            prompt: Some("Go.".into()),
            notes: Vec::new(),
            responses: 0,
            has_responded: false,
            _copies: None,
        };
        let edit = json!({ "toolCallId": "replace__1", "kind": "edit", "locations": [{ "path": "a" }], "content": [{ "oldText": "a", "newText": "b" }] });
        let command = json!({ "toolCallId": "run_shell_command__2", "kind": "execute", "title": "ls", "content": [{ "content": { "text": "[in a] (b)" } }] });
        let lines = json!([
            { "id": "session/new", "result": { "sessionId": "s" } },
            { "method": "session/update", "params": { "update": { "sessionUpdate": "agent_thought_chunk", "content": { "text": "[Retry 1] \"code\": 429" } } } },
            { "method": "session/request_permission", "id": 1, "params": { "toolCall": edit } },
            { "method": "session/request_permission", "id": 2, "params": { "toolCall": command } },
            { "id": "session/prompt", "result": { "stopReason": "end_turn", "usage": { "inputTokens": 9, "outputTokens": 7, "thoughtTokens": 1 } } },
            { "id": "session/prompt", "error": { "code": 429, "message": "{\"error\":{\"message\":\"quota\"}}" } },
        ]);
        crate::backend::event::tests::assert_never_grants(driver, &lines, "proceed_once");
    }
}
