//! The formats that pass through the gateway. Everything here is pure.
//!
//! A request is first made [`plain`], and then written in the endpoint's dialect. A [`Reader`]
//! turns the reply, in whichever dialect, into one well-formed Messages answer.

mod answer;
mod anthropic;
mod chat;
mod copied;
mod error;
mod history;
mod messages;
mod openai;
mod provider_error;
mod request;
mod responses;
mod results;
mod thoughts;
mod tools;
mod usage;

use serde_json::Value;

pub use self::answer::{Answer, DecodeError, Event, Reader};
pub use self::error::ApiError;
pub use self::history::History;
pub use self::provider_error::ProviderError;
pub use self::request::{Plain, Shape, parse, plain};
pub use self::results::each_result;
pub use self::usage::estimate_tokens;

/// A JSON object, in the order in which it was written.
pub type Object = serde_json::Map<String, Value>;

/// Makes an object by moving the values in. `json!` would copy them, and they can be megabytes.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(
        fields
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    )
}

/// Sets a field, unless the value is null or an empty list.
fn set(body: &mut Value, field: &str, value: Value) {
    if !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()) {
        body[field] = value;
    }
}

/// Moves a field's value out of anything that may not be an object.
pub fn take(value: &mut Value, field: &str) -> Value {
    value.get_mut(field).map_or_default(Value::take)
}

fn take_items(value: &mut Value, field: &str) -> Vec<Value> {
    if let Value::Array(items) = take(value, field) {
        items
    } else {
        Vec::new()
    }
}

fn take_text(value: &mut Value, field: &str) -> String {
    if let Value::String(text) = take(value, field) {
        text
    } else {
        String::new()
    }
}

/// The items of a list. Any other value has none.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string. Any other value is empty.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The `type` of a block or an event.
fn kind(block: &Value) -> &str {
    text(&block["type"])
}

/// Drops every field of an object but these.
fn keep_only(value: &mut Value, fields: &[&str]) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|field, _| fields.contains(&field.as_str()));
    }
}
