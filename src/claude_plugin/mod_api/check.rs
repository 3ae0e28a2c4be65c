//! Ruling on an inline agent's tool calls.
//!
//! A call is ruled on at `tool.check`, before the person is asked. Another mod can overrule that,
//! and a prompt can change the call, so it may be ruled on again just before it runs.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::limits::{Checker, Limits};
use super::{Answer, internal_error, off_the_runtime, span_for};
use crate::gateway::Gateway;
use crate::permissions::{Decision, Ruling, Source, ToolCall};
use crate::secrets;
use crate::text::one_line;
use crate::types::SessionId;
use crate::wire::ApiError;

/// A tool call, with the limits of the agent that makes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgentToolCall {
    /// `None` for the main conversation.
    agent_id: Option<SessionId>,
    #[serde(default)]
    limits: Limits,
    tool: String,
    #[serde(default)]
    input: Value,
    /// The agent's folder, if the call is one of those that the guard of secrets has to see.
    guard_secrets_in: Option<PathBuf>,
}

/// A verdict as Claude Code's `tool.check` event has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The rule in Claude Code's settings that decided, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    /// Claude Code's other fields, which are passed on unread.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The question at `tool.check`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    #[serde(flatten)]
    call: AgentToolCall,
    /// Claude Code's verdict on the call.
    own: Verdict,
    /// For a search, Claude Code's verdict on reading its folder.
    own_on_folder: Option<Verdict>,
}

/// The answer at `tool.check`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckAnswer {
    /// `None` if Claude Code's verdict on the call stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    /// Whether the policy puts the call to the person.
    is_escalated: bool,
}

/// The question just before a call runs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BeforeRun {
    #[serde(flatten)]
    call: AgentToolCall,
    cwd: PathBuf,
    /// Whether the policy has nothing more to say: there is none, or it allowed this very call.
    is_settled: bool,
    /// Whether Claude Code has raised its prompt for the call.
    has_prompted: bool,
}

/// A call that the mod has refused by the lists that it was sent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Withheld {
    agent_id: SessionId,
    tool: String,
}

pub async fn check(
    State(gateway): State<Arc<Gateway>>,
    Json(question): Json<Check>,
) -> Answer<CheckAnswer> {
    if let Some(objection) = question.call.loss_of_secret(gateway).await? {
        return Ok(Json(CheckAnswer {
            verdict: Some(Verdict::new(Decision::Deny, objection)),
            is_escalated: false,
        }));
    }
    Ok(Json(question.answer()))
}

/// Gives the reason why a call that has been allowed may not run after all, if it may not.
pub async fn before_run(
    State(gateway): State<Arc<Gateway>>,
    Json(question): Json<BeforeRun>,
) -> Answer<Option<String>> {
    let loss = question.call.loss_of_secret(gateway).await?;
    Ok(Json(loss.or_else(|| question.objection())))
}

pub async fn log_withheld(Json(call): Json<Withheld>) -> Json<()> {
    let tool = one_line(&call.tool, 80);
    let source = Source::ToolLimit;
    tracing::info!(session = %call.agent_id, "ruling on {tool}: deny, by {source}");
    Json(())
}

impl Check {
    fn answer(self) -> CheckAnswer {
        let _span = span_for(self.call.agent_id.as_ref()).entered();
        let call = ToolCall::new(&self.call.tool, &self.call.input);
        // A search needs what reading its folder needs, unless a rule is about the tool itself.
        let is_own_final = self.own.decision == Decision::Deny || self.own.rule.is_some();
        let on_folder = self.own_on_folder.filter(|_| !is_own_final);
        let baseline = on_folder.as_ref().unwrap_or(&self.own).as_ruling();

        let checker = Checker::from(self.call.limits);
        let ruling = checker.check(&call, baseline);
        // Where Claude Code denies the call too, the model is given Claude Code's reason.
        let relays_reason =
            reason_for(ruling, &call).filter(|_| baseline.decision != Decision::Deny);
        match relays_reason {
            Some(reason) => CheckAnswer {
                verdict: Some(Verdict::new(ruling.decision, reason)),
                is_escalated: ruling.decision == Decision::Ask,
            },
            None => CheckAnswer {
                verdict: on_folder,
                is_escalated: false,
            },
        }
    }
}

impl BeforeRun {
    fn objection(self) -> Option<String> {
        if self.is_settled {
            return None;
        }
        let _span = span_for(self.call.agent_id.as_ref()).entered();
        // At this point Claude Code (2.1.358) gives the call's paths as the model wrote them.
        let call = ToolCall {
            folder: Some(self.cwd),
            ..ToolCall::new(&self.call.tool, &self.call.input)
        };
        let checker = Checker::from(self.call.limits);
        let ruling = checker.check(&call, Decision::Allow.into());
        let reason = reason_for(ruling, &call)?;
        match ruling.decision {
            Decision::Allow => None,
            Decision::Ask if self.has_prompted => None,
            Decision::Ask => {
                tracing::info!("{call} is not run, since the user was not seen being asked");
                Some(format!(
                    "This was not run, since relay did not see the user being asked. Another mod \
                     may have allowed it. {reason}"
                ))
            }
            Decision::Deny => Some(reason),
        }
    }
}

impl AgentToolCall {
    /// Why the call would lose a secret that the agent was not shown, if it would.
    async fn loss_of_secret(&self, gateway: Arc<Gateway>) -> Result<Option<String>, ApiError> {
        let Some(cwd) = self.guard_secrets_in.clone() else {
            return Ok(None);
        };
        let config = gateway.config().usable().map_err(internal_error)?;
        let tool = self.tool.clone();
        let input = self.input.clone();
        let objection = off_the_runtime(move || {
            let known = gateway.secrets();
            let mask = || known.mask(&config.sent_secrets);
            Ok(secrets::objection(&tool, &input, &cwd, known, mask))
        })
        .await?;
        if objection.is_some() {
            let _span = span_for(self.agent_id.as_ref()).entered();
            let call = ToolCall::new(&self.tool, &self.input);
            tracing::info!("ruling on {call}: deny, since it would lose a hidden secret");
        }
        Ok(objection)
    }
}

impl Verdict {
    fn new(decision: Decision, reason: String) -> Self {
        Self {
            decision,
            reason: Some(reason),
            rule: None,
            rest: Map::new(),
        }
    }

    pub fn as_ruling(&self) -> Ruling<'static> {
        let source = match self.rule {
            Some(_) => Source::ClaudeRule,
            None => Source::Default,
        };
        Ruling {
            decision: self.decision,
            source,
        }
    }
}

/// The words for a ruling that relay made. `None` for one that is Claude Code's own.
fn reason_for(ruling: Ruling<'_>, call: &ToolCall) -> Option<String> {
    match ruling.source {
        Source::Default | Source::ClaudeRule => None,
        Source::ToolLimit => Some(format!(
            "{} is outside this agent's tool limit, so it was not run.",
            call.tool
        )),
        Source::Policy(rule) => {
            let verb = match ruling.decision {
                Decision::Allow => "Allowed",
                Decision::Ask => "Put to you",
                Decision::Deny => "Denied",
            };
            Some(format!("{verb} by {}", rule.describe()))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A question about a call of Grep, by an agent whose policy has one rule about every call.
    fn question(policy: &str, mut more: Value) -> Value {
        let rule = json!({
            "name": "all", "decision": policy, "tools": [], "commands": [], "paths": [],
        });
        let rules = if policy == "none" { vec![] } else { vec![rule] };
        more["limits"] = json!({ "policy": { "rules": { "rules": rules }, "folder": "/" } });
        more["tool"] = json!("mcp__task-relay__Grep");
        more["cwd"] = json!("/");
        more
    }

    fn answer(policy: &str, verdicts: Value) -> CheckAnswer {
        let check: Check = serde_json::from_value(question(policy, verdicts)).unwrap();
        check.answer()
    }

    #[test]
    fn the_policy_lifts_no_denial_and_no_rule_that_asks() {
        let ask_by_rule = json!({ "decision": "ask", "rule": "Read" });
        for (policy, own, expected) in [
            ("allow", json!({ "decision": "deny" }), None),
            ("deny", json!({ "decision": "deny" }), None),
            ("allow", ask_by_rule.clone(), None),
            ("allow", json!({ "decision": "ask" }), Some(Decision::Allow)),
            ("ask", ask_by_rule, Some(Decision::Ask)),
            ("ask", json!({ "decision": "allow" }), Some(Decision::Ask)),
            ("deny", json!({ "decision": "allow" }), Some(Decision::Deny)),
            ("none", json!({ "decision": "ask" }), None),
        ] {
            let answer = answer(policy, json!({ "own": own }));
            let decision = answer.verdict.map(|verdict| verdict.decision);
            assert_eq!(decision, expected, "{policy} {own}");
            assert_eq!(answer.is_escalated, expected == Some(Decision::Ask));
        }
    }

    #[test]
    fn a_search_has_its_folders_verdict_unless_a_rule_names_the_tool() {
        let on_folder = json!({ "decision": "ask", "reason": "Outside.", "setting": "block" });
        for (own, expected) in [
            (json!({ "decision": "allow" }), &on_folder),
            (json!({ "decision": "allow", "rule": "Grep" }), &Value::Null),
            (json!({ "decision": "deny" }), &Value::Null),
        ] {
            let answer = answer("none", json!({ "own": own, "ownOnFolder": on_folder }));
            assert_eq!(&json!(answer.verdict), expected, "{own}");
        }
    }

    #[test]
    fn an_escalated_call_runs_only_after_a_prompt_and_a_denied_one_never() {
        for (policy, has_prompted, is_run) in [
            ("ask", true, true),
            ("ask", false, false),
            ("deny", true, false),
            ("allow", false, true),
            ("none", false, true),
        ] {
            let facts = json!({ "isSettled": false, "hasPrompted": has_prompted });
            let call: BeforeRun = serde_json::from_value(question(policy, facts)).unwrap();
            let objection = call.objection();
            assert_eq!(objection.is_none(), is_run, "{policy} {has_prompted}");
        }
    }
}
