//! What a flow's branch holds, and how that differs from its baseline.

use std::path::Path;

use anyhow::Result;

use super::Repository;
use crate::git::{self, git};
use crate::text::without_middle;

/// These overrule the user's config, so that the patch applies.
const DIFF_OPTIONS: [&str; 6] = [
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--unified=3",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

impl Repository {
    /// The branch's latest commit.
    pub fn head(&self) -> Result<String> {
        git(&self.project, &["rev-parse", &self.tip()])
    }

    /// Whether the branch has this file or folder.
    pub fn has_committed(&self, path: &str) -> bool {
        let object = format!("{}:{path}", self.tip());
        git::succeeds(&self.project, &["cat-file", "-e", &object])
    }

    pub fn is_diff_empty(&self) -> bool {
        let compare = ["diff", "--quiet", &self.baseline, &self.tip(), "--"];
        git::succeeds(&self.project, &compare)
    }

    /// The diff for a reviewer. One that has to be cut comes with a list of its files.
    pub fn diff_to_read(&self, max_bytes: usize) -> Result<String> {
        let (diff, characters_cut) = without_middle(&self.diff(&[])?, max_bytes);
        if characters_cut == 0 {
            return Ok(diff);
        }
        let (files, _) = without_middle(&self.diff(&["--name-status"])?, max_bytes / 4);
        Ok(format!(
            "It is too long to show whole, so read the files that it leaves out.\n{files}\n\n{diff}"
        ))
    }

    pub fn write_patch(&self, path: &Path) -> Result<()> {
        let output = format!("--output={}", std::path::absolute(path)?.display());
        self.diff(&["--binary", &output])?;
        Ok(())
    }

    fn diff(&self, more_options: &[&str]) -> Result<String> {
        let tip = self.tip();
        let mut args = vec!["diff"];
        args.extend(DIFF_OPTIONS);
        args.extend(more_options);
        args.extend([&self.baseline, &tip, "--"]);
        git(&self.project, &args)
    }
}
