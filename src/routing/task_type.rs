//! Choosing the chain for a process run that names no model: by a preference, or by its task type.

use crate::config::{
    Backend, Chain, CliModel, Config, ModelRef, NATIVE, ProjectConfig, ProjectNotes, TaskType,
};
use crate::error::{UserError, suggest};

const DEFAULT: &str = "default";

/// The user's chains, as the projects around a folder change them.
pub struct Chains<'a> {
    pub config: &'a Config,
    pub project: Option<&'a ProjectConfig>,
    pub notes: &'a mut ProjectNotes,
}

impl Chains<'_> {
    /// The chain of a preference.
    pub fn preferred(&mut self, name: &str) -> Result<Vec<String>, UserError> {
        let chain = self.preference(&name.to_lowercase());
        match chain.first() {
            None => {
                let known = self.config.rules.preferences.keys().map(String::as_str);
                let usual_hint =
                    || suggest(name, known, "run `relay models` to see the preferences");
                let hint = self.notes.lines().pop().unwrap_or_else(usual_hint);
                Err(UserError::new(format!("no preference named `{name}`")).hint(hint))
            }
            Some(first) if first == NATIVE => Err(self.kept_on_claude(name)),
            Some(_) => Ok(chain),
        }
    }

    /// The chain for a task type, else the default one, else the installed CLIs.
    pub fn automatic(
        &mut self,
        task_type: Option<TaskType>,
        installed: &[Backend],
    ) -> Result<Vec<String>, UserError> {
        if let Some(task_type) = task_type {
            return Ok(self.routed(task_type, installed));
        }
        let users = self.config.rules.default_chain();
        let is_relayed_by_user = users.and_then(Chain::first_relayed).is_some();
        let chain = self.preference(DEFAULT);
        match chain.first() {
            Some(first) if first != NATIVE => Ok(chain),
            // A project that wants the work kept on Claude must not thereby hand it to whichever
            // CLI is installed.
            Some(_) if is_relayed_by_user => Err(self.kept_on_claude(DEFAULT)),
            _ => Ok(with_spares(&[], installed)),
        }
    }

    /// Empty if nobody has set it.
    fn preference(&mut self, key: &str) -> Vec<String> {
        let setting = format!("preferences.{key}");
        let mut chain = self
            .config
            .rules
            .preferences
            .get(key)
            .map_or_default(Chain::names);
        for file in ProjectConfig::files_of(self.project) {
            let Some(wanted) = file.rules.preferences.get(key) else {
                continue;
            };
            if wanted.first_relayed().is_none() {
                self.notes.chose(&file.path, &setting, NATIVE);
                return wanted.names();
            }
            if file.offer_chain(&setting, &wanted.names(), &chain, self.notes) {
                chain = wanted.names();
            }
        }
        chain
    }

    fn routed(&mut self, task_type: TaskType, installed: &[Backend]) -> Vec<String> {
        let setting = format!("routing.{task_type}");
        let usual = [ModelRef::Cli(CliModel::from(task_type.usual_backend()))];
        let users = self
            .config
            .rules
            .routing
            .get(&task_type)
            .map_or(&usual[..], Chain::entries);
        let mut chain = with_spares(users, installed);
        for file in ProjectConfig::files_of(self.project) {
            let Some(written) = file.rules.routing.get(&task_type) else {
                continue;
            };
            // Spares could bring in a CLI that the user's own chain does not have.
            let wanted = if file.is_trusted {
                with_spares(written.entries(), installed)
            } else {
                written.names()
            };
            if file.offer_chain(&setting, &wanted, &chain, self.notes) {
                chain = wanted;
            }
        }
        chain
    }

    fn kept_on_claude(&self, preference: &str) -> UserError {
        let mut parts = vec![format!(
            "the preference `{preference}` keeps this work on Claude"
        )];
        parts.extend(self.notes.lines().iter().map(|cause| format!("({cause})")));
        UserError::new(parts.join(" ")).hint("use the Agent tool, or name a model")
    }
}

/// Adds the other installed CLIs behind a chain that has only CLIs. Work that the user has sent to
/// an endpoint, perhaps to keep it on their machine, goes nowhere else.
fn with_spares(chosen: &[ModelRef], installed: &[Backend]) -> Vec<String> {
    let is_for_logins = chosen.iter().all(|model| matches!(model, ModelRef::Cli(_)));
    let spares = installed
        .iter()
        .filter(|cli| is_for_logins && chosen.iter().all(|model| model.backend() != **cli));
    let names: Vec<_> = chosen
        .iter()
        .map(ModelRef::name)
        .chain(spares.map(|cli| cli.name()))
        .map(Into::into)
        .collect();
    if names.is_empty() {
        vec![Backend::Claude.to_string()]
    } else {
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{parse, project};

    #[test]
    fn a_project_needs_trust_to_send_a_command_elsewhere() {
        let config = "endpoints: { e: { base_url: 'http://localhost:1' } }\n\
             models: { local: { endpoint: e } }
preferences: { default: [local, sonnet] }\nrouting: { research: [codex, local] }";
        let config = parse(config).unwrap();
        let research = Some(TaskType::Research);
        for (text, is_trusted, task_type, expected) in [
            (
                "preferences: { default: codex }",
                false,
                None,
                Some("local sonnet"),
            ),
            (
                "preferences: { default: sonnet }",
                false,
                None,
                Some("local sonnet"),
            ),
            (
                "preferences: { default: local }",
                false,
                None,
                Some("local"),
            ),
            ("preferences: { default: native }", false, None, None),
            ("preferences: { default: codex }", true, None, Some("codex")),
            (
                "routing: { research: native }",
                false,
                research,
                Some("codex local"),
            ),
            (
                "routing: { research: codex }",
                false,
                research,
                Some("codex"),
            ),
            (
                "routing: { research: local }",
                true,
                research,
                Some("local"),
            ),
        ] {
            let project = project(&config, &[(text, is_trusted)]);
            let mut chains = Chains {
                config: &config,
                project: Some(&project),
                notes: &mut ProjectNotes::default(),
            };
            let chain = chains
                .automatic(task_type, &[])
                .ok()
                .map(|names| names.join(" "));
            assert_eq!(chain.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn installed_clis_stand_behind_a_login_but_not_behind_an_endpoint() {
        let config = parse(
            "endpoints: { e: { base_url: 'http://localhost:1' } }\n\
             models: { local: { endpoint: e } }",
        );
        let config = config.unwrap();
        for (chosen, installed, expected) in [
            (&[][..], &Backend::ALL[..], "claude codex gemini"),
            (&[], &Backend::ALL[1..], "codex gemini"),
            (&[], &[], "claude"),
            (
                &["codex"],
                &[Backend::Claude, Backend::Gemini],
                "codex claude gemini",
            ),
            (&["gemini", "opus"], &Backend::ALL, "gemini opus codex"),
            (&["local"], &Backend::ALL, "local"),
        ] {
            let chosen: Vec<_> = chosen
                .iter()
                .map(|name| config.model_ref(name).unwrap())
                .collect();
            assert_eq!(with_spares(&chosen, installed).join(" "), expected);
        }
    }
}
