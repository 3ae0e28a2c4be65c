//! Resolving a flow's cast from its flags, the user's words, the config and the agent files.

use std::path::Path;

use anyhow::Result;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::Complexity;
use super::prompts::Role;
use super::stage_models::{Candidate, Executor, StageModels};
use super::state::Host;
use crate::backend::{self, Cause};
use crate::claude_code::agents::Definition;
use crate::config::off::Off;
use crate::config::{Backend, Config, FlowSettings, Model, ModelRef, NATIVE, Names, ProjectNotes};
use crate::error::UserError;
use crate::runs::off::keep_on_claude;

const HOST: &str = "host";

// The same for the command and the tool, so each doc comment is both help and schema.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct Options {
    /// The calling session plans and reviews, and another agent implements
    #[arg(long)]
    pub host: bool,
    /// Who implements: other, auto, claude, codex or a model
    #[arg(long, value_name = "TARGET")]
    pub relay: Option<String>,
    /// That CLI's id for a model
    #[arg(long, value_name = "ID")]
    pub relay_model: Option<String>,
    /// The implementer's effort
    #[arg(long, value_name = "EFFORT")]
    pub relay_effort: Option<String>,
    /// 1 to 3; 2 by default
    #[arg(long, value_name = "COUNT")]
    pub relay_max_fix_rounds: Option<u32>,
    /// A name for the new branch
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
}

#[derive(Debug, PartialEq)]
struct Target {
    name: String,
    /// Set if the user named it for this flow, so that nobody else may take its place.
    is_named: bool,
}

pub struct StageModelResolver<'a> {
    pub goal: &'a str,
    pub options: &'a Options,
    pub settings: &'a FlowSettings,
    pub config: &'a Config,
    pub host: Option<&'a Host>,
    pub cwd: &'a Path,
}

impl StageModelResolver<'_> {
    /// With what the caller is to be told of it.
    pub async fn resolve(
        &self,
        project_notes: &mut ProjectNotes,
    ) -> Result<(StageModels, Vec<String>)> {
        let Self {
            options, settings, ..
        } = self;
        let is_hosted = options.host || options.relay.is_some() && self.host.is_some();
        let reviewer = self.doer(
            "review",
            settings.review.as_ref(),
            Role::Reviewer,
            "fable opus sonnet",
        )?;
        let mut cast = StageModels {
            plan: self.doer(
                "plan",
                settings.plan.as_ref(),
                Role::Planner,
                "fable opus sonnet",
            )?,
            high: self.doer(
                "high",
                settings.high.as_ref(),
                Role::Implementer,
                "opus sonnet",
            )?,
            standard: self.doer(
                "standard",
                settings.standard.as_ref(),
                Role::Implementer,
                "sonnet opus haiku",
            )?,
            host_reviews: is_hosted || reviewer == Executor::Host,
            review: if let Executor::Models(chain) = reviewer {
                chain
            } else {
                self.members("fable opus sonnet".split(' '))?
            },
            host_takes_over: is_hosted && self.host_may_implement(),
            effort: options
                .relay_effort
                .clone()
                .or(settings.relay_effort.clone()),
            fix_effort: None,
        };
        let mut notes = self.note_agent_files(project_notes);
        if is_hosted {
            self.host.ok_or_else(|| no_host("`--host`"))?;
            cast.plan = Executor::Host;
        }
        if is_hosted || options.relay.is_some() || named_in(self.goal).is_some() {
            let target = choose(
                options.relay.as_deref(),
                self.goal,
                settings.relay.as_deref(),
                self.host,
                &mut notes,
            )?;
            match self.implementer(target, &mut cast, &mut notes).await? {
                Executor::Host if !self.host_may_implement() => {
                    notes.push("the host's model may not implement, so the usual chains do".into())
                }
                doer => (cast.high, cast.standard) = (doer.clone(), doer),
            }
        } else if options.relay_model.is_some() {
            return Err(
                UserError::new("`--relay-model` is for a target, and there is none")
                    .hint("name one with `--relay`")
                    .into(),
            );
        }
        if (cast.high == Executor::Host || cast.standard == Executor::Host)
            && !self.host_may_implement()
        {
            return Err(UserError::new("the host's model may not implement")
                .hint("name others under `flow`")
                .into());
        }
        if cast.implementer(Complexity::Standard) == Executor::default() {
            return Err(UserError::new("Fable never implements")
                .hint("name another model for that")
                .into());
        }
        self.check_off(&cast)?;
        Ok((cast, notes))
    }

    /// Notes the project's agent files that choose a stage's model, or would have done so with trust. Gives a line for
    /// each file whose model the config overrides.
    fn note_agent_files(&self, project_notes: &mut ProjectNotes) -> Vec<String> {
        let FlowSettings {
            plan,
            high,
            standard,
            review,
            ..
        } = self.settings;
        let mut overridden = Vec::new();
        for (role, is_configured) in [
            (Role::Planner, plan.is_some()),
            (Role::Implementer, high.is_some() && standard.is_some()),
            (Role::Reviewer, review.is_some()),
        ] {
            let name = role.agent_name();
            let Some(file) = Definition::find(name, self.cwd) else {
                continue;
            };
            match file.model() {
                _ if file.is_untrusted => project_notes.ignore(&file.path, name),
                Some(model) if is_configured => {
                    overridden.push(format!(
                        "`model: {model}` in {} is overridden by `flow` in the config",
                        file.path.display()
                    ));
                }
                Some(model) if file.is_from_project => project_notes.chose(&file.path, name, model),
                _ => {}
            }
        }
        overridden
    }

    /// Refuses a flow that `relay off` would stop at a later stage, before anything is spent on the earlier ones.
    fn check_off(&self, cast: &StageModels) -> Result<(), UserError> {
        let Some(off) = Off::at(self.cwd) else {
            return Ok(());
        };
        let reviewer = if cast.host_reviews {
            Executor::Host
        } else {
            Executor::Models(cast.review.clone())
        };
        for doer in [&cast.plan, &cast.high, &cast.standard, &reviewer] {
            if let Executor::Models(chain) = doer {
                keep_on_claude(
                    &mut chain.iter().map(|member| member.name.clone()).collect(),
                    &off,
                    self.config,
                )?;
            }
        }
        Ok(())
    }

    fn host_may_implement(&self) -> bool {
        self.host
            .is_some_and(|host| host.identity().may_implement(Complexity::High))
    }

    fn doer(
        &self,
        key: &str,
        written: Option<&Names>,
        role: Role,
        usual: &str,
    ) -> Result<Executor> {
        let names: Vec<String> = match written {
            Some(Names(names)) => names.clone(),
            None => {
                // An agent file may have Claude's full id for a model.
                let full = |it: &str| {
                    if self.config.choice(it).is_err() && it.starts_with("claude-") {
                        format!("claude:{it}")
                    } else {
                        Model::name_in(it).unwrap_or(it).into()
                    }
                };
                let first = role.definition(self.cwd).model().map(full);
                first
                    .iter()
                    .map(String::as_str)
                    .chain(usual.split(' ').filter(|it| Some(*it) != first.as_deref()))
                    .map(Into::into)
                    .collect()
            }
        };
        match (&names[..], self.host) {
            ([only], Some(_)) if only == HOST => Ok(Executor::Host),
            ([only], None) if only == HOST => Err(no_host(&format!("`flow.{key}: host`")).into()),
            _ => Ok(Executor::Models(
                self.members(names.iter().map(String::as_str))
                    .map_err(|it| it.context(format!("flow.{key}")))?,
            )),
        }
    }

    fn members<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<Vec<Candidate>> {
        names
            .map(|name| Ok(Candidate::of(&self.config.choice(name)?, self.config)))
            .collect()
    }

    /// Makes sure that the target can work, before anything is planned.
    async fn implementer(
        &self,
        Target { name, is_named }: Target,
        cast: &mut StageModels,
        notes: &mut Vec<String>,
    ) -> Result<Executor> {
        let Self {
            options,
            settings,
            config,
            host,
            ..
        } = self;
        let login = match config.choice(&name)? {
            ModelRef::Cli(login) => login,
            ModelRef::Native => {
                return host
                    .map(|_| Executor::Host)
                    .ok_or_else(|| no_host("`native`").into());
            }
            ModelRef::Model(model) => {
                model.endpoint.ready().await?;
                return Ok(Executor::Models(self.members([&*name].into_iter())?));
            }
        };
        if cast.plan == Executor::Host && host.is_some_and(|host| host.backend == login.backend) {
            let message = format!(
                "{} is the host here, so `{name}` cannot be the target",
                login.backend
            );
            return Err(UserError::new(message)
                .hint("use `--relay=other`, or name another")
                .into());
        }
        if let Err(failure) = backend::detect(login.backend, config).await {
            let problem = backend::explain(login.backend, &failure);
            if is_named || !matches!(failure.cause, Cause::Missing | Cause::Broken) {
                return Err(problem.into());
            }
            notes.push(format!("this is done natively, since {problem}"));
            return Ok(Executor::Host);
        }
        let own = settings
            .backends
            .get(&login.backend)
            .cloned()
            .unwrap_or_default();
        if options.relay_effort.is_none() {
            (cast.effort, cast.fix_effort) = (own.effort.or(cast.effort.take()), own.fix_effort);
        }
        let id = options
            .relay_model
            .clone()
            .or(login.id)
            .or(own.model)
            .or(settings.relay_model.clone());
        let name = id.map_or(name, |id| format!("{}:{id}", login.backend));
        Ok(Executor::Models(self.members([&*name].into_iter())?))
    }
}

fn no_host(what: &str) -> UserError {
    UserError::new(format!(
        "{what} needs a Claude Code or Codex session as the host"
    ))
    .hint("run it from one, or name the models, as in `--relay=codex`")
}

/// The flag, else the user's words, else the config, else the other agent.
fn choose(
    flag: Option<&str>,
    goal: &str,
    configured: Option<&str>,
    host: Option<&Host>,
    notes: &mut Vec<String>,
) -> Result<Target, UserError> {
    let named = flag.map(str::to_owned).or_else(|| named_in(goal));
    let host = host.map(|host| host.backend);
    // A project's config is shared by people who work in either CLI.
    let is_host = |name: &&str| host.is_some_and(|host| name.eq_ignore_ascii_case(host.name()));
    if let (None, Some(name)) = (&named, configured.filter(is_host)) {
        notes.push(format!(
            "`flow.relay` names {name}, which is the host here, so the other agent implements"
        ));
    }
    let name = named
        .as_deref()
        .or(configured.filter(|name| !is_host(name)))
        .unwrap_or("other");
    let other = match (&*name.to_lowercase(), host) {
        ("other" | "auto", Some(Backend::Claude)) => Backend::Codex,
        ("other" | "auto", Some(Backend::Codex)) => Backend::Claude,
        ("none", _) => {
            return Ok(Target {
                name: NATIVE.into(),
                is_named: true,
            });
        }
        ("other" | "auto", _) => return Err(no_host(&format!("`{name}`"))),
        _ => {
            return Ok(Target {
                name: name.into(),
                is_named: named.is_some(),
            });
        }
    };
    Ok(Target {
        name: other.to_string(),
        is_named: false,
    })
}

/// The one agent that the goal asks to do the work, as in "have Codex implement it".
fn named_in(goal: &str) -> Option<String> {
    let asks = r"(?i)(n't |not |never )?\b(?:have|let|ask|get|use) (claude|codex|gemini)(?: code| cli)? (?:to )?(?:implement|build|write|fix|do)\b";
    let asks = Regex::new(asks).expect("the pattern is valid");
    let mut names = asks
        .captures_iter(goal)
        .filter(|found| found.get(1).is_none())
        .map(|found| found[2].to_lowercase());
    let first = names.next()?;
    names.all(|name| name == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_beats_the_words_which_beat_the_config() {
        let [claude, codex, gemini] = Backend::ALL.map(|backend| {
            Some(Host {
                backend,
                model: None,
            })
        });
        let words = "Have Gemini implement the plan";
        for (flag, goal, configured, host, expected) in [
            (
                Some("cheap"),
                words,
                Some("codex"),
                &claude,
                Some(("cheap", true)),
            ),
            (Some("auto"), words, None, &claude, Some(("codex", false))),
            (None, words, Some("cheap"), &claude, Some(("gemini", true))),
            (
                None,
                "Add Codex support",
                Some("cheap"),
                &claude,
                Some(("cheap", false)),
            ),
            (
                None,
                "Don't let Gemini do it",
                None,
                &claude,
                Some(("codex", false)),
            ),
            (
                None,
                "Have Gemini fix a, and let Codex fix b",
                None,
                &codex,
                Some(("claude", false)),
            ),
            (None, "Go", Some("codex"), &codex, Some(("claude", false))),
            (None, "Go", None, &gemini, None),
            (Some("other"), "Go", None, &None, None),
        ] {
            let target = choose(flag, goal, configured, host.as_ref(), &mut Vec::new()).ok();
            assert_eq!(
                target,
                expected.map(|(name, is_named)| Target {
                    name: name.into(),
                    is_named
                }),
                "{flag:?} {goal}"
            );
        }
    }
}
