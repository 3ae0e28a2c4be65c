//! The words in which an ask is shown to a person or a model.

use crate::store::{Ask, AskKind};

impl Ask {
    /// Who is waiting, for the start of a sentence.
    pub fn asker(&self) -> &str {
        self.run.as_deref().unwrap_or("A script or session")
    }
}

/// The whole of an open ask: who waits for what, why it came to the caller, and how to answer.
pub fn describe(ask: &Ask) -> String {
    let mut lines = vec![format!("{} is waiting for {}", ask.asker(), ask.subject)];
    if let Some(remark) = &ask.remark {
        lines.push(format!("({remark})"));
    }
    lines.push(format!("To go on, {}.", how_to_answer(ask)));
    lines.join("\n")
}

/// What granting `ask` comes to, in the words that the person is shown.
pub fn granting(ask: &Ask) -> String {
    match &ask.run {
        Some(run) => format!("give the worker of {run} {}", ask.subject),
        None => format!("give a script or session {}", ask.subject),
    }
}

/// What an asker shows while it waits for the caller or the person.
pub fn while_waiting(ask: &Ask) -> String {
    format!("waiting; to answer, {}", how_to_answer(ask))
}

/// A hint with the exact commands that answer `ask`.
pub fn how_to_answer(ask: &Ask) -> String {
    let id = &ask.id;
    match &ask.subject {
        AskKind::Permission { .. } => {
            format!("run `relay answer {id} --allow` or `relay answer {id} --deny`")
        }
        AskKind::Question { questions } => {
            let blanks = " \"<answer>\"".repeat(questions.len());
            format!("run `relay answer {id}{blanks}`")
        }
    }
}
