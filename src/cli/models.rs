//! `relay models`

use anyhow::Result;
use serde_json::{Value, json};

use super::output;
use crate::backend;
use crate::config::{CliModel, Config, Model, ModelRef};
use crate::routing::fallback::Cooldown;
use crate::store::Time;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let config = Config::load()?;
    if args.json {
        return output::json(&listing(&config));
    }
    print_models(&config)?;
    let cli_models = cli_models(&config);
    if !cli_models.is_empty() {
        let names: Vec<_> = cli_models.iter().map(ModelRef::name).collect();
        output::say(format!(
            "\nOn their CLIs' own logins: {}.",
            names.join(", ")
        ))?;
    }
    let endpoint_models = config.models.values().cloned().map(ModelRef::Model);
    for model in endpoint_models.chain(cli_models) {
        print_cooldown(&model)?;
    }
    print_preferences(&config)
}

fn print_models(config: &Config) -> Result<()> {
    if config.models.is_empty() {
        let path = config.path().display();
        return output::say(format!(
            "{path} names no models. Run `relay init` to add one."
        ));
    }
    let rows = config.models.values().map(|model| {
        let window = model
            .context_window
            .map_or("?".into(), |tokens| tokens.to_string());
        [
            model.name.clone(),
            model.endpoint.name.clone(),
            model.id.clone(),
            window,
            model.capabilities.join(", "),
        ]
    });
    output::table(["MODEL", "ENDPOINT", "ID", "WINDOW", "CAPABILITIES"], rows)
}

fn print_cooldown(model: &ModelRef) -> Result<()> {
    let Some(Cooldown { until, cause, .. }) = Cooldown::of(model) else {
        return Ok(());
    };
    let name = model.name();
    let left = output::duration(Time(until).since(Time::now()));
    output::say(format!(
        "{name} {cause}, so chains pass over it for {left} more."
    ))
}

fn print_preferences(config: &Config) -> Result<()> {
    let preferences = &config.rules.preferences;
    if preferences.is_empty() {
        return Ok(());
    }
    output::say("")?;
    let rows = preferences
        .iter()
        .map(|(name, chain)| [name.clone(), chain.to_string()]);
    output::table(["PREFERENCE", "MODELS"], rows)
}

/// The models on a CLI's own login whose CLI is installed, and whose name the user has not given to
/// another model.
fn cli_models(config: &Config) -> Vec<ModelRef> {
    CliModel::names()
        .flat_map(|name| config.model_ref(name))
        .filter(|model| matches!(model, ModelRef::Cli(_)))
        .filter(|model| backend::program(model.backend()).is_ok())
        .collect()
}

fn listing(config: &Config) -> Value {
    let models: Value = config
        .models
        .values()
        .map(|model| model_json(model))
        .collect();
    let cli_names: Value = cli_models(config).iter().map(ModelRef::name).collect();
    let preferences: Value = config
        .rules
        .preferences
        .iter()
        .map(|(name, chain)| (name, chain.names()))
        .collect();
    json!({ "models": models, "logins": cli_names, "preferences": preferences })
}

fn model_json(model: &Model) -> Value {
    let cooldown = Cooldown::of(model)
        .map(|cooldown| json!({ "until": Time(cooldown.until), "cause": cooldown.cause }));
    json!({
        "name": model.name,
        "endpoint": model.endpoint.name,
        "id": model.id,
        "context_window": model.context_window,
        "capabilities": model.capabilities,
        "price": model.price,
        "cooldown": cooldown,
    })
}
