//! Installing the MCP server and the skills in Codex and Gemini. No tool is allowed, and no key's
//! value is written.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Files, Outcome, is_installed, sync, uninstall};
use crate::assets::{PLUGIN, SKILLS_FOR_OTHER_CLIS, VERSION};
use crate::backend::{self, codex, gemini};
use crate::claude_code::identity::CREDENTIAL_VARIABLES;
use crate::config::{Backend, Config};
use crate::error::UserError;
use crate::os::files;
use crate::permissions::SERVER;

/// How long a tool call of the server may wait, in seconds.
const LONGEST_WAIT: u32 = 3600;
const CLIENT_TIMEOUT: u32 = LONGEST_WAIT + 60;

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
const SETTING_PREFIXES: [&str; 9] = [
    "ANTHROPIC_",
    "AWS_",
    "CLAUDE_CODE_DISABLE_",
    "CLAUDE_CODE_USE_",
    "CLOUD_ML_",
    "DISABLE_",
    "GOOGLE_",
    "METADATA_SERVER_",
    "TASK_RELAY_",
];

/// The folders that hold relay's files. Gemini takes them all as one extension: given to `gemini
/// mcp add` (0.72.0), the names of the keys' variables would be saved as their values at the next
/// change of its settings.
fn folders(host: Backend) -> Result<Vec<PathBuf>> {
    Ok(match host {
        Backend::Codex => {
            let skills = codex::folder()?.join("skills");
            SKILLS_FOR_OTHER_CLIS
                .iter()
                .map(|(name, _)| skills.join(name))
                .collect()
        }
        _ => vec![gemini::folder()?.join("extensions").join(PLUGIN)],
    })
}

pub fn is_installed_in(host: Backend) -> Result<bool> {
    Ok(folders(host)?.iter().any(|folder| is_installed(folder)))
}

/// Gives what happened in each folder.
pub async fn install_in(host: Backend, config: &Config) -> Result<Vec<(PathBuf, Outcome)>> {
    backend::program(host).map_err(|failure| backend::explain(host, &failure))?;
    let server = json!({
        "command": files::own_program()?,
        "args": ["mcp", "serve", format!("--longest-wait={LONGEST_WAIT}")],
    });
    let variables = key_variables(config);
    let contents = if host == Backend::Codex {
        add_codex_server(server, variables).await?;
        let skill = |(_, text): (_, &str)| Files::from([("SKILL.md".into(), text.into())]);
        SKILLS_FOR_OTHER_CLIS.map(skill).into()
    } else {
        vec![gemini_extension(server, &variables)?]
    };
    let mut outcomes = Vec::new();
    for (folder, files) in folders(host)?.into_iter().zip(contents) {
        let outcome = sync(&folder, VERSION, files)?;
        outcomes.push((folder, outcome));
    }
    Ok(outcomes)
}

pub async fn uninstall_from(host: Backend) -> Result<Vec<(PathBuf, Outcome)>> {
    if host == Backend::Codex && backend::program(host).is_ok() && codex_entry().await?.is_object()
    {
        write_codex_entry("replace", Value::Null).await?;
    }
    let mut outcomes = Vec::new();
    for folder in folders(host)? {
        if is_installed(&folder) {
            let outcome = uninstall(&folder)?;
            outcomes.push((folder, outcome));
        }
    }
    Ok(outcomes)
}

/// The names of the variables that may hold a key for an endpoint or a CLI.
fn key_variables(config: &Config) -> BTreeSet<String> {
    config
        .key_variables()
        .chain(CREDENTIAL_VARIABLES)
        .chain(["CODEX_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"])
        .map(String::from)
        .chain(codex::key_variables())
        .collect()
}

fn gemini_extension(mut server: Value, variables: &BTreeSet<String>) -> Result<Files> {
    // Gemini hands on every variable but those that look like secrets.
    server["env"] = variables
        .iter()
        .map(|name| (name, format!("${name}")))
        .collect();
    server["timeout"] = (CLIENT_TIMEOUT * 1000).into();
    let manifest = json!({ "name": PLUGIN, "version": VERSION, "mcpServers": { SERVER: server } });
    let mut files = Files::new();
    files.insert(
        "gemini-extension.json".into(),
        serde_json::to_vec_pretty(&manifest)?,
    );
    for (name, text) in SKILLS_FOR_OTHER_CLIS {
        files.insert(format!("skills/{name}/SKILL.md").into(), text.into());
    }
    Ok(files)
}

async fn add_codex_server(mut server: Value, mut variables: BTreeSet<String>) -> Result<()> {
    let present = codex_entry().await?;
    let users_own = present["env_vars"].as_array().into_iter().flatten();
    variables.extend(users_own.filter_map(Value::as_str).map(String::from));
    variables.extend(SETTINGS.map(String::from));
    variables
        .extend(backend::variables(&SETTING_PREFIXES).filter_map(|name| name.into_string().ok()));
    server["env_vars"] = json!(variables);
    server["tool_timeout_sec"] = CLIENT_TIMEOUT.into();
    write_codex_entry("upsert", server).await
}

/// relay's entry among Codex's MCP servers, which is null if there is none.
async fn codex_entry() -> Result<Value> {
    let reply = codex::request("config/read", json!({})).await?;
    let entry = reply["config"]["mcp_servers"][SERVER].clone();
    let is_ours = entry["args"]
        .as_array()
        .is_some_and(|args| args.starts_with(&["mcp".into(), "serve".into()]));
    let foreign = UserError::new(format!("codex has another MCP server named `{SERVER}`"));
    ensure!(
        entry.is_null() || is_ours,
        foreign.hint(format!("rename it, or run `codex mcp remove {SERVER}`"))
    );
    Ok(entry)
}

/// `codex mcp add` can set neither the time-out nor the variables, and drops what the user has
/// added to the entry.
async fn write_codex_entry(strategy: &str, value: Value) -> Result<()> {
    let mut edit = json!({ "keyPath": format!("mcp_servers.{SERVER}"), "mergeStrategy": strategy });
    edit["value"] = value;
    codex::request("config/batchWrite", json!({ "edits": [edit] })).await?;
    Ok(())
}
