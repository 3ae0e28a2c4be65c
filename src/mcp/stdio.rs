//! JSON-RPC lines on stdin and stdout. rmcp's own transport drops a malformed line without a word.

use std::io::{self, BufRead, Read, Write};

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio_util::sync::CancellationToken;

const MAX_LINE_BYTES: usize = 16_000_000;

/// The server's transport: the messages that a thread reads from stdin.
pub struct Stdio(Receiver<ClientJsonRpcMessage>);

/// The JSON-RPC error for a line that the server is not given.
struct Rejection {
    /// The request's id; null if it has none that JSON-RPC allows.
    id: Value,
    code: ErrorCode,
    message: String,
}

impl Stdio {
    /// Starts to read stdin. `ended` is cancelled at its end.
    pub fn open(ended: CancellationToken) -> Self {
        let (sender, messages) = channel(16);
        std::thread::spawn(move || {
            if let Err(error) = read_all(&sender) {
                tracing::info!("the connection to the MCP client has broken: {error}");
            }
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

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        std::future::ready(Ok(()))
    }
}

fn read_all(messages: &Sender<ClientJsonRpcMessage>) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    while let Some(line) = read_line(&mut stdin)? {
        if line.trim_ascii().is_empty() {
            continue;
        }
        match parse(&line) {
            Ok(message) => messages.blocking_send(message).map_err(io::Error::other)?,
            Err(rejection) => {
                tracing::info!(
                    "a line from the MCP client is refused: {}",
                    rejection.message
                );
                write(&rejection.to_json())?;
            }
        }
    }
    Ok(())
}

/// Gives the next line; `None` at the end. Of a line that is too long, it keeps only enough to
/// show that.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let mut bounded = input.by_ref().take(MAX_LINE_BYTES as u64 + 1);
    if bounded.read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() > MAX_LINE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(Some(line))
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Rejection> {
    if line.len() > MAX_LINE_BYTES {
        let problem = "the message is over the limit of 16 MB";
        return Err(Rejection::new(None, ErrorCode::INVALID_REQUEST, problem));
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    // Untyped, so that the error can name what is wrong with a message of any shape.
    let json: Value = serde_json::from_slice(line).map_err(|error| {
        let problem = format!("not JSON ({error}); send one message on each line");
        Rejection::new(None, ErrorCode::PARSE_ERROR, &problem)
    })?;
    let id = json.get("id").filter(|id| id.is_string() || id.is_i64());
    if let Some(id) = id {
        check_request(id, &json)?;
    }
    let has_bad_id = json.get("id").is_some() && id.is_none();
    let problem = if !json.is_object() {
        "a message is one JSON object; there are no batches"
    } else if json["jsonrpc"] != "2.0" {
        "`jsonrpc` must be \"2.0\""
    } else if has_bad_id && json.get("method").is_some() {
        "`id` must be a text or a whole number"
    } else if let Ok(message) = ClientJsonRpcMessage::deserialize(&json) {
        return Ok(message);
    } else if !json["method"].is_string() {
        "`method` must be a text"
    } else {
        "`params` must be an object"
    };
    Err(Rejection::new(id, ErrorCode::INVALID_REQUEST, problem))
}

/// Refuses the requests to which rmcp would give an unhelpful error.
fn check_request(id: &Value, request: &Value) -> Result<(), Rejection> {
    let (code, problem) = match request["method"].as_str() {
        Some("tools/call") if !is_tool_call(&request["params"]) => (
            ErrorCode::INVALID_PARAMS,
            "tools/call takes `name`, a text, and `arguments`, an object",
        ),
        // Told only that the version is wrong, Codex (0.177.4) ends the server, waits 250 ms and
        // starts it again.
        Some("server/discover") => (ErrorCode::METHOD_NOT_FOUND, "begin with `initialize`"),
        _ => return Ok(()),
    };
    Err(Rejection::new(Some(id), code, problem))
}

fn is_tool_call(params: &Value) -> bool {
    params["name"].is_string() && matches!(params["arguments"], Value::Object(_) | Value::Null)
}

impl Rejection {
    fn new(id: Option<&Value>, code: ErrorCode, message: &str) -> Self {
        Self {
            id: id.cloned().unwrap_or_default(),
            code,
            message: message.to_owned(),
        }
    }

    fn to_json(&self) -> Value {
        let error = json!({ "code": self.code, "message": self.message });
        json!({ "jsonrpc": "2.0", "id": self.id, "error": error })
    }
}

/// Writes a message in one piece, so that the reader's errors never cut into a reply.
fn write(message: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    io::stdout().lock().write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::fuzz;

    #[test]
    fn fuzzed_lines_are_messages_or_get_an_error_that_json_rpc_allows() {
        let params = json!({ "name": "a", "arguments": {} });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let line = |random: &mut fastrand::Rng| {
            if random.bool() {
                fuzz::json(&call, random).to_string()
            } else {
                fuzz::text(&[&call.to_string()], random)
            }
        };
        fuzz::each(line, |line| {
            if let Err(rejection) = parse(line.as_bytes()) {
                let reply = rejection.to_json();
                assert_matches!(
                    reply["id"],
                    Value::Null | Value::String(_) | Value::Number(_)
                );
                assert!(reply["error"]["code"].is_i64());
            }
        });
    }
}
