//! The shell.

use std::io::{Read, Write};
use std::num::NonZero;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use test_support::{Reply, text, tool};

use crate::support::*;

const ROWS: NonZero<u16> = NonZero::new(80).unwrap();
const COLUMNS: NonZero<u16> = NonZero::new(200).unwrap();
const CTRL_B: &str = "\x02";
const CTRL_C: &str = "\x03";
const UP: &str = "\x1b[A";

/// `relay` in a terminal that says where its cursor is, as the line editor needs.
struct Shell {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    screen: Arc<Mutex<vt100::Parser>>,
    pty: Box<dyn MasterPty + Send>,
}

impl Shell {
    fn open(world: &World, args: &[&str]) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize {
                rows: ROWS.get(),
                cols: COLUMNS.get(),
                ..PtySize::default()
            })
            .unwrap();
        let mut command = CommandBuilder::from_argv(vec![world.path("bin/relay").into()]);
        command.env_clear();
        for (name, value) in world
            .scratch
            .env
            .iter()
            .chain([(&"TERM".into(), &"xterm".into())])
        {
            command.env(name, value);
        }
        command.cwd(world.path("project"));
        command.args(args);
        let shell = Self {
            child: pty.slave.spawn_command(command).unwrap(),
            keyboard: Arc::new(Mutex::new(pty.master.take_writer().unwrap())),
            screen: Arc::new(Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0))),
            pty: pty.master,
        };
        let output = shell.pty.try_clone_reader().unwrap();
        let keyboard = Arc::clone(&shell.keyboard);
        let screen = Arc::clone(&shell.screen);
        std::thread::spawn(move || {
            let mut seen = Vec::new();
            for byte in std::io::BufReader::new(output)
                .bytes()
                .map_while(Result::ok)
            {
                let mut screen = screen.lock().unwrap();
                screen.process(&[byte]);
                seen.push(byte);
                if seen.ends_with(b"\x1b[6n") {
                    let (row, column) = screen.screen().cursor_position();
                    let _ = keyboard
                        .lock()
                        .unwrap()
                        .write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
                }
            }
        });
        shell
    }

    fn press(&self, keys: &str) {
        self.keyboard
            .lock()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    /// Waits until `text` ends the screen, and gives the screen.
    #[track_caller]
    fn ends_with(&self, text: &str) -> String {
        self.until(text, |screen| screen.trim_end().ends_with(text))
    }

    #[track_caller]
    fn shows(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    fn until(&self, text: &str, is_so: impl Fn(&str) -> bool) -> String {
        let screen = || self.screen.lock().unwrap().screen().contents();
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until(text, || is_so(&screen()));
        }));
        assert!(waited.is_ok(), "the screen:\n{}", screen());
        screen()
    }

    /// One whole turn, from the backend's prompt to its next.
    #[track_caller]
    fn turn(&self, backend: &str, task: &str, answer: &str) -> String {
        self.ends_with(&format!("{backend}>"));
        self.press(&format!("{task}\r"));
        self.shows(answer);
        self.ends_with(&format!("{backend}>"))
    }

    fn exit_code(&mut self) -> u32 {
        wait_until("the shell exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

fn with_a_model() -> World {
    let world = World::fresh();
    world.configure("");
    world
}

fn stalling_after(pieces: &[&str]) -> Reply {
    let message = json!({
        "id": "msg_1",
        "role": "assistant",
        "content": [],
        "usage": { "input_tokens": 1 },
    });
    let opening = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": text("") }),
    ];
    let delta = |text| {
        json!({
            "type": "content_block_delta",
            "index": 0,
            "delta": { "type": "text_delta", "text": text },
        })
    };
    Reply::Stalls(
        opening
            .into_iter()
            .chain(pieces.iter().map(delta))
            .collect(),
    )
}

#[test]
fn each_backend_keeps_its_own_session_and_a_new_one_takes_over_from_the_latest_answer() {
    let mut world = World::fresh();
    let codex = world.add_codex("");
    let gemini = world.add_gemini(Value::Null);
    queue(
        &world.claude,
        ["Claude's first.", "Claude's second."].map(Reply::say),
    );
    let mut shell = Shell::open(&world, &[]);
    shell.shows("Backends: claude, codex, gemini");

    shell.turn("claude", "Name a colour.", "Claude's first.");
    shell.press(CTRL_B);
    assert_has(
        shell.turn("codex", "Another.", "Codex's answer."),
        "codex starts from a handoff",
    );
    shell.press(CTRL_B);
    shell.turn("gemini", "A third.", "Gemini's answer.");
    shell.press(CTRL_B);
    let screen = shell.turn("claude", "Yours again.", "Claude's second.");

    for answer in ["Claude's first.", "Codex's answer.", "Gemini's answer."] {
        assert_eq!(screen.matches(answer).count(), 1, "{screen}");
    }
    assert!(last(&codex).mentions("<handoff>"));
    assert!(last(&codex).mentions("Claude's first."));
    assert!(last(&gemini).mentions("Name a colour."));
    assert!(last(&gemini).mentions("Codex's answer."));
    assert!(last(&world.claude).mentions("Claude's first."));
    assert!(!last(&world.claude).mentions("<handoff>"));
    let sessions: Vec<_> = world
        .runs()
        .iter()
        .map(|run| run["session"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(sessions[0], sessions[3]);
    assert_ne!(sessions[0], sessions[1]);
    assert_ne!(sessions[1], sessions[2]);

    shell.press(CTRL_C);
    shell.shows(&format!(
        "to go on with codex, run `relay --resume {}`",
        sessions[1]
    ));
    assert_eq!(shell.exit_code(), 0);
    world.wait_until_quiet();
}

#[test]
fn an_answer_streams_and_ctrl_c_stops_only_its_turn() {
    let world = with_a_model();
    queue(
        &world.worker,
        [
            stalling_after(&["你好 🙂\r", "\n\x1b[2Jso far"]),
            Reply::say("Whole."),
        ],
    );
    let shell = Shell::open(&world, &[]);
    assert_has(shell.ends_with("cheap>"), "Backends: cheap, claude");

    shell.press("Begin.\r");
    shell.shows("你好 🙂\n␛[2Jso far");
    shell.press(CTRL_C);
    shell.shows("[relay] cancelled");

    assert_eq!(
        shell
            .turn("cheap", "Go on.", "Whole.")
            .matches("so far")
            .count(),
        1
    );
    assert_eq!(
        world
            .runs()
            .iter()
            .map(|run| &run["status"])
            .collect::<Vec<_>>(),
        ["cancelled", "completed"]
    );
}

#[test]
fn a_paste_is_one_task_and_the_history_keeps_it_without_its_key() {
    let world = with_a_model();
    let mut shell = Shell::open(&world, &["other"]);
    shell.ends_with("other>");

    shell.press(&format!("\x1b[200~one\rtwo {KEY}\x1b[201~ threx\x7fe"));
    shell.shows("three");
    shell.press("\r");
    shell.shows("The worker's answer.");
    assert!(last(&world.worker).mentions("one\ntwo [hidden by relay] three"));
    shell.ends_with("other>");
    shell.press("\x04");
    assert_eq!(shell.exit_code(), 0);

    let history = "home/.local/state/task-relay/history";
    assert_lacks(world.read(history), KEY);
    assert_eq!(
        world.path(history).metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let shell = Shell::open(&world, &[]);
    shell.ends_with("cheap>");
    shell.press(&format!("{UP}{CTRL_B}"));
    shell.ends_with("claude> one\n… two [hidden by relay] three");
}

#[test]
fn an_ask_is_prompted_in_place_and_leaves_the_keyboard_to_the_next_prompt() {
    let world = with_a_model();
    let touch = |file| tool("Bash", json!({ "command": format!("touch {file}") }));
    let asks = |file| Reply::Blocks(vec![text("Let me see."), touch(file)]);
    queue(
        &world.worker,
        [
            asks("yes.txt"),
            Reply::say("Made it."),
            asks("no.txt"),
            Reply::say("Heard you."),
        ],
    );
    let shell = Shell::open(&world, &["cheap"]);
    shell.ends_with("cheap>");

    shell.press("Make one.\r");
    assert_has(shell.ends_with("Allow? [y/N]"), "Let me see.\n");
    shell.press("y\r");
    shell.shows("Made it.");
    shell.ends_with("cheap>");
    shell.press("Make another.\r");
    shell.ends_with("Allow? [y/N]");
    shell.press(CTRL_C);
    shell.turn("cheap", "Never mind.", "Heard you.");

    assert!(last(&world.worker).mentions("Never mind."));
    assert_eq!(world.sh("ls"), "yes.txt\n");
}

#[test]
fn a_resumed_session_goes_on_and_hands_its_folder_and_flags_to_the_next_backend() {
    let world = with_a_model();
    world.write("project/inner/.keep", "");
    let first = Ran::of(
        world
            .command("relay", ["other", "Begin."])
            .current_dir(world.path("project/inner")),
    )
    .success();
    queue(&world.worker, [Reply::say("Still here.")]);
    queue(
        &world.claude,
        [claude::write("made.txt", "made"), Reply::say("Wrote it.")],
    );

    let shell = Shell::open(
        &world,
        &[
            "--resume",
            first.noted("session"),
            "--permission-mode",
            "acceptEdits",
        ],
    );
    shell.turn("other", "And now?", "Still here.");
    assert!(last(&world.worker).mentions("The worker's answer."));
    assert!(!last(&world.worker).mentions("<handoff>"));
    shell.press(CTRL_B);
    shell.ends_with("cheap>");
    shell.press(CTRL_B);
    shell.turn("claude", "Write it down.", "Wrote it.");
    assert_eq!(world.read("project/inner/made.txt"), "made\n");

    Shell::open(&world, &["cheap", "--resume", first.noted("session")]).turn(
        "cheap",
        "You?",
        "Still here.",
    );
    assert_eq!(
        world.runs().last().unwrap()["session"],
        first.noted("session")
    );
}

#[test]
fn the_backends_share_one_worktree() {
    let world = with_a_model();
    world.make_repository();
    queue(
        &world.worker,
        [claude::write("a.txt", "a"), Reply::say("Wrote a.")],
    );
    queue(
        &world.claude,
        [claude::write("b.txt", "b"), Reply::say("Wrote b.")],
    );
    let shell = Shell::open(
        &world,
        &["cheap", "--worktree", "--permission-mode=acceptEdits"],
    );

    shell.turn("cheap", "One.", "Wrote a.");
    shell.press(CTRL_B);
    shell.turn("claude", "Two.", "Wrote b.");

    assert_eq!(
        world.sh("ls .claude/worktrees/*"),
        "README.md\na.txt\nb.txt\n"
    );
}

#[test]
fn a_signal_ends_the_shell_and_restores_the_terminal() {
    let world = with_a_model();
    let mut shell = Shell::open(&world, &[]);
    shell.ends_with("cheap>");
    let is_cooked = |shell: &Shell| {
        format!("{:?}", shell.pty.get_termios().unwrap().local_flags).contains("ICANON")
    };
    assert!(!is_cooked(&shell));

    let pid = Pid::from_raw(shell.child.process_id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();

    assert_eq!(shell.exit_code(), 130);
    assert!(is_cooked(&shell));
    wait_until("pasting is plain again", || {
        !shell.screen.lock().unwrap().screen().bracketed_paste()
    });
}

#[test]
fn the_shell_opens_only_for_the_person_at_a_terminal() {
    let mut world = with_a_model();
    assert_has(world.relay([]).success().stdout, "Usage: relay <COMMAND>");
    assert_has(world.relay(["cheap"]).exits(1).stderr, "the task is empty");
    Shell::open(&world, &["modles"]).shows("did you mean `relay models`?");
    Shell::open(&world, &["--resume=nothing"]).shows("no run or session `nothing`");
    Shell::open(&world, &["cheap", "-p"]).shows("the task is empty");

    world.scratch.set("CLAUDECODE", "1");
    Shell::open(&world, &[]).shows("Usage: relay <COMMAND>");
    Shell::open(&world, &["cheap"]).shows("the task is empty");
}

#[test]
fn completions_offer_the_commands() {
    let world = World::fresh();
    let complete = "source <(relay completions bash); COMP_WORDS=(relay s); COMP_CWORD=1; \
                    _relay relay s relay; echo ${COMPREPLY[*]}";
    let offered = Ran::of(&mut world.command("bash", ["-c", complete]))
        .success()
        .stdout;
    assert_has(&offered, "show");
    assert_lacks(&offered, "supervise");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert_has(
            world.relay(["completions", shell]).success().stdout,
            "visualize",
        );
    }
}
