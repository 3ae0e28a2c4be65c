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

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Unreachable(String),
    /// Nothing of the answer came before the first-byte deadline.
    Silent,
    /// The answer stopped for longer than the stall deadline.
    Stalled,
    /// The answer ended too soon, or cannot be made sense of.
    Broken(String),
    /// HTTP 200, but not an answer in the endpoint's dialect.
    Foreign,
    /// Following it would hand the key to another address.
    Redirected,
    Overflow {
        /// The prompt's size and the limit, if the endpoint gave them.
        sizes: Option<(u64, u64)>,
        /// Set if it named a limit that counts `max_tokens` too.
        window: Option<u64>,
    },
    /// The server read this many tokens of about that many.
    PromptCut(u64, u64),
    Refused {
        meaning: ErrorKind,
        status: u16,
        message: String,
        wait: Option<Duration>,
    },
}

impl Failure {
    pub fn of_refusal(refusal: ProviderError, endpoint: &Endpoint) -> Self {
        let meaning = refusal
            .kind_by_rules(endpoint.error_rules())
            .unwrap_or_else(|| FailureKind::of_status(refusal.status).into());
        let wait = refusal.wait(SystemTime::now(), endpoint.utc_offset, meaning);
        match meaning {
            ErrorKind::Overflow => Self::Overflow {
                sizes: refusal.sizes(),
                window: refusal.window(),
            },
            meaning => Self::Refused {
                meaning,
                status: refusal.status,
                message: refusal.message,
                wait,
            },
        }
    }

    pub fn of_fault(fault: DecodeError, endpoint: &Endpoint) -> Self {
        match fault {
            DecodeError::Refused(refusal) => Self::of_refusal(refusal, endpoint),
            DecodeError::Foreign => Self::Foreign,
            DecodeError::Broken(cause) => Self::Broken(cause),
            DecodeError::Overflow => Self::Overflow {
                sizes: None,
                window: None,
            },
        }
    }

    pub fn meaning(&self) -> ErrorKind {
        match self {
            Self::Unreachable(_)
            | Self::Silent
            | Self::Stalled
            | Self::Broken(_)
            | Self::Foreign => ErrorKind::Down,
            Self::Redirected | Self::PromptCut(..) => ErrorKind::Rejected,
            Self::Overflow { .. } => ErrorKind::Overflow,
            Self::Refused { meaning, .. } => *meaning,
        }
    }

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
                meaning: ErrorKind::Throttled,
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
                meaning: ErrorKind::Down,
                wait,
                ..
            } => Some(wait.unwrap_or(backoff)).filter(|pause| *pause <= LONGEST_PAUSE),
            Self::Unreachable(_) => Some(backoff).filter(|pause| elapsed + *pause <= LAST_CONNECT),
            Self::Broken(_) => Some(backoff),
            Self::Refused { .. } | Self::Overflow { .. } | Self::PromptCut(..) => None,
            Self::Silent | Self::Stalled | Self::Foreign | Self::Redirected => None,
        }
    }

    fn kind(&self) -> FailureKind {
        match self.meaning() {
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

    /// If the next model of a chain should take over: for how long this one is left alone, and why.
    pub fn cooldown(&self) -> Option<(Duration, String)> {
        let length = self.kind().cooldown(self.wait())?;
        let cause = match self {
            Self::Silent | Self::Stalled => "has stalled".into(),
            Self::Unreachable(_) => "cannot be reached".into(),
            _ => self.kind().describe(Account::Endpoint),
        };
        Some((length, cause))
    }

    /// Names the endpoint, the cause and the remedy. `tokens` is an estimate of the prompt.
    pub fn report(&self, model: &Model, tokens: u64) -> ApiError {
        let endpoint = &model.endpoint;
        let check_url = "check its `base_url`, then run `relay doctor`";
        let (status, what) = match self {
            Self::Overflow { sizes, .. } => {
                let (tokens, most) = sizes.unwrap_or((tokens.max(1), tokens * 4 / 5));
                return ApiError::too_long(tokens, most);
            }
            Self::Unreachable(cause) => (502, format!("cannot be reached ({cause}); {check_url}")),
            Self::Silent => {
                let seconds = endpoint.first_byte_timeout.as_secs();
                (
                    504,
                    format!(
                        "sent no answer in {seconds} s; if the model is just slow, raise `first_byte_timeout`"
                    ),
                )
            }
            Self::Stalled => {
                let seconds = endpoint.stall_timeout.as_secs();
                (
                    504,
                    format!(
                        "stalled for {seconds} s; if the model is just slow, raise `stall_timeout`"
                    ),
                )
            }
            Self::Broken(cause) => (502, format!("broke off its answer ({cause}); try again")),
            Self::Foreign => (
                502,
                format!(
                    "did not answer in the {} format; check its `api` and `base_url`",
                    endpoint.api.title()
                ),
            ),
            Self::Redirected => (
                502,
                format!("redirects, and relay takes a key to no other address; {check_url}"),
            ),
            Self::PromptCut(read, sent) => (424, cut_prompt(*read, *sent, endpoint)),
            Self::Refused {
                status, message, ..
            } => {
                let what = format!(
                    "answered {status}: {}{}",
                    one_line(message, 400),
                    self.remedy(*status, message, model)
                );
                // For these two, Claude Code (2.1.358) shows a text of its own instead of ours.
                (
                    if matches!(status, 404 | 413) {
                        424
                    } else {
                        *status
                    },
                    what,
                )
            }
        };
        ApiError::new(
            status,
            format!("endpoint `{}` ({}) {what}", endpoint.name, endpoint.host()),
        )
    }

    fn remedy(&self, status: u16, message: &str, model: &Model) -> String {
        let is_about_output = ["max_tokens", "max_completion_tokens", "max_output_tokens"]
            .map(|it| message.contains(it));
        match (self.meaning(), &model.endpoint.key, self.cooldown()) {
            (ErrorKind::BadKey, Some(key), _) => format!("; check the key in {key}"),
            (ErrorKind::BadKey, None, _) => "; give it a key with `api_key_env`".to_owned(),
            (ErrorKind::Spent, _, Some((_, cause))) => {
                format!(
                    "; {} {cause}, so wait, pay or use another model",
                    model.name
                )
            }
            (ErrorKind::Throttled, ..) => "; set `max_concurrent` for it, or try later".to_owned(),
            _ if status == 404 => format!(
                "; check its `base_url`, its `api` and the model id `{}`",
                model.id
            ),
            (ErrorKind::Rejected, ..) if is_about_output.contains(&true) => {
                format!("; set `max_output_tokens` for `{}`", model.name)
            }
            _ => String::new(),
        }
    }
}

pub fn cut_prompt(read: u64, sent: u64, endpoint: &Endpoint) -> String {
    let setting = endpoint
        .preset
        .and_then(|preset| preset.details().context_setting.as_deref());
    let setting =
        setting.unwrap_or("enlarge the server's context (for Ollama, with OLLAMA_CONTEXT_LENGTH)");
    format!(
        "cut the prompt: it read {read} tokens of about {sent}; {setting}, and set the model's `context_window` to match"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(meaning: ErrorKind, wait: Option<u64>) -> Failure {
        Failure::Refused {
            meaning,
            status: 429,
            message: String::new(),
            wait: wait.map(Duration::from_secs),
        }
    }

    #[test]
    fn only_a_passing_failure_is_retried() {
        let (seconds, millis) = (Duration::from_secs, Duration::from_millis);
        for (failure, retries, elapsed, has_fallback, pause) in [
            (
                refused(ErrorKind::Down, None),
                0,
                seconds(60),
                true,
                Some(millis(500)),
            ),
            (
                refused(ErrorKind::Down, None),
                2,
                seconds(0),
                true,
                Some(seconds(2)),
            ),
            (refused(ErrorKind::Down, None), 3, seconds(0), false, None),
            (
                refused(ErrorKind::Throttled, Some(7)),
                5,
                seconds(0),
                true,
                Some(seconds(7)),
            ),
            (
                refused(ErrorKind::Throttled, Some(0)),
                40,
                seconds(0),
                true,
                Some(millis(3750)),
            ),
            (
                refused(ErrorKind::Throttled, Some(120)),
                0,
                seconds(0),
                false,
                Some(seconds(120)),
            ),
            (
                refused(ErrorKind::Throttled, Some(120)),
                0,
                seconds(0),
                true,
                None,
            ),
            (
                refused(ErrorKind::Throttled, None),
                6,
                seconds(31),
                true,
                None,
            ),
            (
                refused(ErrorKind::Spent, Some(1)),
                0,
                seconds(0),
                false,
                None,
            ),
            (
                refused(ErrorKind::BadKey, Some(1)),
                0,
                seconds(0),
                false,
                None,
            ),
            (
                Failure::Unreachable(String::new()),
                1,
                millis(500),
                false,
                Some(seconds(1)),
            ),
            (
                Failure::Unreachable(String::new()),
                0,
                CONNECT_TIMEOUT,
                false,
                None,
            ),
            (Failure::Silent, 0, seconds(0), false, None),
        ] {
            assert_eq!(
                failure.pause(retries, elapsed, has_fallback),
                pause,
                "{failure:?}"
            );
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
