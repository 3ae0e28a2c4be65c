//! Reading the last reply of the Answer Runner's model.

use serde::Deserialize;
use serde_json::Value;

use super::assignment::Assignment;
use crate::store::{Answer, AskKind, AskType};
use crate::structured_output::json_in;
use crate::text::one_line;

/// What a well-formed reply comes to.
pub enum Reply {
    Answer {
        answer: Answer,
        /// The reply's `answer_json`, which has the shape that the role gives it.
        json: Option<Value>,
    },
    /// The ask is for the caller, for this reason.
    PassOn(String),
}

/// The fields that the base prompt asks for. A model may put any value in any of them.
#[derive(Deserialize)]
struct Fields {
    #[serde(default, deserialize_with = "unless_blank")]
    answer_text: Option<Value>,
    #[serde(default, deserialize_with = "unless_blank")]
    answer_json: Option<Value>,
    #[serde(default, deserialize_with = "unless_blank")]
    ask_back: Option<Value>,
}

/// Some models fill each field that they do not use with an empty text.
fn unless_blank<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    let value = Option::<Value>::deserialize(field)?;
    Ok(value.filter(|value| value != ""))
}

impl Reply {
    /// Reads the model's text. An error is a fault that the model can be asked to mend.
    pub fn parse(text: &str, assignment: &Assignment<'_>) -> Result<Self, String> {
        let object = json_in(text).ok_or("there is no JSON object in it")?;
        let fields = Fields::deserialize(&object).map_err(|error| error.to_string())?;
        match fields.ask_back {
            Some(Value::String(reason)) => return Ok(Self::PassOn(reason)),
            Some(other) => return Ok(Self::PassOn(other.to_string())),
            None => {}
        }
        let answer_text = fields.answer_text.as_ref().and_then(Value::as_str);
        let mut json = fields.answer_json;
        if let Some(schema) = &assignment.role.output_schema {
            // A model that is shown a schema often replies with just what fits it.
            if json.is_none() && answer_text.is_none() {
                json = Some(object);
            }
            schema.check(json.as_ref().ok_or("`answer_json` is missing")?)?;
        }
        match &assignment.ask.subject {
            AskKind::Permission { .. } => Ok(Self::to_permission(json)),
            AskKind::Question { questions } => {
                let options = match questions.first() {
                    Some(question) if assignment.context.ask_type == AskType::Choice => {
                        question.options.as_slice()
                    }
                    _ => &[],
                };
                Self::to_question(answer_text, json, options)
            }
        }
    }

    /// The reply to a request for permission. Only a denial counts.
    fn to_permission(json: Option<Value>) -> Self {
        let Some(verdict) = json.filter(|json| json["decision"] == "DENY") else {
            return Self::PassOn("only the user can grant it".into());
        };
        let reason = format!("Denied by the Answer Runner: {}", verdict["rules"]);
        Self::Answer {
            answer: Answer::Deny {
                reason: one_line(&reason, 600),
            },
            json: Some(verdict),
        }
    }

    /// The reply to a question, which must be one of the `options` if there are any.
    fn to_question(
        text: Option<&str>,
        json: Option<Value>,
        options: &[String],
    ) -> Result<Self, String> {
        let reply = match &json {
            Some(json) => json.to_string(),
            None => text.ok_or("`answer_text` is missing")?.to_owned(),
        };
        let chosen = json
            .as_ref()
            .and_then(|json| json["choice"].as_str())
            .unwrap_or(&reply);
        if !options.is_empty() && !options.iter().any(|option| names_option(chosen, option)) {
            return Err("the answer must be exactly one of the options".into());
        }
        Ok(Self::Answer {
            answer: Answer::Replies {
                replies: vec![reply],
            },
            json,
        })
    }
}

/// An option may be written as `label: description`, and then its label will do.
fn names_option(chosen: &str, option: &str) -> bool {
    chosen == option || option.split(": ").next() == Some(chosen)
}

/// The paths in an answer that is a list of files, as the `finder` role gives it.
pub fn listed_paths(json: &Value) -> Vec<&str> {
    let entries = json.as_array().into_iter().flatten();
    entries.filter_map(|entry| entry["path"].as_str()).collect()
}
