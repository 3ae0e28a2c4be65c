//! `relay install`, `relay update` and `relay uninstall`

use std::path::Path;

use anyhow::Result;

use super::output;
use crate::assets::{PLUGIN, VERSION};
use crate::claude_code::plugins::{self, Plugin};
use crate::claude_plugin::install::{self, Change, Outcome, others};
use crate::config::{Backend, Config};
use crate::error::UserError;
use crate::os::files;

/// The arguments of `relay install`, `relay update` and `relay uninstall`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The CLI that is to use relay
    host: Backend,
}

#[derive(Clone, Copy)]
enum Job {
    Install,
    Update,
    Uninstall,
}

pub async fn install(Args { host }: Args) -> Result<()> {
    if host != Backend::Claude {
        return for_other_cli(host, Job::Install).await;
    }
    sync_plugin()?;
    let config = files::config()?;
    if install::add_config_template(&config)? {
        output::say(format!(
            "Wrote {}, which relays nothing yet. Next: run `relay init`.",
            config.display()
        ))?;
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
        return Err(UserError::new("the plugin is not installed")
            .hint("run `relay install claude`")
            .into());
    }
    sync_plugin()
}

pub async fn uninstall(Args { host }: Args) -> Result<()> {
    if host != Backend::Claude {
        return for_other_cli(host, Job::Uninstall).await;
    }
    let own = plugins::in_skills_folder(PLUGIN)?;
    if install::is_installed(&own.folder) {
        let mut outcome = install::uninstall(&own.folder)?;
        output::say(format!("Removed the plugin from {}.", own.folder.display()))?;
        outcome
            .changes
            .retain(|_, change| *change != Change::Removed);
        print_changes(&outcome)?;
    } else {
        output::say(format!(
            "Nothing that `relay install` wrote is in {}.",
            own.folder.display()
        ))?;
    }
    if let Some(Plugin { id, .. }) = plugins::from_marketplace(PLUGIN)? {
        return output::say(format!(
            "{id} came from a marketplace: remove it with `claude plugin uninstall {id}`."
        ));
    }
    let config = files::config()?;
    if install::remove_config_template(&config)? {
        output::say(format!(
            "Removed {}, which was still the template.",
            config.display()
        ))?;
    } else if config.exists() {
        output::say(format!("Kept your config, {}.", config.display()))?;
    }
    Ok(())
}

/// Codex and Gemini get the MCP server and the skills that go with it.
async fn for_other_cli(host: Backend, job: Job) -> Result<()> {
    let outcomes = match job {
        Job::Update if !others::is_installed_in(host)? => {
            let message = format!("relay is not installed in {host}");
            return Err(UserError::new(message)
                .hint(format!("run `relay install {host}`"))
                .into());
        }
        Job::Install | Job::Update => others::install_in(host, &Config::load()?).await?,
        Job::Uninstall => others::uninstall_from(host).await?,
    };
    output::say(match job {
        Job::Uninstall => format!("{host} no longer has relay's MCP server and skills."),
        Job::Install | Job::Update => {
            format!("{host} has the MCP server and skills of relay {VERSION} from its next start.")
        }
    })?;
    for (folder, outcome) in outcomes {
        for (path, change) in outcome.changes {
            if change.is_kept() {
                print_change(&folder.join(path), change)?;
            }
        }
    }
    Ok(())
}

/// Installs or updates Claude Code's plugin, unless a marketplace does that.
fn sync_plugin() -> Result<()> {
    let own = plugins::in_skills_folder(PLUGIN)?;
    let place = own.folder.display();
    let plugin = if let Some(plugin) = plugins::from_marketplace(PLUGIN)? {
        let id = &plugin.id;
        output::say(format!(
            "{id} is installed from a marketplace: update it with `claude plugin update {id}`."
        ))?;
        if install::is_installed(&own.folder) {
            output::say(format!(
                "It hides the copy in {place}, which `relay uninstall claude` removes."
            ))?;
        }
        plugin
    } else {
        let mut outcome = install::install(&own.folder)?;
        let is_same = outcome.changes.values().all(|change| change.is_kept());
        output::say(match &outcome.previous {
            None => format!(
                "Installed {PLUGIN} {VERSION} in {place}. It loads when Claude Code next starts."
            ),
            Some(_) if is_same => format!("{PLUGIN} {VERSION} in {place} is up to date."),
            Some(previous) => format!("Updated {PLUGIN} in {place} from {previous} to {VERSION}."),
        })?;
        outcome
            .changes
            .retain(|_, change| outcome.previous.is_some() || *change != Change::Added);
        print_changes(&outcome)?;
        own
    };
    if plugin.is_disabled()? {
        output::say(format!(
            "It is turned off: run `claude plugin enable {}`.",
            plugin.id
        ))?;
    }
    Ok(())
}

fn print_changes(outcome: &Outcome) -> Result<()> {
    for (path, change) in &outcome.changes {
        print_change(path, *change)?;
    }
    Ok(())
}

fn print_change(path: &Path, change: Change) -> Result<()> {
    let path = path.display();
    output::say(match change {
        Change::Added => format!("  added    {path}"),
        Change::Updated => format!("  updated  {path}"),
        Change::Removed => format!("  removed  {path}"),
        Change::Kept => format!("  kept     {path}, which is yours"),
        Change::KeptBesideNew => {
            format!("  kept     {path}, which is yours; compare it with {path}.new")
        }
    })
}
