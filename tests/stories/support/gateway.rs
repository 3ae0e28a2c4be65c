//! `relay gateway`, with a client for it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use super::World;

/// A running `relay gateway`.
pub struct Gateway {
    child: Child,
    pub url: String,
    pub token: String,
}

impl Gateway {
    pub fn start(world: &World, endpoint_settings: &str) -> Self {
        world.write("home/.relay.yaml", world.config(endpoint_settings, ""));
        Self::start_as_configured(world)
    }

    pub fn start_as_configured(world: &World) -> Self {
        let mut child = world
            .command("relay", ["gateway"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let address: Value = serde_json::from_str(&line).unwrap();
        let [url, token] =
            ["url", "token"].map(|field| address[field].as_str().unwrap().to_owned());
        Self { child, url, token }
    }

    pub fn post(&self, token: &str, body: String) -> Response {
        self.send("", token, body)
    }

    /// `path` follows `/v1/messages`.
    pub fn post_to(&self, path: &str, body: String) -> Response {
        self.send(path, &self.token, body)
    }

    fn send(&self, path: &str, token: &str, body: String) -> Response {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        client
            .post(format!("{}/v1/messages{path}", self.url))
            .bearer_auth(token)
            .body(body)
            .send()
            .unwrap()
    }

    pub fn ask(&self, model: &str, stream: bool) -> Response {
        let messages = json!([{ "role": "user", "content": "Hello." }]);
        self.post(
            &self.token,
            json!({ "model": model, "max_tokens": 100, "stream": stream, "messages": messages })
                .to_string(),
        )
    }

    pub fn outcome(&self, stream: bool) -> (u16, String) {
        let response = self.ask("cheap", stream);
        (response.status().as_u16(), response.text().unwrap())
    }
}

impl Drop for Gateway {
    /// `wait` closes its stdin, which is what ends it.
    fn drop(&mut self) {
        assert!(self.child.wait().unwrap().success() || std::thread::panicking());
    }
}
