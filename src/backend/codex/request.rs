//! One request to a Codex server of its own, for what is no part of a turn.

use std::process::Command;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::driver::handshake;
use crate::backend::lines::{LineLog, Parsed};
use crate::backend::rpc::{Client, Incoming, Received};
use crate::config::Backend;
use crate::os::process::{Output, Worker};
use crate::text::one_line;

/// Starts `codex app-server`, calls `method`, and gives the result.
pub async fn request(method: &str, params: Value) -> Result<Value> {
    let mut command = Command::new(Backend::Codex.name());
    command.arg("app-server");
    let mut server = Worker::start(command)?;
    let mut rpc = Client::new(LineLog::new(Backend::Codex, None));
    for line in handshake(&mut rpc) {
        server.send(&line);
    }
    server.send(&rpc.request(method, params));
    let response = response_to(method, &mut server, &mut rpc).await;
    let exit = server.stop_only_it().await?;
    let reason = match response {
        Some(Incoming::Response { result, .. }) => return Ok(result),
        Some(Incoming::Error { error, .. }) => error.message,
        _ => exit.last_stderr.join(" "),
    };
    Err(anyhow!(
        "codex failed at {method}: {}",
        one_line(&reason, 400)
    ))
}

/// Waits for the call's result, or for any error. `None` if the server's output ends first.
async fn response_to(called: &str, server: &mut Worker, rpc: &mut Client) -> Option<Incoming> {
    let select = |incoming| {
        Ok(match &incoming {
            Incoming::Response { method, .. } if method == called => Parsed::Known(incoming),
            Incoming::Error { .. } => Parsed::Known(incoming),
            _ => Parsed::Unused,
        })
    };
    loop {
        if let Output::Line(line) = server.output().await?
            && let Ok(line) = serde_json::from_str(&line)
            && let Received::Message(response) = rpc.receive(&line, select)
        {
            return Some(response);
        }
    }
}
