//! Which session each of the shell's turns belongs to. A seat is a backend on offer, with its one session.

use std::time::Duration;

use crate::backend::Flags;
use crate::runs::{Request, Target};

pub struct Seats {
    all: Vec<Seat>,
    current: usize,
    flags: Flags,
    timeout: Option<Duration>,
    /// The session of the latest answer, after those that it took over from.
    latest: Vec<String>,
}

#[derive(Default)]
struct Seat {
    name: String,
    target: Target,
    session: Option<String>,
    handoff_from: Vec<String>,
    /// Set once a turn has given its session the flags, which it then remembers.
    has_flags: bool,
    has_answered: bool,
}

impl Seats {
    /// Every turn has the flags and the time limit of `request`.
    pub fn new<'a>(models: impl IntoIterator<Item = &'a str>, request: &Request) -> Self {
        let seat = |name: &str| Seat { name: name.into(), target: Target::Model(name.into()), ..Seat::default() };
        let all = models.into_iter().map(seat).collect();
        Self { all, current: 0, flags: request.flags.clone(), timeout: request.timeout, latest: Vec::new() }
    }

    /// Moves to a seat, which takes the place of its namesake, or else the first place.
    pub fn choose(&mut self, name: String, target: Target, session: Option<String>) {
        let namesake = self.all.iter().position(|seat| seat.name == name);
        self.current = namesake.unwrap_or(0);
        self.latest = session.iter().cloned().collect();
        self.all.retain(|seat| seat.name != name);
        self.all
            .insert(self.current, Seat { name, target, has_answered: session.is_some(), session, ..Seat::default() });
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
        self.all.iter().filter_map(|seat| Some((&*seat.name, seat.session.as_deref()?)))
    }

    pub fn request(&mut self, task: String) -> Request {
        let seat = &mut self.all[self.current];
        if !seat.has_answered {
            seat.handoff_from = self.latest.iter().filter(|it| seat.session.as_ref() != Some(it)).cloned().collect();
        }
        Request {
            target: seat.target.clone(),
            task,
            session: seat.session.clone(),
            handoff_from: seat.handoff_from.clone(),
            flags: if seat.has_flags { Flags::default() } else { self.flags.clone() },
            timeout: self.timeout,
            ..Request::default()
        }
    }

    /// `flags` are those that the run came to have. They name its worktree, which the other seats then share.
    pub fn began(&mut self, session: &str, flags: &Flags) {
        let seat = &mut self.all[self.current];
        (seat.target, seat.session, seat.has_flags) = (Target::Unnamed, Some(session.into()), true);
        if self.flags.take("--worktree").is_some() {
            flags.get("--worktree").cloned().into_iter().for_each(|named| self.flags.push(named));
        }
    }

    /// Until there is an answer, a turn that broke off is the best to hand off from.
    pub fn ended(&mut self, has_answered: bool) {
        let seat = &mut self.all[self.current];
        seat.has_answered |= has_answered;
        if has_answered || self.latest.is_empty() {
            self.latest = seat.handoff_from.iter().chain(&seat.session).cloned().collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seat_takes_over_from_the_latest_answer_until_it_has_given_one() {
        let mut seats = Seats::new(["a", "b", "c"], &Request::default());
        for (is_resumed, handoff_from, has_answered) in [
            (false, "", false),
            (false, "a", true),
            (false, "a b", false),
            (true, "b", true),
            (true, "a", false),
            (true, "b a", true),
        ] {
            let (request, name) = (seats.request("task".into()), seats.name().to_owned());
            assert_eq!((request.session.is_some(), &*request.handoff_from.join(" ")), (is_resumed, handoff_from));
            seats.began(&name, &Flags::default());
            seats.ended(has_answered);
            seats.cycle();
        }
    }
}
