//! A tool call that may take long: its time limit, its progress, and asking the person in the middle of it.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rmcp::model::ProgressNotificationParam;
use rmcp::service::ElicitationError;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

use super::client::Client;
use super::{Context, Server};
use crate::config::Config;
use crate::store::{Answer, Ask, AskKind, Time};
use crate::text::printable;

/// The least and the most time between two reports of progress.
const PROGRESS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(10)];

pub struct Call<'a> {
    pub server: &'a Server,
    pub client: Client,
    pub config: Config,
    pub context: &'a Context,
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    /// Tick to allow this
    allow: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Words {
    answer: String,
}
rmcp::elicit_safe!(Consent, Words);

impl Call<'_> {
    pub(super) fn time_limit(&self, seconds: Option<u32>) -> Duration {
        let asked = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        asked
            .unwrap_or(Duration::MAX)
            .min(self.server.longest_wait.unwrap_or(self.client.time_limit))
    }

    /// Gives up on `waiting` after `patience`. Fails if the call is cancelled first.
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
            () = self.server.client_gone.cancelled(), if !time_limit.is_zero() => Err(anyhow!("the client has gone")),
        }
    }

    /// The client shows a form to the person, and not to its model. `None` if it cannot, or they put it away.
    pub(super) async fn consent(
        &self,
        question: &str,
        time_limit: Option<Duration>,
    ) -> Option<bool> {
        match self
            .context
            .peer
            .elicit_with_timeout(printable(question), time_limit)
            .await
        {
            Ok(form) => form.map(|Consent { allow }| allow),
            Err(error) => matches!(error, ElicitationError::UserDeclined).then_some(false),
        }
    }

    /// A question goes to the person only if `questions_too`, since the calling model may know the answer.
    pub(super) async fn put_to_person(&self, ask: &Ask, questions_too: bool) -> Result<()> {
        let (words, left) = (
            format!("{} asks for {}", ask.asker(), ask.subject),
            Some(ask.expires_at.since(Time::now())),
        );
        let refusal = || Answer::Deny {
            reason: "The user said no.".into(),
        };
        let answer = match ask.subject {
            AskKind::Permission { .. } => self
                .consent(&words, left)
                .await
                .map(|is_allowed| if is_allowed { Answer::Allow } else { refusal() }),
            AskKind::Question { .. } if questions_too => {
                match self
                    .context
                    .peer
                    .elicit_with_timeout(printable(&words), left)
                    .await
                {
                    Ok(form) => form.map(|Words { answer }| Answer::Replies {
                        replies: vec![answer],
                    }),
                    Err(error) => matches!(error, ElicitationError::UserDeclined).then(refusal),
                }
            }
            AskKind::Question { .. } => None,
        };
        answer.iter().try_for_each(|answer| {
            self.server
                .with_store(|store| store.answer(&ask.id, answer))
                .map(drop)
        })
    }
}

/// Reports progress, to a client that has asked for it.
#[derive(Default)]
pub struct ProgressReporter {
    count: u32,
    last: Option<Instant>,
    said: String,
}

impl ProgressReporter {
    pub async fn tell(
        &mut self,
        call: &Call<'_>,
        message: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        let since = self.last.map_or(Duration::MAX, |told| told.elapsed());
        let Some(token) = call
            .context
            .meta
            .get_progress_token()
            .filter(|_| since >= PROGRESS[0])
        else {
            return Ok(());
        };
        let message = message()?;
        if message != self.said || since >= PROGRESS[1] {
            *self = Self {
                count: self.count + 1,
                last: Some(Instant::now()),
                said: message.clone(),
            };
            let progress =
                ProgressNotificationParam::new(token, self.count.into()).with_message(message);
            // A client that has gone is noticed by the end of its input.
            let _ = call.context.peer.notify_progress(progress).await;
        }
        Ok(())
    }
}
