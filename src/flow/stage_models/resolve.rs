//! Resolving a new flow's models from its flags, the user's words, the config and the agent files.

use std::path::Path;

use anyhow::{Context, Result};

use super::target::{self, Target, needs_host};
use super::{Candidate, Executor, StageModels, defaults};
use crate::backend::{self, Cause};
use crate::claude_code::agents::Definition;
use crate::config::off::Off;
use crate::config::{CliModel, Config, FlowSettings, ModelRef, Names, ProjectNotes};
use crate::error::UserError;
use crate::flow::forms::Complexity;
use crate::flow::host::Host;
use crate::flow::options::Options;
use crate::flow::prompts::Role;
use crate::runs::off::keep_on_claude;

/// The name that gives a stage to the host, in the config.
const HOST: &str = "host";

/// All that a new flow's models depend on.
pub struct Resolver<'a> {
    pub goal: &'a str,
    pub options: &'a Options,
    pub settings: &'a FlowSettings,
    pub config: &'a Config,
    pub host: Option<&'a Host>,
    pub cwd: &'a Path,
}

impl Resolver<'_> {
    /// Gives the models, and what the caller is to be told of them.
    pub async fn resolve(
        &self,
        project_notes: &mut ProjectNotes,
    ) -> Result<(StageModels, Vec<String>)> {
        let mut models = self.configured_models()?;
        let mut notes = self.note_agent_files(project_notes);
        if self.is_hosted() {
            self.host.ok_or_else(|| needs_host("`--host`"))?;
            models.plan = Executor::Host;
            models.host_reviews = true;
            models.host_takes_over = self.host_may_implement();
        }
        if self.has_target() {
            self.apply_target(&mut models, &mut notes).await?;
        } else if self.options.relay_model.is_some() {
            let problem = UserError::new("`--relay-model` is for a target, and there is none");
            return Err(problem.hint("name one with `--relay`").into());
        }
        self.check_implementers(&models)?;
        self.check_off(&models)?;
        Ok((models, notes))
    }

    /// Whether the host plans and reviews.
    fn is_hosted(&self) -> bool {
        self.options.host || (self.options.relay.is_some() && self.host.is_some())
    }

    fn has_target(&self) -> bool {
        self.is_hosted() || self.options.relay.is_some() || target::named_in(self.goal).is_some()
    }

    fn host_may_implement(&self) -> bool {
        self.host
            .is_some_and(|host| host.identity().may_implement(Complexity::High))
    }

    /// The models of a flow with no target, from the config, the agent files and the defaults.
    fn configured_models(&self) -> Result<StageModels> {
        let FlowSettings {
            plan,
            high,
            standard,
            review,
            relay_effort,
            ..
        } = self.settings;
        let review = self.names(review.as_ref(), Role::Reviewer, defaults::PLAN_AND_REVIEW);
        let plan = self.names(plan.as_ref(), Role::Planner, defaults::PLAN_AND_REVIEW);
        let high = self.names(high.as_ref(), Role::Implementer, defaults::HIGH);
        let standard = self.names(standard.as_ref(), Role::Implementer, defaults::STANDARD);

        let reviewer = self.executor("flow.review", &review)?;
        Ok(StageModels {
            plan: self.executor("flow.plan", &plan)?,
            high: self.executor("flow.high", &high)?,
            standard: self.executor("flow.standard", &standard)?,
            host_reviews: reviewer == Executor::Host,
            review: match reviewer {
                Executor::Models(chain) => chain,
                Executor::Host => self.chain(defaults::PLAN_AND_REVIEW)?,
            },
            host_takes_over: false,
            effort: self.options.relay_effort.clone().or(relay_effort.clone()),
            fix_effort: None,
        })
    }

    /// The configured chain, else the usual one with the agent file's model at its head.
    fn names(&self, configured: Option<&Names>, role: Role, usual: &[&str]) -> Vec<String> {
        if let Some(Names(names)) = configured {
            return names.clone();
        }
        let mut names: Vec<_> = usual.iter().map(|&name| name.to_owned()).collect();
        if let Some(written) = role.definition(self.cwd).model() {
            let first = defaults::model_in_agent_file(written, self.config);
            names.retain(|name| *name != first);
            names.insert(0, first);
        }
        names
    }

    /// `setting` is the key in the config, which errors name.
    fn executor(&self, setting: &'static str, names: &[String]) -> Result<Executor> {
        if names == [HOST] {
            self.host
                .ok_or_else(|| needs_host(&format!("`{setting}: host`")))?;
            return Ok(Executor::Host);
        }
        Ok(Executor::Models(self.chain(names).context(setting)?))
    }

    fn chain(&self, names: &[impl AsRef<str>]) -> Result<Vec<Candidate>> {
        names
            .iter()
            .map(|name| {
                Ok(Candidate::of(
                    &self.config.model_ref(name.as_ref())?,
                    self.config,
                ))
            })
            .collect()
    }

    /// Notes the project's agent files that choose a stage's model, or would have done so with
    /// trust. Gives a line for each file whose model the config overrides.
    fn note_agent_files(&self, project_notes: &mut ProjectNotes) -> Vec<String> {
        let settings = self.settings;
        let has_implementers = settings.high.is_some() && settings.standard.is_some();
        let mut overridden = Vec::new();
        for (role, is_configured) in [
            (Role::Planner, settings.plan.is_some()),
            (Role::Implementer, has_implementers),
            (Role::Reviewer, settings.review.is_some()),
        ] {
            let name = role.agent_name();
            let Some(file) = Definition::find(name, self.cwd) else {
                continue;
            };
            match file.model() {
                _ if file.is_untrusted => project_notes.ignore(&file.path, name),
                Some(model) if is_configured => overridden.push(format!(
                    "`model: {model}` in {} is overridden by `flow` in the config",
                    file.path.display()
                )),
                Some(model) if file.is_from_project => project_notes.chose(&file.path, name, model),
                _ => {}
            }
        }
        overridden
    }

    /// Has the target implement. It must be able to work, before anything is spent on a plan.
    async fn apply_target(&self, models: &mut StageModels, notes: &mut Vec<String>) -> Result<()> {
        let target = Target::choose(
            self.options.relay.as_deref(),
            self.goal,
            self.settings.relay.as_deref(),
            self.host.map(|host| host.backend),
            notes,
        )?;
        let implementer = match self.config.model_ref(&target.name)? {
            ModelRef::Native => {
                self.host.ok_or_else(|| needs_host("`native`"))?;
                Executor::Host
            }
            ModelRef::Model(model) => {
                model.endpoint.api_key().await?;
                Executor::Models(self.chain(&[&target.name])?)
            }
            ModelRef::Cli(cli) => self.cli_as_target(&target, cli, models, notes).await?,
        };
        if implementer == Executor::Host && !self.host_may_implement() {
            notes.push("the host's model may not implement, so the usual chains do".into());
        } else {
            models.high = implementer.clone();
            models.standard = implementer;
        }
        Ok(())
    }

    /// The implementer for a target that is a CLI. This also sets the efforts for that CLI.
    async fn cli_as_target(
        &self,
        target: &Target,
        cli: CliModel,
        models: &mut StageModels,
        notes: &mut Vec<String>,
    ) -> Result<Executor> {
        let backend = cli.backend;
        let name = &target.name;
        if models.plan == Executor::Host && self.host.is_some_and(|host| host.backend == backend) {
            let problem = format!("{backend} is the host here, so `{name}` cannot be the target");
            let hint = "use `--relay=other`, or name another";
            return Err(UserError::new(problem).hint(hint).into());
        }
        if let Err(failure) = backend::detect(backend, self.config).await {
            let problem = backend::explain(backend, &failure);
            if target.is_named || !matches!(failure.cause, Cause::Missing | Cause::Broken) {
                return Err(problem.into());
            }
            notes.push(format!("this is done natively, since {problem}"));
            return Ok(Executor::Host);
        }
        let for_cli = self.settings.backends.get(&backend);
        let for_cli = for_cli.cloned().unwrap_or_default();
        if self.options.relay_effort.is_none() {
            models.effort = for_cli.effort.or(models.effort.take());
            models.fix_effort = for_cli.fix_effort;
        }
        let flag = self.options.relay_model.clone();
        let configured = for_cli.model.or(self.settings.relay_model.clone());
        let name = match flag.or(cli.id).or(configured) {
            Some(id) => format!("{backend}:{id}"),
            None => name.clone(),
        };
        Ok(Executor::Models(self.chain(&[name])?))
    }

    fn check_implementers(&self, models: &StageModels) -> Result<(), UserError> {
        let host_implements = models.high == Executor::Host || models.standard == Executor::Host;
        if host_implements && !self.host_may_implement() {
            let problem = UserError::new("the host's model may not implement");
            return Err(problem.hint("name others under `flow`"));
        }
        if models.implementer(Complexity::Standard) == Executor::Models(Vec::new()) {
            let problem = UserError::new("Fable never implements");
            return Err(problem.hint("name another model for that"));
        }
        Ok(())
    }

    /// Refuses a flow that `relay off` would stop at a later stage, before anything is spent on
    /// the earlier ones.
    fn check_off(&self, models: &StageModels) -> Result<(), UserError> {
        let Some(off) = Off::at(self.cwd) else {
            return Ok(());
        };
        let reviewer = models.reviewer(self.host, &[]);
        for executor in [&models.plan, &models.high, &models.standard, &reviewer] {
            if let Executor::Models(chain) = executor {
                let mut names = chain.iter().map(|model| model.name.clone()).collect();
                keep_on_claude(&mut names, &off, self.config)?;
            }
        }
        Ok(())
    }
}
