//! What identifies the user to Anthropic, so that the gateway can keep it from endpoints.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::settings::Settings;
use crate::os::environment;

/// The variables from which Claude Code takes a credential.
pub const CREDENTIAL_VARIABLES: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
];

/// The fields that are read. Each takes any value, so that an odd one cannot hide the others.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Saved {
    claude_ai_oauth: Value,
    oauth_account: Value,
    primary_api_key: Value,
    #[serde(rename = "userID")]
    user_id: Value,
    env: Value,
    mcp_servers: Value,
}

/// The files that can hold credentials, the account or the device id.
pub fn files() -> Vec<PathBuf> {
    let credentials = super::folder().map(|folder| folder.join(".credentials.json"));
    [credentials, super::global_config(), Settings::user_path()]
        .into_iter()
        .flatten()
        .collect()
}

/// The credentials, the account and the servers in one of Claude Code's files.
pub struct Identity {
    /// Tokens, keys and ids.
    pub values: Vec<String>,
    pub email: Option<String>,
    /// The settings of the user's MCP servers, which may have their keys.
    pub servers: Value,
}

pub fn in_file(path: &Path) -> Identity {
    let Saved {
        claude_ai_oauth: login,
        oauth_account: account,
        primary_api_key,
        user_id,
        env,
        mcp_servers,
    } = super::read_json(path);
    let tokens = ["accessToken", "refreshToken"].map(|name| &login[name]);
    let ids = ["accountUuid", "organizationUuid"].map(|name| &account[name]);
    let variables = CREDENTIAL_VARIABLES.map(|name| &env[name]);
    let all = [&tokens[..], &ids, &variables, &[&primary_api_key, &user_id]].concat();
    Identity {
        values: all
            .into_iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
        email: account["emailAddress"].as_str().map(str::to_owned),
        servers: mcp_servers,
    }
}

pub fn in_environment() -> Vec<String> {
    CREDENTIAL_VARIABLES
        .into_iter()
        .filter_map(environment::text)
        .collect()
}
