//! What can happen to a flow.

use std::time::{Duration, SystemTime};

use crate::flow::check::Verification;
use crate::flow::host::Host;
use crate::flow::stage_models::Identity;
use crate::store::Status;
use crate::types::{RunId, Usage};

/// Something that has happened to a flow. It carries all that the state machine needs to know of
/// the outside, the time too.
#[derive(Debug, Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    WorktreeMade,

    RunStarted {
        run: RunId,
        now: SystemTime,
    },
    /// The run has had an event of this number, which the user is told of.
    RunReported {
        number: i64,
        note: String,
    },
    /// relay did not run for this long, which does not count towards the time limit.
    Suspended(Duration),
    TimeLimitNear,
    /// The user lets the run go on, and is asked again later.
    TimeExtended {
        now: SystemTime,
    },
    /// The store no longer has the run.
    RunLost,
    RunEnded(EndedRun),

    /// The host or the user has given `continue` a text.
    Received(Submission),
    /// What the host has implemented is now on the branch.
    HostsWorkCommitted {
        is_diff_empty: bool,
    },

    CheckNeedsApproval,
    /// The person has allowed this command, which is the check from now on.
    CheckAllowed(String),
    /// What a check of 0.1.0 may have left in the worktree is gone.
    CheckLeftoversRemoved,
    Checked(Verification),
    /// The branch is no longer what was checked.
    BranchChanged,

    /// The user is to be told this.
    Noted(String),
    /// The flow cannot go on, for this reason, until it is continued.
    Stopped(String),
    Continued {
        /// Whether the stage has a run that is still going.
        is_run_live: bool,
    },
    Finished,
    Aborted,
}

/// A stage's run that has ended. An implementer's changes have been committed.
#[derive(Debug, Clone)]
pub struct EndedRun {
    pub id: RunId,
    pub model: String,
    pub status: Status,
    pub usage: Usage,
    /// Its answer, or the problem that kept it from giving one.
    pub answer: Result<String, String>,
    /// The models that may have changed files in it.
    pub writers: Vec<Identity>,
    /// Whether an implementer has left the branch the same as its baseline.
    pub is_diff_empty: bool,
}

/// A text for a flow that waits: a plan, a report, a verdict, answers or guidance.
#[derive(Debug, Clone)]
pub struct Submission {
    pub text: String,
    /// The session that gives it, if an agent CLI's does.
    pub host: Option<Host>,
    pub is_from_person: bool,
}
