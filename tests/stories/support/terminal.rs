//! A program in a terminal, with the test at the keyboard.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{TIME_LIMIT, World};

const SIZE: PtySize = PtySize {
    rows: 60,
    cols: 160,
    pixel_width: 0,
    pixel_height: 0,
};

/// A program in a pseudo-terminal, which is killed when this is dropped.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    screen: Arc<Mutex<vt100::Parser>>,
    master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub fn start<'a>(
        world: &World,
        program: &str,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let pty = native_pty_system().openpty(SIZE).unwrap();
        let mut command = CommandBuilder::new(world.path("bin").join(program));
        command.args(args);
        command.cwd(world.path("project"));
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in &world.scratch.env {
            command.env(name, value);
        }
        let child = pty.slave.spawn_command(command).unwrap();
        let [rows, cols] = [SIZE.rows, SIZE.cols].map(|size| size.try_into().unwrap());
        let screen = Arc::new(Mutex::new(vt100::Parser::new(rows, cols, 0)));
        let mut output = pty.master.try_clone_reader().unwrap();
        let drawn = Arc::clone(&screen);
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                drawn.lock().unwrap().process(&buffer[..count]);
            }
        });
        Self {
            child,
            keyboard: pty.master.take_writer().unwrap(),
            screen,
            master: pty.master,
        }
    }

    /// Interactive Claude Code, past its first-run questions, with a first message typed.
    pub fn claude<'a>(world: &mut World, flags: impl IntoIterator<Item = &'a str>) -> Self {
        world.trust_project();
        // It would ask whether to use a key, but takes a token as it is.
        world.scratch.env.remove("ANTHROPIC_API_KEY");
        world
            .scratch
            .set("ANTHROPIC_AUTH_TOKEN", "made-up-parent-token");
        Self::start(world, "claude", ["Go on."].into_iter().chain(flags))
    }

    /// Waits until `text` is on the screen, and gives the screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen.lock().unwrap().screen().contents();
            if screen.contains(text) {
                return screen;
            }
            assert!(
                started.elapsed() < TIME_LIMIT,
                "no {text:?} on the screen:\n{screen}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Blanks the screen, so that all that it shows afterwards was drawn for the new size.
    pub fn resize(&self, rows: u16, cols: u16) {
        *self.screen.lock().unwrap() =
            vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0);
        self.master.resize(PtySize { rows, cols, ..SIZE }).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.screen.lock().unwrap().screen().clone()
    }

    /// Waits until the program has ended well, and left the terminal as a shell needs it.
    #[track_caller]
    pub fn is_given_back(&mut self) {
        super::wait_until("the program has ended", || {
            self.child.try_wait().unwrap().is_some()
        });
        assert!(self.child.wait().unwrap().success());
        super::wait_until("the screen is back", || {
            !self.screen().alternate_screen() && !self.screen().hide_cursor()
        });
        assert!(format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON"));
    }

    /// Says yes to Claude Code's permission dialog, which ignores keys for a moment after it opens.
    #[track_caller]
    pub fn approve(&mut self) {
        let dialog = "Do you want to proceed?";
        self.shows(dialog);
        super::wait_until("the dialog closes", || {
            let screen = self.screen.lock().unwrap().screen().contents();
            let is_on_yes = screen
                .lines()
                .any(|line| line.trim().starts_with('❯') && line.trim().ends_with("Yes"));
            if screen.contains(dialog) {
                self.press(if is_on_yes { "\r" } else { "\x1b[B" });
                std::thread::sleep(Duration::from_millis(300));
            }
            !screen.contains(dialog)
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
