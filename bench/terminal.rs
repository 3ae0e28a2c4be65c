//! Timing a program in a pseudo-terminal.

use std::io::{self, Read};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use test_support::Scratch;

/// A program in a pseudo-terminal, which is killed when this is dropped.
pub struct Terminal {
    pub pid: u32,
    /// In milliseconds.
    pub first_frame: f64,
    child: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    /// Returns once the program has drawn `awaited`.
    pub fn start(scratch: &Scratch, program: &str, args: &[&str], awaited: &str) -> Result<Self> {
        let pty = native_pty_system().openpty(PtySize {
            rows: 50,
            cols: 160,
            ..PtySize::default()
        })?;
        let mut command = CommandBuilder::new(scratch.path("bin").join(program));
        command.args(args);
        command.cwd(scratch.path("project"));
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in &scratch.env {
            command.env(name, value);
        }
        let mut output = pty.master.try_clone_reader()?;
        let mut drawn = Vec::new();
        let started = Instant::now();
        let child = pty.slave.spawn_command(command)?;
        drop(pty.slave);
        while !String::from_utf8_lossy(&drawn).contains(awaited) {
            let mut buffer = [0; 8192];
            let count = output.read(&mut buffer)?;
            ensure!(
                count > 0,
                "{program} ended: {}",
                String::from_utf8_lossy(&drawn)
            );
            drawn.extend(&buffer[..count]);
        }
        let first_frame = started.elapsed().as_secs_f64() * 1e3;
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        Ok(Self {
            pid: child.process_id().context("no process id")?,
            first_frame,
            child,
            _master: pty.master,
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
