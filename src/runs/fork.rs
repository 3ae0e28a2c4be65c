//! Checking that a Claude Code session can be copied to a model.

use anyhow::Result;

use crate::claude_code::transcripts;
use crate::config::ModelRef;
use crate::error::UserError;

/// The share of a model's window above which a session leaves it little room.
const CROWDED_PERCENT: u64 = 60;

/// Gives a warning if the session leaves the model little room, and an error if it leaves none.
pub fn check(session: &str, model: &ModelRef) -> Result<Option<String>> {
    let name = model.name();
    let brief_instead = format!("brief the worker yourself with `relay {name} \"<task>\"`");
    let backend = model.backend();
    if !backend.capabilities().can_fork {
        let message = format!("{backend} cannot open a Claude Code session");
        return Err(UserError::new(message).hint(brief_instead).into());
    }
    let transcript = transcripts::find(session).ok_or_else(|| {
        UserError::new(format!(
            "Claude Code has no transcript of session `{session}`"
        ))
        .hint(format!("check the id, or {brief_instead}"))
    })?;
    let ModelRef::Model(model) = model else {
        return Ok(None);
    };
    let tokens = transcripts::tokens(&transcript)?;
    let Some(window) = model.context_window.map(|window| u64::from(window.get())) else {
        return Ok(Some(format!(
            "the session has about {tokens} tokens; set `context_window` for {name} to have that \
             checked"
        )));
    };
    let percent = tokens * 100 / window;
    let size =
        format!("the session has about {tokens} tokens, {percent}% of {name}'s window of {window}");
    if tokens > window {
        let hint = format!(
            "run /compact first, pick a larger model from `relay models`, or brief \
             `relay {name} \"<task>\"` yourself"
        );
        return Err(UserError::new(size).hint(hint).into());
    }
    let is_crowded = tokens * 100 > window * CROWDED_PERCENT;
    Ok(is_crowded.then(|| format!("{size}, so the worker may soon have to compact it")))
}
