//! How large a task may be.

use super::{Many, TaskId};
use crate::error::UserError;

const TITLE: usize = 500;
const DESCRIPTION: usize = 100_000;
const CRITERION: usize = 5_000;
const COMMENT: usize = 20_000;
const CRITERIA: usize = 100;
const DEPENDENCIES: usize = 200;
const DEPTH: usize = 50;

pub fn check_words(title: Option<&str>, description: Option<&str>) -> Result<(), UserError> {
    if title.is_some_and(|title| title.trim().is_empty()) {
        return Err(
            UserError::new("the title is empty").hint("say in a few words what is to be done")
        );
    }
    check_text("the title", title, TITLE)?;
    check_text("the description", description, DESCRIPTION)
}

pub fn check_lists(
    criteria: Option<&Many<String>>,
    needs: Option<&Many<TaskId>>,
) -> Result<(), UserError> {
    if let Some(Many(criteria)) = criteria {
        check_count("acceptance criteria", criteria.len(), CRITERIA)?;
        criteria.iter().try_for_each(|criterion| {
            check_text("an acceptance criterion", Some(criterion), CRITERION)
        })?;
    }
    check_count(
        "dependencies",
        needs.map_or(0, |Many(needs)| needs.len()),
        DEPENDENCIES,
    )
}

pub fn check_comment(comment: Option<&str>) -> Result<(), UserError> {
    check_text("the comment", comment, COMMENT)
}

pub fn check_depth(depth: usize) -> Result<(), UserError> {
    if depth <= DEPTH {
        return Ok(());
    }
    Err(UserError::new(format!(
        "the tree would be {depth} levels deep, and the limit is {DEPTH}"
    ))
    .hint("choose a parent higher up"))
}

fn check_text(what: &str, text: Option<&str>, most: usize) -> Result<(), UserError> {
    let length = text.unwrap_or_default().chars().count();
    if length <= most {
        return Ok(());
    }
    Err(UserError::new(format!(
        "{what} has {length} characters, and the limit is {most}"
    ))
    .hint("shorten it, or put the detail in a file and name that"))
}

fn check_count(what: &str, count: usize, most: usize) -> Result<(), UserError> {
    if count <= most {
        return Ok(());
    }
    Err(
        UserError::new(format!("that is {count} {what}, and the limit is {most}"))
            .hint("split the task"),
    )
}
