//! A worker's way to relay's MCP server: a connection behind which the supervisor starts one.
//!
//! A server that the worker started itself would have the worker's environment, with no keys and no
//! other CLI's login. This one has the supervisor's, and its place in the process tree tells it
//! whose it is.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{getpgid, getppid, setpgid};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::OwnedReadHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;

use crate::os::{environment, files, process};

/// JSON-RPC's code for it.
const INTERNAL_ERROR: i32 = -32603;

/// A private socket, which listens until it is dropped. The servers end with their connections.
pub struct McpSocket {
    /// What the worker runs as its MCP server.
    pub command: Vec<String>,
    task: AbortHandle,
    _folder: TempDir,
}

impl McpSocket {
    pub(super) fn open(cwd: &Path) -> Result<Self> {
        let folder = files::socket_folder()?;
        let program = files::own_program()?;
        let cwd = cwd.to_owned();
        let socket = folder.path().join("mcp");
        let listener = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        let command = vec![
            program.display().to_string(),
            "mcp".into(),
            "connect".into(),
            socket.display().to_string(),
        ];
        let task = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                // The worker is left with a closed connection, which it reports.
                if let Err(error) = serve(&program, &cwd, connection) {
                    tracing::warn!("the run's MCP server cannot be started: {error}");
                }
            }
        });
        Ok(Self {
            command,
            task: task.abort_handle(),
            _folder: folder,
        })
    }
}

impl Drop for McpSocket {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A connection to a server, for a worker whose messages the supervisor carries itself.
pub struct Connection {
    requests: UnboundedSender<String>,
    replies: Lines<BufReader<OwnedReadHalf>>,
    /// The ids of the requests that have no reply yet.
    unanswered: Vec<Value>,
}

impl Connection {
    pub(super) fn open(cwd: &Path) -> Result<Self> {
        let (own, servers) = UnixStream::pair()?;
        serve(&files::own_program()?, cwd, servers).context("cannot start the run's MCP server")?;
        let (replies, requests) = own.into_split();
        Ok(Self {
            requests: process::feed(requests),
            replies: BufReader::new(replies).lines(),
            unanswered: Vec::new(),
        })
    }

    pub(super) fn send(&mut self, message: &Value) {
        if let (Some(_), Some(id)) = (message.get("method"), message.get("id")) {
            self.unanswered.push(id.clone());
        }
        let _ = self.requests.send(format!("{message}\n"));
    }

    /// The server's next message. Once it has gone, each request gets an error, and so the work
    /// goes on. It is safe to cancel.
    pub(super) async fn next(&mut self) -> Value {
        if let Ok(Some(line)) = self.replies.next_line().await {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            let is_reply = message.get("method").is_none();
            if is_reply {
                self.unanswered.retain(|id| message["id"] != *id);
            }
            return message;
        }
        let Some(id) = self.unanswered.pop() else {
            return std::future::pending().await;
        };
        let error = json!({ "code": INTERNAL_ERROR, "message": "the run's MCP server has ended" });
        json!({ "jsonrpc": "2.0", "id": id, "error": error })
    }
}

fn serve(program: &Path, cwd: &Path, connection: UnixStream) -> io::Result<()> {
    let connection = connection.into_std()?;
    connection.set_nonblocking(false)?;
    let input = OwnedFd::from(connection.try_clone()?);
    let output = OwnedFd::from(connection);
    // It is reaped with the worker's orphans, and logs its own errors and panics.
    Command::new(program)
        .env(environment::FOR_WORKER, "1")
        .args(["mcp", "serve", "--storage=sqlite", "--longest-wait=9m"])
        .current_dir(cwd)
        .stdin(input)
        .stdout(output)
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}

/// The worker's end: joins stdin and stdout to `socket`, until the server closes it.
pub async fn connect(socket: &Path) -> Result<()> {
    // Codex gives each server a process group. On its way out, it waits two seconds for the group
    // to empty, which its own unreaped child prevents. This process needs no signal: it ends with
    // its input.
    let _ = getpgid(getppid()).and_then(|workers| setpgid(None, Some(workers)));
    let connection = UnixStream::connect(socket)
        .await
        .context("the run that this server belongs to is over")?;
    let (mut replies, mut requests) = connection.into_split();
    tokio::spawn(async move {
        let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut requests).await;
        requests.shutdown().await
    });
    tokio::io::copy(&mut replies, &mut tokio::io::stdout()).await?;
    Ok(())
}
