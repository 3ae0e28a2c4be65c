//! Which session each of the shell's turns belongs to. A seat is a backend on offer, with its one session.

use std::time::Duration;

use crate::backend::{RunFlags, Worktree};
use crate::runs::{RunRequest, Target};
use crate::types::SessionId;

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
    session: Option<SessionId>,
    handoff_from: Vec<SessionId>,
    /// Set once a turn has given its session the flags, which it then remembers.
    has_flags: bool,
    has_answered: bool,
}

impl Sessions {
    /// Every turn has the flags and the time limit of `request`.
    pub fn new<'a>(models: impl IntoIterator<Item = &'a str>, request: &RunRequest) -> Self {
        let seat = |name: &str| Session {
            name: name.into(),
            target: Target::Model(name.into()),
            ..Session::default()
        };
        let all = models.into_iter().map(seat).collect();
        Self {
            all,
            current: 0,
            flags: request.flags.clone(),
            timeout: request.timeout,
            latest: Vec::new(),
        }
    }

    /// Moves to a seat, which takes the place of its namesake, or else the first place.
    pub fn choose(&mut self, name: String, target: Target, session: Option<SessionId>) {
        let namesake = self.all.iter().position(|seat| seat.name == name);
        self.current = namesake.unwrap_or(0);
        self.latest = session.iter().cloned().collect();
        self.all.retain(|seat| seat.name != name);
        self.all.insert(
            self.current,
            Session {
                name,
                target,
                has_answered: session.is_some(),
                session,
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
        self.all.iter().map(|seat| &*seat.name)
    }

    /// By the seat's name.
    pub fn sessions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all
            .iter()
            .filter_map(|seat| Some((&*seat.name, seat.session.as_deref()?)))
    }

    pub fn request(&mut self, task: String) -> RunRequest {
        let seat = &mut self.all[self.current];
        if !seat.has_answered {
            seat.handoff_from = self
                .latest
                .iter()
                .filter(|it| seat.session.as_ref() != Some(it))
                .cloned()
                .collect();
        }
        RunRequest {
            target: seat.target.clone(),
            task,
            session: seat.session.as_ref().map(SessionId::to_string),
            handoff_from: seat.handoff_from.clone(),
            flags: if seat.has_flags {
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
    pub fn began(&mut self, session: &SessionId, worktree: Option<&Worktree>) {
        let seat = &mut self.all[self.current];
        (seat.target, seat.session, seat.has_flags) =
            (Target::Unnamed, Some(session.clone()), true);
        if self.flags.options.worktree.is_some() {
            self.flags.options.worktree = worktree.cloned();
        }
    }

    /// Until there is an answer, a turn that broke off is the best to hand off from.
    pub fn ended(&mut self, has_answered: bool) {
        let seat = &mut self.all[self.current];
        seat.has_answered |= has_answered;
        if has_answered || self.latest.is_empty() {
            self.latest = seat
                .handoff_from
                .iter()
                .chain(&seat.session)
                .cloned()
                .collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seat_takes_over_from_the_latest_answer_until_it_has_given_one() {
        let mut seats = Sessions::new(["a", "b", "c"], &RunRequest::default());
        for (is_resumed, handoff_from, has_answered) in [
            (false, "", false),
            (false, "a", true),
            (false, "a b", false),
            (true, "b", true),
            (true, "a", false),
            (true, "b a", true),
        ] {
            let (request, name) = (seats.request("task".into()), seats.name().to_owned());
            let sources: Vec<_> = request.handoff_from.iter().map(SessionId::as_str).collect();
            assert_eq!(request.session.is_some(), is_resumed);
            assert_eq!(sources.join(" "), handoff_from);
            seats.began(&SessionId::new(name), None);
            seats.ended(has_answered);
            seats.cycle();
        }
    }
}
