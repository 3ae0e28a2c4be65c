//! Git: running it, finding repositories, and their worktrees.

mod command;
mod repository;
mod run_worktree;
mod worktree;

pub use self::command::{command, git, succeeds};
pub use self::repository::{
    branches, checkout_of, common_folder, enclosing_folders, head, is_checkout, project_of,
    repository_of, submodules_of, uncommitted,
};
pub use self::run_worktree::{Before, add_worktree};
pub use self::worktree::{Force, Start, Worktree};
