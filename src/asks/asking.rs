//! Making an ask on purpose, with the `ask` tool or `relay ask`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::auto_answer::{Role, Schema};
use super::{AskInput, AskState, Triage, envelope};
use crate::backend::WorkerConfig;
use crate::config::{Config, Mode};
use crate::error::UserError;
use crate::permissions::Decision;
use crate::permissions::policy::Policy;
use crate::store::{Ask, AskContext, NewAsk, Run, Store, Time};
use crate::{git, secrets};

const MAX_ASK_BYTES: usize = 64_000;
const MAX_ASKS: usize = 50;
const MAX_TIME_LIMIT: Duration = Duration::from_hours(7 * 24);

/// An ask that has been saved, and what its asker has left to do.
pub struct Created {
    pub ask: Ask,
    /// The triage that the asker must run. A process run's supervisor does that for its worker.
    pub triage: Option<Triage>,
}

/// Saves an ask from `run`, or from a script or session with no run.
///
/// If the same ask has an answer still to come or to be collected, it gives that one instead.
pub fn create(
    store: &Store,
    run: Option<&Run>,
    input: &AskInput,
    config: &Config,
    cwd: &Path,
) -> Result<Created> {
    let process_run = run.filter(|run| run.mode == Mode::Process);
    let triage = match process_run {
        Some(run) => {
            let worker = WorkerConfig::of_run(store, run)?;
            Triage {
                folder: worker.folder().to_owned(),
                permissions: worker.permissions.policy.into(),
            }
        }
        None => Triage {
            folder: cwd.to_owned(),
            permissions: Policy::load(cwd)?.into(),
        },
    };
    let asker = Asker {
        store,
        config,
        run,
        project: run.map_or_else(|| git::project_of(cwd), |run| run.project.clone().into()),
        triage: &triage,
    };
    let ask = asker.ask(input)?;
    let must_triage = process_run.is_none() && AskState::of(&ask) == AskState::Triage;
    Ok(Created {
        ask,
        triage: must_triage.then_some(triage),
    })
}

/// Whoever asks: a run's worker, or a script or session with no run.
struct Asker<'a> {
    store: &'a Store,
    config: &'a Config,
    run: Option<&'a Run>,
    project: PathBuf,
    triage: &'a Triage,
}

impl Asker<'_> {
    fn ask(&self, input: &AskInput) -> Result<Ask> {
        let written = serde_json::to_string(input)?;
        if written.len() > MAX_ASK_BYTES {
            let error = UserError::new("the ask is over the limit of 64 KB");
            bail!(error.hint("name the files that hold the rest"));
        }
        let mask = secrets::mask_for_keys(self.config);
        let input: AskInput = serde_json::from_str(&mask.redact(&written))?;
        self.check_role(&input)?;

        let server = self.config.server()?;
        let role = input.role_id.as_deref();
        let built = envelope::build(self.store, self.run, self.triage, server, role)?;
        let built = serde_json::from_str(&mask.redact(&built.to_string()))?;
        let context_envelope = input.envelope(built)?;
        let subject = input.subject()?;
        let time_limit = input
            .timeout_s
            .map_or(self.config.ask_timeout, Duration::from_secs);
        let context = AskContext {
            ask_type: input.ask_type(),
            job_id: server.job.job_id.clone(),
            step_id: server.job.step_id.clone(),
            role_id: input.role_id,
            input: input.input,
            output_schema: input.output_schema,
            context_hash: envelope::hash(&context_envelope),
            context_envelope,
        };
        self.save(&NewAsk {
            run: self.run.map(|run| &run.id),
            project: &self.project,
            subject: &subject,
            context: Some(&context),
            time_limit: time_limit.min(MAX_TIME_LIMIT),
        })
    }

    /// Checks the role and the schemas now, so that a mistake comes back to whoever made it and
    /// does not wait for a person.
    fn check_role(&self, input: &AskInput) -> Result<()> {
        if let Some(schema) = &input.output_schema {
            Schema::new(schema.clone())
                .map_err(|problem| UserError::new(format!("`output_schema`: {problem}")))?;
        }
        if input.role_id.is_none() && input.input.is_none() {
            return Ok(());
        }
        let server = self.config.server()?;
        let role = Role::for_ask(input.role_id.as_deref(), input.ask_type(), server)?;
        if let Some(schema) = &role.input_schema
            && let Some(role_input) = &input.input
            && let Err(problem) = schema.check(role_input)
        {
            let error = UserError::new(format!("`input` does not fit {}: {problem}", role.id));
            bail!(error.hint(format!("its schema is {}", schema.json)));
        }
        Ok(())
    }

    fn save(&self, new: &NewAsk<'_>) -> Result<Ask> {
        // An earlier answer must not get around a rule that has been written since.
        let is_denied = self
            .triage
            .rule_for(new.subject)
            .is_some_and(|rule| rule.decision == Decision::Deny);
        self.store.atomically(|| {
            if !is_denied && let Some(earlier) = self.find_same(new)? {
                return Ok(earlier);
            }
            self.check_count()?;
            self.store.add_ask(new)
        })
    }

    /// An earlier ask like `new` that is still in time, and whose answer has not been collected.
    fn find_same(&self, new: &NewAsk<'_>) -> Result<Option<Ask>> {
        let uncollected = self.store.uncollected_asks(&self.project)?;
        Ok(uncollected.into_iter().find(|earlier| {
            Time::now() < earlier.expires_at
                && earlier.run.as_ref() == new.run
                && earlier.subject == *new.subject
                && earlier.context.as_ref() == new.context
        }))
    }

    /// A run may make only so many asks, and a project may have only so many open ones.
    fn check_count(&self) -> Result<()> {
        let earlier = match self.run {
            Some(run) => self.store.asks(&run.id)?,
            None => self.store.open_asks(Some(&self.project))?,
        };
        if earlier.iter().filter(|ask| ask.context.is_some()).count() >= MAX_ASKS {
            let problem = format!("there have been {MAX_ASKS} asks, which is the limit");
            let hint = "go on by your own judgement, and say so in your report";
            bail!(UserError::new(problem).hint(hint));
        }
        Ok(())
    }
}
