//! What a flow leaves when it ends: its branch and a patch.

use anyhow::Result;

use super::check::left_out::{self, LeftOut};
use super::repository::Repository;
use super::saved::{FlowWriter, patch_path};
use crate::store::Store;

/// Writes the patch, and removes the worktree unless something in it would be lost.
pub fn close(flow: &mut FlowWriter, store: &Store) -> Result<()> {
    let repository = &flow.repository;
    repository.write_patch(&patch_path(store, &flow.id))?;
    if !repository.put_away()? {
        let note = note_on_kept_worktree(repository)?;
        flow.note(note)?;
    }
    Ok(())
}

fn note_on_kept_worktree(repository: &Repository) -> Result<String> {
    let names = match LeftOut::find(repository) {
        Ok(left_out) if left_out.names.is_empty() => String::new(),
        Ok(left_out) => format!(" ({})", left_out::list(&left_out.names, "")),
        Err(error) => {
            tracing::warn!("The files that are not on the branch cannot be listed: {error:#}");
            String::new()
        }
    };
    let worktree = repository.worktree.to_string_lossy();
    Ok(format!(
        "its worktree has files that are not on the branch{names}, so it is kept; to remove it, \
         run `git worktree remove --force {}`",
        shlex::try_quote(&worktree)?
    ))
}
