//! Moving along a chain because a model is unavailable.
//!
//! The gateway moves on between requests to endpoints, and a supervisor between CLIs. Both decide
//! by what is here.

mod cooldown;

use std::time::{Duration, SystemTime};

pub use self::cooldown::Cooldown;
use crate::config::ErrorKind;

/// The cooldown after a usage limit with no known reset. A balance can be topped up at any time.
pub const WHEN_SPENT: Duration = Duration::from_mins(15);
/// The shortest cooldown of a model that is throttled or down.
pub const WHEN_DOWN: Duration = Duration::from_mins(1);

/// The reason that a model gave no answer, at an endpoint or behind a CLI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The quota, the balance or the plan's allowance is used up.
    UsageLimit {
        resets_in: Option<Duration>,
    },
    Throttled,
    Down,
    /// The key or the login was refused.
    BadKey,
    /// The request itself is at fault, or the reason is unknown.
    Other,
}

/// The kind of account that pays for a model, which decides what its usage limit is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Account {
    Endpoint,
    CliLogin,
}

impl FailureKind {
    /// What an HTTP status means when nothing more is known.
    pub fn of_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::BadKey,
            402 => Self::UsageLimit { resets_in: None },
            429 => Self::Throttled,
            408 | 500.. => Self::Down,
            _ => Self::Other,
        }
    }

    /// Whether the next model of a chain should take over.
    pub fn should_fall_back(self) -> bool {
        self.cooldown(None).is_some()
    }

    /// How long chains pass over the model, or `None` if no other model should take over.
    ///
    /// `retry_after` is the wait that a model asked for when it was throttled or down.
    pub fn cooldown(self, retry_after: Option<Duration>) -> Option<Duration> {
        match self {
            Self::UsageLimit { resets_in } => Some(resets_in.unwrap_or(WHEN_SPENT)),
            Self::Throttled | Self::Down => Some(retry_after.unwrap_or_default().max(WHEN_DOWN)),
            // Another model would hide what the user has to mend.
            Self::BadKey | Self::Other => None,
        }
    }

    /// The words that follow the model's name in a notice, such as "is being throttled".
    pub fn describe(self, account: Account) -> String {
        match self {
            Self::UsageLimit { resets_in } => {
                let words = match account {
                    Account::Endpoint => "has spent its quota",
                    Account::CliLogin => "has reached its usage limit",
                };
                let Some(wait) = resets_in else {
                    return words.into();
                };
                let reset = humantime::format_rfc3339_seconds(SystemTime::now() + wait);
                format!("{words} until {reset}")
            }
            Self::Throttled => "is being throttled".into(),
            Self::Down => "is down".into(),
            Self::BadKey => "has refused its key or login".into(),
            Self::Other => "has failed".into(),
        }
    }
}

impl From<FailureKind> for ErrorKind {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::UsageLimit { .. } => Self::Spent,
            FailureKind::Throttled => Self::Throttled,
            FailureKind::Down => Self::Down,
            FailureKind::BadKey => Self::BadKey,
            FailureKind::Other => Self::Rejected,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_says_whether_to_fall_back() {
        for status in [402, 408, 429, 500, 529] {
            assert!(
                FailureKind::of_status(status).should_fall_back(),
                "{status}"
            );
        }
        for status in [400, 401, 403, 404, 413] {
            assert!(
                !FailureKind::of_status(status).should_fall_back(),
                "{status}"
            );
        }
    }

    #[test]
    fn a_usage_limit_lasts_until_its_reset() {
        let resets_in = Some(Duration::from_secs(5));
        assert_eq!(
            FailureKind::UsageLimit { resets_in }.cooldown(None),
            resets_in
        );
        assert_eq!(FailureKind::of_status(402).cooldown(None), Some(WHEN_SPENT));
    }

    #[test]
    fn a_throttled_model_is_left_alone_for_at_least_a_minute() {
        let cooldown =
            |seconds| FailureKind::Throttled.cooldown(Some(Duration::from_secs(seconds)));
        assert_eq!(cooldown(5), Some(WHEN_DOWN));
        assert_eq!(cooldown(120), Some(Duration::from_mins(2)));
    }
}
