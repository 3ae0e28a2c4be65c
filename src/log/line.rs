//! One line of the log.

use std::fmt;
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::text::printable;
use crate::types::{RunId, SessionId};

/// A line of the log. A file holds it as one line of JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    #[serde(with = "rfc3339")]
    pub at: SystemTime,
    /// `error`, `warn`, `info`, `debug` or `trace`.
    pub level: String,
    /// The command that wrote it, such as `gateway`.
    pub process: String,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    pub message: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub fields: IndexMap<String, String>,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = humantime::format_rfc3339_millis(self.at);
        let mut words = vec![format!(
            "{at} {:<5} {}[{}]",
            self.level, self.process, self.pid
        )];
        let owner = self.run.as_deref().or(self.session.as_deref());
        words.extend(owner.map(|id| format!("{id}:")));
        words.push(self.message.clone());
        words.extend(
            self.fields
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        );
        // With a line feed, a provider's words could pass for another line of the log.
        f.write_str(&printable(&words.join(" ")).replace('\n', "␊"))
    }
}

mod rfc3339 {
    use std::time::SystemTime;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_rfc3339_micros(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
