//! The ladder that an ask climbs: a rule of the policy, then the Answer Runner, and last the caller or the person.

mod answering;
mod asking;
mod auto_answer;
mod envelope;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

pub use self::answering::{
    answer, check_context, granting, how_to_answer, late_answers, pending, pose,
};
pub use self::asking::{AskInput, Asker, Outcome};
use self::auto_answer::{Reply, Runner};
pub use self::envelope::Code;
use crate::config::{Config, ServerConfig};
use crate::permissions::policy::Rule;
use crate::permissions::{Decision, Permissions, ToolCall};
use crate::store::{Answer, AnsweredBy, Ask, AskKind, Origin, RunEvent, Store};

/// How often a waiting worker's ask is looked at.
pub const GLANCE: Duration = Duration::from_millis(10);

/// The first two rungs, for the asks that are made in one folder.
#[derive(Clone)]
pub struct Triage {
    /// The policy alone: an ask is not held to the run's tool limit.
    pub permissions: Permissions,
    pub folder: PathBuf,
}

impl Triage {
    /// Answers the ask, or leaves it to the caller. Whatever goes wrong with the runner does only the latter.
    pub async fn answer_or_pass_on(&self, ask: &Ask) -> Result<()> {
        let rule = self.rule_for(&ask.subject);
        let origin = |rung| Origin {
            rule: rule.map(|rule| rule.name.clone()),
            ..Origin::from(rung)
        };
        let outcome = match rule.map(|rule| (rule.decision, rule.describe())) {
            Some((Decision::Allow, _)) => Ok((Answer::Allow, origin(AnsweredBy::Policy))),
            Some((Decision::Deny, rule)) => Ok((
                Answer::Deny {
                    reason: format!("Denied by {rule}"),
                },
                origin(AnsweredBy::Policy),
            )),
            Some((Decision::Ask, rule)) => Err(Some(format!("it is for the user, by {rule}"))),
            None => match self.consult(ask).await {
                Ok(None) => Err(None),
                Ok(Some(Reply::Answers(answer, origin))) => Ok((answer, *origin)),
                Ok(Some(Reply::PassesUp(why))) => {
                    Err(Some(format!("the runner passed it up: {why}")))
                }
                Err(error) => Err(Some(format!("the runner failed: {error:#}"))),
            },
        };
        let store = Store::open()?;
        match outcome {
            Ok((answer, origin)) => store.answer_from(&ask.id, &answer, &origin).map(drop),
            Err(remark) => {
                if let (Some(run), Some(remark)) = (&ask.run, &remark) {
                    store.add_event(
                        run,
                        &RunEvent::Note {
                            text: format!("{}: {remark}", ask.id),
                        },
                    )?;
                }
                store.pass_up(&ask.id, remark.as_deref())
            }
        }
    }

    /// The rule of the policy that settles an ask, if one does.
    fn rule_for(&self, subject: &AskKind) -> Option<&Rule> {
        let AskKind::Permission { tool, input } = subject else {
            return None;
        };
        let call = ToolCall::new(tool, input);
        self.permissions
            .check(&call, &self.folder, Decision::Ask)
            .policy_rule()
    }

    /// `None` while the runner is off.
    async fn consult(&self, ask: &Ask) -> Result<Option<Reply>> {
        let (serving, config) = (ServerConfig::load()?, Config::load()?);
        let chain = serving.runner(&config.runner);
        if chain.is_empty() {
            return Ok(None);
        }
        Runner {
            triage: self,
            serving: &serving,
            config: &config,
            chain,
        }
        .answer(ask)
        .await
        .map(Some)
    }
}
