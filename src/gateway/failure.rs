//! Why a request to an endpoint failed. Retrying and falling back are separate decisions on it.

use std::time::{Duration, SystemTime};

use crate::config::{Endpoint, ErrorKind, Model};
use crate::routing::fallback::{Account, FailureKind};
use crate::text::one_line;
use crate::wire::{ApiError, DecodeError, ProviderError};

const MAX_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// No connection is tried later than this, so that an unreachable endpoint is reported within 10 s.
const LAST_CONNECT: Duration = Duration::from_secs(3);
/// How long throttling is waited out, with a model to fall back on and without.
const TIME_LIMIT_WITH_FALLBACK: Duration = Duration::from_mins(1);
const TIME_LIMIT_ALONE: Duration = Duration::from_secs(200);

/// The way in which one request to an endpoint failed.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Unreachable(String),
    /// Nothing of the answer came before the first-byte deadline.
    Silent,
    /// The answer stopped for longer than the stall deadline.
    Stalled,
    /// The answer ended too soon, or cannot be made sense of.
    Broken(String),
    /// The status was 200, but the body is no answer in the endpoint's dialect.
    Foreign,
    /// Following the redirect would hand the key to another address.
    Redirected,
    Overflow {
        /// The prompt's size and the limit, if the endpoint gave them.
        sizes: Option<(u64, u64)>,
        /// Set if the endpoint named a limit that counts `max_tokens` too.
        window: Option<u64>,
    },
    /// The server read far fewer tokens than it was sent.
    PromptCut {
        read: u64,
        sent: u64,
    },
    Refused {
        kind: ErrorKind,
        status: u16,
        message: String,
        wait: Option<Duration>,
    },
}

impl Failure {
    pub fn of_provider_error(error: ProviderError, endpoint: &Endpoint) -> Self {
        let kind = error
            .kind_by_rules(endpoint.error_rules())
            .unwrap_or_else(|| FailureKind::of_status(error.status).into());
        if kind == ErrorKind::Overflow {
            return Self::Overflow {
                sizes: error.sizes(),
                window: error.window(),
            };
        }
        Self::Refused {
            kind,
            status: error.status,
            wait: error.wait(SystemTime::now(), endpoint.utc_offset, kind),
            message: error.message,
        }
    }

    pub fn of_decode_error(error: DecodeError, endpoint: &Endpoint) -> Self {
        match error {
            DecodeError::Refused(error) => Self::of_provider_error(error, endpoint),
            DecodeError::Foreign => Self::Foreign,
            DecodeError::Broken(cause) => Self::Broken(cause),
            DecodeError::Overflow => Self::Overflow {
                sizes: None,
                window: None,
            },
        }
    }

    /// What the failure means, in the words of the config's error rules.
    pub fn error_kind(&self) -> ErrorKind {
        match self {
            Self::Unreachable(_)
            | Self::Silent
            | Self::Stalled
            | Self::Broken(_)
            | Self::Foreign => ErrorKind::Down,
            Self::Redirected | Self::PromptCut { .. } => ErrorKind::Rejected,
            Self::Overflow { .. } => ErrorKind::Overflow,
            Self::Refused { kind, .. } => *kind,
        }
    }

    /// What the failure means for a chain.
    fn failure_kind(&self) -> FailureKind {
        match self.error_kind() {
            ErrorKind::Spent => FailureKind::UsageLimit {
                resets_in: self.wait(),
            },
            ErrorKind::Throttled => FailureKind::Throttled,
            ErrorKind::Down => FailureKind::Down,
            ErrorKind::BadKey => FailureKind::BadKey,
            ErrorKind::Rejected
            | ErrorKind::Overflow
            | ErrorKind::NeedsReasoning
            | ErrorKind::NeedsSignature
            | ErrorKind::NeedsMaxCompletionTokens
            | ErrorKind::NeedsTextOnly => FailureKind::Other,
        }
    }

    /// The wait that the endpoint asked for.
    fn wait(&self) -> Option<Duration> {
        if let Self::Refused { wait, .. } = self {
            *wait
        } else {
            None
        }
    }

    /// How long to wait before asking the same model again, if that is worth doing.
    pub fn pause(&self, retries: u32, elapsed: Duration, has_fallback: bool) -> Option<Duration> {
        let backoff = FIRST_PAUSE
            .saturating_mul(2_u32.saturating_pow(retries))
            .min(LONGEST_PAUSE);
        match self {
            Self::Refused {
                kind: ErrorKind::Throttled,
                wait,
                ..
            } => {
                // A `Retry-After` of 0 must not become a busy loop.
                let pause = wait.map_or(backoff, |wait| wait.max(backoff / 8));
                let time_limit = if has_fallback {
                    TIME_LIMIT_WITH_FALLBACK
                } else {
                    TIME_LIMIT_ALONE
                };
                (elapsed + pause <= time_limit).then_some(pause)
            }
            _ if retries >= MAX_RETRIES => None,
            Self::Refused {
                kind: ErrorKind::Down,
                wait,
                ..
            } => {
                let pause = wait.unwrap_or(backoff);
                (pause <= LONGEST_PAUSE).then_some(pause)
            }
            Self::Unreachable(_) => (elapsed + backoff <= LAST_CONNECT).then_some(backoff),
            Self::Broken(_) => Some(backoff),
            Self::Refused { .. }
            | Self::Overflow { .. }
            | Self::PromptCut { .. }
            | Self::Silent
            | Self::Stalled
            | Self::Foreign
            | Self::Redirected => None,
        }
    }

    /// If the next model of a chain should take over: for how long this one is left alone, and why.
    pub fn cooldown(&self) -> Option<(Duration, String)> {
        let kind = self.failure_kind();
        let length = kind.cooldown(self.wait())?;
        let cause = match self {
            Self::Silent | Self::Stalled => "has stalled".into(),
            Self::Unreachable(_) => "cannot be reached".into(),
            _ => kind.describe(Account::Endpoint),
        };
        Some((length, cause))
    }

    /// A few words that follow the model's name on a status line. None of them is the provider's.
    pub fn in_short(&self) -> String {
        match self {
            Self::Unreachable(_) => "cannot be reached".into(),
            Self::Silent => "sent no answer in time".into(),
            Self::Stalled => "stalled".into(),
            Self::Broken(_) => "broke off its answer".into(),
            Self::Foreign => "answered in another format".into(),
            Self::Redirected => "redirects".into(),
            Self::Overflow { .. } => "found the prompt too long".into(),
            Self::PromptCut { read, sent } => format!("read {read} tokens of about {sent}"),
            Self::Refused { status, .. } => format!("answered {status}"),
        }
    }

    /// The same with the provider's own words, for the log.
    pub fn in_full(&self) -> String {
        match self {
            Self::Unreachable(words)
            | Self::Broken(words)
            | Self::Refused { message: words, .. } => {
                format!("{}: {}", self.in_short(), one_line(words, 2000))
            }
            _ => self.in_short(),
        }
    }

    /// The error for the caller, which names the endpoint, the cause and the remedy. `tokens` is
    /// an estimate of the prompt.
    pub fn report(&self, model: &Model, tokens: u64) -> ApiError {
        let endpoint = &model.endpoint;
        let check_url = "check its `base_url`, then run `relay doctor`";
        let if_slow = "if the model is just slow, raise";
        let (status, what) = match self {
            Self::Overflow { sizes, .. } => {
                let (tokens, limit) = sizes.unwrap_or((tokens.max(1), tokens * 4 / 5));
                return ApiError::too_long(tokens, limit);
            }
            Self::Unreachable(cause) => (502, format!("cannot be reached ({cause}); {check_url}")),
            Self::Silent => {
                let seconds = endpoint.first_byte_timeout.as_secs();
                (
                    504,
                    format!("sent no answer in {seconds} s; {if_slow} `first_byte_timeout`"),
                )
            }
            Self::Stalled => {
                let seconds = endpoint.stall_timeout.as_secs();
                (
                    504,
                    format!("stalled for {seconds} s; {if_slow} `stall_timeout`"),
                )
            }
            Self::Broken(cause) => (502, format!("broke off its answer ({cause}); try again")),
            Self::Foreign => {
                let api = endpoint.api.title();
                (
                    502,
                    format!("did not answer in the {api} format; check its `api` and `base_url`"),
                )
            }
            Self::Redirected => (
                502,
                format!("redirects, and relay takes a key to no other address; {check_url}"),
            ),
            Self::PromptCut { read, sent } => (424, cut_prompt(*read, *sent, endpoint)),
            Self::Refused {
                status, message, ..
            } => {
                let remedy = self.remedy(*status, message, model);
                let remedy = remedy.map_or_default(|remedy| format!("; {remedy}"));
                let what = format!("answered {status}: {}{remedy}", one_line(message, 400));
                // For these two, Claude Code (2.1.358) shows a text of its own instead of ours.
                let status = if matches!(status, 404 | 413) {
                    424
                } else {
                    *status
                };
                (status, what)
            }
        };
        ApiError::new(
            status,
            format!("endpoint `{}` ({}) {what}", endpoint.name, endpoint.host()),
        )
    }

    fn remedy(&self, status: u16, message: &str, model: &Model) -> Option<String> {
        let is_about_output = ["max_tokens", "max_completion_tokens", "max_output_tokens"]
            .into_iter()
            .any(|field| message.contains(field));
        let Model { name, id, .. } = model;
        Some(match self.error_kind() {
            ErrorKind::BadKey => match &model.endpoint.key {
                Some(key) => format!("check the key in {key}"),
                None => "give it a key with `api_key_env`".into(),
            },
            ErrorKind::Spent => {
                let cause = self.failure_kind().describe(Account::Endpoint);
                format!("{name} {cause}, so wait, pay or use another model")
            }
            ErrorKind::Throttled => "set `max_concurrent` for it, or try later".into(),
            _ if status == 404 => {
                format!("check its `base_url`, its `api` and the model id `{id}`")
            }
            ErrorKind::Rejected if is_about_output => {
                format!("set `max_output_tokens` for `{name}`")
            }
            _ => return None,
        })
    }
}

/// The words, after an endpoint's name, for a prompt of which it read only a part.
pub fn cut_prompt(read: u64, sent: u64, endpoint: &Endpoint) -> String {
    let setting = endpoint
        .preset
        .and_then(|preset| preset.details().context_setting.as_deref())
        .unwrap_or("enlarge the server's context (for Ollama, with OLLAMA_CONTEXT_LENGTH)");
    format!(
        "cut the prompt: it read {read} tokens of about {sent}; {setting}, \
         and set the model's `context_window` to match"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(kind: ErrorKind, wait: Option<u64>) -> Failure {
        Failure::Refused {
            kind,
            status: 429,
            message: String::new(),
            wait: wait.map(seconds),
        }
    }

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    const WITH_FALLBACK: bool = true;
    const ALONE: bool = false;

    #[test]
    fn a_model_that_is_down_is_retried_three_times() {
        let down = refused(ErrorKind::Down, None);
        assert_eq!(down.pause(0, seconds(60), WITH_FALLBACK), Some(FIRST_PAUSE));
        assert_eq!(down.pause(2, seconds(0), WITH_FALLBACK), Some(seconds(2)));
        assert_eq!(down.pause(3, seconds(0), ALONE), None);
    }

    #[test]
    fn throttling_is_waited_out_for_longer_with_no_fallback() {
        let pause = |wait, retries, elapsed, has_fallback| {
            refused(ErrorKind::Throttled, wait).pause(retries, seconds(elapsed), has_fallback)
        };
        assert_eq!(pause(Some(7), 5, 0, WITH_FALLBACK), Some(seconds(7)));
        assert_eq!(
            pause(Some(0), 40, 0, WITH_FALLBACK),
            Some(Duration::from_millis(3750))
        );
        assert_eq!(pause(Some(120), 0, 0, ALONE), Some(seconds(120)));
        assert_eq!(pause(Some(120), 0, 0, WITH_FALLBACK), None);
        assert_eq!(pause(None, 6, 31, WITH_FALLBACK), None);
    }

    #[test]
    fn only_a_connection_that_fails_quickly_is_tried_again() {
        let unreachable = Failure::Unreachable(String::new());
        assert_eq!(
            unreachable.pause(1, Duration::from_millis(500), ALONE),
            Some(seconds(1))
        );
        assert_eq!(unreachable.pause(0, CONNECT_TIMEOUT, ALONE), None);
    }

    #[test]
    fn a_lasting_failure_is_not_retried() {
        for failure in [
            refused(ErrorKind::Spent, Some(1)),
            refused(ErrorKind::BadKey, Some(1)),
            Failure::Silent,
        ] {
            assert_eq!(failure.pause(0, seconds(0), ALONE), None, "{failure:?}");
        }
    }

    #[test]
    fn only_a_model_that_is_out_of_action_is_left() {
        for (failure, seconds) in [
            (refused(ErrorKind::Spent, Some(7200)), Some(7200)),
            (refused(ErrorKind::Spent, None), Some(900)),
            (refused(ErrorKind::Throttled, Some(120)), Some(120)),
            (Failure::Stalled, Some(60)),
            (refused(ErrorKind::BadKey, None), None),
            (refused(ErrorKind::Rejected, None), None),
            (
                Failure::Overflow {
                    sizes: None,
                    window: None,
                },
                None,
            ),
            (Failure::Redirected, None),
        ] {
            assert_eq!(
                failure.cooldown().map(|(length, _)| length.as_secs()),
                seconds,
                "{failure:?}"
            );
        }
    }
}
