//! The `model:` setting in an agent's file.

use std::path::Path;

use super::Route;
use crate::claude_code::agents::Definition;
use crate::config::{Chain, Config, Model, ModelRef, ProjectNotes};
use crate::error::suggest;
use crate::text::one_line;

/// These mean Claude's models even if the user has given one of their own such a name. `relay/opus`
/// means the user's.
const CLAUDE_ALIASES: [&str; 7] = [
    "best", "default", "fable", "haiku", "opus", "opusplan", "sonnet",
];
const SETTING: &str = "model";

/// An agent's file that names a model.
pub struct AgentFile<'a> {
    definition: &'a Definition,
    written: &'a str,
    /// The model that it names. It is `None` for one of Claude's, and for an unknown name.
    pub model: Option<ModelRef>,
}

impl<'a> AgentFile<'a> {
    pub fn of(definition: Option<&'a Definition>, config: &Config) -> Option<Self> {
        let definition = definition?;
        let written = definition.model()?;
        Some(Self {
            definition,
            written,
            model: model_named(written, config),
        })
    }

    pub fn path(&self) -> &Path {
        &self.definition.path
    }

    pub fn names_top_model(&self) -> bool {
        self.model.is_none() && is_top_model(self.written)
    }

    /// For a project's file: the chain that takes the place of `current`, if it may.
    pub fn offer_model(&self, current: &Chain, notes: &mut ProjectNotes) -> Option<Chain> {
        let model = self.model.clone()?;
        let is_narrower =
            matches!(model, ModelRef::Native) || current.entries()[0].name() == model.name();
        if self.definition.is_untrusted && !is_narrower {
            notes.ignore(self.path(), SETTING);
            return None;
        }
        notes.chose(self.path(), SETTING, model.name());
        Some(model.into())
    }

    /// What the user must be told if the agent does not run on the model that its file names.
    pub fn remark(&self, route: &Route, config: &Config) -> Option<String> {
        let setting = format!(
            "`model: {}` in {}",
            one_line(self.written, 80),
            self.path().display()
        );
        let first = &route.chain.entries()[0];
        let is_followed = match &self.model {
            Some(model) => model.name() == first.name(),
            None if is_claudes(self.written) => {
                route.chain.first_relayed().is_none() || first.name() == self.written
            }
            None => {
                let known = config.models.values().map(|model| model.name.as_str());
                let name = Model::name_in(self.written).unwrap_or(self.written);
                let hint = suggest(name, known, "run `relay models` to see yours");
                return Some(format!("{setting} is no model that relay knows; {hint}"));
            }
        };
        (!is_followed).then(|| format!("{setting} is overridden, because {}", route.rule))
    }
}

/// The user's model, another CLI or `native`, if that is what a file's `model:` names.
pub fn model_named(written: &str, config: &Config) -> Option<ModelRef> {
    let written = written.to_lowercase();
    match Model::name_in(&written) {
        Some(name) => ModelRef::among(name, &config.models),
        None if CLAUDE_ALIASES.contains(&written.as_str()) => None,
        None => ModelRef::among(&written, &config.models),
    }
}

pub fn is_top_model(written: &str) -> bool {
    let written = written.to_lowercase();
    written == "best" || ["opus", "fable"].iter().any(|top| written.contains(top))
}

fn is_claudes(written: &str) -> bool {
    let written = written.to_lowercase();
    let has_family = ["claude", "fable", "haiku", "opus", "sonnet"]
        .iter()
        .any(|family| written.contains(family));
    Model::name_in(&written).is_none() && (has_family || CLAUDE_ALIASES.contains(&written.as_str()))
}
