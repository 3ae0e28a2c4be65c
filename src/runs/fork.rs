//! Checking that a session can be copied to a model.

use anyhow::Result;

use crate::claude_code::transcripts;
use crate::config::ModelRef;
use crate::error::UserError;

const CROWDED_PERCENT: u64 = 60;

/// Gives a warning if the session leaves the model little room, and an error if it leaves none.
pub fn check(session: &str, model: &ModelRef) -> Result<Option<String>> {
    let brief = format!(
        "brief the worker yourself with `relay {} \"<task>\"`",
        model.name()
    );
    if !model.backend().capabilities().can_fork {
        let message = format!("{} cannot open a Claude Code session", model.backend());
        return Err(UserError::new(message).hint(brief).into());
    }
    let transcript = transcripts::find(session).ok_or_else(|| {
        UserError::new(format!(
            "Claude Code has no transcript of session `{session}`"
        ))
        .hint(format!("check the id, or {brief}"))
    })?;
    let ModelRef::Model(model) = model else {
        return Ok(None);
    };
    let (tokens, name) = (transcripts::tokens(&transcript)?, &model.name);
    let Some(window) = model.context_window.map(|window| u64::from(window.get())) else {
        return Ok(Some(format!(
            "the session has about {tokens} tokens; set `context_window` for {name} to have that checked"
        )));
    };
    let percent = tokens * 100 / window;
    let size =
        format!("the session has about {tokens} tokens, {percent}% of {name}'s window of {window}");
    if tokens > window {
        let hint = format!(
            "run /compact first, pick a larger model from `relay models`, or brief `relay {name} \"<task>\"` yourself"
        );
        return Err(UserError::new(size).hint(hint).into());
    }
    Ok((tokens * 100 > window * CROWDED_PERCENT)
        .then(|| format!("{size}, so the worker may soon have to compact it")))
}
