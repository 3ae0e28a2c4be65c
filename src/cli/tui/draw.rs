//! One frame. Only the rows that are in sight are laid out.

use std::path::Path;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Borders};

use super::app::App;
use super::fit;
use super::page::Topic;
use super::section::{Section, WHEN_EMPTY};
use crate::store::AskKind;
use crate::text::one_line;

/// The lines that a section needs for its title and its heading.
const HEADER_LINES: usize = 2;
const MAX_FOOTER_LINES: usize = 4;

pub fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let message = message(app).map_or_default(|text| fit::visible(&text));
    let lines = fit::wrap(&message, frame.area().width.into());
    let lines = &lines[lines.len().saturating_sub(MAX_FOOTER_LINES)..];
    let heights = [
        Constraint::Fill(1),
        Constraint::Length(screen_rows(lines.len())),
        Constraint::Length(1),
    ];
    let [body, above_keys, bottom] = frame.area().layout(&Layout::vertical(heights));
    app.page_rows = usize::from(body.height.max(1)).cast_signed();
    if let Some((_, page)) = &mut app.open {
        let text: Text<'_> = page.show(body.width.into(), body.height.into()).collect();
        frame.render_widget(text, body);
    } else {
        draw_sections(frame, app, body);
    }
    let message: Text<'_> = lines.iter().map(|line| &message[line.clone()]).collect();
    frame.render_widget(message.yellow(), above_keys);
    frame.render_widget(key_hints(app), bottom);
}

fn screen_rows(count: usize) -> u16 {
    count.try_into().unwrap_or(u16::MAX)
}

fn draw_sections(frame: &mut Frame<'_>, app: &App, mut area: Rect) {
    let snapshot = &app.watcher.snapshot;
    let mut sections = Section::all(snapshot);
    if sections.is_empty() {
        return frame.render_widget(Text::raw(WHEN_EMPTY), area);
    }
    let available = usize::from(area.height);
    if available < sections.len() * (HEADER_LINES + 1) {
        sections = vec![app.section];
    }
    let wanted: Vec<_> = sections
        .iter()
        .map(|section| HEADER_LINES + section.len(snapshot))
        .collect();
    let fits_with_gaps = wanted.iter().sum::<usize>() + wanted.len() - 1 <= available;
    for (section, height) in sections.into_iter().zip(fit::share(&wanted, available)) {
        let height = screen_rows(height);
        draw_section(frame, app, section, Rect { height, ..area });
        area.y += height;
        if fits_with_gaps {
            area.y += 1;
        }
    }
}

/// Draws as many rows as fit, with the selected one in their middle.
fn draw_section(frame: &mut Frame<'_>, app: &App, section: Section, area: Rect) {
    let snapshot = &app.watcher.snapshot;
    let count = section.len(snapshot);
    let shown = usize::from(area.height).saturating_sub(HEADER_LINES);
    let selected = (section == app.section).then_some(app.row);
    let top = selected
        .unwrap_or(0)
        .saturating_sub(shown / 2)
        .min(count - shown);
    let mut lines = section.lines(snapshot, top..top + shown, area.width.into());
    if let Some(line) = selected.and_then(|row| lines.get_mut(1 + row - top)) {
        line.style = Style::new().reversed();
    }
    let mut block = Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(format!("{} ", section.title(snapshot)).bold().not_dim());
    if shown < count {
        block = block.title(Line::from(format!(" {}-{}", top + 1, top + shown)).right_aligned());
    }
    frame.render_widget(Text::from(lines), block.inner(area));
    frame.render_widget(block, area);
}

/// The notice or the prompt above the keys.
fn message(app: &App) -> Option<String> {
    if let Some(run) = &app.to_cancel {
        return Some(format!("Cancel {run}?"));
    }
    if let Some(notice) = &app.notice {
        return Some(notice.clone());
    }
    let (topic, _) = app.open.as_ref()?;
    let Topic::Ask {
        ask,
        replies,
        typed,
    } = topic
    else {
        return None;
    };
    if !app
        .watcher
        .snapshot
        .asks
        .iter()
        .any(|open| open.id == ask.id)
    {
        return Some("It is no longer waiting.".into());
    }
    match &ask.subject {
        AskKind::Question { questions, .. } => Some(format!(
            "Answer {} of {}: {typed}█",
            replies.len() + 1,
            questions.len()
        )),
        AskKind::Permission { .. } => None,
    }
}

/// The bottom line: the keys that do something now, and the project's name.
fn key_hints(app: &mut App) -> Line<'static> {
    let is_typing = app.typed().is_some();
    let can_cancel = app.live_run().is_some();
    let snapshot = &app.watcher.snapshot;
    // Whether a key is offered, its name, and what it does.
    let keys = match &app.open {
        _ if app.to_cancel.is_some() => vec![(true, "y", "yes"), (true, "n", "no")],
        Some((topic, page)) => {
            let is_permission = matches!(topic, Topic::Ask { .. }) && !is_typing;
            let is_unread = is_permission && page.shown_whole_at.is_none();
            vec![
                (page.has_more_below(), "↓", "more"),
                (is_unread && !page.has_more_below(), "↑", "skipped lines"),
                (is_permission && !is_unread, "y", "allow"),
                (is_permission, "n", "deny"),
                (is_typing, "enter", "send"),
                (is_typing, "ctrl+d", "decline"),
                (can_cancel, "c", "cancel"),
                (true, "esc", "back"),
            ]
        }
        None => {
            let has_rows = app.section.len(snapshot) > 0;
            vec![
                (true, "q", "quit"),
                (!snapshot.asks.is_empty(), "a", "answer"),
                (can_cancel, "c", "cancel"),
                (has_rows && app.section != Section::Usage, "enter", "open"),
                (has_rows, "↑↓ tab", "move"),
            ]
        }
    };
    let project = Path::new(&snapshot.project)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    keys.into_iter()
        .filter(|(is_offered, ..)| *is_offered)
        .flat_map(|(_, key, action)| [key.bold(), format!(" {action}  ").dim()])
        .chain([format!("· {}", one_line(&project, 40)).dim()])
        .collect()
}
