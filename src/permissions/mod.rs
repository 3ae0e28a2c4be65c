//! What a run may do.

pub mod policy;
pub mod shell;
