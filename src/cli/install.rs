//! `relay install`, `relay update` and `relay uninstall`

use anyhow::Result;

use super::output;
use crate::assets::{PLUGIN, VERSION};
use crate::backend::{codex, gemini};
use crate::claude_code::plugins::{self, Plugin};
use crate::config::{Backend, Config};
use crate::error::UserError;
use crate::files;
use crate::install::servers::Registry;
use crate::install::{self, Change, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The CLI that is to use relay
    host: Backend,
}

#[derive(PartialEq)]
enum Job {
    Install,
    Update,
    Uninstall,
}

pub async fn install(Args { host }: Args) -> Result<()> {
    if host != Backend::Claude {
        return for_other_cli(host, Job::Install).await;
    }
    refresh()?;
    let config = files::config()?;
    if install::add_config_template(&config)? {
        output::say(format!("Wrote {}, which relays nothing yet. Next: run `relay init`.", config.display()))?;
    }
    Ok(())
}

pub async fn update(Args { host }: Args) -> Result<()> {
    if host != Backend::Claude {
        return for_other_cli(host, Job::Update).await;
    }
    if plugins::from_marketplace(PLUGIN)?.is_none()
        && !install::is_installed(&plugins::in_skills_folder(PLUGIN)?.folder)
    {
        return Err(UserError::new("the plugin is not installed").hint("run `relay install claude`").into());
    }
    refresh()
}

pub async fn uninstall(Args { host }: Args) -> Result<()> {
    if host != Backend::Claude {
        return for_other_cli(host, Job::Uninstall).await;
    }
    let own = plugins::in_skills_folder(PLUGIN)?;
    if install::is_installed(&own.folder) {
        let mut outcome = install::uninstall(&own.folder)?;
        output::say(format!("Removed the plugin from {}.", own.folder.display()))?;
        outcome.changes.retain(|_, change| *change != Change::Removed);
        list(&outcome)?;
    } else {
        output::say(format!("Nothing that `relay install` wrote is in {}.", own.folder.display()))?;
    }
    if let Some(Plugin { id, .. }) = plugins::from_marketplace(PLUGIN)? {
        return output::say(format!("{id} came from a marketplace: remove it with `claude plugin uninstall {id}`."));
    }
    let config = files::config()?;
    if install::remove_config_template(&config)? {
        output::say(format!("Removed {}, which was still the template.", config.display()))?;
    } else if config.exists() {
        output::say(format!("Kept your config, {}.", config.display()))?;
    }
    Ok(())
}

/// Codex and Gemini get the MCP server and a skill.
async fn for_other_cli(host: Backend, job: Job) -> Result<()> {
    let own = if host == Backend::Codex { codex::folder()? } else { gemini::folder()? };
    let (registry, skill) = (Registry::of(host).await?, own.join("skills").join(PLUGIN));
    let is_there = registry.has_server() || install::is_installed(&skill);
    let mut outcome = match job {
        Job::Uninstall if !is_there => return output::say(format!("relay is not installed in {host}.")),
        Job::Update if !is_there => {
            let message = format!("relay is not installed in {host}");
            return Err(UserError::new(message).hint(format!("run `relay install {host}`")).into());
        }
        Job::Uninstall => {
            registry.remove().await?;
            output::say(format!("Removed the MCP server and the skill from {host}."))?;
            install::uninstall(&skill)?
        }
        Job::Install | Job::Update => {
            registry.add(&Config::load()?).await?;
            let outcome = install::install_skill(&skill)?;
            output::say(format!(
                "{host} has relay {VERSION} from its next start: the MCP server, and a skill in {}.",
                skill.display()
            ))?;
            outcome
        }
    };
    outcome.changes.retain(|_, change| matches!(change, Change::Kept | Change::KeptBesideNew));
    list(&outcome)
}

fn refresh() -> Result<()> {
    let own = plugins::in_skills_folder(PLUGIN)?;
    let place = own.folder.display();
    let plugin = if let Some(plugin) = plugins::from_marketplace(PLUGIN)? {
        let id = &plugin.id;
        output::say(format!("{id} is installed from a marketplace: update it with `claude plugin update {id}`."))?;
        if install::is_installed(&own.folder) {
            output::say(format!("It hides the copy in {place}, which `relay uninstall claude` removes."))?;
        }
        plugin
    } else {
        let mut outcome = install::install(&own.folder)?;
        let is_same = outcome.changes.values().all(|change| matches!(change, Change::Kept | Change::KeptBesideNew));
        output::say(match &outcome.previous {
            None => format!("Installed {PLUGIN} {VERSION} in {place}. It loads when Claude Code next starts."),
            Some(_) if is_same => format!("{PLUGIN} {VERSION} in {place} is up to date."),
            Some(previous) => format!("Updated {PLUGIN} in {place} from {previous} to {VERSION}."),
        })?;
        outcome.changes.retain(|_, change| outcome.previous.is_some() || *change != Change::Added);
        list(&outcome)?;
        own
    };
    if plugin.is_disabled()? {
        output::say(format!("It is turned off: run `claude plugin enable {}`.", plugin.id))?;
    }
    Ok(())
}

fn list(outcome: &Outcome) -> Result<()> {
    outcome.changes.iter().try_for_each(|(path, change)| {
        let path = path.display();
        output::say(match change {
            Change::Added => format!("  added    {path}"),
            Change::Updated => format!("  updated  {path}"),
            Change::Removed => format!("  removed  {path}"),
            Change::Kept => format!("  kept     {path}, which is yours"),
            Change::KeptBesideNew => format!("  kept     {path}, which is yours; compare it with {path}.new"),
        })
    })
}
