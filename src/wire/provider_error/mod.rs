//! An endpoint's error, in any provider's shape: what it means, and how long it lasts.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex_lite::Regex;
use serde_json::Value;

use super::{ApiError, text};
use crate::config::{ErrorKind, ErrorRule};

/// The most bytes of an error that are read. A proxy's page can be far longer than any error.
const MAX_READ: usize = 64_000;
/// The wait for a monthly quota.
const LONGEST_WAIT: Duration = Duration::from_hours(32 * 24);
/// Where providers put an error's message, the best first. The last is a body that is one string.
const MESSAGE_FIELDS: [&str; 7] = [
    "/error/message",
    "/error",
    "/message",
    "/msg",
    "/detail",
    "/base_resp/status_msg",
    "",
];
const CODE_FIELDS: [&str; 5] = [
    "/error/code",
    "/error/type",
    "/error/status",
    "/code",
    "/base_resp/status_code",
];

/// An error that an endpoint has sent.
#[derive(Debug, Clone, PartialEq)]
pub struct ProviderError {
    pub status: u16,
    pub message: String,
    /// The `Retry-After` header.
    pub retry_after: Option<String>,
    codes: Vec<String>,
    /// The whole body in lower case, with JSON's escapes undone.
    body: String,
}

macro_rules! pattern {
    ($pattern:literal) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a test uses this pattern"));
        &*PATTERN
    }};
}

impl ProviderError {
    /// Reads the body of an HTTP error: JSON, or a proxy's page.
    pub fn from_body(status: u16, body: &[u8]) -> Self {
        let body = &body[..body.len().min(MAX_READ)];
        let json =
            serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
        Self::of(status, &json)
    }

    /// Finds an error that arrived under HTTP 200, and gives it the status that it should have had.
    pub fn in_event(event: &Value) -> Option<Self> {
        // Every event comes through here, and one pass is quicker than a lookup for each name.
        let mut fields = event.as_object()?.iter();
        if !fields.any(|(field, value)| marks_error(field, value)) {
            return None;
        }
        let mut error = Self::of(500, event);
        if let Some(status) = error.codes.iter().find_map(|code| status_for(code)) {
            error.status = status;
        }
        Some(error)
    }

    fn of(status: u16, json: &Value) -> Self {
        // Gemini wraps its error in a list.
        let json = json.get(0).unwrap_or(json);
        let message = MESSAGE_FIELDS
            .iter()
            .find_map(|field| json.pointer(field)?.as_str())
            .map_or_else(|| json.to_string(), str::to_owned);
        let in_fields = CODE_FIELDS
            .iter()
            .filter_map(|field| json.pointer(field))
            .map(|code| code.to_string().replace('"', ""));
        // As in `... (2056)` and `[1308][...]`, but not `messages[1308]`.
        let in_message = pattern!(r"(?:^|[^\w.])[(\[](\d{4})[)\]]")
            .captures_iter(&message)
            .map(|found| found[1].to_owned());
        Self {
            status,
            codes: in_fields.chain(in_message).collect(),
            body: json.to_string().to_lowercase(),
            message,
            retry_after: None,
        }
    }

    /// What the first rule that matches says that the error means.
    pub fn kind_by_rules<'a>(
        &self,
        mut rules: impl Iterator<Item = &'a ErrorRule>,
    ) -> Option<ErrorKind> {
        let has_retry_after = self.retry_after.is_some();
        rules
            .find(|rule| rule.matches(self.status, &self.codes, &self.body, has_retry_after))
            .map(|rule| rule.means)
    }

    /// How long until it is worth asking again, if the endpoint says. `utc_offset` is for a time
    /// with no zone.
    pub fn wait(
        &self,
        now: SystemTime,
        utc_offset: Option<i8>,
        kind: ErrorKind,
    ) -> Option<Duration> {
        // A quota's reset matters more than a header that a proxy may put on every 429.
        let wait = self
            .reset_time(utc_offset)
            .and_then(|reset| reset.duration_since(now).ok())
            .or_else(|| self.wait_in_header(now))
            .or_else(|| self.wait_in_body(kind))?;
        Some(wait.min(LONGEST_WAIT))
    }

    /// `Retry-After` is a number of seconds, or a date.
    fn wait_in_header(&self, now: SystemTime) -> Option<Duration> {
        let header = self.retry_after.as_deref()?.trim();
        if let Ok(seconds) = header.parse() {
            return Duration::try_from_secs_f64(seconds).ok();
        }
        let date = httpdate::parse_http_date(header).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    }

    fn wait_in_body(&self, kind: ErrorKind) -> Option<Duration> {
        let found = pattern!(r"(?:retry|again|resets?) (?:in|after) ((?:[\d.]+ ?[a-z]+)+)")
            .captures(&self.body)?;
        let wait = humantime::parse_duration(&found[1]).ok()?;
        // Gemini says to retry within the minute even when the day's quota is gone.
        (kind != ErrorKind::Spent || wait.as_secs() > 60).then_some(wait)
    }

    fn reset_time(&self, utc_offset: Option<i8>) -> Option<SystemTime> {
        let time = pattern!(
            r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|UTC|([+-]\d\d):?(\d\d))?"
        );
        let found = time.captures(&self.message)?;
        let minutes_ahead = match (found.get(3), found.get(4).zip(found.get(5))) {
            (_, Some((hours, minutes))) => {
                let hours: i64 = hours.as_str().parse().unwrap_or(0);
                let minutes: i64 = minutes.as_str().parse().unwrap_or(0);
                hours * 60 + hours.signum() * minutes
            }
            (Some(_), None) => 0,
            (None, None) => i64::from(utc_offset?) * 60,
        };
        let as_if_utc =
            humantime::parse_rfc3339_weak(&format!("{} {}", &found[1], &found[2])).ok()?;
        let shift = Duration::from_secs(minutes_ahead.unsigned_abs() * 60);
        if minutes_ahead < 0 {
            as_if_utc.checked_add(shift)
        } else {
            as_if_utc.checked_sub(shift)
        }
    }

    /// The context window, in the wordings of the servers that count `max_tokens` against it.
    pub fn window(&self) -> Option<u64> {
        let limit =
            pattern!(r"(?:maximum context length is|exceed context limit: \d+ \+ \d+ >) ([\d,]+)");
        limit.captures(&self.body)?[1].replace(',', "").parse().ok()
    }

    /// The prompt's size and the limit, if an overflow's message gives both.
    pub fn sizes(&self) -> Option<(u64, u64)> {
        let message = self.message.replace(',', "");
        let numbers = pattern!(r"\b\d{4,8}\b")
            .find_iter(&message)
            .filter_map(|number| number.as_str().parse().ok());
        let [first, second] = numbers.take(2).collect::<Vec<u64>>().try_into().ok()?;
        let size = first.max(second);
        let limit = first.min(second);
        // A date or an error code is nowhere near the size.
        (limit < size && size < limit * 8).then_some((size, limit))
    }
}

/// Whether this field makes an event an error.
fn marks_error(field: &str, value: &Value) -> bool {
    let is_filled = |value: &Value| value.as_u64() > Some(0) || !text(value).is_empty();
    match (field, value) {
        ("error", Value::Object(fields)) => fields.values().any(is_filled),
        ("error", _) => !text(value).is_empty(),
        ("type" | "object", _) => value == "error",
        ("base_resp", _) => value["status_code"].as_u64() > Some(0),
        ("success", _) => value == false,
        _ => false,
    }
}

/// The HTTP status that an error's code is, or stands for.
fn status_for(code: &str) -> Option<u16> {
    match code.parse() {
        Ok(status @ 400..600) => Some(status),
        _ => ApiError::status_of(code),
    }
}

#[cfg(test)]
mod tests;
