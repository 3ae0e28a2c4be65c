//! Which moves between statuses are allowed.

use super::TaskStatus::{
    self, Archived, Blocked, Done, Draft, InProgress, Ready, Review, Superseded,
};
use super::{TaskId, name_some};
use crate::error::UserError;

/// The facts about a task that can stand in the way of a move.
#[derive(Debug, Default)]
pub struct Obstacles {
    pub is_leaf_without_criteria: bool,
    pub waits_for: Vec<TaskId>,
    pub open_children: Vec<TaskId>,
    pub ended_parent: Option<TaskId>,
    /// The actor is a model that had a hand in the task.
    pub is_own_work: bool,
}

fn next(from: TaskStatus) -> &'static [TaskStatus] {
    match from {
        Draft => &[Ready, InProgress, Blocked, Superseded, Archived],
        Ready => &[Draft, InProgress, Blocked, Superseded, Archived],
        InProgress => &[Ready, Review, Blocked, Superseded],
        Review => &[Ready, InProgress, Done, Blocked, Superseded],
        Blocked => &[Draft, Ready, InProgress, Superseded, Archived],
        Done => &[Ready, Archived],
        Superseded => &[Draft, Archived],
        Archived => &[Draft],
    }
}

/// Fails unless the one status can lead to the other at all.
pub fn check_step(id: TaskId, from: TaskStatus, to: TaskStatus) -> Result<(), UserError> {
    if next(from).contains(&to) {
        return Ok(());
    }
    let problem = if from == to {
        format!("{id} is already {to}")
    } else {
        format!("{id} cannot go from {from} to {to}")
    };
    let choices: Vec<_> = next(from).iter().map(TaskStatus::to_string).collect();
    Err(UserError::new(problem).hint(format!("it can go to {}", choices.join(", "))))
}

/// Fails unless the task is fit for a status.
pub fn check_entry(id: TaskId, to: TaskStatus, obstacles: &Obstacles) -> Result<(), UserError> {
    let Obstacles {
        is_leaf_without_criteria,
        waits_for,
        open_children,
        ended_parent,
        is_own_work,
    } = obstacles;
    let refuse = |reason: &str, hint: &str| {
        Err(UserError::new(format!("{id} cannot be {to}: {reason}")).hint(hint))
    };
    match (to, ended_parent) {
        (Draft | Ready | InProgress | Review | Blocked, Some(parent)) => refuse(
            &format!("its parent {parent} has ended"),
            "reopen that first",
        ),
        (Ready | InProgress, _) if *is_leaf_without_criteria => refuse(
            "it has no acceptance_criteria",
            "give it some, which say how to tell that it is done",
        ),
        (Done, _) if *is_own_work => refuse(
            "you, or a worker that started you, worked on it, and nobody approves their own work",
            "leave it in review, for the person or a model that had no hand in it",
        ),
        (InProgress | Done, _) if !waits_for.is_empty() => refuse(
            &format!("it waits for {}", name_some(waits_for)),
            "each dependency must be done first, or be taken out of depends_on",
        ),
        (Done | Superseded | Archived, _) if !open_children.is_empty() => refuse(
            &format!("it has unfinished children: {}", name_some(open_children)),
            "finish, supersede or archive them first",
        ),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: TaskId = TaskId(1);

    /// A mark for each status, in the order draft, ready, in_progress, review, blocked, done,
    /// superseded, archived.
    fn allowed(check: impl Fn(TaskStatus) -> Result<(), UserError>) -> String {
        TaskStatus::all()
            .into_iter()
            .map(|to| if check(to).is_ok() { 'x' } else { '.' })
            .collect()
    }

    #[test]
    fn each_status_leads_to_these() {
        for (from, marks) in [
            (Draft, ".xx.x.xx"),
            (Ready, "x.x.x.xx"),
            (InProgress, ".x.xx.x."),
            (Review, ".xx.xxx."),
            (Blocked, "xxx...xx"),
            (Done, ".x.....x"),
            (Superseded, "x......x"),
            (Archived, "x......."),
        ] {
            assert_eq!(allowed(|to| check_step(ID, from, to)), marks, "from {from}");
        }
    }

    #[test]
    fn each_obstacle_leaves_these_open() {
        let none = Obstacles::default;
        let other = TaskId(2);
        for (obstacles, marks) in [
            (none(), "xxxxxxxx"),
            (
                Obstacles {
                    is_leaf_without_criteria: true,
                    ..none()
                },
                "x..xxxxx",
            ),
            (
                Obstacles {
                    waits_for: vec![other],
                    ..none()
                },
                "xx.xx.xx",
            ),
            (
                Obstacles {
                    open_children: vec![other],
                    ..none()
                },
                "xxxxx...",
            ),
            (
                Obstacles {
                    ended_parent: Some(other),
                    ..none()
                },
                ".....xxx",
            ),
            (
                Obstacles {
                    is_own_work: true,
                    ..none()
                },
                "xxxxx.xx",
            ),
        ] {
            assert_eq!(
                allowed(|to| check_entry(ID, to, &obstacles)),
                marks,
                "{obstacles:?}"
            );
        }
    }
}
