//! A worker's question, in the shape that both Claude Code and Codex give it.

use serde::Deserialize;

use crate::store::Question;

/// A question as a CLI sends it.
#[derive(Debug, Deserialize)]
pub struct AskedQuestion {
    pub question: String,
    options: Option<Vec<AnswerOption>>,
}

#[derive(Debug, Deserialize)]
struct AnswerOption {
    label: String,
    #[serde(default)]
    description: String,
}

impl From<&AskedQuestion> for Question {
    fn from(asked: &AskedQuestion) -> Self {
        let options = asked.options.iter().flatten();
        Self {
            question: asked.question.clone(),
            options: options
                .map(|option| format!("{}: {}", option.label, option.description))
                .collect(),
        }
    }
}
