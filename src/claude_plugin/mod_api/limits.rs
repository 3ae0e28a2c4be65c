//! What an inline agent is held to.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::claude_code::{rules, settings};
use crate::config::{Config, Model, NATIVE, Tools};
use crate::os::process;
use crate::permissions::policy::Policy;
use crate::permissions::{Permissions, Ruling, ToolCall};
use crate::routing::{self, Call, Found, RouteOptions};
use crate::secrets::MARKER;
use crate::types::{SEARCH_PREFIX, SessionId};

const SEARCH_TOOLS: [&str; 2] = ["Glob", "Grep"];
/// Only Anthropic's servers can run these.
const CLAUDE_ONLY_TOOLS: &[&str] = &["WebSearch"];
/// A call of one of these can lose a secret even if it does not hold the marker.
const OVERWRITING_TOOLS: &[&str] = &["Write"];

/// The Claude Code session that an agent is in.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(rename = "sessionId")]
    pub id: SessionId,
    /// The agent's working folder.
    pub cwd: PathBuf,
    /// The main conversation's model.
    #[serde(rename = "sessionModel")]
    pub model: String,
    /// The rules in the session's settings, which include those of `--settings`.
    #[serde(default)]
    permissions: settings::Permissions,
}

/// The limits on an agent's tool calls, which hold for its own subagents too.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Tools>,
    /// `None` if there are no rules, which spares each call a question to relay.
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<PolicyInFolder>,
}

/// A policy, with the folder that its relative paths start from.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct PolicyInFolder {
    rules: Policy,
    folder: PathBuf,
}

/// An agent's limits, ready to rule on its calls.
pub struct Checker {
    permissions: Permissions,
    folder: PathBuf,
}

/// An agent's limits, with the lists by which the mod holds it to them without asking each time.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Guards {
    limits: Limits,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_tools: Option<ToolNames>,
    /// Those of the mod's search tools that the agent is given.
    search_tools: Vec<String>,
    claude_only_tools: &'static [&'static str],
    secret_guard: SecretGuard,
}

/// A tool limit, as whole names and as the starts of names.
#[derive(Debug, Serialize)]
struct ToolNames {
    names: Vec<String>,
    prefixes: Vec<String>,
}

/// The calls of a relayed agent that relay has to see, in case they lose a secret.
#[derive(Debug, Serialize)]
struct SecretGuard {
    tools: &'static [&'static str],
    marker: &'static str,
}

/// What holds for the model requests of a relayed agent.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestOptions {
    route: RouteOptions,
    /// The Claude model to go on with, if the agent's chain has `native`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native_model: Option<String>,
}

impl Limits {
    /// Adds the policy that holds in the agent's folder. The gateway is to keep back the files
    /// that it or Claude Code's rules keep from being read, so those rules go into `requests`.
    pub fn load_policy(&mut self, session: &Session, requests: &mut RequestOptions) -> Result<()> {
        let policy = Policy::load(&session.cwd)?;
        let mut claude_rules = session.permissions.clone();
        // A mod is not told of `--disallowedTools`.
        let in_arguments = rules::denied_by_arguments(process::parent_arguments());
        claude_rules.deny.extend(in_arguments);
        requests.route.read_rules = policy.read_rules(&session.cwd, claude_rules);
        self.policy = PolicyInFolder::unless_empty(policy, &session.cwd);
        Ok(())
    }

    /// Adds the limits of the agent's parent, which could otherwise get round them through a
    /// subagent on Claude.
    pub fn within(self, parent: Self) -> Self {
        let tools = Tools::within(self.tools.as_ref(), parent.tools.as_ref());
        let policy = match (self.policy, parent.policy) {
            (Some(own), Some(parents)) => Some(PolicyInFolder {
                rules: own.rules.under(parents.rules),
                folder: own.folder,
            }),
            (own, parents) => own.or(parents),
        };
        Self {
            tools: tools.map(Tools::with_essentials),
            policy,
        }
    }
}

impl PolicyInFolder {
    fn unless_empty(rules: Policy, folder: &Path) -> Option<Self> {
        (!rules.is_empty()).then(|| Self {
            rules,
            folder: folder.to_owned(),
        })
    }
}

impl From<Limits> for Checker {
    fn from(limits: Limits) -> Self {
        let (policy, folder) = limits
            .policy
            .map_or_default(|policy| (policy.rules, policy.folder));
        let permissions = Permissions {
            tools: limits.tools,
            ..Permissions::from(policy)
        };
        Self {
            permissions,
            folder,
        }
    }
}

impl Checker {
    /// Rules on a call, and logs the ruling. `baseline` is what Claude Code would do.
    pub fn check<'a>(&'a self, call: &ToolCall, baseline: Ruling<'a>) -> Ruling<'a> {
        self.permissions.check(call, &self.folder, baseline)
    }
}

impl From<Limits> for Guards {
    fn from(limits: Limits) -> Self {
        let names = limits.tools.as_ref().map(Tools::names);
        let allowed_tools = names.map(|names| ToolNames {
            names: names.to_vec(),
            // An MCP server's name stands for its tools.
            prefixes: names.iter().map(|name| format!("{name}__")).collect(),
        });
        let search_tools = names
            .unwrap_or_default()
            .iter()
            .filter(|name| SEARCH_TOOLS.contains(&name.as_str()))
            .map(|name| format!("{SEARCH_PREFIX}{name}"))
            .collect();
        Self {
            limits,
            allowed_tools,
            search_tools,
            claude_only_tools: CLAUDE_ONLY_TOOLS,
            secret_guard: SecretGuard {
                tools: OVERWRITING_TOOLS,
                marker: MARKER,
            },
        }
    }
}

impl RequestOptions {
    /// `claude_model` is from [`claude_model_of`].
    pub fn new(found: &Found, claude_model: Option<&str>, session: &Session) -> Self {
        let route = found.options();
        let has_native = route.fallbacks.iter().any(|name| name == NATIVE);
        let native_model = claude_model
            .filter(|model| *model != "inherit" && Model::name_in(model).is_none())
            .unwrap_or(&session.model);
        Self {
            route,
            native_model: has_native.then(|| native_model.to_owned()),
        }
    }
}

/// The Claude model that the call or the agent's file asks for, if either does.
pub fn claude_model_of(call: &Call, found: &Found, config: &Config) -> Option<String> {
    if call.model.is_some() {
        return call.model.clone();
    }
    let in_file = found.definition.as_ref()?.model()?;
    (!routing::is_relays_model(in_file, Some(config))).then(|| in_file.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_mods_lists_allow_what_the_tool_limit_allows() {
        let tools: Tools = serde_json::from_value(json!(["Read", "Grep", "mcp__git"])).unwrap();
        let guards = Guards::from(Limits {
            tools: Some(tools.clone()),
            policy: None,
        });

        assert_eq!(guards.search_tools, ["mcp__task-relay__Grep"]);
        let ToolNames { names, prefixes } = guards.allowed_tools.unwrap();
        for tool in ["Read", "ReadMcp", "Bash", "mcp__git__log", "mcp__github__x"] {
            let is_listed = names.iter().any(|name| name == tool)
                || prefixes.iter().any(|prefix| tool.starts_with(prefix));
            assert_eq!(is_listed, tools.allows(tool), "{tool}");
        }
    }
}
