//! Listing and answering asks over HTTP, for a program of the user's that stands beside the server.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use axum::body::Bytes;
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::caller::Caller;
use crate::error::UserError;
use crate::gateway::{self, Address};
use crate::os::environment::HTTP_TOKEN;
use crate::store::{Answer, Ask, Store};
use crate::types::AskId;
use crate::wire::ApiError;
use crate::{asks, structured_output};

const MIN_TOKEN_LENGTH: usize = 16;

/// The body of `POST /answers`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AnswerRequest {
    ask_id: AskId,
    /// The reply to a question, or the reason for a denial.
    answer_text: Option<String>,
    allow: Option<bool>,
    context_hash: Option<String>,
}

#[derive(Serialize)]
struct AnswerResponse {
    ask_id: AskId,
}

/// Starts to serve on loopback, for as long as the process lives. With no token it makes one.
pub async fn serve(port: u16, token: Option<String>) -> Result<Address> {
    let token = token.unwrap_or_else(gateway::new_token);
    if token.len() < MIN_TOKEN_LENGTH {
        let problem = format!("{HTTP_TOKEN} has fewer than {MIN_TOKEN_LENGTH} characters");
        bail!(UserError::new(problem).hint("make it longer, or unset it for a random one"));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; leave it out for a free one"))?;
    let address = Address {
        url: format!("http://{}", listener.local_addr()?),
        token,
        socket: None,
    };
    let routes = Router::new()
        .route("/asks", get(list))
        .route("/asks/{id}", get(show))
        .route("/answers", post(answer));
    let routes = gateway::behind_token(routes, &address.token);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

/// A request can do what whoever started the server can.
fn respond<T>(
    error_status: u16,
    work: impl FnOnce(&Store, &Caller) -> Result<T>,
) -> Result<Json<T>, ApiError> {
    Store::open()
        .and_then(|store| work(&store, &Caller::detect(&store)?))
        .map(Json)
        .map_err(|error| ApiError::new(error_status, format!("{error:#}")))
}

async fn list() -> Result<Json<Vec<Ask>>, ApiError> {
    respond(500, |store, caller| {
        let project = caller.project(&std::env::current_dir()?);
        store.open_asks(Some(&project))
    })
}

async fn show(Path(id): Path<AskId>) -> Result<Json<Ask>, ApiError> {
    respond(404, |store, _| asks::expire_if_due(store, &id))
}

async fn answer(body: Bytes) -> Result<Json<AnswerResponse>, ApiError> {
    respond(400, |store, caller| {
        let json = serde_json::from_slice(&body)?;
        let request: AnswerRequest = structured_output::read(json).map_err(UserError::new)?;
        let ask_id = request.ask_id;
        if let Some(hash) = &request.context_hash {
            asks::check_context(&store.load_ask(&ask_id)?, hash)?;
        }
        let answer = match request.allow {
            Some(true) => Answer::Allow,
            Some(false) => asks::denial(request.answer_text),
            None => Answer::Replies {
                replies: request.answer_text.into_iter().collect(),
            },
        };
        asks::answer(store, caller, &ask_id, &answer)?;
        Ok(AnswerResponse { ask_id })
    })
}
