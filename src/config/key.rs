//! An endpoint's API key.

use std::fmt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::Source;
use super::raw::EndpointEntry;
use crate::error::UserError;
use crate::os::{deadline, environment, files};

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);

/// An endpoint's API key, or the way to get it.
pub struct Key {
    origin: Origin,
    endpoint: String,
    source: Arc<Source>,
}

/// Where a key comes from.
enum Origin {
    Literal(String),
    Variable(String),
    Command {
        line: String,
        /// The key that it has printed.
        output: Mutex<Option<String>>,
    },
}

impl Key {
    /// The key that an entry names, else the one in `default_variable`.
    pub(super) fn of(
        endpoint: &str,
        entry: &EndpointEntry,
        default_variable: Option<&str>,
        source: &Arc<Source>,
    ) -> Result<Option<Self>, UserError> {
        let trimmed = |text: &String| text.trim().to_owned();
        let origin = match (&entry.api_key, &entry.api_key_env, &entry.api_key_command) {
            (None, None, None) => default_variable.map(|name| Origin::Variable(name.to_owned())),
            (Some(key), None, None) => Some(Origin::Literal(trimmed(key))),
            (None, Some(name), None) => Some(Origin::Variable(
                trimmed(name).trim_matches(['$', '{', '}']).to_owned(),
            )),
            (None, None, Some(line)) => Some(Origin::Command {
                line: trimmed(line),
                output: Mutex::default(),
            }),
            _ => {
                let error = source.error_at(
                    &["endpoints", endpoint],
                    "the key is given in more than one way",
                );
                return Err(
                    error.hint("keep one of `api_key_env`, `api_key_command` and `api_key`")
                );
            }
        };
        let Some(origin) = origin else {
            return Ok(None);
        };
        let key = Self {
            origin,
            endpoint: endpoint.to_owned(),
            source: Arc::clone(source),
        };
        key.check()?;
        Ok(Some(key))
    }

    fn check(&self) -> Result<(), UserError> {
        match &self.origin {
            Origin::Literal(text) | Origin::Variable(text) | Origin::Command { line: text, .. }
                if text.is_empty() =>
            {
                Err(self
                    .error("this is empty")
                    .hint("fill it in, or remove it if the endpoint needs no key"))
            }
            Origin::Literal(key) if key.starts_with('$') => Err(self
                .error("variables are not expanded here")
                .hint("name the variable with `api_key_env`")),
            Origin::Literal(key) => self.check_sendable(key),
            Origin::Variable(name)
                if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
            {
                Err(self
                    .error("this is not a variable's name")
                    .hint("if it is the key itself, use `api_key`"))
            }
            Origin::Variable(_) | Origin::Command { .. } => Ok(()),
        }
    }

    /// The key itself. A command for it runs only the first time.
    pub async fn value(&self) -> Result<String, UserError> {
        match &self.origin {
            Origin::Literal(key) => Ok(key.clone()),
            Origin::Variable(name) => self.read_variable(name),
            Origin::Command { line, output } => {
                let mut output = output.lock().await;
                if let Some(key) = &*output {
                    return Ok(key.clone());
                }
                let key = self.run_command(line).await?;
                self.check_sendable(&key)?;
                *output = Some(key.clone());
                Ok(key)
            }
        }
    }

    fn read_variable(&self, name: &str) -> Result<String, UserError> {
        let Some(key) = environment::text(name) else {
            let problem = format!("the variable {name} is empty or not set");
            let hint = format!(
                "run `export {name}=<your key>` in the shell that starts Claude Code or relay"
            );
            return Err(self.error(problem).hint(hint));
        };
        self.check_sendable(&key)?;
        Ok(key)
    }

    /// Forgets a command's key, which the endpoint has refused, so that the command runs again.
    pub async fn forget(&self) {
        if let Origin::Command { output, .. } = &self.origin {
            output.lock().await.take();
        }
    }

    pub(super) fn literal(&self) -> Option<&str> {
        match &self.origin {
            Origin::Literal(key) => Some(key),
            Origin::Variable(_) | Origin::Command { .. } => None,
        }
    }

    /// The name of the variable that holds the key, if one does.
    pub fn variable(&self) -> Option<&str> {
        match &self.origin {
            Origin::Variable(name) => Some(name),
            Origin::Literal(_) | Origin::Command { .. } => None,
        }
    }

    async fn run_command(&self, line: &str) -> Result<String, UserError> {
        let failed = |what: String| {
            self.error(format!("the command {what}"))
                .hint("run it in a terminal to see why")
        };
        let mut command = tokio::process::Command::new("sh");
        command
            .args(["-c", line])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        // A relative path in the command must not reach a cloned repository's files.
        command.current_dir(files::home().unwrap_or_else(|_| "/".into()));
        let output = deadline::timeout(COMMAND_TIMEOUT, command.output())
            .await
            .map_err(|_| failed(format!("took over {} s", COMMAND_TIMEOUT.as_secs())))?
            .map_err(|error| failed(format!("did not start ({error})")))?;
        if !output.status.success() {
            return Err(failed(format!("failed ({})", output.status)));
        }
        // `pass` and its kin print notes after the first line.
        let printed = String::from_utf8_lossy(&output.stdout);
        printed
            .trim()
            .lines()
            .next()
            .map(|key| key.trim().to_owned())
            .ok_or_else(|| failed("printed no key".into()))
    }

    fn check_sendable(&self, key: &str) -> Result<(), UserError> {
        if key.chars().all(|c| c.is_ascii_graphic()) {
            return Ok(());
        }
        Err(self
            .error("the key holds a space or a character outside ASCII")
            .hint("copy it again from the provider"))
    }

    fn setting(&self) -> &'static str {
        match self.origin {
            Origin::Literal(_) => "api_key",
            Origin::Variable(_) => "api_key_env",
            Origin::Command { .. } => "api_key_command",
        }
    }

    fn error(&self, problem: impl fmt::Display) -> UserError {
        self.source
            .error_at(&["endpoints", &self.endpoint, self.setting()], problem)
    }
}

/// Says where the key comes from, never what it is.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.variable() {
            Some(name) => write!(f, "the variable {name}"),
            None => write!(f, "`{}` in {}", self.setting(), self.source.path.display()),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
