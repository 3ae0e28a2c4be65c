//! Presets, their overrides, and the network between relay and a provider.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};

use serde_json::json;
use task_relay::config::Preset;
use test_support::Reply;

use crate::support::*;

#[test]
fn each_preset_is_set_up_by_init_and_called_in_its_own_way() {
    for (preset, path, header) in [
        ("minimax", "/anthropic/v1/messages", Some("authorization")),
        ("deepseek", "/anthropic/v1/messages", Some("x-api-key")),
        ("zai", "/api/anthropic/v1/messages", Some("authorization")),
        ("moonshot", "/anthropic/v1/messages", Some("authorization")),
        (
            "alibaba",
            "/apps/anthropic/v1/messages",
            Some("authorization"),
        ),
        (
            "openrouter",
            "/api/v1/chat/completions",
            Some("authorization"),
        ),
        ("openai", "/v1/responses", Some("authorization")),
        (
            "gemini",
            "/v1beta/openai/chat/completions",
            Some("authorization"),
        ),
        ("ollama", "/v1/chat/completions", None),
        ("llamacpp", "/v1/chat/completions", None),
        ("lmstudio", "/v1/chat/completions", None),
        ("vllm", "/v1/chat/completions", None),
    ] {
        let mut world = World::fresh();
        let usual = Preset::named(preset).unwrap();
        if let Some(variable) = &usual.api_key_env {
            world.scratch.set(variable, KEY);
        }
        world.worker.lists([json!({ "id": "listed" })]);
        let url = format!("{}{}", world.worker.url, usual.base_url.path());

        world.relay(["init", preset, "--base-url", &url]).success();

        assert_has(
            Gateway::start_as_configured(&world)
                .ask(preset, true)
                .text()
                .unwrap(),
            "The worker's answer.",
        );
        let request = last(&world.worker);
        let with_key = request
            .headers
            .iter()
            .find(|(_, value)| value.to_str().unwrap().contains(KEY));
        assert_eq!(request.path, path, "{preset}");
        assert_eq!(with_key.map(|(name, _)| name.as_str()), header, "{preset}");
    }
}

#[test]
fn init_takes_a_local_servers_models_from_its_list() {
    let world = World::fresh();
    let init = |more: &[&'static str]| {
        world.relay(["init", "vllm"].into_iter().chain(more.iter().copied()))
    };
    assert_has(
        world
            .relay(["init", "vllm", "--base-url", &world.worker.url])
            .exits(1)
            .stderr,
        "lists no model",
    );
    assert!(!world.path("home/.relay.yaml").exists());

    world.worker.lists([
        json!({ "id": "nomic-embed" }),
        json!({ "id": "Qwen/Qwen3-8B", "max_model_len": 40960 }),
        json!({ "id": "b:7b" }),
    ]);
    assert_has(
        world
            .relay(["init", "vllm", "--base-url", &world.worker.url])
            .success()
            .stdout,
        "Qwen/Qwen3-8B, b:7b",
    );
    init(&["--model", "b:7b"]).success();
    assert_has(init(&[]).success().stdout, "has vLLM already");

    let listing = world.relay(["models", "--json"]).json();
    assert_eq!(listing["preferences"]["default"], json!(["qwen3-8b"]));
    assert_eq!(listing["models"][0]["context_window"], 40960);
    assert_eq!(listing["models"][1]["id"], "b:7b");
}

#[test]
fn a_user_can_override_a_preset_and_add_headers_and_fields() {
    let world = World::fresh();
    let settings = "preset: deepseek, api: openai-chat, auth: api-key, \
                    headers: { X-Team: 7, X-Proxy-Token: made-up-proxy-secret }, \
                    body: { top_k: 20, stream_options: null, provider: { sort: price } }";
    let config = world
        .config(settings, "")
        .replace("id: cheap-1", "body: { top_k: 40 }");
    world.write("home/.relay.yaml", config);
    let gateway = Gateway::start_as_configured(&world);
    let messages = json!([{ "role": "user", "content": "I found made-up-proxy-secret." }]);

    gateway.post_to(
        "",
        json!({ "model": "cheap", "max_tokens": 9, "stream": true, "messages": messages })
            .to_string(),
    );

    let request = last(&world.worker);
    assert_eq!(
        ["api-key", "x-team", "x-proxy-token"].map(|name| request.header(name).unwrap()),
        [KEY, "7", "made-up-proxy-secret"]
    );
    assert_eq!(request.body["top_k"], 40);
    assert_eq!(request.body["provider"], json!({ "sort": "price" }));
    assert_eq!(request.body.get("stream_options"), None);
    assert_lacks(&request.raw, "proxy-secret");
}

#[test]
fn a_models_thinking_policy_keeps_a_choosy_endpoint_answering() {
    let mut world = World::new();
    world.scratch.set("MAX_THINKING_TOKENS", "0");
    world.worker.script(|request| {
        if request.body["thinking"]["type"] == "disabled" || request.mentions("effort\":") {
            Reply::error(
                400,
                "thinking options type cannot be disabled when reasoning_effort is set",
            )
        } else {
            Reply::say("Fine.")
        }
    });

    assert_has(world.delegation("Explore"), "Fine.");
}

/// A TLS server for `provider.test`, signed by an authority that is saved as `company.pem`.
fn companys_tls(world: &World) -> Arc<rustls::ServerConfig> {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "A company");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    world.write("home/company.pem", authority.pem());
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["provider.test".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let crypto = rustls::crypto::aws_lc_rs::default_provider();
    let tls = rustls::ServerConfig::builder_with_provider(crypto.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into());
    Arc::new(tls.unwrap())
}

/// Starts a company's proxy that answers for `provider.test` itself, with a certificate of its own.
/// Gives the head of each request that the proxy gets.
fn intercepting_proxy(world: &mut World) -> mpsc::Receiver<String> {
    let tls = companys_tls(world);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    for variable in ["HTTPS_PROXY", "HTTP_PROXY"] {
        world.scratch.set(variable, &url);
    }
    let (asked, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let _ = asked.send(read_head(&client));
            // A client that does not trust the certificate hangs up.
            let _ = answer_in_tunnel(client, Arc::clone(&tls));
        }
    });
    requests
}

fn read_head(connection: impl Read) -> String {
    let lines = BufReader::new(connection).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect()
}

fn answer_in_tunnel(mut client: TcpStream, tls: Arc<rustls::ServerConfig>) -> io::Result<()> {
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut tunnel = rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), client);
    read_head(&mut tunnel);
    let body = json!({ "content": [{ "type": "text", "text": "Through the proxy." }] }).to_string();
    let length = body.len();
    write!(
        tunnel,
        "HTTP/1.1 200 OK\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
    )?;
    io::copy(&mut tunnel, &mut io::sink())?;
    Ok(())
}

#[test]
fn a_companys_proxy_and_certificates_are_used_except_for_loopback() {
    let mut world = World::fresh();
    let asked = intercepting_proxy(&mut world);
    assert_has(
        Gateway::start(&world, "").outcome(false).1,
        "The worker's answer.",
    );
    assert!(asked.try_recv().is_err());

    world.write(
        "home/.relay.yaml",
        world
            .config("", "")
            .replace(&world.worker.url, "https://provider.test"),
    );
    assert_has(
        Gateway::start_as_configured(&world).outcome(false).1,
        "name your company's in NODE_EXTRA_CA_CERTS",
    );
    assert_has(asked.recv().unwrap(), "CONNECT provider.test:443");

    world
        .scratch
        .set("NODE_EXTRA_CA_CERTS", world.path("home/company.pem"));
    assert_has(
        Gateway::start_as_configured(&world).outcome(false).1,
        "Through the proxy.",
    );
}
