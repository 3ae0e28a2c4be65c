//! Registering relay's MCP server with Codex and Gemini. Each CLI edits its own config.

use std::collections::BTreeSet;
use std::io::Read;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::backend::{self, SERVER, codex, gemini};
use crate::config::{Backend, Config};
use crate::error::UserError;
use crate::text::one_line;

/// The client's time-out is set a minute longer.
const LONGEST_WAIT: u32 = 3600;

/// What the server and its workers may need, and Codex would not hand on unless it is named.
const SETTINGS: [&str; 14] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NO_PROXY",
    "RELAY_CONFIG",
    "RELAY_HOME",
    "SSL_CERT_FILE",
    "XDG_STATE_HOME",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
/// The same, if they are set when relay is installed.
const SETTING_PREFIXES: [&str; 8] = [
    "ANTHROPIC_",
    "AWS_",
    "CLAUDE_CODE_DISABLE_",
    "CLAUDE_CODE_USE_",
    "CLOUD_ML_",
    "DISABLE_",
    "GOOGLE_",
    "METADATA_SERVER_",
];
const LOGINS: [&str; 5] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "GEMINI_API_KEY"];

/// Codex or Gemini, with relay's entry in its config.
pub struct Registry {
    host: Backend,
    entry: Value,
}

impl Registry {
    pub async fn of(host: Backend) -> Result<Self> {
        backend::program(host).map_err(|failure| backend::explain(host, &failure))?;
        let entry = match host {
            Backend::Codex => codex::request("config/read", json!({})).await?["config"]["mcp_servers"][SERVER].take(),
            _ => gemini_settings()?["mcpServers"][SERVER].take(),
        };
        let is_ours = entry["args"].as_array().is_some_and(|args| args.starts_with(&["mcp".into(), "serve".into()]));
        let foreign = UserError::new(format!("{host} has another MCP server named `{SERVER}`"));
        ensure!(entry.is_null() || is_ours, foreign.hint(format!("rename it, or run `{host} mcp remove {SERVER}`")));
        Ok(Self { host, entry })
    }

    pub fn has_server(&self) -> bool {
        !self.entry.is_null()
    }

    /// Keeps what the user has added to the entry, and allows no tool. Only the names of variables are written.
    pub async fn add(&self, config: &Config) -> Result<()> {
        let program = std::env::current_exe().context("cannot tell where the relay binary is")?;
        let args = ["mcp", "serve", &format!("--longest-wait={LONGEST_WAIT}")].map(String::from);
        let mut keys: BTreeSet<String> = config.key_variables().chain(LOGINS).map(Into::into).collect();
        keys.extend(codex::key_variables());
        if self.host == Backend::Codex {
            let set = backend::variables(&SETTING_PREFIXES).filter_map(|name| name.into_string().ok());
            let own = self.entry["env_vars"].as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into);
            keys.extend(set.chain(SETTINGS.map(Into::into)).chain(own));
            let entry =
                json!({ "command": program, "args": args, "env_vars": keys, "tool_timeout_sec": LONGEST_WAIT + 60 });
            return write_codex_entry("upsert", entry).await;
        }
        // Gemini hands on every variable but those that look like secrets.
        let mut env: serde_json::Map<_, _> =
            keys.into_iter().map(|name| (name.clone(), format!("${name}").into())).collect();
        env.extend(self.entry["env"].as_object().cloned().unwrap_or_default());
        let mut words: Vec<_> =
            env.iter().map(|(name, it)| format!("--env={name}={}", it.as_str().unwrap_or_default())).collect();
        words.extend((self.entry["trust"] == true).then(|| "--trust".into()));
        for (field, flag) in [("includeTools", "--include-tools"), ("excludeTools", "--exclude-tools")] {
            let tools = self.entry[field].as_array().into_iter().flatten().filter_map(Value::as_str);
            words.extend(tools.map(|tool| format!("{flag}={tool}")));
        }
        words.push(format!("--timeout={}", (LONGEST_WAIT + 60) * 1000));
        gemini_mcp(
            "add",
            words.into_iter().chain([SERVER.into(), program.display().to_string(), "--".into()]).chain(args),
        )
    }

    pub async fn remove(&self) -> Result<()> {
        match self.host {
            Backend::Codex => write_codex_entry("replace", Value::Null).await,
            _ => gemini_mcp("remove", [SERVER.into()]),
        }
    }
}

/// `codex mcp add` can set neither the time-out nor the variables, and drops the entry's comments.
async fn write_codex_entry(strategy: &str, value: Value) -> Result<()> {
    let edit = json!({ "keyPath": format!("mcp_servers.{SERVER}"), "mergeStrategy": strategy, "value": value });
    codex::request("config/batchWrite", json!({ "edits": [edit] })).await.map(drop)
}

fn gemini_settings() -> Result<Value> {
    let path = gemini::folder()?.join("settings.json");
    let Ok(saved) = std::fs::read(&path) else { return Ok(Value::Null) };
    let mut text = String::new();
    json_comments::StripComments::new(&*saved).read_to_string(&mut text)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| format!("mend {} first", path.display()))
}

fn gemini_mcp(verb: &str, words: impl IntoIterator<Item = String>) -> Result<()> {
    let mut command = Command::new(Backend::Gemini.name());
    let output = command.args(["mcp", verb, "--scope=user"]).args(words).stdin(Stdio::null()).output()?;
    let said = one_line(&String::from_utf8_lossy(&output.stderr), 400);
    ensure!(output.status.success(), "`gemini mcp {verb}` failed: {said}");
    Ok(())
}
