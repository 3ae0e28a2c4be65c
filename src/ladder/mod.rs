//! The ladder that an ask climbs: a rule of the policy, then the Answer Runner, and last the caller or the person.

mod envelope;
mod inquiry;
mod roles;
mod runner;
mod shelf;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

pub use self::envelope::{Code, hash};
pub use self::inquiry::{Asker, Outcome, Query};
use self::runner::{Reply, Runner};
use crate::config::{Config, Serving};
use crate::policy::{Decision, Policy};
use crate::store::{Answer, Ask, Origin, RunEvent, Rung, Store, Subject};

/// How often a waiting worker's ask is looked at.
pub const GLANCE: Duration = Duration::from_millis(10);

/// The first two rungs, for the asks that are made in one folder.
#[derive(Clone)]
pub struct Ladder {
    pub policy: Policy,
    pub folder: PathBuf,
}

impl Ladder {
    /// Answers the ask, or leaves it to the caller. Whatever goes wrong with the runner does only the latter.
    pub async fn climb(&self, ask: &Ask) -> Result<()> {
        let rule = match &ask.subject {
            Subject::Permission { tool, input } => self.policy.decide(tool, input, &self.folder),
            Subject::Question { .. } => None,
        };
        let origin = |rung| Origin { rule: rule.map(|rule| rule.name.clone()), ..Origin::from(rung) };
        let outcome = match rule.map(|rule| (rule.decision, rule.describe())) {
            Some((Decision::Allow, _)) => Ok((Answer::Allow, origin(Rung::Policy))),
            Some((Decision::Deny, rule)) => {
                Ok((Answer::Deny { reason: format!("Denied by {rule}") }, origin(Rung::Policy)))
            }
            Some((Decision::Escalate, rule)) => Err(Some(format!("it is for the user, by {rule}"))),
            None => match self.consult(ask).await {
                Ok(None) => Err(None),
                Ok(Some(Reply::Answers(answer, origin))) => Ok((answer, *origin)),
                Ok(Some(Reply::PassesUp(why))) => Err(Some(format!("the runner passed it up: {why}"))),
                Err(error) => Err(Some(format!("the runner failed: {error:#}"))),
            },
        };
        let store = Store::open()?;
        match outcome {
            Ok((answer, origin)) => store.answer_from(&ask.id, &answer, &origin).map(drop),
            Err(remark) => {
                if let (Some(run), Some(remark)) = (&ask.run, &remark) {
                    store.add_event(run, &RunEvent::Note { text: format!("{}: {remark}", ask.id) })?;
                }
                store.pass_up(&ask.id, remark.as_deref())
            }
        }
    }

    /// `None` while the runner is off.
    async fn consult(&self, ask: &Ask) -> Result<Option<Reply>> {
        let (serving, config) = (Serving::load()?, Config::load()?);
        let chain = serving.runner(&config.runner);
        if chain.is_empty() {
            return Ok(None);
        }
        Runner { ladder: self, serving: &serving, config: &config, chain }.answer(ask).await.map(Some)
    }
}
