//! The request that opens a Codex thread within a run's limits, whatever the user's config allows.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::Access as Mode;
use serde_json::{Map, Value, json};

use crate::backend::access;
use crate::backend::json::{call, text};
use crate::backend::{Access, Cause, Decision, Failure, SERVER, SessionStart};
use crate::config::Backend;
use crate::os::environment;
use crate::permissions::PROTECTED;

/// A profile of the user's with the same name would be merged into ours.
const PROFILE: &str = "task-relay-run";
/// These keep a shell from reading the user's start-up files, which may export keys. Bash reads `.bashrc` even for a
/// single command if it is the first shell and its input is a socket, as in Codex's sandbox.
const NO_START_UP_FILES: [(&str, &str); 3] =
    [("SHLVL", "2"), ("BASH_ENV", ""), ("ZDOTDIR", "/dev/null")];
const DAY: u32 = 24 * 60 * 60;

pub struct Setup {
    pub opening: SessionStart,
    pub model: Option<String>,
    pub server: Option<Vec<String>>,
    pub may_delegate: bool,
    pub could_add_servers: bool,
    /// Variables that its commands must not see.
    pub hidden: Vec<String>,
    /// Never empty: a profile that denies anything keeps even the commands that the user's rules allow in the sandbox.
    pub private_files: Vec<PathBuf>,
    /// For the caller, once it has started.
    pub notes: Vec<String>,
}

/// The variable that holds the key of the provider in the user's `config`, if it has one.
pub fn key_variable(config: &Value) -> Option<&str> {
    config["model_providers"][config["model_provider"].as_str()?]["env_key"].as_str()
}

impl Setup {
    /// `users` is the user's own config, as Codex read it.
    pub fn request(&self, access: &Access, users: &Value) -> Value {
        let blanked = self
            .hidden
            .iter()
            .map(String::as_str)
            .chain(key_variable(users));
        let blanked = blanked
            .filter(|name| environment::text(name).is_some())
            .map(|name| (name, ""));
        let variables: Value = blanked.chain(NO_START_UP_FILES).collect();
        let mut config = json!({
            "default_permissions": PROFILE,
            format!("permissions.{PROFILE}"): self.profile(access, users),
            "mcp_servers": self.servers(access, users),
            "shell_environment_policy.set": variables,
            // Either would bring back the keys that the user's profile exports.
            "allow_login_shell": false,
            "features.shell_snapshot": false,
            "features.unbounded_connection_retries": false,
        });
        let switches = [
            ("agents.enabled", json!(false), !self.may_delegate),
            ("web_search", json!("disabled"), !access.may_search),
            (
                "features.apps",
                json!(false),
                access.others == Decision::Deny,
            ),
            (
                "features.plugins",
                json!(false),
                access.others == Decision::Deny,
            ),
        ];
        switches
            .into_iter()
            .filter(|(.., is_off)| *is_off)
            .for_each(|(key, off, _)| config[key] = off);
        let mut params = json!({
            "model": self.model,
            "approvalPolicy": approval_policy(access),
            // Otherwise a model may be set to do the approving.
            "approvalsReviewer": "user",
            "config": config,
        });
        // Given a `cwd`, a new thread would mark the folder as trusted in the user's config. It takes the process's.
        let SessionStart::Resume(id) = &self.opening else {
            return call("thread/start", params);
        };
        (params["threadId"], params["cwd"], params["excludeTurns"]) =
            (json!(id), json!(access.folders[0]), true.into());
        call("thread/resume", params)
    }

    fn profile(&self, access: &Access, users: &Value) -> Value {
        let mut paths = users_denials(users);
        let denied = self
            .private_files
            .iter()
            .map(|path| globset::escape(&path.to_string_lossy()));
        paths.extend(
            denied
                .chain(
                    access
                        .unreadable
                        .iter()
                        .filter(|it| !is_out_of_reach(it))
                        .map(|it| without_placeholder(it, access)),
                )
                .map(|path| (path, "deny".into())),
        );
        // The sandbox fails to start with one denial inside another.
        let folders: Vec<_> = paths
            .keys()
            .map(PathBuf::from)
            .filter(|path| path.exists())
            .collect();
        paths.retain(|path, _| {
            !Path::new(path)
                .ancestors()
                .skip(1)
                .any(|above| folders.iter().any(|it| it == above))
        });
        if access.may_write_in_sandbox {
            let protected = PROTECTED
                .iter()
                .map(|name| access.folders[0].join(name))
                .filter(|path| path.exists());
            let more = access.folders[1..]
                .iter()
                .map(|folder| (folder.clone(), "write"));
            for (path, leave) in protected.map(|path| (path, "read")).chain(more) {
                paths
                    .entry(path.display().to_string())
                    .or_insert(leave.into());
            }
        }
        json!({ "extends": if access.may_write_in_sandbox { ":workspace" } else { ":read-only" }, "filesystem": paths })
    }

    fn servers(&self, access: &Access, users: &Value) -> Value {
        let names = users["mcp_servers"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        let off = names.filter(|name| access.others == Decision::Deny || *name == SERVER);
        let mut servers: Value = off
            .map(|name| (name, json!({ "enabled": false })))
            .collect();
        if let Some([program, args @ ..]) = self.server.as_deref() {
            servers[SERVER] = json!({
                "command": program, "args": args, "enabled": true, "required": true,
                // The server holds the worker to its own tasks and runs.
                "default_tools_approval_mode": "approve",
                "tool_timeout_sec": DAY,
            });
        }
        servers
    }
}

/// Under `on-request`, one of the user's rules could let a command out of the sandbox with nobody asked.
fn approval_policy(access: &Access) -> &'static str {
    if access.is_settled() {
        "never"
    } else {
        "on-request"
    }
}

/// Codex would have to search the whole disk for it.
pub fn check_limits(access: &Access) -> Result<(), Failure> {
    let is_unanchored = |glob: &&String| {
        glob.split('/')
            .nth(1)
            .is_some_and(|first| first.contains(['*', '?', '[']))
    };
    access
        .unreadable
        .iter()
        .rfind(is_unanchored)
        .map_or(Ok(()), |glob| {
            Err(access::cannot_hide(Backend::Codex, glob))
        })
}

/// Checks the answer to [`Setup::request`]: an organization's requirements can overrule what was asked for.
pub fn check(access: &Access, opened: &Value) -> Result<(), Failure> {
    let sandbox = &opened["sandbox"];
    let is_confined = sandbox["type"] == "readOnly"
        || access.may_write_in_sandbox && sandbox["type"] == "workspaceWrite";
    if is_confined
        && opened["activePermissionProfile"]["id"] == PROFILE
        && opened["approvalsReviewer"] == "user"
    {
        return Ok(());
    }
    let why = format!(
        "did not take the sandbox that this run needs, and has {sandbox}; update it, or use `claude`"
    );
    Err(Cause::Unfit.because(why))
}

/// What the user's own profile, and those that it extends, keep from being read.
fn users_denials(users: &Value) -> Map<String, Value> {
    fn denials(entries: &Value) -> Map<String, Value> {
        let kept = |(path, leave): (&String, &Value)| match leave {
            Value::Object(_) => Some(denials(leave))
                .filter(|it| !it.is_empty())
                .map(|it| (path.clone(), it.into())),
            _ => (leave == "deny" || leave == "none").then(|| (path.clone(), leave.clone())),
        };
        entries
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(kept)
            .collect()
    }
    let profile = |name: &Value| users["permissions"].get(text(name));
    let profiles = std::iter::successors(profile(&users["default_permissions"]), |it| {
        profile(&it["extends"])
    });
    profiles
        .take(16)
        .flat_map(|profile| denials(&profile["filesystem"]))
        .collect()
}

/// Whether the system itself keeps the user from reading or making it. The sandbox would fail to start on such a path.
fn is_out_of_reach(glob: &str) -> bool {
    let is_fixed = |part: &Component<'_>| {
        !part
            .as_os_str()
            .to_string_lossy()
            .contains(['*', '?', '[', '{'])
    };
    let fixed: PathBuf = Path::new(glob).components().take_while(is_fixed).collect();
    let Some((nearest, found)) = fixed
        .ancestors()
        .find_map(|it| Some((it, it.metadata().ok()?)))
    else {
        return false;
    };
    let may = |what| rustix::fs::access(nearest, what).is_ok();
    let can_be_read = nearest == fixed && (may(Mode::READ_OK) || may(Mode::EXEC_OK));
    found.uid() != rustix::process::getuid().as_raw() && !may(Mode::WRITE_OK) && !can_be_read
}

/// For a plain path that is not there but could be made, Codex makes a placeholder, and may leave it behind. For a glob
/// it makes none, but searches the folder above.
fn without_placeholder(glob: &str, access: &Access) -> String {
    let is_writable = access.may_write_in_sandbox
        && access
            .folders
            .iter()
            .any(|it| Path::new(glob).starts_with(it));
    match glob.char_indices().rfind(|(_, c)| c.is_alphanumeric()) {
        Some((at, last))
            if is_writable && !glob.contains(['*', '?', '[']) && !Path::new(glob).exists() =>
        {
            format!("{}[{last}]{}", &glob[..at], &glob[at + last.len_utf8()..])
        }
        _ => glob.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_can_neither_read_nor_make_is_out_of_reach() {
        let folder = tempfile::tempdir().unwrap();
        for glob in [
            format!("{}/absent/**", folder.path().display()),
            "/etc/**/*.pem".into(),
            "/etc/hosts".into(),
        ] {
            assert!(!is_out_of_reach(&glob), "{glob}");
        }
        assert_eq!(
            is_out_of_reach("/etc/absent/**"),
            !rustix::process::getuid().is_root()
        );
    }
}
