//! The checks behind `relay doctor`. Each failure names its remedy.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

use crate::assets::{PLUGIN, VERSION};
use crate::backend::claude::host_mode;
use crate::backend::{self};
use crate::claude_code::agents::{BUILT_IN, Definition};
use crate::claude_code::{self, PINNED_VERSION, plugins};
use crate::config::off::Off;
use crate::config::{Backend, Chain, Config, Endpoint, ProjectConfig};
use crate::demo::DemoScenario;
use crate::error::{UserError, suggest};
use crate::gateway::{Caller, Gateway};
use crate::os::files;
use crate::routing;
use crate::store::Store;
use crate::text::one_line;

const HOOK_STEPS_IN: &str = "so the hook relays calls instead, at one more request to Claude each";
const REQUEST_TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// It works, but perhaps not as the user means it to.
    Warn,
    Fail,
}

impl Check {
    fn new(name: impl Into<String>, found: Result<String>) -> Self {
        let (outcome, detail) = found.map_or_else(
            |error| (Outcome::Fail, format!("{error:#}")),
            |it| (Outcome::Ok, it),
        );
        Self {
            name: name.into(),
            outcome,
            detail,
        }
    }

    fn warn(name: &str, detail: String) -> Self {
        Self {
            name: name.into(),
            outcome: Outcome::Warn,
            detail,
        }
    }
}

pub async fn examine(cwd: &Path) -> Vec<Check> {
    let config = Config::load();
    let mut checks = vec![
        Check::new("claude", claude().await),
        Check::new("plugin", plugin()),
    ];
    if checks.iter().all(|check| check.outcome == Outcome::Ok) {
        let model = config
            .as_ref()
            .ok()
            .and_then(|config| config.models.values().next());
        checks.push(Check::new(
            "mod",
            delegation(model.map_or("stand-in", |model| &model.name)).await,
        ));
    }
    checks.push(Check::new("store", store()));
    let off = Off::at(cwd);
    if let Some(off) = &off {
        let outcome = if matches!(off, Off::Unreadable(_)) {
            Outcome::Fail
        } else {
            Outcome::Warn
        };
        checks.push(Check {
            name: "relaying".into(),
            outcome,
            detail: off.error().to_string(),
        });
    }
    match config {
        Err(error) => checks.push(Check::new("config", Err(error))),
        Ok(config) => {
            checks.push(Check::new("config", summary(&config, cwd)));
            checks.extend(warnings(&config, cwd));
            let gateway = Arc::new(Gateway::default());
            let endpoints = config.endpoints.values();
            if off.is_some() {
                let unasked = |name| {
                    Check::warn(
                        &format!("endpoint {name}"),
                        "not asked while relaying is off".into(),
                    )
                };
                checks.extend(endpoints.map(|it| unasked(&it.name)));
            } else {
                checks.extend(join_all(endpoints.map(|it| endpoint(&gateway, &config, it))).await);
            }
            for backend in Backend::ALL {
                checks.push(login(backend, &config).await);
            }
        }
    }
    checks
}

async fn claude() -> Result<String> {
    let program = claude_program()?;
    let version = backend::version(Backend::Claude)
        .await
        .map_err(|it| backend::explain(Backend::Claude, &it))?;
    if !claude_code::is_supported(&version) {
        return Err(
            UserError::new(format!("{version} is older than {PINNED_VERSION}"))
                .hint("run `claude update`")
                .into(),
        );
    }
    Ok(format!("{version} at {}", program.display()))
}

fn claude_program() -> Result<PathBuf, UserError> {
    backend::program(Backend::Claude).map_err(|failure| backend::explain(Backend::Claude, &failure))
}

/// A CLI that the config does not name may well be missing or signed out.
async fn login(backend: Backend, config: &Config) -> Check {
    let name = format!("backend {backend}");
    let (outcome, detail) = match backend::detect(backend, config).await {
        Ok(version) => (Outcome::Ok, format!("{version} is ready")),
        Err(failure) => {
            let is_needed = config
                .rules
                .chains()
                .flat_map(Chain::logins)
                .any(|login| login.backend == backend);
            (
                if is_needed {
                    Outcome::Fail
                } else {
                    Outcome::Warn
                },
                backend::explain(backend, &failure).to_string(),
            )
        }
    };
    Check {
        name,
        outcome,
        detail,
    }
}

fn plugin() -> Result<String> {
    let (plugin, update) = match plugins::from_marketplace(PLUGIN)? {
        Some(plugin) => (
            plugin,
            format!("run `claude plugin update {PLUGIN}`, or install the same version of relay"),
        ),
        None => (
            plugins::in_skills_folder(PLUGIN)?,
            "run `relay update claude`".into(),
        ),
    };
    let problem = match plugin.version() {
        None => UserError::new("it is not installed").hint("run `relay install claude`"),
        Some(_) if plugin.is_disabled()? => UserError::new("it is turned off")
            .hint(format!("run `claude plugin enable {}`", plugin.id)),
        Some(version) if version != VERSION => {
            UserError::new(format!("it is {version}, but relay is {VERSION}")).hint(update)
        }
        Some(version) => {
            return Ok(format!(
                "{} {version} in {}",
                plugin.id,
                plugin.folder.display()
            ));
        }
    };
    Err(problem.into())
}

/// Whether the mod really works under the user's own settings: stand-ins play both models, so
/// nothing is spent.
async fn delegation(model: &str) -> Result<String> {
    if claude_code::has_mods_switched_off() {
        let message =
            format!("Anthropic has not switched mods on for this installation, {HOOK_STEPS_IN}");
        return Err(UserError::new(message)
            .hint("run `claude update`, and start `claude` once while online")
            .into());
    }
    let folder = tempfile::tempdir()?;
    let (scenario, config) = (
        DemoScenario::start(Vec::new())?,
        folder.path().join("relay.yaml"),
    );
    scenario.write_config(&config, model)?;
    // In the settings, since the user's own `env` would win over the environment.
    let settings = json!({ "env": { "RELAY_CONFIG": config, "RELAY_HOME": folder.path() } });
    let mut claude = Command::new(claude_program()?);
    host_mode(&mut claude, &scenario.claude.url, "made-up");
    // The launcher looks for a binary that it has built under RELAY_HOME.
    std::os::unix::fs::symlink(files::state()?.join("builds"), folder.path().join("builds"))?;
    claude
        .current_dir(&folder)
        .stdin(Stdio::null())
        .args(["--strict-mcp-config", &format!("--settings={settings}")]);
    let result = scenario.perform(claude).await?;
    if !scenario.worker.requests().is_empty() {
        return Ok("it loads, and a scripted subagent was relayed".into());
    }
    let notice = result
        .split_once("[relay] not relayed: ")
        .and_then(|(_, rest)| rest.lines().next());
    Err(match notice {
        Some(problem) => anyhow!("it loads, but a subagent was not relayed: {}", one_line(problem, 400)),
        None if result.contains("run --call") => UserError::new(format!("it does not load, {HOOK_STEPS_IN}"))
            .hint("run `relay update claude`, and ask your administrator whether `allowManagedModsOnly` is set")
            .into(),
        None => UserError::new("neither it nor the hook loads")
            .hint("check `disableAllHooks` in Claude Code's settings, and run `claude plugin list`")
            .into(),
    })
}

fn store() -> Result<String> {
    let store = Store::open()?;
    store.check_disk_space()?;
    Ok(format!(
        "{} runs going on; in {}",
        store.live_runs()?.len(),
        files::state()?.display()
    ))
}

fn summary(config: &Config, cwd: &Path) -> Result<String> {
    let path = config.path().display();
    if config.models.is_empty() && config.rules.chains().next().is_none() {
        return Err(UserError::new(format!("{path} names no model"))
            .hint("run `relay init`")
            .into());
    }
    let project = ProjectConfig::find(cwd, config)?
        .map(|_| ", and this project's")
        .unwrap_or_default();
    let default = config
        .rules
        .default_chain()
        .map_or(crate::config::NATIVE.into(), ToString::to_string);
    Ok(format!(
        "{path}{project}; subagents go to {default} by default"
    ))
}

fn warnings(config: &Config, cwd: &Path) -> Vec<Check> {
    let is_known = |name: &str| {
        BUILT_IN.iter().any(|it| it.eq_ignore_ascii_case(name))
            || Definition::find(name, cwd).is_some()
    };
    let unknown = config
        .rules
        .agents
        .values()
        .filter(|rule| !is_known(&rule.name))
        .map(|rule| {
            let hint = suggest(
                &rule.name,
                BUILT_IN,
                "that is fine if another project defines it",
            );
            format!(
                "`agents` names `{}`, which is not an agent type here; {hint}",
                rule.name
            )
        });
    let cloud = (!routing::can_be_inline())
        .then(|| "on Bedrock and Vertex, Agent calls become process runs".into());
    let project = ProjectConfig::find(cwd, config).ok().flatten();
    let untrusted = ProjectConfig::files_of(project.as_ref())
        .iter()
        .filter(|file| !file.is_trusted)
        .map(|file| {
            format!(
                "{} is not trusted, so it can only narrow; {}",
                file.path.display(),
                claude_code::how_to_trust(&file.path)
            )
        });
    unknown
        .chain(cloud)
        .chain(untrusted)
        .map(|detail| Check::warn("config", detail))
        .collect()
}

/// Checks the key, then asks the endpoint's first model for a few tokens.
async fn endpoint(gateway: &Arc<Gateway>, config: &Config, endpoint: &Arc<Endpoint>) -> Check {
    let name = format!("endpoint {}", endpoint.name);
    if let Err(problem) = endpoint.ready().await {
        return Check::new(name, Err(problem.into()));
    }
    let Some(model) = config
        .models
        .values()
        .find(|model| Arc::ptr_eq(&model.endpoint, endpoint))
    else {
        return Check::warn(&name, "no model uses it; add one under `models`".into());
    };
    let request = json!({ "model": model.name, "max_tokens": 16, "messages": [{ "role": "user", "content": "Say OK." }] });
    let answer = async {
        gateway
            .accept(request.to_string().into(), Caller::default())?
            .answer(None)
            .await
    };
    let started = Instant::now();
    let found = match crate::os::deadline::timeout(REQUEST_TIME_LIMIT, answer).await {
        Err(_) => Err(UserError::new("it gave no answer within a minute")
            .hint("check that the model is loaded")
            .into()),
        Ok(Err(error)) => Err(anyhow!(error.message)),
        Ok(Ok(_)) => {
            let key = endpoint
                .key
                .as_ref()
                .map_or("no key".into(), |key| format!("the key in {key}"));
            Ok(format!(
                "{} answered in {} ms, with {key}",
                model.id,
                started.elapsed().as_millis()
            ))
        }
    };
    Check::new(name, found)
}
