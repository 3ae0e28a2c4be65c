//! Choosing the chain for a process run that names no model.

use crate::backend;
use crate::config::{Backend, Chain, Choice, Config, Login, ProjectConfig, TaskType};
use crate::error::{UserError, suggest};

/// The chain of a preference. A project can choose differently for one that the user has.
pub fn preferred(name: &str, config: &Config, project: Option<&ProjectConfig>) -> Result<Vec<String>, UserError> {
    let (key, known) = (name.to_lowercase(), &config.rules.preferences);
    let chain =
        project.and_then(|project| project.rules.preferences.get(&key)).or(known.get(&key)).ok_or_else(|| {
            let hint = suggest(name, known.keys().map(String::as_str), "run `relay models` to see the preferences");
            UserError::new(format!("no preference named `{name}`")).hint(hint)
        })?;
    chain.first_relayed().ok_or_else(|| {
        UserError::new(format!("the preference `{name}` keeps this work on Claude")).hint("use the Agent tool")
    })?;
    Ok(chain.names())
}

pub fn automatic(task_type: Option<TaskType>, config: &Config, project: Option<&ProjectConfig>) -> Vec<String> {
    let routed = |task_type: TaskType| {
        let written = project.and_then(|it| it.rules.routing.get(&task_type)).or(config.rules.routing.get(&task_type));
        let usual = || vec![Choice::Login(Login::from(task_type.usual_backend()))];
        written.map(Chain::choices).map_or_else(usual, <[_]>::to_vec)
    };
    if let (None, Ok(default)) = (task_type, preferred("default", config, project)) {
        return default;
    }
    let installed: Vec<_> = Backend::ALL.into_iter().filter(|it| backend::program(*it).is_ok()).collect();
    with_spares(&task_type.map(routed).unwrap_or_default(), &installed)
}

/// Work that the user has sent to an endpoint, perhaps to keep it on their machine, goes nowhere else.
fn with_spares(chosen: &[Choice], installed: &[Backend]) -> Vec<String> {
    let is_for_logins = chosen.iter().all(|choice| matches!(choice, Choice::Login(_)));
    let spares = installed.iter().filter(|it| is_for_logins && chosen.iter().all(|choice| choice.backend() != **it));
    let names: Vec<_> = chosen.iter().map(Choice::name).chain(spares.map(|it| it.name())).map(Into::into).collect();
    if names.is_empty() { vec![Backend::Claude.to_string()] } else { names }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::parse;

    #[test]
    fn installed_clis_stand_behind_a_login_but_not_behind_an_endpoint() {
        let config = parse("endpoints: { e: { base_url: 'http://localhost:1' } }\nmodels: { local: { endpoint: e } }");
        let config = config.unwrap();
        for (chosen, installed, expected) in [
            (&[][..], &Backend::ALL[..], "claude codex gemini"),
            (&[], &Backend::ALL[1..], "codex gemini"),
            (&[], &[], "claude"),
            (&["codex"], &[Backend::Claude, Backend::Gemini], "codex claude gemini"),
            (&["gemini", "opus"], &Backend::ALL, "gemini opus codex"),
            (&["local"], &Backend::ALL, "local"),
        ] {
            let chosen: Vec<_> = chosen.iter().map(|name| config.choice(name).unwrap()).collect();
            assert_eq!(with_spares(&chosen, installed).join(" "), expected);
        }
    }
}
