//! A tool call that may take long, and what it can send its client meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rmcp::model::ProgressNotificationParam;
use rmcp::service::{ElicitationError, ElicitationSafe};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::client::Client;
use super::{Context, Server};
use crate::config::Config;
use crate::store::{Answer, Ask, AskKind, Time};
use crate::text::printable;

/// The least time between two reports of progress.
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// After this long, a report is sent again although nothing has changed.
const MAX_PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// One call of a tool, with the config as it was when the call came.
pub struct Call<'a> {
    pub server: &'a Server,
    pub client: Client,
    pub config: Config,
    pub context: &'a Context,
}

// A doc comment on a form would be shown to the person, and a form's name is its title.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Consent")]
struct ConsentForm {
    /// Tick to allow this
    allow: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Words")]
struct AnswerForm {
    answer: String,
}

rmcp::elicit_safe!(ConsentForm, AnswerForm);

/// What came of showing a form.
enum FormOutcome<T> {
    Filled(T),
    Declined,
    /// The client cannot show forms, or the person has put this one away.
    Unanswered,
}

impl Call<'_> {
    /// How long the call may wait: the `seconds` that it asks for, within what its client allows.
    pub(super) fn time_limit(&self, seconds: Option<u32>) -> Duration {
        let allowed = self.server.longest_wait.unwrap_or(self.client.time_limit);
        match seconds {
            Some(seconds) => allowed.min(Duration::from_secs(seconds.into())),
            None => allowed,
        }
    }

    /// Gives up on `waiting` after `time_limit`, which is no error. It fails if the call is
    /// cancelled first, or the client goes.
    pub(super) async fn within(
        &self,
        time_limit: Duration,
        waiting: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        tokio::select! {
            biased;
            () = self.context.ct.cancelled() => Err(anyhow!("the call was cancelled")),
            outcome = waiting => outcome,
            () = sleep(time_limit) => Ok(()),
            () = self.server.client_gone.cancelled(), if !time_limit.is_zero() => {
                Err(anyhow!("the client has gone"))
            }
        }
    }

    /// Asks the person whether to allow something; `None` if they give no answer.
    pub(super) async fn consent(
        &self,
        question: &str,
        time_limit: Option<Duration>,
    ) -> Option<bool> {
        match self.elicit(question, time_limit).await {
            FormOutcome::Filled(ConsentForm { allow }) => Some(allow),
            FormOutcome::Declined => Some(false),
            FormOutcome::Unanswered => None,
        }
    }

    /// Shows the ask to the person, and saves their answer if they give one.
    ///
    /// A question is shown only if `questions_too`, since the calling model may know the answer.
    pub(super) async fn put_to_person(&self, ask: &Ask, questions_too: bool) -> Result<()> {
        let text = format!("{} asks for {}", ask.asker(), ask.subject);
        let time_left = Some(ask.expires_at.since(Time::now()));
        let refusal = Answer::Deny {
            reason: "The user said no.".into(),
        };
        let answer = match ask.subject {
            AskKind::Permission { .. } => match self.consent(&text, time_left).await {
                Some(true) => Answer::Allow,
                Some(false) => refusal,
                None => return Ok(()),
            },
            AskKind::Question { .. } if questions_too => {
                match self.elicit(&text, time_left).await {
                    FormOutcome::Filled(AnswerForm { answer }) => Answer::Replies {
                        replies: vec![answer],
                    },
                    FormOutcome::Declined => refusal,
                    FormOutcome::Unanswered => return Ok(()),
                }
            }
            AskKind::Question { .. } => return Ok(()),
        };
        self.server
            .with_store(|store| store.answer(&ask.id, &answer))?;
        Ok(())
    }

    /// The client shows a form to the person, and not to its model.
    async fn elicit<T>(&self, text: &str, time_limit: Option<Duration>) -> FormOutcome<T>
    where
        T: ElicitationSafe + DeserializeOwned,
    {
        let peer = &self.context.peer;
        match peer.elicit_with_timeout(printable(text), time_limit).await {
            Ok(Some(form)) => FormOutcome::Filled(form),
            Ok(None) => FormOutcome::Unanswered,
            Err(ElicitationError::UserDeclined) => FormOutcome::Declined,
            Err(error) => {
                tracing::info!("the client gave no answer to a form for the person: {error}");
                FormOutcome::Unanswered
            }
        }
    }
}

/// The reports of one call's progress, which only a client that has asked for them gets.
#[derive(Default)]
pub struct ProgressReporter {
    count: u32,
    last_sent_at: Option<Instant>,
    last_message: String,
}

impl ProgressReporter {
    /// Sends the message, if a report is due.
    pub async fn tell(
        &mut self,
        call: &Call<'_>,
        message: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        if let Some(message) = self.due_message(call, message)? {
            self.send(call, message).await;
        }
        Ok(())
    }

    /// Gives the message, if a report is due. It is made only if one may be.
    pub fn due_message(
        &self,
        call: &Call<'_>,
        message: impl FnOnce() -> Result<String>,
    ) -> Result<Option<String>> {
        let elapsed = self.last_sent_at.map_or(Duration::MAX, |at| at.elapsed());
        if call.context.meta.get_progress_token().is_none() || elapsed < MIN_PROGRESS_INTERVAL {
            return Ok(None);
        }
        let message = message()?;
        let is_due = message != self.last_message || elapsed >= MAX_PROGRESS_INTERVAL;
        Ok(is_due.then_some(message))
    }

    pub async fn send(&mut self, call: &Call<'_>, message: String) {
        let Some(token) = call.context.meta.get_progress_token() else {
            return;
        };
        self.count += 1;
        self.last_sent_at = Some(Instant::now());
        self.last_message.clone_from(&message);
        let report = ProgressNotificationParam::new(token, self.count.into()).with_message(message);
        // A client that has gone is noticed by the end of its input.
        let _ = call.context.peer.notify_progress(report).await;
    }
}
