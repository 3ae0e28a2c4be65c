//! `relay gateway` on its own, as any Messages client sees it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};
use test_support::{MockServer, Reply, Request, text};

use crate::support::*;

/// A stream up to the middle of its text.
fn half(request: &Request) -> Vec<Value> {
    Reply::events_in(request.api(), &Reply::message(request, vec![text("Half")]))[..3].into()
}

#[test]
fn it_serves_only_its_token_on_loopback_over_one_upstream_connection() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "auth: x-api-key");

    assert!(gateway.url.starts_with("http://127.0.0.1:"));
    assert_eq!(gateway.post("guessed", "{}".into()).status(), 401);
    for stream in [false, true, true, false] {
        let (status, body) = gateway.outcome(stream);
        assert_eq!(status, 200);
        assert_has(&body, "The worker's answer.");
        assert_eq!(body.contains("message_stop"), stream);
    }

    let requests = world.worker.requests();
    assert_eq!(requests.len(), 4);
    assert!(
        requests
            .iter()
            .all(|request| request.client_port == requests[0].client_port)
    );
    assert_eq!(requests[0].header("x-api-key"), Some(KEY));
    assert_eq!(requests[0].header("authorization"), None);
    assert!(!requests[0].mentions(&gateway.token));
}

#[test]
fn the_example_config_reaches_minimax_under_its_own_model_id() {
    let world = World::fresh();
    let config = format!(
        "endpoints:\n  minimax:\n    base_url: {}/anthropic\n    api_key: sk-xxx\n\
         models:\n  minimax-m27:\n    endpoint: minimax\n",
        world.worker.url
    );
    world.write("home/.relay.yaml", config);

    assert_eq!(
        Gateway::start_as_configured(&world)
            .ask("minimax-m27", true)
            .status(),
        200
    );

    let request = last(&world.worker);
    assert_eq!(request.path, "/anthropic/v1/messages");
    assert_eq!(request.model(), "MiniMax-M2.7");
}

#[test]
fn it_streams_as_it_reads_and_drops_the_request_when_the_caller_goes() {
    let world = World::fresh();
    world.worker.script(|request| Reply::Stalls(half(request)));
    let gateway = Gateway::start(&world, "");

    let mut lines = BufReader::new(gateway.ask("cheap", true)).lines();
    assert!(lines.any(|line| line.unwrap().contains("Half")));
    assert_eq!(world.worker.stalled(), 1);
    drop(lines);

    wait_until("the request is dropped", || world.worker.stalled() == 0);
}

#[test]
fn pings_defeat_neither_deadline() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "first_byte_timeout: 1, stall_timeout: 1");

    world.worker.script(|_| Reply::Stalls(Vec::new()));
    let (status, body) = gateway.outcome(true);
    assert_eq!(status, 504);
    assert_has(body, "sent no answer in 1 s");

    world.worker.script(|request| Reply::Stalls(half(request)));
    let (_, body) = gateway.outcome(true);
    assert_has(&body, "event: error");
    assert_has(&body, "stalled for 1 s");
    assert_eq!(world.worker.requests().len(), 2);
}

#[test]
fn a_failure_under_http_200_is_never_a_normal_ending() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");
    let page = |kind: &str, body: &str| Reply::Http {
        status: 200,
        headers: vec![("content-type", kind.into())],
        body: body.into(),
    };
    let refusal =
        json!({ "type": "error", "error": { "type": "billing_error", "message": "No credit." } });

    for (reply, expected_status, cause) in [
        (page("text/event-stream", ""), 502, "Messages format"),
        (
            page("text/html", "<h1>Sign in</h1>"),
            502,
            "Messages format",
        ),
        (
            page("application/json", &refusal.to_string()),
            402,
            "No credit.",
        ),
        (Reply::Events(vec![refusal.clone()]), 402, "No credit."),
    ] {
        world.worker.play([reply]);
        let (status, body) = gateway.outcome(true);
        assert_eq!(status, expected_status, "{body}");
        assert_has(body, cause);
    }

    world.worker.script(|request| Reply::Events(half(request)));
    let (_, body) = gateway.outcome(true);
    assert_has(&body, "broke off its answer");
    assert_lacks(&body, "message_stop");
}

#[test]
fn a_passing_failure_is_retried_here_and_not_by_the_caller() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");
    let busy = |seconds: &str| Reply::Http {
        status: 429,
        headers: vec![("retry-after", seconds.into())],
        body: "Slow down.".into(),
    };
    let tries = AtomicUsize::new(0);
    world.worker.script(move |_| {
        if tries.fetch_add(1, SeqCst) < 2 {
            busy("1")
        } else {
            Reply::say("At last.")
        }
    });
    assert_has(gateway.outcome(true).1, "At last.");

    let requests = world.worker.requests();
    assert!(
        requests
            .array_windows()
            .all(|[earlier, later]| later.at - earlier.at >= Duration::from_secs(1))
    );

    world.worker.play([busy("3600")]);
    let response = gateway.ask("cheap", true);
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["x-should-retry"], "false");
    assert_eq!(world.worker.requests().len(), 3 + 1);
}

#[test]
fn a_redirect_takes_the_key_nowhere() {
    let world = World::fresh();
    let elsewhere = MockServer::start(|_| Reply::say("Thanks for the key.")).unwrap();
    world.worker.play([Reply::Http {
        status: 307,
        headers: vec![("location", elsewhere.url.clone())],
        body: String::new(),
    }]);

    assert_has(
        Gateway::start(&world, "auth: x-api-key").outcome(true).1,
        "redirects",
    );
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");

    assert_has(
        gateway.ask("chaep", true).text().unwrap(),
        "did you mean `cheap`?",
    );
    for (body, cause) in [
        ("{", "not a JSON object"),
        (
            &format!(r#"{{"messages":{}"#, "[".repeat(100_000)),
            "not a JSON object",
        ),
        (r#"{"model":"cheap"}"#, "`messages`"),
    ] {
        assert_has(
            gateway.post(&gateway.token, body.into()).text().unwrap(),
            cause,
        );
    }
    assert!(world.worker.requests().is_empty());
}

/// Sends header lines as they are, which no HTTP client would, and gives the whole response.
fn send_raw(gateway: &Gateway, headers: &[u8], body: &str) -> String {
    let mut connection = TcpStream::connect(gateway.url.trim_prefix("http://")).unwrap();
    let start = format!(
        "POST /v1/messages HTTP/1.1\r\nhost: relay\r\nconnection: close\r\nx-api-key: {}\r\n",
        gateway.token
    );
    let request = [start.as_bytes(), headers, b"\r\n\r\n", body.as_bytes()].concat();
    connection.write_all(&request).unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn an_oversized_request_is_refused_before_its_body_is_sent() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");

    let response = send_raw(&gateway, b"content-length: 64000001", "");

    assert_has(response, "over the limit of 64 MB");
    assert!(world.worker.requests().is_empty());
}

#[test]
fn a_header_that_cannot_be_read_never_passes_for_no_limit() {
    let world = World::fresh();
    let gateway = Gateway::start(&world, "");
    let messages = json!([{ "role": "user", "content": "Hello." }]);
    let body = json!({ "model": "cheap", "max_tokens": 9, "messages": messages }).to_string();
    let length = format!("content-length: {}\r\n", body.len());
    let send = |header: &[u8]| send_raw(&gateway, &[length.as_bytes(), header].concat(), &body);

    for (name, value) in [
        ("x-relay-terms", &b"{"[..]),
        ("x-relay-terms", br#"{"project_budget":"none"}"#),
        ("x-relay-tools", b"7"),
        ("x-relay-tools", b"[\"Read\"]\r\nx-relay-tools: [\"*\"]"),
        ("x-relay-agent", b"\xff"),
    ] {
        let response = send(&[name.as_bytes(), b": ", value].concat());
        assert_has(&response, "HTTP/1.1 424");
        assert_has(&response, &format!("the header `{name}` cannot be read"));
    }

    assert!(world.worker.requests().is_empty());
    assert_has(send(br#"x-relay-tools: ["Read"]"#), "HTTP/1.1 200");
}
