//! Tasks as text.

use anyhow::Result;

use crate::cli::output;
use crate::store::Time;
use crate::tasks::{Comment, Listing, TaskDetails, TaskId, TaskRow, name_some, outline};
use crate::text::one_line;

pub fn line(row: &TaskRow) -> String {
    format!("{}  {}  {}", row.task_id, row.status, headline(row))
}

pub fn tree(listing: &Listing) -> Result<()> {
    let rows = outline(&listing.tasks).into_iter().map(|(depth, row)| {
        let agent = row
            .agent_id
            .as_deref()
            .map_or("-".into(), |agent| one_line(agent, 8));
        [
            format!("{}{}", "  ".repeat(depth), row.task_id),
            row.status.to_string(),
            agent,
            headline(row),
        ]
    });
    output::table(["TASK", "STATUS", "AGENT", "TITLE"], rows)?;
    if listing.left_out > 0
        && let Some(last) = listing.tasks.last()
    {
        output::note(format!(
            "[relay] {} more; `relay task list --after {}` goes on",
            listing.left_out, last.task_id
        ));
    }
    warnings(&listing.warnings);
    Ok(())
}

/// A line for each field that is set.
fn fields(details: &TaskDetails) -> Vec<String> {
    let task = &details.task;
    let ids = |ids: &[TaskId]| {
        ids.iter()
            .map(TaskId::to_string)
            .reduce(|all, id| all + ", " + &id)
    };
    let fields = [
        ("task", Some(task.task_id.to_string())),
        ("title", Some(one_line(&task.title, usize::MAX))),
        ("status", Some(task.status.to_string())),
        ("cause", task.cause.clone()),
        ("parent", task.parent_id.map(|id| id.to_string())),
        ("depends on", ids(&task.depends_on)),
        ("waits for", ids(&task.waits_for)),
        ("dependants", ids(&details.dependants)),
        ("agent", task.agent_id.clone()),
        (
            "run",
            details
                .run
                .as_ref()
                .map(|run| format!("{} on {}, {}", run.id, run.model, run.status)),
        ),
        (
            "created",
            Some(format!(
                "{} by {}",
                moment(details.created_at),
                details.created_by
            )),
        ),
    ];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name:<11} {}", value?)))
        .collect()
}

pub fn details(details: &TaskDetails) -> Result<()> {
    let mut lines = fields(details);
    let sections: [(_, Vec<_>); 4] = [
        (
            "Description",
            details.description.lines().map(str::to_owned).collect(),
        ),
        (
            "Acceptance criteria",
            details
                .acceptance_criteria
                .iter()
                .map(|criterion| format!("- {criterion}"))
                .collect(),
        ),
        ("Children", details.children.iter().map(line).collect()),
        ("History", details.comments.iter().map(entry).collect()),
    ];
    for (heading, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("\n{heading}"));
        // Further lines are indented further, so that a comment cannot pass for another entry.
        lines.extend(
            items
                .iter()
                .map(|item| format!("  {}", item.replace('\n', "\n    "))),
        );
    }
    output::say(lines.join("\n"))?;
    warnings(&details.warnings);
    Ok(())
}

pub fn warnings(warnings: &[String]) {
    for warning in warnings {
        output::note(format!("[relay] warning: {warning}"));
    }
}

/// The title, and what holds the task up.
fn headline(row: &TaskRow) -> String {
    let title = one_line(&row.title, 80);
    match &row.cause {
        Some(cause) => format!("{title} ({})", one_line(cause, 120)),
        None if row.waits_for.is_empty() || row.status.has_ended() => title,
        None => format!("{title} (waits for {})", name_some(&row.waits_for)),
    }
}

fn entry(comment: &Comment) -> String {
    let moved = comment
        .status
        .map_or_default(|status| format!(" moved it to {status}"));
    let text = comment
        .text
        .as_ref()
        .map_or_default(|text| format!(": {text}"));
    format!("{}  {}{moved}{text}", moment(comment.at), comment.by)
}

fn moment(time: Time) -> String {
    humantime::format_rfc3339_seconds(time.0).to_string()
}
