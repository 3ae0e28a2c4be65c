//! `relay init`

use anyhow::{Context, Result};

use super::output;
use crate::config::edit::{self, NewModel};
use crate::config::{Config, Endpoint, Preset};
use crate::error::{UserError, suggest};
use crate::gateway::{Listed, Upstream};
use crate::os::{environment, files};
use crate::text::one_line;

/// OpenRouter has hundreds.
const MAX_LISTED: usize = 20;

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
        return list();
    };
    let (preset, before) = (Preset::named(name)?, Config::load()?);
    if let Some(present) = before
        .endpoint_of(preset)
        .filter(|_| args.base_url.is_some())
    {
        let message = format!(
            "{} has the endpoint `{}` already",
            before.path().display(),
            present.name
        );
        return Err(UserError::new(message)
            .hint("change its `base_url` there, or leave out `--base-url`")
            .into());
    }
    let url = args
        .base_url
        .as_ref()
        .map(url::Url::to_string)
        .or_else(|| preset.url_in_environment());
    let with_endpoint = edit::add_endpoint(&before, preset, url.as_deref())?;
    let endpoint = with_endpoint
        .endpoint_of(preset)
        .context("the preset's endpoint was not added")?;
    let listed = Upstream::default().list_models(endpoint).await;
    let present = before.model_of(preset).map(|model| model.id.as_str());
    let model = choose(
        args.model
            .as_deref()
            .or(present)
            .or(preset.model_names().next()),
        &listed,
        endpoint,
    )?;
    let (config, name) = edit::add_model(&with_endpoint, endpoint, &model)?;

    let (path, added) = (config.path().display(), config.model(&name)?);
    let done = if config.source() == before.source() {
        format!("{path} has {} already", preset.title)
    } else {
        files::write_private(config.path(), &config.source().text)?;
        format!("Added {} to {path}", preset.title)
    };
    let sent = match config
        .rules
        .default_chain()
        .and_then(|chain| chain.first_model())
    {
        Some(model) if model.name == name => {
            format!(
                "subagents' tasks, and the files they read, now go to {} at {}",
                added.id,
                endpoint.host()
            )
        }
        _ => format!(
            "`preferences.default` is unchanged, so name {name} there or under `agents` to use it"
        ),
    };
    output::say(format!("{done}: {sent}."))?;
    if let Ok(listed) = &listed {
        show(listed, &added.id, preset)?;
    }
    match endpoint
        .key
        .as_ref()
        .and_then(|key| key.variable())
        .filter(|name| environment::text(name).is_none())
    {
        Some(variable) => output::say(format!(
            "Next: run `export {variable}=<your key>`, then `relay doctor`."
        )),
        None => output::say("Next: run `relay doctor`."),
    }
}

fn choose(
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
    let id = wanted.or(found.map(|model| model.id.as_str())).ok_or_else(|| {
        let why = listed.as_ref().map_or_else(|error| format!("{error:#}"), |_| "it has none".into());
        UserError::new(format!("{} lists no model ({why})", endpoint.host()))
            .hint("start the server with one, give its address with `--base-url`, or name one with `--model`")
    })?;
    Ok(NewModel {
        id: id.to_owned(),
        context_window: found
            .and_then(|model| model.context_window)
            .filter(|it| *it > 0),
    })
}

fn show(listed: &[Listed], chosen: &str, preset: &Preset) -> Result<()> {
    // Gemini lists `models/<id>`, and takes either.
    let ids = || {
        listed
            .iter()
            .map(|model| model.id.trim_start_matches("models/"))
    };
    if !listed.is_empty() && !ids().any(|id| id == chosen.trim_start_matches("models/")) {
        output::note(format!(
            "The endpoint does not list {chosen}; {}",
            suggest(chosen, ids(), "check the id.")
        ));
    }
    if ids().all(|id| id == chosen) {
        return Ok(());
    }
    let shown: Vec<_> = ids().take(MAX_LISTED).map(|id| one_line(id, 100)).collect();
    let more = listed
        .len()
        .checked_sub(MAX_LISTED + 1)
        .map(|rest| format!(", and {} more", rest + 1));
    output::say(format!(
        "It lists {}{}.",
        shown.join(", "),
        more.unwrap_or_default()
    ))?;
    output::say(format!(
        "Add another with `relay init {} --model <id>`.",
        preset.name
    ))
}

fn list() -> Result<()> {
    let rows = Preset::all().iter().map(|preset| {
        let key =
            preset
                .api_key_env
                .as_ref()
                .map_or("-".into(), |name| match environment::text(name) {
                    Some(_) => format!("{name} (set)"),
                    None => name.clone(),
                });
        let model = preset.model_names().next().map_or_else(
            || format!("from {}", preset.base_url.authority()),
            Into::into,
        );
        [preset.name.to_owned(), key, model]
    });
    output::table(["PRESET", "KEY VARIABLE", "MODEL"], rows)?;
    output::say("\nAdd one with `relay init <preset>`.")
}
