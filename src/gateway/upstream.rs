//! Calling an endpoint over HTTP.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::{Body, Bytes};
use http_body_util::{BodyExt, Limited};
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER,
};
use reqwest::{Certificate, Client, Method, redirect};
use serde_json::Value;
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

/// The connection pools.
#[derive(Default)]
pub struct Upstream(Mutex<HashMap<Reach, Client>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reach {
    loopback: bool,
    tls: bool,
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
    pub(super) async fn post(
        &self,
        endpoint: &Endpoint,
        key: Option<&str>,
        body: Vec<u8>,
    ) -> Result<Incoming, Failure> {
        self.send(endpoint, key, endpoint.url(), Some(body)).await
    }

    pub async fn list_models(&self, endpoint: &Endpoint) -> Result<Vec<Listed>> {
        let key = endpoint.ready().await?;
        let fetch = async {
            collect(
                self.send(endpoint, key.as_deref(), endpoint.models_url(), None)
                    .await?
                    .body,
            )
            .await
        };
        let body = match deadline::timeout(LIST_TIMEOUT, fetch)
            .await
            .context("it does not answer")?
        {
            Ok(body) => body,
            Err(Failure::Refused { status, .. }) => bail!("it answers {status}"),
            Err(Failure::Unreachable(cause) | Failure::Broken(cause)) => {
                bail!("it cannot be reached: {cause}")
            }
            Err(_) => Bytes::new(),
        };
        let list: Value = serde_json::from_slice(&body).unwrap_or_default();
        let models = list["data"]
            .as_array()
            .ok_or_else(|| anyhow!("it gives no list"))?
            .iter()
            .filter_map(|model| {
                // OpenRouter's, vLLM's and llama.cpp's.
                let windows = ["/context_length", "/max_model_len", "/meta/n_ctx"]
                    .map(|place| model.pointer(place)?.as_u64());
                Some(Listed {
                    id: model["id"].as_str()?.to_owned(),
                    context_window: windows.into_iter().flatten().next(),
                })
            });
        Ok(models.collect())
    }

    async fn send(
        &self,
        endpoint: &Endpoint,
        key: Option<&str>,
        url: Url,
        body: Option<Vec<u8>>,
    ) -> Result<Incoming, Failure> {
        let client = self
            .client(endpoint)
            .map_err(|error| Failure::Unreachable(format!("{error:#}")))?;
        let method = if body.is_some() {
            Method::POST
        } else {
            Method::GET
        };
        let request = client.request(method, url).headers(headers(endpoint, key));
        let request = body
            .into_iter()
            .fold(request, reqwest::RequestBuilder::body);
        let response = request
            .send()
            .await
            .map_err(|error| match root_cause(&error) {
                _ if error.is_timeout() => Failure::Unreachable("the connection timed out".into()),
                cause if cause.contains("UnknownIssuer") => Failure::Unreachable(format!(
                    "its certificate is not trusted; name your company's in {EXTRA_CERTIFICATES}"
                )),
                cause if error.is_connect() => Failure::Unreachable(cause),
                cause => Failure::Broken(cause),
            })?;
        let (head, body) = axum::http::Response::from(response).into_parts();
        let body = Body::new(Limited::new(body, MAX_BODY));
        let header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        if head.status.is_redirection() {
            return Err(Failure::Redirected);
        }
        if !head.status.is_success() {
            let mut refusal = ProviderError::from_body(
                head.status.as_u16(),
                &collect(body).await.unwrap_or_default(),
            );
            refusal.retry_after = header(RETRY_AFTER);
            return Err(Failure::of_refusal(refusal, endpoint));
        }
        Ok(Incoming {
            content_type: header(CONTENT_TYPE).unwrap_or_default(),
            body,
        })
    }

    fn client(&self, endpoint: &Endpoint) -> Result<Client> {
        let reach = Reach {
            loopback: endpoint.is_loopback(),
            tls: endpoint.uses_tls(),
        };
        let mut clients = locked(&self.0);
        if let Some(client) = clients.get(&reach) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .user_agent(format!("task-relay/{VERSION}"))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if reach.loopback {
            builder = builder.no_proxy();
        }
        if reach.loopback && !reach.tls {
            // Reading the system's roots takes longer than the rest of the gateway's start.
            builder = builder.tls_certs_only([]);
        } else if let Some(path) = environment::path(EXTRA_CERTIFICATES) {
            let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(&path)?)?);
            builder = builder.tls_certs_merge(
                read().with_context(|| format!("{EXTRA_CERTIFICATES} cannot be read"))?,
            );
        }
        Ok(clients.entry(reach).or_insert(builder.build()?).clone())
    }
}

/// Built from nothing: none of the caller's headers goes on.
fn headers(endpoint: &Endpoint, key: Option<&str>) -> HeaderMap {
    let mut headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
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

pub async fn collect(body: Body) -> Result<Bytes, Failure> {
    Ok(body
        .collect()
        .await
        .map_err(|error| Failure::Broken(root_cause(&error)))?
        .to_bytes())
}

/// The innermost error says what happened; the outer ones repeat the address.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
