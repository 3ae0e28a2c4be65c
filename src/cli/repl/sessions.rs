//! Which session each of the shell's turns belongs to.

use std::time::Duration;

use crate::backend::{RunFlags, Worktree};
use crate::runs::{RunRequest, Target};
use crate::types::SessionId;

/// The shell's sessions, one for each backend or model on offer.
pub struct Sessions {
    all: Vec<Session>,
    current: usize,
    flags: RunFlags,
    timeout: Option<Duration>,
    /// The session of the latest answer, after those that it took over from.
    latest: Vec<SessionId>,
}

#[derive(Default)]
struct Session {
    name: String,
    target: Target,
    /// `None` until its first turn.
    id: Option<SessionId>,
    handoff_from: Vec<SessionId>,
    /// Set once a turn has given its session the flags, which it then remembers.
    has_flags: bool,
    has_answered: bool,
}

impl Sessions {
    /// Every turn has the flags and the time limit of `request`.
    pub fn new<'a>(models: impl IntoIterator<Item = &'a str>, request: &RunRequest) -> Self {
        let session = |name: &str| Session {
            name: name.into(),
            target: Target::Model(name.into()),
            ..Session::default()
        };
        let all = models.into_iter().map(session).collect();
        Self {
            all,
            current: 0,
            flags: request.flags.clone(),
            timeout: request.timeout,
            latest: Vec::new(),
        }
    }

    /// Moves to a session, which takes the place of its namesake, or else the first place.
    pub fn choose(&mut self, name: String, target: Target, id: Option<SessionId>) {
        let namesake = self.all.iter().position(|session| session.name == name);
        self.current = namesake.unwrap_or(0);
        self.latest = id.iter().cloned().collect();
        self.all.retain(|session| session.name != name);
        self.all.insert(
            self.current,
            Session {
                name,
                target,
                has_answered: id.is_some(),
                id,
                ..Session::default()
            },
        );
    }

    pub fn cycle(&mut self) {
        self.current = (self.current + 1) % self.all.len();
    }

    pub fn name(&self) -> &str {
        &self.all[self.current].name
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|session| &*session.name)
    }

    /// The name and the id of each session that has had a turn.
    pub fn ids(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all
            .iter()
            .filter_map(|session| Some((&*session.name, session.id.as_deref()?)))
    }

    pub fn request(&mut self, task: String) -> RunRequest {
        let session = &mut self.all[self.current];
        if !session.has_answered {
            session.handoff_from = self
                .latest
                .iter()
                .filter(|id| session.id.as_ref() != Some(id))
                .cloned()
                .collect();
        }
        RunRequest {
            target: session.target.clone(),
            task,
            session: session.id.as_ref().map(SessionId::to_string),
            handoff_from: session.handoff_from.clone(),
            flags: if session.has_flags {
                RunFlags::default()
            } else {
                self.flags.clone()
            },
            timeout: self.timeout,
            is_watched: true,
            ..RunRequest::default()
        }
    }

    /// `worktree` is the one that the run came to have, which the other sessions then share.
    pub fn began(&mut self, id: &SessionId, worktree: Option<&Worktree>) {
        let session = &mut self.all[self.current];
        session.target = Target::Unnamed;
        session.id = Some(id.clone());
        session.has_flags = true;
        if self.flags.options.worktree.is_some() {
            self.flags.options.worktree = worktree.cloned();
        }
    }

    /// Until there is an answer, a turn that broke off is the best to hand off from.
    pub fn ended(&mut self, has_answered: bool) {
        let session = &mut self.all[self.current];
        session.has_answered |= has_answered;
        if has_answered || self.latest.is_empty() {
            self.latest = session
                .handoff_from
                .iter()
                .chain(&session.id)
                .cloned()
                .collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_takes_over_from_the_latest_answer_until_it_has_given_one() {
        let mut sessions = Sessions::new(["a", "b", "c"], &RunRequest::default());
        for (is_resumed, handoff_from, has_answered) in [
            (false, "", false),
            (false, "a", true),
            (false, "a b", false),
            (true, "b", true),
            (true, "a", false),
            (true, "b a", true),
        ] {
            let request = sessions.request("task".into());
            let name = sessions.name().to_owned();
            let sources: Vec<_> = request.handoff_from.iter().map(SessionId::as_str).collect();
            assert_eq!(request.session.is_some(), is_resumed);
            assert_eq!(sources.join(" "), handoff_from);
            sessions.began(&SessionId::new(name), None);
            sessions.ended(has_answered);
            sessions.cycle();
        }
    }
}
