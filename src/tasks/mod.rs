//! The task board: one tree of tasks for each project.

mod actor;

pub use self::actor::Actor;
