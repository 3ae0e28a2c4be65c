//! The Messages API's error body.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::text::one_line;

/// An error that the gateway gives its caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiError {
    pub status: u16,
    pub message: String,
}

const KINDS: [(u16, &str); 8] = [
    (400, "invalid_request_error"),
    (401, "authentication_error"),
    (402, "billing_error"),
    (403, "permission_error"),
    (404, "not_found_error"),
    (413, "request_too_large"),
    (429, "rate_limit_error"),
    (529, "overloaded_error"),
];

impl ApiError {
    pub fn new(status: u16, message: impl Display) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }

    /// The status that goes with an error's `type`.
    pub(super) fn status_of(kind: &str) -> Option<u16> {
        KINDS
            .iter()
            .find(|(_, known)| *known == kind)
            .map(|(status, _)| *status)
    }

    /// The only wording that makes Claude Code (2.1.358) compact the conversation and go on.
    pub fn too_long(tokens: u64, limit: u64) -> Self {
        Self::new(
            400,
            format!("prompt is too long: {tokens} tokens > {limit} maximum"),
        )
    }

    pub fn to_json(&self) -> Value {
        let kind = KINDS
            .iter()
            .find(|(status, _)| *status == self.status)
            .map_or("api_error", |(_, kind)| kind);
        let message = one_line(&self.message, 1000);
        json!({ "type": "error", "error": { "type": kind, "message": message } })
    }
}
