//! Starting and ending processes. Every worker is started here, so there is one way in which it is
//! stopped.

use std::fs;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpid, getppid, kill_process, waitid, waitpid,
};
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::os::deadline::timeout;

/// The time between asking a process to end and killing it.
const GRACE: Duration = Duration::from_secs(3);
const STDERR_LINES_KEPT: usize = 8;

/// Resolves to the name of the first signal that asks relay to stop. They are caught from this call
/// on.
pub fn stop_signal() -> Result<impl Future<Output = &'static str>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => "SIGINT",
            _ = terminate.recv() => "SIGTERM",
            _ = hangup.recv() => "SIGHUP",
        }
    })
}

/// An agent CLI that is spoken to in lines. A process has one at a time.
pub struct Worker {
    child: Child,
    input: Option<UnboundedSender<String>>,
    output: Lines<BufReader<ChildStdout>>,
    stderr_lines: UnboundedReceiver<String>,
    last_stderr: JoinHandle<Vec<String>>,
}

/// A line that a worker has written, to stdout or to stderr.
pub enum Output {
    Line(String),
    Stderr(String),
}

/// How a worker ended.
pub struct Exit {
    pub status: ExitStatus,
    pub last_stderr: Vec<String>,
}

impl Worker {
    pub fn start(mut command: Command) -> Result<Self> {
        tie_to_this_process(&mut command)?;
        let mut command = tokio::process::Command::from(command);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| {
            format!("cannot start {}", command.as_std().get_program().display())
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three were piped")
        };
        let (sender, stderr_lines) = unbounded_channel();
        Ok(Self {
            child,
            input: Some(feed(stdin)),
            output: BufReader::new(stdout).lines(),
            stderr_lines,
            last_stderr: tokio::spawn(read_stderr(stderr, sender)),
        })
    }

    /// Sends a line. A worker that has gone is noticed by the end of its output.
    pub fn send(&self, line: &impl ToString) {
        if let Some(input) = &self.input {
            let _ = input.send(line.to_string() + "\n");
        }
    }

    /// `None` once its output has ended. Safe to cancel.
    pub async fn output(&mut self) -> Option<Output> {
        tokio::select! {
            line = self.output.next_line() => line.ok().flatten().map(Output::Line),
            Some(line) = self.stderr_lines.recv() => Some(Output::Stderr(line)),
        }
    }

    /// Closes its input and gives it time to exit by itself. Safe to cancel.
    pub async fn finish(&mut self) {
        self.input = None;
        let _ = timeout(GRACE * 5, async { while self.output().await.is_some() {} }).await;
        let _ = timeout(GRACE, self.child.wait()).await;
    }

    /// Ends it, and whatever it has left running.
    pub async fn stop(mut self) -> Result<Exit> {
        self.end().await?;
        end_orphans().await;
        self.stop_only_it().await
    }

    /// Ends only the worker, for a process that has other children.
    pub async fn stop_only_it(mut self) -> Result<Exit> {
        let status = self.end().await?;
        let last_stderr = timeout(GRACE, self.last_stderr)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        Ok(Exit {
            status,
            last_stderr,
        })
    }

    async fn end(&mut self) -> Result<ExitStatus> {
        // On SIGTERM Claude Code ends its commands too; SIGKILL would leave them.
        if let Some(pid) = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            let _ = kill_process(pid, Signal::TERM);
            if timeout(GRACE, self.child.wait()).await.is_err() {
                tracing::info!(
                    pid = pid.as_raw_pid(),
                    "the worker did not end on SIGTERM, so it is killed"
                );
                self.child.kill().await?;
            }
        }
        Ok(self.child.wait().await?)
    }
}

/// Passes each line on, and gives the last few.
async fn read_stderr(stderr: ChildStderr, sender: UnboundedSender<String>) -> Vec<String> {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let mut last = Vec::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy_owned(line);
        let _ = sender.send(line.clone());
        last.push(line);
        last.drain(..last.len().saturating_sub(STDERR_LINES_KEPT));
    }
    last
}

/// Writes to `input` from a task of its own: a long line must not keep the other side's output from
/// being read.
pub fn feed(mut input: impl AsyncWrite + Unpin + Send + 'static) -> UnboundedSender<String> {
    let (sender, mut lines) = unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(line) = lines.recv().await
            && input.write_all(line.as_bytes()).await.is_ok()
        {}
    });
    sender
}

/// Runs a command, and ends whatever it leaves running. `None` if it took longer than `time_limit`.
pub async fn run_to_end(mut command: Command, time_limit: Duration) -> Result<Option<ExitStatus>> {
    tie_to_this_process(&mut command)?;
    let mut child = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .spawn()?;
    let status = timeout(time_limit, child.wait()).await.ok().transpose()?;
    if status.is_none() {
        child.kill().await?;
    }
    end_orphans().await;
    Ok(status)
}

/// The child is told to end if this process dies, and its orphans become this process's children.
#[cfg(target_os = "linux")]
fn tie_to_this_process(command: &mut Command) -> Result<()> {
    use std::os::unix::process::CommandExt;

    let parent = getpid();
    rustix::process::set_child_subreaper(Some(parent))?;
    let tie = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
        // The parent may have died before the line above.
        if getppid() == Some(parent) {
            Ok(())
        } else {
            Err(rustix::io::Errno::SRCH.into())
        }
    };
    // SAFETY: the closure makes two system calls and allocates nothing.
    #[expect(unsafe_code)]
    unsafe {
        command.pre_exec(tie)
    };
    Ok(())
}

/// Elsewhere the child ends when it finds its input closed and its gateway gone.
#[cfg(not(target_os = "linux"))]
fn tie_to_this_process(_: &mut Command) -> Result<()> {
    Ok(())
}

/// Ends every child of this process. Each that ends hands its own children on, so this goes round
/// until none is left.
pub async fn end_orphans() {
    let started = Instant::now();
    let mut asked = Vec::new();
    loop {
        let mut orphans = children();
        orphans.retain(|pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)));
        if orphans.is_empty() && children().is_empty() || started.elapsed() > GRACE * 2 {
            return;
        }
        for pid in orphans {
            if started.elapsed() > GRACE {
                let _ = kill_process(pid, Signal::KILL);
            } else if !asked.contains(&pid) {
                tracing::debug!(
                    pid = pid.as_raw_pid(),
                    "ending a process that was left running"
                );
                let _ = kill_process(pid, Signal::TERM);
                asked.push(pid);
            }
        }
        sleep(Duration::from_millis(5)).await;
    }
}

/// Empty where there is no `/proc`.
fn children() -> Vec<Pid> {
    // Most runs leave nothing, and this says so without reading every process on the machine.
    let any_child = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, any_child).is_err() {
        return Vec::new();
    }
    let own = Some(getpid());
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = pids.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(|pid| parent_of(*pid) == own).collect()
}

/// The ids of the processes above this one, nearest first. Only the parent where there is no
/// `/proc`.
pub fn ancestors() -> impl Iterator<Item = i32> {
    std::iter::successors(getppid(), |pid| parent_of(*pid)).map(Pid::as_raw_pid)
}

/// The command line of the process that started this one. Empty where there is no `/proc`.
pub fn parent_arguments() -> Vec<String> {
    let parent = std::os::unix::process::parent_id();
    let line = fs::read(format!("/proc/{parent}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line)
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    // After the name, which may hold anything, come the state and the parent.
    Pid::from_raw(stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?)
}
