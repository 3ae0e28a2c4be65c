//! What relay needs of the operating system.

pub mod deadline;
pub mod environment;
pub mod files;
pub mod process;
pub mod sandbox;
