//! Listing and answering asks over HTTP, for a program of the user's that stands beside the server.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::caller::Caller;
use crate::error::UserError;
use crate::gateway::{self, Address};
use crate::os::environment::HTTP_TOKEN;
use crate::store::{Answer, Ask, Store};
use crate::types::AskId;
use crate::wire::ApiError;
use crate::{asks, structured_output};

const SHORTEST_TOKEN: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    ask_id: AskId,
    answer_text: Option<String>,
    allow: Option<bool>,
    context_hash: Option<String>,
}

/// Serves for as long as the process lives.
pub async fn serve(port: u16, token: Option<String>) -> Result<Address> {
    let token = token.unwrap_or_else(gateway::new_token);
    let too_short = UserError::new(format!(
        "{HTTP_TOKEN} has fewer than {SHORTEST_TOKEN} characters"
    ));
    anyhow::ensure!(
        token.len() >= SHORTEST_TOKEN,
        too_short.hint("make it longer, or unset it for a random one")
    );
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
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
    tokio::spawn(
        axum::serve(listener, gateway::behind_token(routes, &address.token)).into_future(),
    );
    Ok(address)
}

/// A request can do what whoever started the server can.
fn respond<T>(
    status: u16,
    work: impl FnOnce(&Store, &Caller) -> Result<T>,
) -> Result<Json<T>, ApiError> {
    let outcome = Store::open().and_then(|store| work(&store, &Caller::detect(&store)?));
    outcome
        .map(Json)
        .map_err(|error| ApiError::new(status, format!("{error:#}")))
}

async fn list() -> Result<Json<Vec<Ask>>, ApiError> {
    respond(500, |store, caller| {
        store.open_asks(Some(&caller.project(&std::env::current_dir()?)))
    })
}

async fn show(Path(id): Path<AskId>) -> Result<Json<Ask>, ApiError> {
    respond(404, |store, _| store.ask(&id))
}

async fn answer(body: Bytes) -> Result<Json<Value>, ApiError> {
    respond(400, |store, caller| {
        let reply: Reply =
            structured_output::read(serde_json::from_slice(&body)?).map_err(UserError::new)?;
        let answer = match (reply.allow, reply.answer_text) {
            (Some(true), _) => Answer::Allow,
            (Some(false), reason) => Answer::Deny {
                reason: reason.unwrap_or_else(|| "The caller said no.".into()),
            },
            (None, text) => Answer::Replies {
                replies: text.into_iter().collect(),
            },
        };
        reply
            .context_hash
            .iter()
            .try_for_each(|hash| asks::check_context(&store.ask(&reply.ask_id)?, hash))?;
        asks::answer(store, caller, &reply.ask_id, &answer)?;
        Ok(json!({ "ask_id": reply.ask_id }))
    })
}
