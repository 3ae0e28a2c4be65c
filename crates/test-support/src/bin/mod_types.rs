//! Has the pinned Claude Code write its types for mods, for the TypeScript check. They are
//! Anthropic's, so they are not committed.

use std::path::Path;

use anyhow::{Context, Result};
use test_support::{MockServer, Reply, Scratch, pinned_claude};

fn main() -> Result<()> {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target");
    let claude = MockServer::start(|_| Reply::say("Done."))?;
    let mut scratch = Scratch::new(&[])?;
    scratch.play_claude_at(&claude.url);
    scratch
        .command(pinned_claude(&target.join("tmp"))?)
        .args(["-p", "/plugin-authoring"])
        .output()?;

    let files = ignore::WalkBuilder::new(scratch.path("tmp"))
        .standard_filters(false)
        .build()
        .flatten();
    let types = files
        .map(ignore::DirEntry::into_path)
        .find(|path| path.ends_with("types/claude-code.d.ts"));
    std::fs::copy(
        types.context("Claude Code wrote no types")?,
        target.join("claude-code.d.ts"),
    )?;
    Ok(())
}
