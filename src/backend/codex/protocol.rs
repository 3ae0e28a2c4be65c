//! One turn in the JSON-RPC of `codex app-server`.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};

use super::settings;
use super::thread::{self, Setup};
use crate::assets::VERSION;
use crate::backend::json::{call, count, items, refuse, reply, text};
use crate::backend::{Access, Cause, Decision, Denial, Driver, Event, Failure, Turn};
use crate::os::environment;
use crate::store::{Answer, AskKind, Question};
use crate::types::Usage;
use crate::wire::{self};

pub struct Codex {
    setup: Setup,
    access: Access,
    key: Option<String>,
    effort: Option<String>,
    prompt: String,
    users_config: Value,
    thread: Value,
    has_begun: bool,
    /// By item. A request to apply a patch does not say what is in it.
    patches: HashMap<String, Value>,
}

impl Codex {
    pub(super) fn new(
        setup: Setup,
        access: Access,
        key: Option<String>,
        effort: Option<String>,
        prompt: String,
    ) -> Self {
        let (users_config, thread, patches) = Default::default();
        Self {
            setup,
            access,
            key,
            effort,
            prompt,
            users_config,
            thread,
            has_begun: false,
            patches,
        }
    }

    /// Each answer leads to the next request.
    fn go_on(&mut self, answered: &str, mut result: Value) -> Result<Vec<Event>, Failure> {
        let next = match answered {
            "config/read" => {
                self.users_config = wire::take(&mut result, "config");
                let unset = thread::key_variable(&self.users_config)
                    .filter(|name| environment::text(name).is_none());
                if let Some(name) = unset {
                    return Err(Cause::SignedOut
                        .because(format!("its provider needs {name}, which is not set")));
                }
                match self.key.take() {
                    Some(key) => call(
                        "account/login/start",
                        json!({ "type": "apiKey", "apiKey": key }),
                    ),
                    None => call("account/read", json!({})),
                }
            }
            "account/read"
                if result["account"].is_null() && result["requiresOpenaiAuth"] == true =>
            {
                return Err(Cause::SignedOut.because(""));
            }
            "account/read" | "account/login/start" => {
                self.setup.request(&self.access, &self.users_config)
            }
            "thread/start" | "thread/resume" => {
                thread::check(&self.access, &result)?;
                self.thread = result["thread"]["id"].clone();
                let input = json!([{ "type": "text", "text": std::mem::take(&mut self.prompt) }]);
                let turn = call(
                    "turn/start",
                    json!({ "threadId": self.thread, "input": input, "effort": self.effort }),
                );
                let opened = Event::Opened {
                    id: text(&self.thread),
                    cwd: None,
                };
                return Ok([opened, Event::Send(turn)]
                    .into_iter()
                    .chain(self.setup.notes.drain(..).map(Event::Note))
                    .collect());
            }
            _ => return Ok(Vec::new()),
        };
        Ok(vec![Event::Send(next)])
    }

    fn notified(&mut self, method: &str, params: &Value) -> Vec<Event> {
        // Its own subagents report too, each under its thread.
        let (is_own, item) = (params["threadId"] == self.thread, &params["item"]);
        match (method, item["type"].as_str()) {
            ("turn/started", _) => self.has_begun = true,
            ("item/started", Some(kind)) => {
                if kind == "fileChange" {
                    self.patches
                        .insert(text(&item["id"]), item["changes"].clone());
                }
                return action(item).map(Event::Called).into_iter().collect();
            }
            ("item/agentMessage/delta", _) if is_own => {
                return vec![Event::Typed(text(&params["delta"]))];
            }
            ("item/completed", Some("agentMessage")) if is_own => {
                // Each message stands alone, and the last is the answer.
                return vec![
                    Event::Typed("\n".into()),
                    Event::WentOn,
                    Event::Said {
                        message: text(&item["id"]),
                        text: text(&item["text"]),
                    },
                ];
            }
            ("item/completed", Some(_)) if action(item).is_some() => {
                self.patches.remove(&text(&item["id"]));
                let changed = paths(&item["changes"]).filter(|_| item["status"] == "completed");
                return changed
                    .map(|path| Event::Changed(path.into()))
                    .chain(is_own.then_some(Event::WentOn))
                    .collect();
            }
            // On resuming, it repeats the last count of the turn before.
            ("thread/tokenUsage/updated", _) if self.has_begun => {
                return vec![Event::Used(usage(&params["tokenUsage"]["last"]))];
            }
            ("error", _) if is_own && params["willRetry"] == true => {
                return vec![Event::Retrying(failure(&params["error"]))];
            }
            ("serverRequest/resolved", _) => {
                return vec![Event::Withdrew {
                    id: params["requestId"].clone(),
                }];
            }
            ("turn/completed", _) if is_own => {
                let turn = &params["turn"];
                let failure = (turn["status"] == "failed").then(|| failure(&turn["error"]));
                let turn = Turn {
                    failure,
                    was_aborted: turn["status"] == "interrupted",
                    ..Turn::default()
                };
                let added = self
                    .setup
                    .could_add_servers
                    .then(|| settings::set_aside_servers(&self.access.folders[0]));
                return added
                    .flatten()
                    .map(|action| Event::Denied(Denial::of(action)))
                    .into_iter()
                    .chain([Event::Ended(turn)])
                    .collect();
            }
            _ => {}
        }
        Vec::new()
    }

    fn asked(&self, request: Value) -> Vec<Event> {
        let params = &request["params"];
        let (permit, tool, input) = match request["method"].as_str() {
            Some("item/commandExecution/requestApproval") => {
                let input = json!({
                    "command": command(params), "folder": params["cwd"], "network": params["networkApprovalContext"],
                    "sandbox": "off",
                });
                (self.access.commands, "Bash".into(), input)
            }
            Some("item/fileChange/requestApproval") => {
                let changes = self
                    .patches
                    .get(&text(&params["itemId"]))
                    .unwrap_or(&Value::Null);
                let permit = paths(changes)
                    .map(|path| self.access.to_edit(Path::new(path)))
                    .max();
                let diff = items(changes).map(|it| {
                    format!(
                        "{} {}\n{}",
                        text(&it["kind"]["type"]),
                        text(&it["path"]),
                        text(&it["diff"])
                    )
                });
                let input = json!({ "file_path": paths(changes).collect::<Vec<_>>().join(", "), "diff": diff.collect::<String>(),
"paths": Some(paths(changes).collect::<Vec<_>>()).filter(|paths| paths.len() > 1) });
                (permit.unwrap_or(Decision::Deny), "Edit".into(), input)
            }
            Some("item/permissions/requestApproval") => (
                self.access.commands.max(self.access.edits),
                "Sandbox".into(),
                params["permissions"].clone(),
            ),
            Some("mcpServer/elicitation/request")
                if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" =>
            {
                let tool = format!(
                    "mcp__{}__{}",
                    text(&params["serverName"]),
                    text(&params["_meta"]["tool_name"])
                );
                (
                    self.access.others,
                    tool,
                    params["_meta"]["tool_params"].clone(),
                )
            }
            Some("item/tool/requestUserInput") => {
                let questions = items(&params["questions"])
                    .map(Question::from_json)
                    .collect();
                return vec![Event::Asks {
                    request,
                    subject: AskKind::Question { questions },
                }];
            }
            _ => return vec![Event::Send(refuse(&request))],
        };
        crate::backend::access::decide(&self.access, self, request, permit, tool, input)
    }
}

impl Driver for Codex {
    fn open(&mut self) -> Vec<Value> {
        greeting()
            .into_iter()
            .chain([call(
                "config/read",
                json!({ "cwd": self.access.folders[0] }),
            )])
            .collect()
    }

    fn read(&mut self, mut line: Value) -> Vec<Event> {
        match (line["method"].as_str(), line.get("id"), line.get("error")) {
            (Some(_), Some(_), _) => self.asked(line),
            (Some(method), None, _) => self.notified(method, &line["params"]),
            (None, _, Some(error)) => {
                let said = text(&error["message"]);
                let is_lost = line["id"] == "thread/resume" && said.contains("no rollout found");
                vec![
                    if is_lost {
                        Cause::SessionLost
                    } else {
                        Cause::Other
                    }
                    .because(format!("codex: {said}"))
                    .into(),
                ]
            }
            (None, ..) => self
                .go_on(&text(&line["id"]), wire::take(&mut line, "result"))
                .unwrap_or_else(|it| vec![it.into()]),
        }
    }

    /// Where it may not ask, what it refuses shows only in its log.
    fn read_text(&mut self, line: &str) -> Option<Event> {
        let refused = [
            ("patch rejected", "Edit"),
            (
                "you cannot ask for escalated permissions",
                "Bash outside the sandbox",
            ),
        ];
        let (_, action) = refused
            .into_iter()
            .find(|(words, _)| self.access.is_settled() && line.contains(words))?;
        Some(Event::Denied(Denial::of(action.into())))
    }

    fn answer(&self, request: &Value, answer: &Answer) -> Value {
        let (params, is_allowed) = (&request["params"], *answer == Answer::Allow);
        let word = if is_allowed { "accept" } else { "decline" };
        let result = match (request["method"].as_str(), answer) {
            (Some("item/tool/requestUserInput"), Answer::Replies { replies }) => {
                let each = items(&params["questions"]).zip(replies);
                json!({ "answers": each.map(|(it, reply)| (text(&it["id"]), json!({ "answers": [reply] }))).collect::<Value>() })
            }
            (Some("item/tool/requestUserInput"), _) => json!({ "answers": {} }),
            (Some("item/permissions/requestApproval"), _) => {
                json!({ "permissions": if is_allowed { params["permissions"].clone() } else { json!({}) }, "scope": "turn" })
            }
            (Some("mcpServer/elicitation/request"), _) => json!({ "action": word, "content": {} }),
            _ => json!({ "decision": word }),
        };
        reply(request, result)
    }
}

pub fn greeting() -> [Value; 2] {
    let hello = call(
        "initialize",
        json!({ "clientInfo": { "name": "task-relay", "version": VERSION } }),
    );
    [hello, json!({ "jsonrpc": "2.0", "method": "initialized" })]
}

/// `None` for an item that is no tool call.
fn action(item: &Value) -> Option<String> {
    Some(match item["type"].as_str()? {
        "commandExecution" => crate::types::action("Bash", &json!({ "command": command(item) })),
        "fileChange" => crate::types::action(
            "Edit",
            &json!({ "file_path": paths(&item["changes"]).collect::<Vec<_>>().join(", ") }),
        ),
        "mcpToolCall" => crate::types::action(
            &format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"])),
            &item["arguments"],
        ),
        "webSearch" => crate::types::action("WebSearch", item),
        _ => return None,
    })
}

/// Without the `/bin/bash -c` that Codex puts around it. A shell in any other place could be the model's own program.
fn command(item: &Value) -> String {
    const PLACES: [&str; 5] = [
        "/bin",
        "/usr/bin",
        "/usr/local/bin",
        "/opt/homebrew/bin",
        "/run/current-system/sw/bin",
    ];
    let is_shell = |path: &str| {
        path.rsplit_once('/').is_some_and(|(place, name)| {
            PLACES.contains(&place) && ["sh", "bash", "zsh"].contains(&name)
        })
    };
    let whole = text(&item["command"]);
    match shlex::split(&whole).as_deref() {
        Some([shell, flag, script]) if is_shell(shell) && (flag == "-c" || flag == "-lc") => {
            script.clone()
        }
        _ => whole,
    }
}

fn paths(changes: &Value) -> impl Iterator<Item = &str> {
    items(changes)
        .flat_map(|change| [&change["path"], &change["kind"]["move_path"]])
        .filter_map(Value::as_str)
}

fn usage(last: &Value) -> Usage {
    let [input, read, written, output] = [
        "inputTokens",
        "cachedInputTokens",
        "cacheWriteInputTokens",
        "outputTokens",
    ]
    .map(|name| count(&last[name]));
    Usage {
        requests: 1,
        unpriced_requests: 1,
        input_tokens: input.saturating_sub(read + written),
        output_tokens: output,
        cache_read_tokens: read,
        cache_write_tokens: written,
        ..Usage::default()
    }
}

fn failure(error: &Value) -> Failure {
    let kind = &error["codexErrorInfo"];
    let status = kind
        .as_object()
        .and_then(|kind| kind.values().next()?.get("httpStatusCode"));
    let cause = match (kind.as_str(), status) {
        (Some("usageLimitExceeded"), _) => Cause::UsageLimit(None),
        (Some("rateLimitExceeded"), _) => Cause::Throttled,
        (Some("internalServerError" | "serverOverloaded"), _) => Cause::Down,
        (Some("unauthorized"), _) => Cause::BadLogin,
        (_, Some(status)) => status.as_u64().map_or(Cause::Down, Cause::of_status),
        _ => Cause::Other,
    };
    cause.because(
        error["additionalDetails"]
            .as_str()
            .map_or_else(|| text(&error["message"]), Into::into),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shell_of_the_systems_is_left_out_of_a_command() {
        for (shell, is_left_out) in [
            ("/bin/zsh", true),
            ("/usr/bin/bash", true),
            ("/bin/../tmp/sh", false),
            ("./sh", false),
            ("/bin/ssh", false),
        ] {
            assert_eq!(
                command(&json!({ "command": format!("{shell} -c 'ls -a'") })) == "ls -a",
                is_left_out,
                "{shell}"
            );
        }
    }

    #[test]
    fn fuzzed_output_is_never_granted_anything() {
        let driver = || {
            let setup = Setup {
                opening: crate::backend::SessionStart::New,
                model: None,
                server: None,
                may_delegate: false,
                could_add_servers: false,
                hidden: Vec::new(),
                private_files: Vec::new(),
                notes: Vec::new(),
            };
            Codex::new(
                setup,
                crate::backend::access::tests::access("/p".as_ref(), "").unwrap(),
                None,
                None,
                "Go.".into(),
            )
        };
        let profiles = json!({ "a": { "extends": "a", "filesystem": { "/x": "deny", "/y": { "z": "none" } } } });
        let counts = json!({ "inputTokens": 9, "cachedInputTokens": 1, "cacheWriteInputTokens": 1, "outputTokens": 7 });
        let lines = json!([
            { "id": "config/read", "result": { "config": { "default_permissions": "a", "permissions": profiles, "mcp_servers": { "relay": {} } } } },
            { "id": "account/read", "result": { "account": {} } },
            { "id": "thread/start", "result": { "thread": { "id": "t" }, "sandbox": { "type": "readOnly" }, "approvalsReviewer": "user", "activePermissionProfile": { "id": "task-relay-run" } } },
            { "method": "turn/started" },
            { "method": "item/started", "params": { "threadId": "t", "item": { "type": "fileChange", "id": "i", "changes": [{ "path": "a", "diff": "+" }] } } },
            { "method": "item/fileChange/requestApproval", "id": 1, "params": { "itemId": "i" } },
            { "method": "item/commandExecution/requestApproval", "id": 2, "params": { "command": "/bin/sh -c 'ls'" } },
            { "method": "thread/tokenUsage/updated", "params": { "tokenUsage": { "last": counts } } },
            { "method": "turn/completed", "params": { "threadId": "t", "turn": { "status": "failed", "error": { "codexErrorInfo": { "a": { "httpStatusCode": 500 } } } } } },
        ]);
        crate::backend::event::tests::assert_never_grants(driver, &lines, "\"accept\"");
    }
}
