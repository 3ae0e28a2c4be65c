//! What a run may do.
//!
//! [`Permissions`] is all that a run has been granted or denied. Three methods decide everything:
//!
//! - [`Permissions::check`] rules on one tool call;
//! - [`Permissions::within`] keeps a run to what the run that started it may do;
//! - [`Permissions::widening`] names what only the person may grant.
//!
//! [`Access`] is the same permissions in terms that a CLI other than `claude` can be held to.

mod access;
mod check;
mod flag;
mod mode;
pub mod policy;
pub mod shell;
#[cfg(test)]
mod tests;
mod tool_call;

use serde::{Deserialize, Serialize};

pub use self::access::{Access, AgentLimits, PROTECTED, Workplace};
pub use self::check::{Decision, Ruling, SERVER, Source};
pub use self::flag::{Arity, Flag};
pub use self::mode::PermissionMode;
use self::policy::Policy;
pub use self::tool_call::ToolCall;
use crate::claude_code::rules::Rule;
use crate::config::Tools;

const READING_TOOLS: [&str; 3] = ["Read", "Glob", "Grep"];
/// The pattern of a rule that is about the run's own folder.
const OWN_FOLDER: &str = "./**";
/// In `--tools`, this stands for all of Claude Code's built-in tools.
const ALL_BUILT_IN: &str = "default";

/// All that a run has been granted or denied.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    /// `None` if the caller chose none. [`Self::effective_mode`] is the one that holds.
    pub mode: Option<PermissionMode>,
    /// Whether the user's config lets the run edit where no mode is chosen.
    pub may_edit: bool,
    /// Whether the run edits its folder unasked, runs commands unasked only in a sandbox, and
    /// leaves committing to relay.
    pub is_confined: bool,
    /// Whether the rules in Claude Code's settings hold on other CLIs too. They do for work that
    /// Claude Code handed on.
    pub obeys_claude_settings: bool,
    /// The limit from relay's config. It covers MCP tools too.
    pub tools: Option<Tools>,
    /// The limit from `--tools`, which covers only Claude Code's built-in tools.
    pub built_in_tools: Option<Vec<String>>,
    /// From `--allowedTools`. An empty list, unlike none, takes back what a session was allowed.
    pub allowed: Option<Vec<Rule>>,
    /// From `--disallowedTools`.
    pub denied: Vec<Rule>,
    /// From `--add-dir`.
    pub extra_folders: Vec<String>,
    /// Whether the user's own MCP servers are left out, as by `--strict-mcp-config`.
    pub is_without_mcp_servers: bool,
    /// From `--settings`: JSON, or the path of a file that holds it.
    pub settings: Option<String>,
    /// Flags that only `claude` understands, and that may grant something.
    pub claude_flags: Vec<Flag>,
    pub policy: Policy,
}

impl From<Policy> for Permissions {
    fn from(policy: Policy) -> Self {
        Self {
            policy,
            ..Self::default()
        }
    }
}

impl Permissions {
    /// The mode that holds, whether or not the caller chose one.
    pub fn effective_mode(&self) -> PermissionMode {
        match self.mode {
            Some(mode) => mode,
            None if self.may_edit || self.is_confined => PermissionMode::AcceptEdits,
            None => PermissionMode::Default,
        }
    }

    /// The rules for what the run may do unasked.
    pub fn allowed(&self) -> &[Rule] {
        self.allowed.as_deref().unwrap_or_default()
    }

    /// The permissions of a run that `parent`'s worker starts: every grant is the parent's, and
    /// the restrictions of both hold.
    #[must_use]
    pub fn within(self, parent: &Self) -> Self {
        let mode = match self.mode {
            Some(own) if !own.grants() => Some(own.min(parent.effective_mode())),
            _ => parent.mode,
        };
        let mut denied = parent.denied.clone();
        for rule in self.denied {
            if !denied.contains(&rule) {
                denied.push(rule);
            }
        }
        Self {
            mode,
            may_edit: self.may_edit && parent.may_edit,
            is_confined: parent.is_confined,
            obeys_claude_settings: self.obeys_claude_settings || parent.obeys_claude_settings,
            tools: Tools::within(parent.tools.as_ref(), self.tools.as_ref()),
            built_in_tools: in_both(self.built_in_tools, parent.built_in_tools.clone()),
            allowed: parent.allowed.clone(),
            denied,
            extra_folders: parent.extra_folders.clone(),
            is_without_mcp_servers: self.is_without_mcp_servers || parent.is_without_mcp_servers,
            settings: parent.settings.clone(),
            claude_flags: parent.claude_flags.clone(),
            policy: self.policy.under(parent.policy.clone()),
        }
    }

    /// The permissions of a session's next run: what `newer` sets takes the place of what the
    /// session had. What was denied stays denied.
    #[must_use]
    pub fn continued_with(mut self, newer: Self) -> Self {
        self.mode = newer.mode.or(self.mode);
        self.is_confined |= newer.is_confined;
        self.obeys_claude_settings |= newer.obeys_claude_settings;
        self.tools = newer.tools.or(self.tools);
        self.built_in_tools = newer.built_in_tools.or(self.built_in_tools);
        self.allowed = newer.allowed.or(self.allowed);
        self.denied.extend(newer.denied);
        if !newer.extra_folders.is_empty() {
            self.extra_folders = newer.extra_folders;
        }
        self.is_without_mcp_servers |= newer.is_without_mcp_servers;
        self.settings = newer.settings.or(self.settings);
        Flag::replace_namesakes(&mut self.claude_flags, newer.claude_flags);
        self
    }

    /// What gives the run more than reading its own folder, as the flags that ask for it.
    pub fn widening(&self) -> Option<String> {
        let mut flags = Vec::new();
        if let Some(mode) = self.mode.filter(|mode| mode.grants()) {
            flags.push(Flag::new("--permission-mode", [mode]));
        }
        if !self.allowed().iter().all(reads_own_folder) {
            flags.push(Flag::new("--allowedTools", self.allowed()));
        }
        if !self.extra_folders.is_empty() {
            flags.push(Flag::new("--add-dir", &self.extra_folders));
        }
        if let Some(settings) = &self.settings {
            flags.push(Flag::new("--settings", [settings]));
        }
        let typed: Vec<_> = flags
            .iter()
            .chain(&self.claude_flags)
            .map(Flag::to_string)
            .collect();
        (!typed.is_empty()).then(|| typed.join(" "))
    }

    /// Keeps `--allowedTools Read,Glob,Grep` to the run's folder. As written, it would open every
    /// file that there is.
    pub fn confine_reading(&mut self) {
        for rule in self.allowed.iter_mut().flatten() {
            if is_reading(rule) && rule.pattern().is_none() {
                *rule = Rule::new(&rule.tool, OWN_FOLDER);
            }
        }
    }

    /// Rewrites each text that the caller typed.
    pub fn rewrite_texts(&mut self, rewrite: &impl Fn(&str) -> String) {
        for rule in self.allowed.iter_mut().flatten().chain(&mut self.denied) {
            *rule = Rule::from(rewrite(&rule.to_string()));
        }
        let values = self
            .claude_flags
            .iter_mut()
            .flat_map(|flag| &mut flag.values);
        let texts = values
            .chain(self.built_in_tools.iter_mut().flatten())
            .chain(&mut self.extra_folders)
            .chain(&mut self.settings);
        for text in texts {
            *text = rewrite(text);
        }
    }

    fn has_built_in(&self, tool: &str) -> bool {
        let limit = self.built_in_tools.as_deref();
        limit.is_none_or(|names| lists(names, tool))
    }
}

fn is_reading(rule: &Rule) -> bool {
    READING_TOOLS.contains(&rule.tool.as_str())
}

fn reads_own_folder(rule: &Rule) -> bool {
    is_reading(rule) && rule.pattern() == Some(OWN_FOLDER)
}

fn lists(names: &[String], tool: &str) -> bool {
    names
        .iter()
        .any(|name| name == tool || name == ALL_BUILT_IN)
}

/// The built-in tools that both limits allow.
fn in_both(own: Option<Vec<String>>, parents: Option<Vec<String>>) -> Option<Vec<String>> {
    let (Some(own), Some(parents)) = (&own, &parents) else {
        return own.or(parents);
    };
    let mut shared: Vec<String> = Vec::new();
    for name in parents.iter().chain(own) {
        if lists(own, name) && lists(parents, name) && !shared.contains(name) {
            shared.push(name.clone());
        }
    }
    Some(shared)
}
