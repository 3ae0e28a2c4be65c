//! What relay needs of the operating system.

pub(crate) mod deadline;
pub mod environment;
pub(crate) mod files;
pub(crate) mod process;
pub(crate) mod sandbox;
