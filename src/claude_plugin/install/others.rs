//! Installing the MCP server and the skills in Codex and Gemini. No tool is allowed, and no key's
//! value is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Outcome, is_installed, sync, uninstall};
use crate::assets::{PLUGIN, SKILLS_FOR_OTHER_CLIS, VERSION};
use crate::backend::{self, SERVER, codex, gemini};
use crate::claude_code::identity::CREDENTIAL_VARIABLES;
use crate::config::{Backend, Config};
use crate::error::UserError;
use crate::os::files;

/// In seconds. The client's time-out is set a minute longer.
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
    let program = files::own_program()?;
    let mut server = json!({ "command": program, "args": ["mcp", "serve", format!("--longest-wait={LONGEST_WAIT}")] });
    let logins = CREDENTIAL_VARIABLES.into_iter().chain([
        "CODEX_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
    ]);
    let mut names: BTreeSet<String> = config
        .key_variables()
        .chain(logins)
        .map(Into::into)
        .collect();
    names.extend(codex::key_variables());
    let contents: Vec<BTreeMap<PathBuf, Vec<u8>>> = if host == Backend::Codex {
        let present = codex_entry().await?;
        let own = present["env_vars"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(Into::into);
        let set = backend::variables(&SETTING_PREFIXES).filter_map(|name| name.into_string().ok());
        names.extend(set.chain(SETTINGS.map(Into::into)).chain(own));
        (server["env_vars"], server["tool_timeout_sec"]) =
            (json!(names), (LONGEST_WAIT + 60).into());
        write_codex_entry("upsert", server).await?;
        SKILLS_FOR_OTHER_CLIS
            .iter()
            .map(|(_, text)| [("SKILL.md".into(), text.as_bytes().into())].into())
            .collect()
    } else {
        // Gemini hands on every variable but those that look like secrets.
        server["env"] = names
            .iter()
            .map(|name| (name, format!("${name}")))
            .collect();
        server["timeout"] = ((LONGEST_WAIT + 60) * 1000).into();
        let manifest =
            json!({ "name": PLUGIN, "version": VERSION, "mcpServers": { SERVER: server } });
        let skills = SKILLS_FOR_OTHER_CLIS
            .map(|(name, text)| (format!("skills/{name}/SKILL.md").into(), text.into()));
        vec![
            skills
                .into_iter()
                .chain([(
                    "gemini-extension.json".into(),
                    serde_json::to_vec_pretty(&manifest)?,
                )])
                .collect(),
        ]
    };
    let each = folders(host)?.into_iter().zip(contents);
    each.map(|(folder, files)| sync(&folder, VERSION, files).map(|outcome| (folder, outcome)))
        .collect()
}

pub async fn uninstall_from(host: Backend) -> Result<Vec<(PathBuf, Outcome)>> {
    if host == Backend::Codex && backend::program(host).is_ok() && codex_entry().await?.is_object()
    {
        write_codex_entry("replace", Value::Null).await?;
    }
    let installed = folders(host)?
        .into_iter()
        .filter(|folder| is_installed(folder));
    installed
        .map(|folder| uninstall(&folder).map(|outcome| (folder, outcome)))
        .collect()
}

async fn codex_entry() -> Result<Value> {
    let entry =
        codex::request("config/read", json!({})).await?["config"]["mcp_servers"][SERVER].clone();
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
    let edit = json!({ "keyPath": format!("mcp_servers.{SERVER}"), "mergeStrategy": strategy, "value": value });
    codex::request("config/batchWrite", json!({ "edits": [edit] }))
        .await
        .map(drop)
}
