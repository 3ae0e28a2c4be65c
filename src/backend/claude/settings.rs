//! The `--settings` of `claude -p`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use crate::assets::PLUGIN;
use crate::backend::WorkerConfig;
use crate::claude_code::settings::{self, Permissions};
use crate::claude_code::{self, plugins, rules};
use crate::git;
use crate::os::sandbox;
use crate::permissions::{PermissionMode, SERVER};

/// A worker's settings, with the permission mode that goes with them.
pub struct WorkerSettings {
    pub json: Value,
    pub mode: PermissionMode,
    /// What the caller is told if the worker should have a sandbox and has none.
    pub note: Option<String>,
}

impl WorkerSettings {
    /// The caller's `--settings` with relay's over them, since `claude` heeds only one such flag.
    pub fn new(
        worker: &WorkerConfig,
        withheld_keys: &[String],
        tuning: &BTreeMap<&str, String>,
    ) -> Result<Self> {
        let mut own = Self {
            json: worker.given_settings()?,
            mode: worker.permissions.effective_mode(),
            note: None,
        };
        own.add(for_every_worker(withheld_keys, tuning)?);
        if worker.permissions.is_confined {
            own.confine(worker);
        }
        if !loads_project(worker) {
            let restrictions: Permissions = settings::of_project(&worker.cwd).collect();
            own.add(json!({ "permissions": restrictions }));
        }
        own.add(json!({ "permissions": { "deny": rules_against_reading(worker) } }));
        // The server holds the worker to its own tasks and runs.
        own.add(json!({ "permissions": { "allow": [format!("mcp__{SERVER}")] } }));
        Ok(own)
    }

    fn add(&mut self, more: Value) {
        merge(&mut self.json, more);
    }

    /// Lets the worker edit its folder, and run commands in a sandbox, but not commit.
    fn confine(&mut self, worker: &WorkerConfig) {
        let committing =
            ["commit", "push", "switch", "stash"].map(|verb| format!("Bash(git {verb} *)"));
        self.add(json!({ "permissions": { "allow": ["Edit(./**)"], "deny": committing } }));
        if let Some(obstacle) = sandbox::obstacle_for_claude() {
            self.add(json!({ "sandbox": { "enabled": false } }));
            self.mode = PermissionMode::Default;
            self.note = Some(format!(
                "claude's sandbox cannot start ({obstacle}), so its shell commands become asks"
            ));
            return;
        }
        let sandbox = json!({
            "enabled": true,
            "failIfUnavailable": true,
            "allowUnsandboxedCommands": false,
            "filesystem": { "denyWrite": [git::project_of(&worker.cwd).join(".git")] },
        });
        self.add(json!({ "sandbox": sandbox, "permissions": { "allow": ["Bash"] } }));
        self.mode = PermissionMode::DontAsk;
    }
}

/// Whether the folder has Claude Code files that are left out because the user has never trusted
/// it.
pub fn leaves_out_project(worker: &WorkerConfig) -> bool {
    let has_file = |name| {
        let mut folders = worker.cwd.ancestors();
        folders.any(|folder| folder.join(name).exists())
    };
    !loads_project(worker)
        && (settings::project_folders(&worker.cwd).next().is_some()
            || has_file(".mcp.json")
            || has_file("CLAUDE.md"))
}

/// Whether `claude` may read the project's own settings.
pub fn loads_project(worker: &WorkerConfig) -> bool {
    let flags = &worker.permissions.claude_flags;
    flags.iter().any(|flag| flag.name == "--setting-sources") || claude_code::trusts(&worker.cwd)
}

fn for_every_worker(withheld_keys: &[String], tuning: &BTreeMap<&str, String>) -> Result<Value> {
    // The `env` of the user's and the project's settings would undo the environment. This one wins
    // over them.
    let blanked = withheld_keys.iter().map(|name| (name.as_str(), ""));
    let tuned = tuning.iter().map(|(name, value)| (*name, value.as_str()));
    let env: Value = blanked.chain(tuned).collect();
    // A worker needs nothing of this plugin, and starts sooner without its mod.
    let copies = plugins::from_marketplace(PLUGIN)?
        .into_iter()
        .chain([plugins::in_skills_folder(PLUGIN)?]);
    let disabled: Value = copies.map(|plugin| (plugin.id, false)).collect();
    Ok(json!({
        "env": env,
        "enabledPlugins": disabled,
        "worktree": { "baseRef": "head" },
        // Auto mode's classifier would be the endpoint, approving its own actions.
        "permissions": { "disableAutoMode": "disable" },
        "useAutoModeDuringPlan": false,
    }))
}

/// Each call is checked against the policy, but only a rule of Claude Code's own keeps a search or
/// the sandbox out of a file. And in a worktree, its own rules would miss the user's checkout.
fn rules_against_reading(worker: &WorkerConfig) -> Vec<String> {
    let project = git::project_of(&worker.cwd);
    let policy = &worker.permissions.policy;
    let mut globs = policy.unreadable(worker.folder());
    if git::checkout_of(worker.folder()).is_some_and(|checkout| checkout != project) {
        let denied = settings::all(&project).flat_map(|file| file.permissions.deny);
        globs.extend(rules::on_reading(denied, &project));
        globs.extend(policy.unreadable(&project));
    }
    globs.iter().map(|glob| format!("Read(/{glob})")).collect()
}

/// Merges objects and joins lists, as Claude Code does with its settings.
fn merge(settings: &mut Value, over: Value) {
    match (settings, over) {
        (Value::Object(fields), Value::Object(over)) => {
            for (name, value) in over {
                merge(fields.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (settings, over) => *settings = over,
    }
}
