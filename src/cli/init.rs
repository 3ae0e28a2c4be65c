//! `relay init`

use anyhow::{Context, Result};

use super::output;
use crate::config::edit::{self, NewModel};
use crate::config::{Chain, Config, Endpoint, Preset};
use crate::error::{UserError, suggest};
use crate::gateway::{Listed, Upstream};
use crate::os::{environment, files};
use crate::text::one_line;

/// OpenRouter has hundreds.
const MAX_LISTED: usize = 20;

/// The arguments of `relay init`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The provider to add; leave it out to list them
    preset: Option<String>,
    /// The model to add, by the provider's id; else the preset's first, or the server's
    #[arg(long, requires = "preset")]
    model: Option<String>,
    /// The provider's address, if it is not the usual one
    #[arg(long, requires = "preset")]
    base_url: Option<url::Url>,
}

pub async fn run(args: &Args) -> Result<()> {
    let Some(name) = &args.preset else {
        return list_presets();
    };
    let preset = Preset::named(name)?;
    let before = Config::load()?;
    let with_endpoint = add_endpoint(&before, preset, args.base_url.as_ref())?;
    let endpoint = with_endpoint
        .endpoint_of(preset)
        .context("the preset's endpoint was not added")?;
    let listed = Upstream::default().list_models(endpoint).await;
    let configured = before.model_of(preset).map(|model| model.id.as_str());
    let wanted = args
        .model
        .as_deref()
        .or(configured)
        .or(preset.model_names().next());
    let model = choose_model(wanted, &listed, endpoint)?;
    let (config, name) = edit::add_model(&with_endpoint, endpoint, &model)?;
    let added = config.model(&name)?;

    let path = config.path().display();
    let done = if config.source() == before.source() {
        format!("{path} has {} already", preset.title)
    } else {
        files::write_private(config.path(), &config.source().text)?;
        format!("Added {} to {path}", preset.title)
    };
    let default = config.rules.default_chain().and_then(Chain::first_model);
    let effect = if default.is_some_and(|model| model.name == name) {
        format!(
            "subagents' tasks, and the files they read, now go to {} at {}",
            added.id,
            endpoint.host()
        )
    } else {
        format!(
            "`preferences.default` is unchanged, so name {name} there or under `agents` to use it"
        )
    };
    output::say(format!("{done}: {effect}."))?;
    if let Ok(listed) = &listed {
        show_models(listed, &added.id, preset)?;
    }
    output::say(next_step(endpoint))
}

/// The config with the preset's endpoint in it. Nothing is saved yet.
fn add_endpoint(
    config: &Config,
    preset: &Preset,
    base_url: Option<&url::Url>,
) -> Result<Config, UserError> {
    if base_url.is_some()
        && let Some(present) = config.endpoint_of(preset)
    {
        let message = format!(
            "{} has the endpoint `{}` already",
            config.path().display(),
            present.name
        );
        return Err(
            UserError::new(message).hint("change its `base_url` there, or leave out `--base-url`")
        );
    }
    let url = base_url
        .map(url::Url::to_string)
        .or_else(|| preset.url_in_environment());
    edit::add_endpoint(config, preset, url.as_deref())
}

fn next_step(endpoint: &Endpoint) -> String {
    if let Some(key) = &endpoint.key
        && let Some(variable) = key.variable()
        && environment::text(variable).is_none()
    {
        format!("Next: run `export {variable}=<your key>`, then `relay doctor`.")
    } else {
        "Next: run `relay doctor`.".into()
    }
}

/// The wanted model, or else the first that the endpoint lists and that can chat.
fn choose_model(
    wanted: Option<&str>,
    listed: &Result<Vec<Listed>>,
    endpoint: &Endpoint,
) -> Result<NewModel, UserError> {
    let models = listed.as_deref().unwrap_or_default();
    let found = match wanted {
        Some(id) => models.iter().find(|model| model.id == id),
        None => models
            .iter()
            .find(|model| !model.id.to_lowercase().contains("embed")),
    };
    let Some(id) = wanted.or(found.map(|model| model.id.as_str())) else {
        let why = match listed {
            Ok(_) => "it has none".into(),
            Err(error) => format!("{error:#}"),
        };
        let problem = UserError::new(format!("{} lists no model ({why})", endpoint.host()));
        return Err(problem.hint(
            "start the server with one, give its address with `--base-url`, or name one with \
             `--model`",
        ));
    };
    Ok(NewModel {
        id: id.to_owned(),
        context_window: found
            .and_then(|model| model.context_window)
            .filter(|tokens| *tokens > 0),
    })
}

fn show_models(listed: &[Listed], chosen: &str, preset: &Preset) -> Result<()> {
    // Gemini lists `models/<id>`, and takes either.
    let ids: Vec<_> = listed
        .iter()
        .map(|model| model.id.trim_prefix("models/"))
        .collect();
    if !ids.is_empty() && !ids.contains(&chosen.trim_prefix("models/")) {
        let hint = suggest(chosen, ids.iter().copied(), "check the id.");
        output::note(format!("The endpoint does not list {chosen}; {hint}"));
    }
    if ids.iter().all(|id| *id == chosen) {
        return Ok(());
    }
    let shown: Vec<_> = ids
        .iter()
        .take(MAX_LISTED)
        .map(|id| one_line(id, 100))
        .collect();
    let more = match ids.len() - shown.len() {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    output::say(format!("It lists {}{more}.", shown.join(", ")))?;
    output::say(format!(
        "Add another with `relay init {} --model <id>`.",
        preset.name
    ))
}

fn list_presets() -> Result<()> {
    let rows = Preset::all().iter().map(|preset| {
        let key = match &preset.api_key_env {
            Some(name) if environment::text(name).is_some() => format!("{name} (set)"),
            Some(name) => name.clone(),
            None => "-".into(),
        };
        let model = match preset.model_names().next() {
            Some(name) => name.into(),
            None => format!("from {}", preset.base_url.authority()),
        };
        [preset.name.to_owned(), key, model]
    });
    output::table(["PRESET", "KEY VARIABLE", "MODEL"], rows)?;
    output::say("\nAdd one with `relay init <preset>`.")
}
