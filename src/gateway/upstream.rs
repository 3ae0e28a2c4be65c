//! Calling an endpoint over HTTP.

use std::collections::HashMap;
use std::error::Error;
use std::iter;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::body::{Body, Bytes};
use axum::http::Response;
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Limited};
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER,
};
use reqwest::{Certificate, Client, redirect};
use serde_json::Value;
use tracing::{Level, Span, trace};
use url::Url;

use super::failure::{CONNECT_TIMEOUT, Failure};
use super::{MAX_BODY, locked};
use crate::assets::VERSION;
use crate::config::{Api, Auth, Endpoint};
use crate::os::{deadline, environment};
use crate::wire::ProviderError;

/// Where Claude Code's users have their company's certificates. The system's own are trusted too.
const EXTRA_CERTIFICATES: &str = "NODE_EXTRA_CA_CERTS";
const LIST_TIMEOUT: Duration = Duration::from_secs(8);
/// Where providers and their proxies put the id that their support asks for, the best first.
const REQUEST_ID_HEADERS: [&str; 6] = [
    "request-id",
    "x-request-id",
    "apim-request-id",
    "x-amzn-requestid",
    "trace-id",
    "cf-ray",
];
/// Where OpenRouter, vLLM and llama.cpp give a listed model's context window.
const WINDOW_FIELDS: [&str; 3] = ["/context_length", "/max_model_len", "/meta/n_ctx"];

/// The HTTP clients that call endpoints, each with its pool of connections.
#[derive(Default)]
pub struct Upstream(Mutex<HashMap<ClientKind, Client>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ClientKind {
    is_loopback: bool,
    uses_tls: bool,
}

/// A reply with a status of success.
pub struct Incoming {
    pub content_type: String,
    pub body: Body,
}

/// A model that an endpoint says it has.
#[derive(Debug)]
pub struct Listed {
    pub id: String,
    pub context_window: Option<u64>,
}

impl Upstream {
    /// Sends a request for an answer. `request_id` is set as soon as the reply begins, since the
    /// reply may still fail after that.
    pub(super) async fn post(
        &self,
        endpoint: &Endpoint,
        key: Option<&str>,
        body: Vec<u8>,
        request_id: &mut Option<String>,
    ) -> Result<Incoming, Failure> {
        trace!(body = %String::from_utf8_lossy(&body), "endpoint `{}` is sent", endpoint.name);
        let mut response = self.send(endpoint, key, endpoint.url(), Some(body)).await?;
        *request_id = REQUEST_ID_HEADERS
            .into_iter()
            .find_map(|name| header(&response, name));
        if tracing::enabled!(Level::TRACE) {
            response = TracedReply::around(response, endpoint);
        }
        expect_success(response, endpoint).await
    }

    pub async fn list_models(&self, endpoint: &Endpoint) -> Result<Vec<Listed>> {
        let key = endpoint.api_key().await?;
        let fetch = async {
            let response = self
                .send(endpoint, key.as_deref(), endpoint.models_url(), None)
                .await?;
            collect(expect_success(response, endpoint).await?.body).await
        };
        let fetched = deadline::timeout(LIST_TIMEOUT, fetch)
            .await
            .context("it does not answer")?;
        let body = match fetched {
            Ok(body) => body,
            Err(Failure::Refused { status, .. }) => bail!("it answers {status}"),
            Err(Failure::Unreachable(cause) | Failure::Broken(cause)) => {
                bail!("it cannot be reached: {cause}")
            }
            Err(_) => Bytes::new(),
        };
        // Servers differ too much for a type: one odd field must not cost the whole list.
        let list: Value = serde_json::from_slice(&body).unwrap_or_default();
        let models = list["data"].as_array().context("it gives no list")?;
        Ok(models.iter().filter_map(listed).collect())
    }

    async fn send(
        &self,
        endpoint: &Endpoint,
        key: Option<&str>,
        url: Url,
        body: Option<Vec<u8>>,
    ) -> Result<Response<Body>, Failure> {
        let client = self
            .client(endpoint)
            .map_err(|error| Failure::Unreachable(format!("{error:#}")))?;
        let request = match body {
            Some(body) => client.post(url).body(body),
            None => client.get(url),
        };
        let sent = request.headers(headers(endpoint, key)).send().await;
        let response = sent.map_err(|error| failure_to_send(&error))?;
        Ok(Response::from(response).map(|body| Body::new(Limited::new(body, MAX_BODY))))
    }

    fn client(&self, endpoint: &Endpoint) -> Result<Client> {
        let kind = ClientKind {
            is_loopback: endpoint.is_loopback(),
            uses_tls: endpoint.uses_tls(),
        };
        let mut clients = locked(&self.0);
        if let Some(client) = clients.get(&kind) {
            return Ok(client.clone());
        }
        let client = new_client(kind)?;
        clients.insert(kind, client.clone());
        Ok(client)
    }
}

fn new_client(kind: ClientKind) -> Result<Client> {
    let mut builder = Client::builder()
        .user_agent(format!("task-relay/{VERSION}"))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if kind.is_loopback {
        builder = builder.no_proxy();
    }
    if kind.is_loopback && !kind.uses_tls {
        // Reading the system's roots takes longer than the rest of the gateway's start.
        builder = builder.tls_certs_only([]);
    } else if let Some(path) = environment::path(EXTRA_CERTIFICATES) {
        let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(&path)?)?);
        let certificates =
            read().with_context(|| format!("{EXTRA_CERTIFICATES} cannot be read"))?;
        builder = builder.tls_certs_merge(certificates);
    }
    Ok(builder.build()?)
}

/// A request's headers, built from nothing: none of the caller's goes on.
fn headers(endpoint: &Endpoint, key: Option<&str>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if endpoint.api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = key {
        let (name, value) = match endpoint.auth {
            Auth::Bearer => (AUTHORIZATION, format!("Bearer {key}")),
            Auth::XApiKey => (HeaderName::from_static("x-api-key"), key.to_owned()),
            Auth::ApiKey => (HeaderName::from_static("api-key"), key.to_owned()),
        };
        let mut value =
            HeaderValue::try_from(value).expect("the config accepts only keys that fit a header");
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    headers.extend(endpoint.headers.clone());
    headers
}

fn header(response: &Response<Body>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

fn failure_to_send(error: &reqwest::Error) -> Failure {
    let cause = root_cause(error);
    if error.is_timeout() {
        Failure::Unreachable("the connection timed out".into())
    } else if cause.contains("UnknownIssuer") {
        Failure::Unreachable(format!(
            "its certificate is not trusted; name your company's in {EXTRA_CERTIFICATES}"
        ))
    } else if error.is_connect() {
        Failure::Unreachable(cause)
    } else {
        Failure::Broken(cause)
    }
}

async fn expect_success(
    response: Response<Body>,
    endpoint: &Endpoint,
) -> Result<Incoming, Failure> {
    let status = response.status();
    if status.is_redirection() {
        return Err(Failure::Redirected);
    }
    if !status.is_success() {
        let retry_after = header(&response, RETRY_AFTER.as_str());
        let body = collect(response.into_body()).await.unwrap_or_default();
        let mut error = ProviderError::from_body(status.as_u16(), &body);
        error.retry_after = retry_after;
        return Err(Failure::of_provider_error(error, endpoint));
    }
    Ok(Incoming {
        content_type: header(&response, CONTENT_TYPE.as_str()).unwrap_or_default(),
        body: response.into_body(),
    })
}

fn listed(model: &Value) -> Option<Listed> {
    Some(Listed {
        id: model["id"].as_str()?.to_owned(),
        context_window: WINDOW_FIELDS
            .into_iter()
            .find_map(|field| model.pointer(field)?.as_u64()),
    })
}

pub async fn collect(body: Body) -> Result<Bytes, Failure> {
    match body.collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) => Err(Failure::Broken(root_cause(&error))),
    }
}

/// The innermost error, which says what happened. The outer ones repeat the address.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// A copy of a reply's body, which goes to the log when it is dropped. So a reply that breaks off
/// is logged too, and a secret that spans two chunks is masked.
struct TracedReply {
    span: Span,
    endpoint: String,
    status: u16,
    body: Vec<u8>,
}

impl TracedReply {
    fn around(response: Response<Body>, endpoint: &Endpoint) -> Response<Body> {
        let mut traced = Self {
            span: Span::current(),
            endpoint: endpoint.name.clone(),
            status: response.status().as_u16(),
            body: Vec::new(),
        };
        let copy = move |chunk: &Bytes| traced.add(chunk);
        response.map(|body| Body::from_stream(body.into_data_stream().inspect_ok(copy)))
    }

    fn add(&mut self, chunk: &[u8]) {
        self.body.extend_from_slice(chunk);
    }
}

impl Drop for TracedReply {
    fn drop(&mut self) {
        let body = String::from_utf8_lossy(&self.body);
        trace!(parent: &self.span, %body, "endpoint `{}` answered {}", self.endpoint, self.status);
    }
}
