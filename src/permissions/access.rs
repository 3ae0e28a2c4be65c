//! A run's permissions, in terms that a CLI other than `claude` can be held to.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::{ALL_BUILT_IN, Decision, PermissionMode, Permissions, Ruling, ToolCall};
use crate::claude_code::agents::Definition;
use crate::claude_code::rules::{self, Rule};
use crate::claude_code::settings;
use crate::git;
use crate::os::files::resolve_symlinks;

/// What is written under these names is later run, or taken for the user's own settings.
pub const PROTECTED: [&str; 9] = [
    ".agents",
    ".claude",
    ".codex",
    ".gemini",
    ".git",
    ".husky",
    ".mcp.json",
    ".relay",
    ".vscode",
];

const EDITING: [&str; 2] = ["Edit", "Write"];
/// Claude Code's built-in agent types that may not edit.
const READING_AGENTS: [&str; 2] = ["Explore", "Plan"];

/// Where a run works, and as which agent.
pub struct Workplace<'a> {
    /// The folder in which the run was started.
    pub cwd: &'a Path,
    /// The folder that it works in: `cwd`, or a worktree.
    pub folder: &'a Path,
    pub agent: AgentLimits,
}

/// The limits that come with an agent type.
#[derive(Default)]
pub struct AgentLimits {
    tools: Option<Vec<Rule>>,
    denied: Vec<Rule>,
    has_hooks: bool,
}

impl AgentLimits {
    /// `definition` is the file that defines the agent type, if there is one.
    pub fn of(agent_type: &str, definition: Option<&Definition>) -> Self {
        match definition {
            Some(definition) => Self {
                tools: definition.field("tools").map(rules::parse),
                denied: definition
                    .field("disallowedTools")
                    .map_or_default(rules::parse),
                has_hooks: definition.field("hooks").is_some(),
            },
            None if READING_AGENTS.contains(&agent_type) => Self {
                denied: rules::parse("Edit"),
                ..Self::default()
            },
            None => Self::default(),
        }
    }
}

/// What a run may do, by kind of action.
#[derive(Debug)]
pub struct Access {
    /// Edits within `folders`. [`Self::to_edit`] decides for one file.
    pub edits: Decision,
    pub commands: Decision,
    pub fetching: Decision,
    /// The user's MCP servers, and any other tool.
    pub others: Decision,
    pub may_read: bool,
    pub may_search: bool,
    /// Whether a command that is kept to `folders` may write there unasked. Nothing could check
    /// such a command against a rule.
    pub may_write_in_sandbox: bool,
    /// The folders that the run works in. Its own is the first.
    pub folders: Vec<PathBuf>,
    /// The globs of the files that it may not read unasked.
    pub unreadable: Vec<String>,
    /// The patterns of the commands that it may not run.
    pub denied_commands: Vec<String>,
    /// Whether rules or hooks, which only `claude` can apply, made `edits` or `commands` stricter
    /// than the mode says.
    pub rules_tightened_tools: bool,
    /// Whether they took `may_write_in_sandbox` away.
    pub rules_closed_sandbox: bool,
    /// What the caller is told about how the run is held.
    pub note: Option<String>,
    /// The globs of files that a rule on editing is about, each with what the rule decides.
    guarded: Vec<(String, Decision)>,
    /// The policy alone, since the fields above stand for the rest.
    policy: Permissions,
}

impl Access {
    pub fn of(permissions: &Permissions, place: &Workplace<'_>) -> Self {
        let limits = Limits::gather(permissions, place);
        let mode = permissions.effective_mode();
        let edits = limits.by_mode(&EDITING, mode == PermissionMode::AcceptEdits);
        let commands = limits.by_mode(&["Bash"], false);
        let fetching = limits.by_mode(&["WebFetch"], false);
        let others = if limits.withholds_mcp_servers() {
            Decision::Deny
        } else {
            limits.by_mode(&["mcp"], false)
        };

        // A hook or a rule may be about any one call, so no call of its tool can go unasked.
        let tighten = |decision: Decision, is_ruled: bool| {
            if is_ruled {
                decision.max(limits.unless_granted())
            } else {
                decision
            }
        };
        let tightened_edits = tighten(edits, limits.has_hooks);
        let tightened_commands = tighten(commands, limits.is_ruled("Bash"));

        let guarded = limits.guarded();
        let sandbox_by_mode = edits == Decision::Allow && limits.has("Bash");
        let rules_closed_sandbox =
            sandbox_by_mode && (limits.is_ruled("Bash") || !guarded.is_empty());
        let extra_folders = permissions
            .extra_folders
            .iter()
            .map(|extra| resolve_symlinks(&place.folder.join(extra)));
        Self {
            edits: tightened_edits,
            commands: tightened_commands,
            fetching: tighten(fetching, limits.is_ruled("WebFetch")),
            others,
            may_read: limits.has("Read"),
            may_search: limits.has("WebSearch"),
            may_write_in_sandbox: sandbox_by_mode && !rules_closed_sandbox,
            folders: std::iter::once(place.folder.to_owned())
                .chain(extra_folders)
                .collect(),
            unreadable: limits.globs(limits.denied.iter().chain(&limits.asked), &["Read"]),
            denied_commands: limits
                .denied
                .iter()
                .cloned()
                .filter_map(Rule::into_command_pattern)
                .collect(),
            rules_tightened_tools: tightened_edits != edits || tightened_commands != commands,
            rules_closed_sandbox,
            note: None,
            guarded,
            policy: permissions.policy.clone().into(),
        }
    }

    /// Rules on a call. `by_kind` is this access's decision for the call's kind of action.
    pub fn check(&self, call: &ToolCall, by_kind: Decision) -> Ruling<'_> {
        self.policy.check(call, &self.folders[0], by_kind)
    }

    /// The decision on editing one file.
    pub fn to_edit(&self, path: &Path) -> Decision {
        let written = self.folders[0].join(path);
        let real = resolve_symlinks(&written);
        let is_within = self.folders.iter().any(|folder| {
            real.strip_prefix(resolve_symlinks(folder))
                .is_ok_and(|inner| !is_protected(inner))
        });
        let by_place = if is_within {
            self.edits
        } else {
            // Whoever may run any command could write anywhere.
            self.edits.max(self.commands)
        };
        let fits = |glob: &str| {
            let matcher = rules::matcher([glob]);
            matcher(&real) || matcher(&written)
        };
        let guarded = self
            .guarded
            .iter()
            .map(|(glob, decision)| (glob, *decision));
        let unreadable = self.unreadable.iter().map(|glob| (glob, Decision::Deny));
        guarded
            .chain(unreadable)
            .filter(|(glob, _)| fits(glob))
            .map(|(_, decision)| decision)
            .fold(by_place, Decision::max)
    }

    /// Whether a sandbox gives the run all that it may have, so that there is nothing to ask for.
    pub fn is_settled(&self) -> bool {
        self.commands == Decision::Deny
            && (self.edits == Decision::Deny || self.may_write_in_sandbox)
    }
}

fn is_protected(path: &Path) -> bool {
    path.iter()
        .any(|part| PROTECTED.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// Every restriction on a run: from its flags, its agent, the policy and Claude Code's settings.
struct Limits<'a> {
    permissions: &'a Permissions,
    agent_tools: Option<&'a [Rule]>,
    denied: Vec<Rule>,
    asked: Vec<Rule>,
    /// Whether a hook could stop a tool call.
    has_hooks: bool,
    /// The folders from which a rule's relative path is read. A rule about the project holds in
    /// each of its checkouts, from whichever folder the run began.
    anchors: IndexSet<PathBuf>,
}

impl<'a> Limits<'a> {
    fn gather(permissions: &'a Permissions, place: &'a Workplace<'_>) -> Self {
        let mut limits = Self {
            permissions,
            agent_tools: place.agent.tools.as_deref(),
            denied: permissions.denied.clone(),
            asked: permissions.policy.as_claude_rules(Decision::Ask),
            has_hooks: place.agent.has_hooks,
            anchors: IndexSet::from([
                git::project_of(place.cwd),
                place.cwd.to_owned(),
                place.folder.to_owned(),
            ]),
        };
        limits.denied.extend_from_slice(&place.agent.denied);
        limits
            .denied
            .extend(permissions.policy.as_claude_rules(Decision::Deny));
        if permissions.obeys_claude_settings {
            for settings in settings::all(place.cwd) {
                limits.has_hooks |= settings.guards_tools();
                limits
                    .denied
                    .extend(rules::parse_all(&settings.permissions.deny));
                limits
                    .asked
                    .extend(rules::parse_all(&settings.permissions.ask));
            }
        }
        limits
    }

    /// Whether the run has the tool at all.
    fn has(&self, tool: &str) -> bool {
        let is_listed = |rule: &Rule| rule.is_for(tool) || rule.tool == ALL_BUILT_IN;
        let limit = self.permissions.tools.as_ref();
        self.permissions.has_built_in(tool)
            && self
                .agent_tools
                .is_none_or(|list| list.iter().any(is_listed))
            && limit.is_none_or(|tools| tools.allows(tool))
            && !self.is_denied_outright(tool)
    }

    fn is_denied_outright(&self, tool: &str) -> bool {
        self.denied.iter().any(|rule| rule.is_whole(tool))
    }

    /// Whether a hook or a rule may be about some calls of the tool.
    fn is_ruled(&self, tool: &str) -> bool {
        let mut rules = self.denied.iter().chain(&self.asked);
        self.has_hooks || rules.any(|rule| rule.is_for(tool))
    }

    /// Another CLI's MCP tools cannot be told apart, so any list of tools leaves them all out.
    fn withholds_mcp_servers(&self) -> bool {
        self.permissions.is_without_mcp_servers
            || self.permissions.tools.is_some()
            || self.permissions.built_in_tools.is_some()
            || self.agent_tools.is_some()
    }

    /// The decision on what nothing grants.
    fn unless_granted(&self) -> Decision {
        if self.permissions.effective_mode().restricts() {
            Decision::Deny
        } else {
            Decision::Ask
        }
    }

    /// The decision on a kind of action, which any of `tools` can take. A rule that denies the
    /// first of them denies the whole kind.
    fn by_mode(&self, tools: &[&str], is_granted_by_mode: bool) -> Decision {
        if !tools.iter().any(|tool| self.has(tool)) || self.is_denied_outright(tools[0]) {
            return Decision::Deny;
        }
        let allowed = self.permissions.allowed();
        let is_allowed = tools
            .iter()
            .any(|tool| allowed.iter().any(|rule| rule.is_whole(tool)));
        match self.permissions.effective_mode() {
            PermissionMode::Plan => Decision::Deny,
            PermissionMode::BypassPermissions => Decision::Allow,
            _ if is_granted_by_mode || is_allowed => Decision::Allow,
            _ => self.unless_granted(),
        }
    }

    fn guarded(&self) -> Vec<(String, Decision)> {
        let denied = self.globs(&self.denied, &EDITING).into_iter();
        let asked = self.globs(&self.asked, &EDITING).into_iter();
        denied
            .map(|glob| (glob, Decision::Deny))
            .chain(asked.map(|glob| (glob, self.unless_granted())))
            .collect()
    }

    /// The globs of those `rules` that are about one of `tools`.
    fn globs<'r>(&self, rules: impl IntoIterator<Item = &'r Rule>, tools: &[&str]) -> Vec<String> {
        rules
            .into_iter()
            .filter(|rule| tools.iter().any(|tool| rule.is_for(tool)))
            .flat_map(|rule| self.anchors.iter().flat_map(|anchor| rule.globs(anchor)))
            .collect()
    }
}
