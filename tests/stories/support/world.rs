//! One user's machine: a scratch home, a scripted Claude and a scripted external model.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use test_support::{MockServer, Reply, Request, Scratch, pinned_claude};

use super::{Ran, Session, delegate, wait_until};

/// The external endpoint's key, in the variable `WORKER_KEY`.
pub const KEY: &str = "sk-made-up-worker-key";

fn claude_program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| pinned_claude(env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap());
    &PROGRAM
}

/// One user's machine, with the real Claude Code and scripted models.
pub struct World {
    /// Plays Anthropic's API.
    pub claude: MockServer,
    /// Plays the endpoint of the model `cheap`.
    pub worker: MockServer,
    pub scratch: Scratch,
}

impl World {
    /// Claude Code and nothing of relay's.
    pub fn without_relay() -> Self {
        let claude = MockServer::start(|_| Reply::say("Done.")).unwrap();
        let worker = MockServer::start(|_| Reply::say("The worker's answer.")).unwrap();
        let mut scratch = Scratch::new(&[("claude", claude_program())]).unwrap();
        scratch.play_claude_at(&claude.url);
        scratch.set("WORKER_KEY", KEY);
        Self {
            claude,
            worker,
            scratch,
        }
    }

    /// With `relay` on PATH, but no plugin and no config.
    pub fn fresh() -> Self {
        let world = Self::without_relay();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_relay"), world.path("bin/relay")).unwrap();
        world
    }

    /// With the plugin, and a config that sends every subagent to `cheap`.
    pub fn new() -> Self {
        let world = Self::fresh();
        world.relay(["install", "claude"]).success();
        world.configure("");
        world
    }

    /// Mods are switched off from Anthropic's side, or by an organization. Either way, only the
    /// hooks load.
    pub fn without_mods() -> Self {
        let world = Self::new();
        let path = "home/.claude/skills/task-relay/hooks/hooks.json";
        let mut hooks: Value = serde_json::from_str(&world.read(path)).unwrap();
        hooks.as_object_mut().unwrap().remove("modules").unwrap();
        world.write(path, hooks.to_string());
        world
    }

    /// Claude delegates, and plays the subagent too if it gets its requests. Gives the result and
    /// the notices.
    pub fn open_delegation(&self) -> [String; 2] {
        self.claude.script(
            |request| match (request.is_from_subagent(), request.turn()) {
                (false, 0) => delegate("Explore", "Look."),
                _ => Reply::say("Claude's words."),
            },
        );
        let notices = self.converse([]).notices();
        [last(&self.claude).results().remove(0), notices]
    }

    pub fn config(&self, endpoint_settings: &str, more: &str) -> String {
        let url = &self.worker.url;
        format!(
            "\
endpoints:
  far: {{ base_url: '{url}', api_key_env: WORKER_KEY, {endpoint_settings} }}
models:
  cheap: {{ endpoint: far, id: cheap-1 }}
  other: {{ endpoint: far, id: other-1 }}
preferences:
  default: [cheap]
{more}
"
        )
    }

    /// Writes the usual config, with `more` sections.
    pub fn configure(&self, more: &str) {
        self.write("home/.relay.yaml", self.config("", more));
    }

    pub fn policy(&self, rules: &str) {
        self.write(
            "home/.config/task-relay/policy.yaml",
            format!("rules: [{rules}]"),
        );
    }

    pub fn settings(&self, settings: impl Into<Value>) {
        self.write("home/.claude/settings.json", settings.into().to_string());
    }

    /// Signs Claude Code in with a made-up subscription. Gives what must never reach an endpoint.
    pub fn log_in(&mut self) -> [&'static str; 6] {
        let [access, refresh, account, organization, email, device] = [
            "sk-ant-oat01-made-up-access",
            "sk-ant-ort01-made-up-refresh",
            "11111111-2222-4333-8444-555555555555",
            "99999999-2222-4333-8444-555555555555",
            "made-up-user@example.test",
            "d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0d0",
        ];
        let login = json!({ "claudeAiOauth": {
            "accessToken": access, "refreshToken": refresh, "expiresAt": 4_000_000_000_000_u64,
            "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
        } });
        self.write("home/.claude/.credentials.json", login.to_string());
        let profile = json!({
            "accountUuid": account, "organizationUuid": organization, "emailAddress": email,
        });
        self.remember(json!({ "oauthAccount": profile, "userID": device }));
        self.scratch.env.remove("ANTHROPIC_API_KEY");
        [access, refresh, account, organization, email, device]
    }

    pub fn trust_project(&self) {
        let project = self.path("project").display().to_string();
        let projects = json!({ project: { "hasTrustDialogAccepted": true } });
        self.remember(json!({ "hasCompletedOnboarding": true, "projects": projects }));
    }

    /// Adds fields to `~/.claude.json`.
    pub fn remember(&self, fields: Value) {
        let saved = fs::read(self.path("home/.claude.json"))
            .ok()
            .and_then(|text| serde_json::from_slice(&text).ok());
        let mut all: serde_json::Map<_, _> = saved.unwrap_or_default();
        let Value::Object(fields) = fields else {
            panic!("{fields} is no object")
        };
        all.extend(fields);
        self.write("home/.claude.json", Value::from(all).to_string());
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path(relative)
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        self.scratch.write(relative, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn command<'a>(&self, program: &str, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = self.scratch.command(program);
        command.args(args);
        command
    }

    pub fn relay<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Ran {
        Ran::of(&mut self.command("relay", args))
    }

    pub fn relay_in<'a>(&self, folder: &str, args: impl IntoIterator<Item = &'a str>) -> Ran {
        Ran::of(self.command("relay", args).current_dir(self.path(folder)))
    }

    /// Starts `relay` without waiting for it.
    pub fn spawn<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Child {
        let mut command = self.command("relay", args);
        let reads_stdin = command.get_args().any(|word| word == "-" || word == "hook");
        command
            .stdin(if reads_stdin {
                Stdio::piped()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Vec<Value> {
        let listing = self
            .relay(["runs", "--all", "--json", "--limit=1000"])
            .success()
            .json();
        listing.as_array().unwrap().iter().rev().cloned().collect()
    }

    pub fn wait_until_quiet(&self) {
        wait_until("no process is left", || self.processes().is_empty());
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::of(&mut self.command("sh", ["-ec", script]))
            .success()
            .stdout
    }

    pub fn make_repository(&self) {
        self.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n",
        );
        self.write("project/README.md", "A project.\n");
        self.sh("git init -q && git add . && git commit -qm first");
    }

    /// A repository with the submodule `lib`. The worktrees `tree` and `lib-tree` of the two are
    /// beside it.
    pub fn make_repository_with_submodule(&self) {
        self.make_repository();
        self.write("origin/plans.txt", "The plans.\n");
        self.sh(
            "(cd ../origin; git init -q; git add .; git commit -qm first)
                 git -c protocol.file.allow=always submodule add -q ../origin lib
                 git commit -qm lib
                 git worktree add -q ../tree; git -C lib worktree add -q ../../lib-tree",
        );
    }

    /// One headless Claude Code session, from its start to its exit.
    pub fn converse<'a>(&self, flags: impl IntoIterator<Item = &'a str>) -> Session {
        let mut session = Session::start(self, flags);
        session.say("Go on.");
        session.finish();
        session
    }

    /// Has Claude make one Agent call, and gives the result that it reads.
    pub fn delegation(&self, agent_type: &str) -> String {
        self.claude
            .play([delegate(agent_type, "Do the task."), Reply::say("Done.")]);
        self.converse([]);
        last(&self.claude).results().remove(0)
    }

    /// The processes that have this world's home, and so were started by this test, with their
    /// command lines.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let home = format!("HOME={}", self.path("home").display());
        let with_environment = if cfg!(target_os = "macos") {
            "-axwwE"
        } else {
            "axwwe"
        };
        let listing = Command::new("ps")
            .args([with_environment, "-o", "pid=,command="])
            .output()
            .unwrap();
        let lines = String::from_utf8_lossy(&listing.stdout).into_owned();
        let ours = lines
            .lines()
            .filter(|line| line.split(' ').any(|word| word == home));
        let processes = ours.filter_map(|line| line.trim().split_once(' '));
        processes
            .map(|(pid, rest)| {
                (
                    Pid::from_raw(pid.parse().unwrap()).unwrap(),
                    rest.to_owned(),
                )
            })
            .collect()
    }

    pub fn pids(&self, command: &str) -> Vec<Pid> {
        self.processes()
            .into_iter()
            .filter(|(_, line)| line.contains(command))
            .map(|(pid, _)| pid)
            .collect()
    }

    pub fn kill_all(&self) {
        for (pid, _) in self.processes() {
            // It may have ended by itself meanwhile.
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    #[track_caller]
    pub fn kill(&self, command: &str) {
        self.signal(command, Signal::KILL);
    }

    #[track_caller]
    pub fn signal(&self, command: &str, signal: Signal) {
        let [pid] = self.pids(command)[..] else {
            panic!("not one `{command}` in {:#?}", self.processes())
        };
        kill_process(pid, signal).unwrap();
    }
}

impl Drop for World {
    /// A failed test leaves nothing running.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.kill_all();
        }
    }
}

#[track_caller]
pub fn last(server: &MockServer) -> Arc<Request> {
    server
        .requests()
        .pop()
        .expect("the mock server got no request")
}
