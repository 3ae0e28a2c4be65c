//! JSON-RPC lines on stdin and stdout. rmcp's own transport drops a malformed line without a word.

use std::io::{self, BufRead, Read, Write};

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio_util::sync::CancellationToken;

const LONGEST_LINE: usize = 16_000_000;

pub struct Stdio(Receiver<ClientJsonRpcMessage>);

impl Stdio {
    /// `ended` is cancelled once stdin is.
    pub fn open(ended: CancellationToken) -> Self {
        let (sender, messages) = channel(16);
        std::thread::spawn(move || {
            // Either way, the client has gone.
            let _ = read_all(&sender);
            ended.cancel();
        });
        Self(messages)
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_all(messages: &Sender<ClientJsonRpcMessage>) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if stdin
            .by_ref()
            .take(LONGEST_LINE as u64 + 1)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(());
        }
        if line.len() > LONGEST_LINE && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
        }
        match parse(&line) {
            Ok(message) => messages.blocking_send(message).map_err(io::Error::other)?,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(refusal) => write(&refusal)?,
        }
    }
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Value> {
    let refusal = |id: &Value, code: ErrorCode, message: &str| json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } });
    if line.len() > LONGEST_LINE {
        return Err(refusal(
            &Value::Null,
            ErrorCode::INVALID_REQUEST,
            "the message is over the limit of 16 MB",
        ));
    }
    let json: Value = serde_json::from_slice(
        line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line),
    )
    .map_err(|error| {
        refusal(
            &Value::Null,
            ErrorCode::PARSE_ERROR,
            &format!("not JSON ({error}); send one message on each line"),
        )
    })?;
    let has_id = json["id"].is_string() || json["id"].is_i64();
    let (name, arguments) = (&json["params"]["name"], &json["params"]["arguments"]);
    if has_id
        && json["method"] == "tools/call"
        && !(name.is_string() && (arguments.is_object() || arguments.is_null()))
    {
        let problem = "tools/call takes `name`, a text, and `arguments`, an object";
        return Err(refusal(&json["id"], ErrorCode::INVALID_PARAMS, problem));
    }
    // Told only that the version is wrong, Codex (0.177.4) ends the server, waits 250 ms and starts it again.
    if has_id && json["method"] == "server/discover" {
        return Err(refusal(
            &json["id"],
            ErrorCode::METHOD_NOT_FOUND,
            "begin with `initialize`",
        ));
    }
    let problem = match ClientJsonRpcMessage::deserialize(&json) {
        _ if !json.is_object() => "a message is one JSON object; there are no batches",
        _ if json["jsonrpc"] != "2.0" => "`jsonrpc` must be \"2.0\"",
        _ if json.get("method").is_some() && json.get("id").is_some() && !has_id => {
            "`id` must be a text or a whole number"
        }
        Ok(message) => return Ok(message),
        Err(_) if !json["method"].is_string() => "`method` must be a text",
        Err(_) => "`params` must be an object",
    };
    Err(refusal(
        if has_id { &json["id"] } else { &Value::Null },
        ErrorCode::INVALID_REQUEST,
        problem,
    ))
}

/// In one piece, so that the reader's refusals never cut into a reply.
fn write(message: &impl Serialize) -> io::Result<()> {
    io::stdout()
        .lock()
        .write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_lines_are_messages_or_get_an_error_that_json_rpc_allows() {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "a", "arguments": {} } });
        let line = |random: &mut fastrand::Rng| match random.bool() {
            true => crate::fuzz::json(&call, random).to_string(),
            false => crate::fuzz::text(&[&call.to_string()], random),
        };
        crate::fuzz::each(line, |line| {
            let Err(Value::Object(refusal)) = parse(line.as_bytes()) else {
                return;
            };
            assert!(matches!(
                refusal["id"],
                Value::Null | Value::String(_) | Value::Number(_)
            ));
            assert!(refusal["error"]["code"].is_i64());
        });
    }
}
