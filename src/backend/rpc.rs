//! The client's side of JSON-RPC, with one message to a line.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::Event;
use super::lines::{self, LineLog, Malformed, Parsed};

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
/// The name of a line's kind where the line does not give one.
const ANY_MESSAGE: &str = "a JSON-RPC message";

/// The id of a request. relay numbers its own, and a CLI may use either form.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
pub enum RequestId {
    Number(i64),
    Text(String),
}

/// A message from the CLI, whose contents its protocol has still to read.
#[derive(Debug)]
pub enum Incoming {
    Request {
        id: RequestId,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The result of relay's call of `method`.
    Response {
        method: String,
        result: Value,
    },
    /// An error. It has no `method` if the CLI could not tell which request it was reading.
    Error {
        method: Option<String>,
        error: RpcError,
    },
}

/// The error with which a CLI answers a request.
#[derive(Debug, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    /// Free-form details.
    #[serde(default)]
    pub data: Value,
}

/// What a line from the CLI comes to.
pub enum Received<M> {
    /// A message that the driver acts on.
    Message(M),
    /// The line was of no use, unknown or malformed, and these are all the events that follow.
    Handled(Vec<Event>),
}

/// One connection to a CLI. It numbers relay's requests, and matches the responses to them.
pub struct Client {
    last_id: i64,
    /// The method of each request that has no response yet.
    pending: HashMap<RequestId, String>,
    pub log: LineLog,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<Value>,
    error: Option<RpcError>,
}

impl Client {
    pub fn new(log: LineLog) -> Self {
        Self {
            last_id: 0,
            pending: HashMap::new(),
            log,
        }
    }

    /// Makes the line of a request, and remembers that a response is due.
    pub fn request(&mut self, method: &str, params: impl Serialize) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        self.pending.insert(RequestId::Number(id), method.into());
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }

    /// Reads a line with the protocol's `parse`. A request that gives no message is refused, since
    /// the CLI would wait on it for ever, and a malformed line ends the turn.
    pub fn receive<M>(
        &mut self,
        line: &Value,
        parse: impl FnOnce(Incoming) -> Result<Parsed<M>, Malformed>,
    ) -> Received<M> {
        let incoming = match self.open_envelope(line) {
            Ok(Some(incoming)) => incoming,
            Ok(None) => {
                self.log.unknown("JSON that is no message to relay", line);
                return Received::Handled(Vec::new());
            }
            Err(error) => return Received::Handled(self.fail(None, &error)),
        };
        let request = match &incoming {
            Incoming::Request { id, .. } => Some(id.clone()),
            _ => None,
        };
        match parse(incoming) {
            Ok(Parsed::Known(message)) => return Received::Message(message),
            Ok(Parsed::Unused) => {}
            Ok(Parsed::Unknown(kind)) => self.log.unknown(&kind, line),
            Err(error) => return Received::Handled(self.fail(request.as_ref(), &error)),
        }
        let refusal = request.map(|id| refusal(&id, METHOD_NOT_FOUND));
        Received::Handled(Vec::from_iter(refusal))
    }

    /// Ends the turn over a malformed line, and refuses it first if it is a `request`.
    pub fn fail(&self, request: Option<&RequestId>, error: &Malformed) -> Vec<Event> {
        let mut events = Vec::from_iter(request.map(|id| refusal(id, INVALID_PARAMS)));
        events.push(self.log.malformed(error).into());
        events
    }

    /// `None` for JSON that is no message, or the response to no request of relay's.
    fn open_envelope(&mut self, line: &Value) -> Result<Option<Incoming>, Malformed> {
        let envelope: Envelope = lines::parse(ANY_MESSAGE, line)?;
        let params = envelope.params;
        if let Some(method) = envelope.method {
            return Ok(Some(match envelope.id {
                Some(id) => Incoming::Request { id, method, params },
                None => Incoming::Notification { method, params },
            }));
        }
        let method = envelope.id.as_ref().and_then(|id| self.pending.remove(id));
        match (envelope.error, envelope.result, method) {
            (Some(error), _, method) => Ok(Some(Incoming::Error { method, error })),
            (None, Some(result), Some(method)) => Ok(Some(Incoming::Response { method, result })),
            (None, None, Some(method)) => Err(Malformed::missing(&method, "result")),
            (None, None, None) if envelope.id.is_some() => {
                Err(Malformed::missing(ANY_MESSAGE, "method"))
            }
            (None, _, None) => Ok(None),
        }
    }
}

/// Makes the line of a notification that has no parameters.
pub fn notification(method: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": method })
}

/// Makes the line that answers the CLI's request.
pub fn response(id: &RequestId, result: impl Serialize) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn refusal(id: &RequestId, code: i64) -> Event {
    let error = json!({ "code": code, "message": "relay cannot answer this" });
    Event::Send(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
}

/// Tells a field that is `null` from one that is missing.
fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::backend::transcript::failure_in;
    use crate::config::Backend;

    fn client() -> Client {
        Client::new(LineLog::new(Backend::Codex, None))
    }

    fn receive(client: &mut Client, line: &Value) -> Result<Incoming, Vec<Event>> {
        match client.receive(line, |incoming| Ok(Parsed::Known(incoming))) {
            Received::Message(incoming) => Ok(incoming),
            Received::Handled(events) => Err(events),
        }
    }

    #[test]
    fn responses_find_their_requests_in_any_order_and_only_once() {
        let mut client = client();
        for method in ["same", "same", "other"] {
            client.request(method, ());
        }
        for (id, expected) in [(3, "other"), (1, "same"), (2, "same")] {
            assert_matches!(
                receive(&mut client, &json!({ "id": id, "result": null })),
                Ok(Incoming::Response { method, .. }) if method == expected
            );
        }
        let again = receive(&mut client, &json!({ "id": 1, "result": null }));
        assert_eq!(again.unwrap_err(), []);
    }

    #[test]
    fn a_request_with_the_id_of_one_of_relays_is_no_response() {
        let mut client = client();
        client.request("ours", ());
        assert_matches!(
            receive(&mut client, &json!({ "id": 1, "method": "theirs" })),
            Ok(Incoming::Request { .. })
        );
        assert_matches!(
            receive(&mut client, &json!({ "id": 1, "result": {} })),
            Ok(Incoming::Response { .. })
        );
    }

    #[test]
    fn a_response_without_a_result_ends_the_turn() {
        let mut client = client();
        client.request("ours", ());
        let events = receive(&mut client, &json!({ "id": 1, "value": {} })).unwrap_err();
        let message = &failure_in(&events).message;
        assert!(message.contains("missing field `result`"), "{message}");
    }
}
