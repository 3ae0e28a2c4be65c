//! A Bash call that runs `relay`: put what it would grant to the person.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{HookEvent, Response};
use crate::caller::APPROVAL_TOKEN;
use crate::os::environment;
use crate::permissions::{Decision, shell};
use crate::store::OneTimeTokens;
use crate::text::printable;

/// What one `relay` command comes to.
#[derive(Debug, Default)]
pub struct Reading {
    /// What it would do that only the person may decide.
    pub needs_person: Option<String>,
    pub forks: bool,
}

/// The command line's own reading of a `relay` command's arguments, in a folder.
pub type Reader = fn(&[String], &Path) -> Result<Reading>;

pub fn respond(input: &HookEvent, read: Reader) -> Result<Response> {
    let command = input.tool_input["command"].as_str().unwrap_or_default();
    // A command that cannot be read will fail with a message of its own.
    let readings: Vec<_> = shell::relay_commands(command)
        .iter()
        .flat_map(|args| read(args, &input.cwd))
        .collect();
    let actions: Vec<_> = readings
        .iter()
        .filter_map(|reading| reading.needs_person.as_deref())
        .collect();
    if input.agent_id.is_some() {
        let forking = readings
            .iter()
            .any(|reading| reading.forks)
            .then_some("copy the main conversation");
        if let Some(action) = actions.first().copied().or(forking) {
            return Ok(Response::deny(format!(
                "A subagent cannot {action}. Go on without it, and say so in your report."
            )));
        }
    }
    if actions.is_empty() {
        return Ok(Response::Nothing);
    }
    // The model never sees these tokens, and the command that carries them runs only if the person
    // agrees.
    let tokens = OneTimeTokens::open()?;
    let ids = actions
        .iter()
        .map(|action| tokens.add(APPROVAL_TOKEN, action))
        .collect::<Result<Vec<_>>>()?;
    let mut updated = input.tool_input.clone();
    let variable = environment::APPROVAL;
    updated["command"] = Value::from(format!("export {variable}={}; {command}", ids.join(",")));
    let reason = printable(&format!("This would {}", actions.join("\nand ")));
    Ok(Response::decide(Decision::Ask, Some(reason), Some(updated)))
}
