//! Triage: answering an ask without the caller, by a rule of the policy or by the Answer Runner.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::auto_answer::{self, Verdict};
use crate::config::Config;
use crate::permissions::policy::Rule;
use crate::permissions::{Decision, Permissions, ToolCall};
use crate::store::{Answer, AnsweredBy, Ask, AskKind, Origin, RunEvent, Store};

/// The triage of the asks that are made in one folder.
#[derive(Clone)]
pub struct Triage {
    /// The policy alone: an ask is not held to the run's tool limit.
    pub permissions: Permissions,
    pub folder: PathBuf,
}

/// What triage makes of an ask.
enum TriageOutcome {
    Answered(Answer, Box<Origin>),
    /// The ask goes to the caller, for this reason.
    PassedOn(String),
    /// The ask goes to the caller, since no rule fits it and the Answer Runner is off.
    Untouched,
}

/// One connection to the store, which a triage shares with the Answer Runner's gateway.
#[derive(Clone)]
pub(super) struct SharedStore(Arc<Mutex<Store>>);

impl SharedStore {
    fn open() -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Store::open()?))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Triage {
    /// Answers the ask, or leaves it to the caller. A fault of the Answer Runner, or in the config
    /// that names it, only leaves it to the caller.
    pub async fn answer_or_pass_on(&self, ask: &Ask) -> Result<()> {
        self.triage(ask, Config::load().as_ref()).await
    }

    /// As [`Self::answer_or_pass_on`], for a process that has just loaded the config.
    pub async fn answer_or_pass_on_with(&self, ask: &Ask, config: &Config) -> Result<()> {
        self.triage(ask, Ok(config)).await
    }

    async fn triage(&self, ask: &Ask, config: Result<&Config, &anyhow::Error>) -> Result<()> {
        let store = SharedStore::open()?;
        let outcome = match (self.rule_for(&ask.subject), config) {
            (Some(rule), _) => TriageOutcome::of_rule(rule),
            (None, Ok(config)) => self.consult_runner(ask, config, &store).await,
            (None, Err(error)) => TriageOutcome::of_failure(ask, error),
        };
        outcome.save(&store.lock(), ask)
    }

    /// The rule of the policy that settles an ask, if one does.
    pub(super) fn rule_for(&self, subject: &AskKind) -> Option<&Rule> {
        let AskKind::Permission { tool, input } = subject else {
            return None;
        };
        let call = ToolCall::new(tool, input);
        self.permissions
            .check(&call, &self.folder, Decision::Ask)
            .policy_rule()
    }

    async fn consult_runner(
        &self,
        ask: &Ask,
        config: &Config,
        store: &SharedStore,
    ) -> TriageOutcome {
        // The gateway makes this future large, and most asks never need it.
        match Box::pin(auto_answer::consult(ask, self, config, store)).await {
            Ok(Verdict::Off) => TriageOutcome::Untouched,
            Ok(Verdict::Answered(answer, origin)) => TriageOutcome::Answered(answer, origin),
            Ok(Verdict::PassedOn(reason)) => {
                TriageOutcome::PassedOn(format!("the runner passed it up: {reason}"))
            }
            Err(error) => TriageOutcome::of_failure(ask, &error),
        }
    }
}

impl TriageOutcome {
    fn of_rule(rule: &Rule) -> Self {
        let answer = match rule.decision {
            Decision::Allow => Answer::Allow,
            Decision::Deny => Answer::Deny {
                reason: format!("Denied by {}", rule.describe()),
            },
            Decision::Ask => {
                return Self::PassedOn(format!("it is for the user, by {}", rule.describe()));
            }
        };
        let origin = Origin {
            rule: Some(rule.name.clone()),
            ..AnsweredBy::Policy.into()
        };
        Self::Answered(answer, Box::new(origin))
    }

    fn of_failure(ask: &Ask, error: &anyhow::Error) -> Self {
        let run = ask.run.as_ref().map(tracing::field::display);
        tracing::warn!(run, "the Answer Runner failed on {}: {error:#}", ask.id);
        Self::PassedOn(format!("the runner failed: {error:#}"))
    }

    fn save(self, store: &Store, ask: &Ask) -> Result<()> {
        let id = &ask.id;
        let run = ask.run.as_ref().map(tracing::field::display);
        match self {
            Self::Answered(answer, origin) => {
                if !store.answer_from(id, &answer, &origin)? {
                    tracing::info!(run, "{id} was settled before {origin} could answer it");
                }
                Ok(())
            }
            Self::PassedOn(reason) => {
                tracing::info!(run, "{id} goes to the caller: {reason}");
                if let Some(run) = &ask.run {
                    let text = format!("{id}: {reason}");
                    store.add_event(run, &RunEvent::Note { text })?;
                }
                store.pass_up(id, Some(&reason))
            }
            Self::Untouched => {
                tracing::info!(
                    run,
                    "{id} goes to the caller: no rule fits it, and the Answer Runner is off"
                );
                store.pass_up(id, None)
            }
        }
    }
}
