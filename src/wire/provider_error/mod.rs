//! An endpoint's error, in any provider's shape: what it means, and how long it lasts.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex_lite::Regex;
use serde_json::Value;

use super::{ApiError, text};
use crate::config::{ErrorKind, ErrorRule};

/// More than any error needs; a proxy's page can be far longer.
const MAX_READ: usize = 64_000;
/// A monthly quota's.
const LONGEST_WAIT: Duration = Duration::from_secs(32 * 24 * 60 * 60);

#[derive(Debug, Clone, PartialEq)]
pub struct ProviderError {
    pub status: u16,
    pub message: String,
    /// The `Retry-After` header.
    pub retry_after: Option<String>,
    codes: Vec<String>,
    /// In lower case, with JSON's escapes undone.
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
        Self::of(
            status,
            &serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into()),
        )
    }

    /// Finds an error that arrived under HTTP 200, and gives it the status that it should have had.
    pub fn in_event(event: &Value) -> Option<Self> {
        let is_set = |value: &Value| match value {
            Value::Object(fields) => fields
                .values()
                .any(|it| it.as_u64() > Some(0) || !text(it).is_empty()),
            other => !text(other).is_empty(),
        };
        // Every event comes through here, and one pass is quicker than a lookup for each name.
        let is_error = event
            .as_object()?
            .iter()
            .any(|(field, value)| match field.as_str() {
                "error" => is_set(value),
                "type" | "object" => value == "error",
                "base_resp" => value["status_code"].as_u64() > Some(0),
                "success" => value == false,
                _ => false,
            });
        is_error.then(|| {
            let refusal = Self::of(500, event);
            let as_status = |code: &String| code.parse().ok().filter(|it| (400..600).contains(it));
            let status = refusal
                .codes
                .iter()
                .find_map(|code| as_status(code).or(ApiError::status_of(code)));
            Self {
                status: status.unwrap_or(500),
                ..refusal
            }
        })
    }

    fn of(status: u16, json: &Value) -> Self {
        // Gemini wraps its error in a list.
        let json = json.get(0).unwrap_or(json);
        let places = [
            "/error/message",
            "/error",
            "/message",
            "/msg",
            "/detail",
            "/base_resp/status_msg",
            "",
        ];
        let message = places.iter().find_map(|at| json.pointer(at)?.as_str());
        let message = message.map_or_else(|| json.to_string(), str::to_owned);
        let places = [
            "/error/code",
            "/error/type",
            "/error/status",
            "/code",
            "/base_resp/status_code",
        ];
        let fields = places
            .iter()
            .filter_map(|at| json.pointer(at))
            .map(|it| it.to_string().replace('"', ""));
        // As in `... (2056)` and `[1308][...]`, but not `messages[1308]`.
        let in_message = pattern!(r"(?:^|[^\w.])[(\[](\d{4})[)\]]")
            .captures_iter(&message)
            .map(|it| it[1].to_owned());
        let codes = fields.chain(in_message).collect();
        Self {
            status,
            codes,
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

    /// How long until it is worth asking again, if the endpoint says. `utc_offset` is for a time with no zone.
    pub fn wait(
        &self,
        now: SystemTime,
        utc_offset: Option<i8>,
        meaning: ErrorKind,
    ) -> Option<Duration> {
        let seconds = |count: &str| Duration::try_from_secs_f64(count.parse().ok()?).ok();
        let until = |time: SystemTime| time.duration_since(now).ok();
        let in_header = self
            .retry_after
            .as_deref()
            .map(str::trim)
            .and_then(|header| {
                seconds(header).or_else(|| {
                    Some(until(httpdate::parse_http_date(header).ok()?).unwrap_or_default())
                })
            });
        let in_words = || {
            let found = pattern!(r"(?:retry|again|resets?) (?:in|after) ((?:[\d.]+ ?[a-z]+)+)")
                .captures(&self.body)?;
            // Gemini says to retry within the minute even when the day's quota is gone.
            humantime::parse_duration(&found[1])
                .ok()
                .filter(|wait| meaning != ErrorKind::Spent || wait.as_secs() > 60)
        };
        // A quota's reset matters more than a header that a proxy may put on every 429.
        let reset = self.reset_time(utc_offset).and_then(until);
        Some(reset.or(in_header).or_else(in_words)?.min(LONGEST_WAIT))
    }

    fn reset_time(&self, utc_offset: Option<i8>) -> Option<SystemTime> {
        let time = pattern!(
            r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|UTC|([+-]\d\d):?(\d\d))?"
        );
        let found = time.captures(&self.message)?;
        let minutes_ahead = match (found.get(3), found.get(4).zip(found.get(5))) {
            (_, Some((hours, minutes))) => {
                let [hours, minutes] =
                    [hours, minutes].map(|part| part.as_str().parse::<i64>().unwrap_or(0));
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
            .filter_map(|it| it.as_str().parse().ok());
        let [first, second] = numbers.take(2).collect::<Vec<u64>>().try_into().ok()?;
        // A date or an error code is nowhere near the size.
        Some((first.max(second), first.min(second)))
            .filter(|(size, limit)| (limit + 1..limit * 8).contains(size))
    }
}

#[cfg(test)]
mod tests;
