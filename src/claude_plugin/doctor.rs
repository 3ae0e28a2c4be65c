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
use crate::backend;
use crate::backend::claude::host_mode;
use crate::claude_code::agents::{BUILT_IN, Definition};
use crate::claude_code::{self, PINNED_VERSION, plugins};
use crate::config::off::Off;
use crate::config::{Backend, Chain, Config, Endpoint, Model, NATIVE, ProjectConfig};
use crate::demo::DemoScenario;
use crate::error::{UserError, suggest};
use crate::gateway::{Caller, Gateway};
use crate::os::{deadline, files};
use crate::routing;
use crate::store::Store;
use crate::text::one_line;

const HOOK_STEPS_IN: &str = "so the hook relays calls instead, at one more request to Claude each";
const REQUEST_TIME_LIMIT: Duration = Duration::from_mins(1);

/// One line of the doctor's report.
#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
}

/// How a check came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// It works, but perhaps not as the user means it to.
    Warn,
    Fail,
}

impl Check {
    fn new(name: &str, outcome: Outcome, detail: String) -> Self {
        Self {
            name: name.into(),
            outcome,
            detail,
        }
    }

    fn of(name: &str, result: Result<String>) -> Self {
        match result {
            Ok(detail) => Self::new(name, Outcome::Ok, detail),
            Err(error) => Self::new(name, Outcome::Fail, format!("{error:#}")),
        }
    }

    fn warn(name: &str, detail: String) -> Self {
        Self::new(name, Outcome::Warn, detail)
    }
}

/// Runs every check that applies in `cwd`.
pub async fn examine(cwd: &Path) -> Vec<Check> {
    let config = Config::load();
    let mut checks = vec![
        Check::of("claude", claude().await),
        Check::of("plugin", plugin()),
    ];
    if checks.iter().all(|check| check.outcome == Outcome::Ok) {
        let model = config
            .as_ref()
            .ok()
            .and_then(|config| config.models.values().next());
        let model = model.map_or("stand-in", |model| &model.name);
        checks.push(Check::of("mod", delegation(model).await));
    }
    checks.push(Check::of("store", store()));
    let off = Off::at(cwd);
    if let Some(off) = &off {
        let outcome = if matches!(off, Off::Unreadable(_)) {
            Outcome::Fail
        } else {
            Outcome::Warn
        };
        checks.push(Check::new("relaying", outcome, off.error().to_string()));
    }
    match config {
        Ok(config) => checks.extend(examine_config(&config, cwd, off.is_some()).await),
        Err(error) => checks.push(Check::of("config", Err(error))),
    }
    checks
}

/// Checks the config, and the endpoints and backends that it may name.
async fn examine_config(config: &Config, cwd: &Path, is_off: bool) -> Vec<Check> {
    let mut checks = vec![Check::of("config", summary(config, cwd))];
    checks.extend(warnings(config, cwd));
    let gateway = Arc::new(Gateway::default());
    let endpoints = config
        .endpoints
        .values()
        .map(|endpoint| check_endpoint(&gateway, config, endpoint, is_off));
    checks.extend(join_all(endpoints).await);
    for backend in Backend::ALL {
        checks.push(check_backend(backend, config).await);
    }
    checks
}

async fn claude() -> Result<String> {
    let program = claude_program()?;
    let version = backend::version(Backend::Claude)
        .await
        .map_err(|failure| backend::explain(Backend::Claude, &failure))?;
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
async fn check_backend(backend: Backend, config: &Config) -> Check {
    let name = format!("backend {backend}");
    let failure = match backend::detect(backend, config).await {
        Ok(version) => return Check::new(&name, Outcome::Ok, format!("{version} is ready")),
        Err(failure) => failure,
    };
    let is_needed = config
        .rules
        .chains()
        .flat_map(Chain::cli_models)
        .any(|model| model.backend == backend);
    let outcome = if is_needed {
        Outcome::Fail
    } else {
        Outcome::Warn
    };
    Check::new(
        &name,
        outcome,
        backend::explain(backend, &failure).to_string(),
    )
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

/// Whether the mod really works under the user's own settings: both models are scripted, so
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
    let scenario = DemoScenario::start(Vec::new())?;
    let config = folder.path().join("relay.yaml");
    scenario.write_config(&config, model)?;
    // In the settings, since the user's own `env` would win over the environment.
    let settings = json!({ "env": { "RELAY_CONFIG": config, "RELAY_HOME": folder.path() } });
    let mut claude = Command::new(claude_program()?);
    host_mode(&mut claude, scenario.claude.url(), "made-up");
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
    Err(why_not_relayed(&result).into())
}

/// What an Agent call's result says about why the mod did not relay it.
fn why_not_relayed(result: &str) -> UserError {
    if let Some((_, rest)) = result.split_once("[relay] not relayed: ")
        && let Some(problem) = rest.lines().next()
    {
        let problem = one_line(problem, 400);
        UserError::new(format!(
            "it loads, but a subagent was not relayed: {problem}"
        ))
    } else if result.contains("run --call") {
        UserError::new(format!("it does not load, {HOOK_STEPS_IN}")).hint(
            "run `relay update claude`, and ask your administrator whether \
             `allowManagedModsOnly` is set",
        )
    } else {
        UserError::new("neither it nor the hook loads")
            .hint("check `disableAllHooks` in Claude Code's settings, and run `claude plugin list`")
    }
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
    let project = ProjectConfig::find(cwd, config)?.map_or_default(|_| ", and this project's");
    let default = config
        .rules
        .default_chain()
        .map_or(NATIVE.into(), ToString::to_string);
    Ok(format!(
        "{path}{project}; subagents go to {default} by default"
    ))
}

fn warnings(config: &Config, cwd: &Path) -> Vec<Check> {
    let is_known = |name: &str| {
        BUILT_IN
            .iter()
            .any(|built_in| built_in.eq_ignore_ascii_case(name))
            || Definition::find(name, cwd).is_some()
    };
    let mut warnings = Vec::new();
    for name in config.rules.agents.values().map(|rule| &rule.name) {
        if !is_known(name) {
            let hint = suggest(name, BUILT_IN, "that is fine if another project defines it");
            warnings.push(format!(
                "`agents` names `{name}`, which is not an agent type here; {hint}"
            ));
        }
    }
    if !routing::can_be_inline() {
        warnings.push("on Bedrock and Vertex, Agent calls become process runs".into());
    }
    let project = ProjectConfig::find(cwd, config).ok().flatten();
    for file in ProjectConfig::files_of(project.as_ref()) {
        if !file.is_trusted {
            warnings.push(format!(
                "{} is not trusted, so it can only narrow; {}",
                file.path.display(),
                claude_code::how_to_trust(&file.path)
            ));
        }
    }
    warnings
        .into_iter()
        .map(|detail| Check::warn("config", detail))
        .collect()
}

/// Checks the key, then asks the endpoint's first model for a few tokens.
async fn check_endpoint(
    gateway: &Arc<Gateway>,
    config: &Config,
    endpoint: &Arc<Endpoint>,
    is_off: bool,
) -> Check {
    let name = format!("endpoint {}", endpoint.name);
    if is_off {
        return Check::warn(&name, "not asked while relaying is off".into());
    }
    if let Err(problem) = endpoint.api_key().await {
        return Check::of(&name, Err(problem.into()));
    }
    let mut models = config.models.values();
    match models.find(|model| Arc::ptr_eq(&model.endpoint, endpoint)) {
        Some(model) => Check::of(&name, ask_model(gateway, model).await),
        None => Check::warn(&name, "no model uses it; add one under `models`".into()),
    }
}

async fn ask_model(gateway: &Arc<Gateway>, model: &Model) -> Result<String> {
    let request = json!({
        "model": model.name,
        "max_tokens": 16,
        "messages": [{ "role": "user", "content": "Say OK." }],
    });
    let answer = async {
        let exchange = gateway.accept(request.to_string().into(), Caller::default())?;
        Box::pin(exchange.answer(None)).await
    };
    let started = Instant::now();
    let Ok(answer) = deadline::timeout(REQUEST_TIME_LIMIT, Box::pin(answer)).await else {
        let problem = UserError::new("it gave no answer within a minute");
        return Err(problem.hint("check that the model is loaded").into());
    };
    answer.map_err(|error| anyhow!(error.message))?;
    let key = match &model.endpoint.key {
        Some(key) => format!("the key in {key}"),
        None => "no key".into(),
    };
    let milliseconds = started.elapsed().as_millis();
    Ok(format!(
        "{} answered in {milliseconds} ms, with {key}",
        model.id
    ))
}
