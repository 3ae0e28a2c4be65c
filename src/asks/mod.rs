//! Asks: the questions and permission requests on which a worker pauses.
//!
//! An ask is made by a worker's CLI, or on purpose with [`create`]. Its [`Triage`] then offers it
//! to a rule of the policy, and to the Answer Runner. If neither answers, it waits for the caller
//! or the person to [`answer`] it, until it expires. [`AskState`] says how far it has come.

mod answering;
mod asking;
mod auto_answer;
mod envelope;
mod input;
mod outcome;
mod state;
#[cfg(test)]
mod tests;
mod triage;
mod wording;

pub use self::answering::{answer, check_context, denial, pending};
pub use self::asking::{Created, create};
pub use self::input::AskInput;
pub use self::outcome::{Outcome, late_answers};
pub use self::state::{AskState, expire_if_due};
pub use self::triage::Triage;
pub use self::wording::{describe, granting, how_to_answer, while_waiting};
