//! Stories that drive the real `relay` and the real CLIs, in a scratch home, against scripted endpoints.

mod asks;
mod backend_safety;
mod backends;
mod context;
mod dialects;
mod docs;
mod fallback;
mod fork;
mod gateway;
mod hook;
mod inline;
mod inline_faults;
mod inline_safety;
mod install;
mod limits;
mod packaging;
mod process;
mod process_safety;
mod providers;
mod records;
mod setup;
mod support;
mod tasks;
mod usage;
mod worktree;
