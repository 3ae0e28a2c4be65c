//! `relay models`

use anyhow::Result;
use serde_json::{Value, json};

use super::output;
use crate::backend;
use crate::config::{CliModel, Config, ModelRef};
use crate::gateway::Cooldown;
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
    if config.models.is_empty() {
        output::say(format!(
            "{} names no models. Run `relay init` to add one.",
            config.path().display()
        ))?;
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
    if !config.models.is_empty() {
        output::table(["MODEL", "ENDPOINT", "ID", "WINDOW", "CAPABILITIES"], rows)?;
    }
    let logins = logins(&config);
    if !logins.is_empty() {
        let names: Vec<_> = logins.iter().map(ModelRef::name).collect();
        output::say(format!(
            "\nOn their CLIs' own logins: {}.",
            names.join(", ")
        ))?;
    }
    let all = config
        .models
        .values()
        .cloned()
        .map(ModelRef::Model)
        .chain(logins);
    for (cooldown, model) in all.filter_map(|model| Some((Cooldown::of(&model)?, model))) {
        let left = output::duration(Time(cooldown.until).since(Time::now()));
        output::say(format!(
            "{} {}, so chains pass over it for {left} more.",
            model.name(),
            cooldown.cause
        ))?;
    }
    if !config.rules.preferences.is_empty() {
        output::say("")?;
        let rows = config
            .rules
            .preferences
            .iter()
            .map(|(name, chain)| [name.clone(), chain.to_string()]);
        output::table(["PREFERENCE", "MODELS"], rows)?;
    }
    Ok(())
}

/// Those whose CLI is installed, and whose name the user has not given to a model.
fn logins(config: &Config) -> Vec<ModelRef> {
    let built_in = CliModel::names()
        .flat_map(|name| config.choice(name))
        .filter(|it| matches!(it, ModelRef::Cli(_)));
    built_in
        .filter(|login| backend::program(login.backend()).is_ok())
        .collect()
}

fn listing(config: &Config) -> Value {
    let models = config.models.values().map(|model| {
        json!({
            "name": model.name,
            "endpoint": model.endpoint.name,
            "id": model.id,
            "context_window": model.context_window,
            "capabilities": model.capabilities,
            "price": model.price,
            "cooldown": Cooldown::of(&**model).map(|it| json!({ "until": Time(it.until), "cause": it.cause })),
        })
    });
    let preferences: Value = config
        .rules
        .preferences
        .iter()
        .map(|(name, chain)| (name, chain.names()))
        .collect();
    let logins: Value = logins(config).iter().map(ModelRef::name).collect();
    json!({ "models": models.collect::<Value>(), "logins": logins, "preferences": preferences })
}
