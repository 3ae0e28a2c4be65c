//! How large a task may be.

use super::{Many, TaskId};
use crate::error::UserError;

const MAX_TITLE_CHARS: usize = 500;
const MAX_DESCRIPTION_CHARS: usize = 100_000;
const MAX_CRITERION_CHARS: usize = 5_000;
const MAX_COMMENT_CHARS: usize = 20_000;
const MAX_CRITERIA: usize = 100;
const MAX_DEPENDENCIES: usize = 200;
const MAX_DEPTH: usize = 50;

pub fn check_texts(title: Option<&str>, description: Option<&str>) -> Result<(), UserError> {
    if title.is_some_and(|title| title.trim().is_empty()) {
        return Err(
            UserError::new("the title is empty").hint("say in a few words what is to be done")
        );
    }
    check_text("the title", title, MAX_TITLE_CHARS)?;
    check_text("the description", description, MAX_DESCRIPTION_CHARS)
}

pub fn check_lists(
    criteria: Option<&Many<String>>,
    needs: Option<&Many<TaskId>>,
) -> Result<(), UserError> {
    if let Some(Many(criteria)) = criteria {
        check_count("acceptance criteria", criteria.len(), MAX_CRITERIA)?;
        for criterion in criteria {
            check_text(
                "an acceptance criterion",
                Some(criterion),
                MAX_CRITERION_CHARS,
            )?;
        }
    }
    check_count(
        "dependencies",
        needs.map_or(0, |Many(needs)| needs.len()),
        MAX_DEPENDENCIES,
    )
}

pub fn check_comment(comment: Option<&str>) -> Result<(), UserError> {
    check_text("the comment", comment, MAX_COMMENT_CHARS)
}

pub fn check_depth(depth: usize) -> Result<(), UserError> {
    if depth <= MAX_DEPTH {
        return Ok(());
    }
    Err(UserError::new(format!(
        "the tree would be {depth} levels deep, and the limit is {MAX_DEPTH}"
    ))
    .hint("choose a parent higher up"))
}

fn check_text(what: &str, text: Option<&str>, max: usize) -> Result<(), UserError> {
    let length = text.unwrap_or_default().chars().count();
    if length <= max {
        return Ok(());
    }
    Err(UserError::new(format!(
        "{what} has {length} characters, and the limit is {max}"
    ))
    .hint("shorten it, or put the detail in a file and name that"))
}

fn check_count(what: &str, count: usize, max: usize) -> Result<(), UserError> {
    if count <= max {
        return Ok(());
    }
    Err(
        UserError::new(format!("that is {count} {what}, and the limit is {max}"))
            .hint("split the task"),
    )
}
