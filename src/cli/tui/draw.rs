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

/// A section's title and its heading.
const TRIM: usize = 2;
const MAX_FOOTER_LINES: usize = 4;

pub fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let message = message(app)
        .map(|text| fit::visible(&text))
        .unwrap_or_default();
    let lines = fit::wrap(&message, frame.area().width.into());
    let lines = &lines[lines.len().saturating_sub(MAX_FOOTER_LINES)..];
    let heights = [
        Constraint::Fill(1),
        Constraint::Length(lines.len() as u16),
        Constraint::Length(1),
    ];
    let [body, above_keys, bottom] = frame.area().layout(&Layout::vertical(heights));
    app.stride = body.height.max(1) as isize;
    match &mut app.open {
        Some((_, page)) => frame.render_widget(
            Text::from_iter(page.show(body.width.into(), body.height.into())),
            body,
        ),
        None => sections(frame, app, body),
    }
    frame.render_widget(
        Text::from_iter(lines.iter().map(|line| &message[line.clone()])).yellow(),
        above_keys,
    );
    frame.render_widget(keys(app), bottom);
}

fn sections(frame: &mut Frame<'_>, app: &App, mut area: Rect) {
    let snapshot = &app.watcher.snapshot;
    let mut sections = Section::all(snapshot);
    if sections.is_empty() {
        return frame.render_widget(Text::raw(WHEN_EMPTY), area);
    }
    if usize::from(area.height) < sections.len() * (TRIM + 1) {
        sections = vec![app.section];
    }
    let wants: Vec<_> = sections.iter().map(|it| TRIM + it.len(snapshot)).collect();
    let gap =
        u16::from(wants.iter().map(|want| want + 1).sum::<usize>() <= usize::from(area.height) + 1);
    for (section, height) in sections
        .into_iter()
        .zip(fit::share(&wants, area.height.into()))
    {
        let (count, room) = (section.len(snapshot), height.saturating_sub(TRIM));
        let selected = (section == app.section).then_some(app.row);
        let top = selected
            .unwrap_or(0)
            .saturating_sub(room / 2)
            .min(count - room);
        let mut lines = section.lines(snapshot, top..top + room, area.width.into());
        if let Some(line) = selected.and_then(|row| lines.get_mut(1 + row - top)) {
            line.style = Style::new().reversed();
        }
        let mut block = Block::new()
            .borders(Borders::TOP)
            .border_style(Style::new().dim());
        block = block.title(format!("{} ", section.title(snapshot)).bold().not_dim());
        if room < count {
            block = block.title(Line::from(format!(" {}-{}", top + 1, top + room)).right_aligned());
        }
        let own = Rect {
            height: height as u16,
            ..area
        };
        frame.render_widget(Text::from(lines), block.inner(own));
        frame.render_widget(block, own);
        area.y += own.height + gap;
    }
}

/// What is said or asked above the keys.
fn message(app: &App) -> Option<String> {
    if let Some(run) = &app.to_cancel {
        return Some(format!("Cancel {run}?"));
    }
    app.notice.clone().or_else(|| {
        let (
            Topic::Ask {
                ask,
                replies,
                typed,
            },
            _,
        ) = app.open.as_ref()?
        else {
            return None;
        };
        match &ask.subject {
            _ if app.watcher.snapshot.asks.iter().all(|it| it.id != ask.id) => {
                Some("It is no longer waiting.".into())
            }
            AskKind::Question { questions, .. } => Some(format!(
                "Answer {} of {}: {typed}█",
                replies.len() + 1,
                questions.len()
            )),
            AskKind::Permission { .. } => None,
        }
    })
}

/// Those that do something now.
fn keys(app: &mut App) -> Line<'static> {
    let (is_typing, can_cancel) = (app.typed().is_some(), app.run_at_hand().is_some());
    let snapshot = &app.watcher.snapshot;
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
    let spans = keys
        .into_iter()
        .filter(|key| key.0)
        .flat_map(|(_, key, what)| [key.bold(), format!(" {what}  ").dim()]);
    spans
        .chain([format!("· {}", one_line(&project, 40)).dim()])
        .collect()
}
