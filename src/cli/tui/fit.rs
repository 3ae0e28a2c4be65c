//! Fitting text into the room that there is.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::text::printable;

const GAP: usize = 2;
/// A column is given up before another is cut to less than this.
const LEGIBLE: usize = 16;

/// Cuts the largest wants down to one size, so that together they fit in `room`.
pub fn share(wants: &[usize], mut room: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..wants.len());
    order.sort_by_key(|&at| wants[at]);
    let mut shares = vec![0; wants.len()];
    for (served, at) in order.into_iter().enumerate() {
        shares[at] = wants[at].min(room / (wants.len() - served));
        room -= shares[at];
    }
    shares
}

/// Aligns the rows, of which the first is the heading. Leaves out the columns that are empty, and
/// as many of `spare` as `room` calls for.
pub fn table(rows: Vec<Vec<Span<'static>>>, spare: &[usize], room: usize) -> Vec<Line<'static>> {
    let widest = |at: usize| {
        rows[1..]
            .iter()
            .map(|row| row[at].width())
            .max()
            .filter(|width| *width > 0)
    };
    let want = |(at, name): (usize, &Span<'_>)| {
        widest(at).map_or(0, |width| width.max(name.width()) + GAP)
    };
    let (mut wants, room): (Vec<_>, _) = (
        rows[0].iter().enumerate().map(want).collect(),
        room.saturating_add(GAP),
    );
    for &at in spare {
        if wants
            .iter()
            .map(|want| *want.min(&(LEGIBLE + GAP)))
            .sum::<usize>()
            > room
        {
            wants[at] = 0;
        }
    }
    let widths = share(&wants, room);
    let cell = |(cell, width): (Span<'static>, &usize)| {
        let text = cut(&cell.content, width.checked_sub(GAP)?);
        let padding = Span::raw(" ".repeat(width.saturating_sub(text.width())));
        Some([cell.content(text), padding])
    };
    rows.into_iter()
        .map(|row| {
            row.into_iter()
                .zip(&widths)
                .filter_map(cell)
                .flatten()
                .collect()
        })
        .collect()
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let kept = wrap(text, width.saturating_sub(1)).swap_remove(0);
    format!("{}…", if width > 2 { &text[kept] } else { "" })
}

/// The text with a visible stand-in for all that would take no room on the screen.
pub fn visible(text: &str) -> String {
    let line = |line: &str| {
        let line = Span::raw(line);
        graphemes(&line)
            .map(|it| if it.width() == 0 { "\u{fffd}" } else { it })
            .collect::<String>()
    };
    printable(text)
        .replace('\t', "    ")
        .split('\n')
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Where each line of a [`visible`] text is, at this width. Unlike wrapping at words, it drops no
/// character.
pub fn wrap(text: &str, width: usize) -> Vec<Range<usize>> {
    let (mut lines, mut end) = (Vec::new(), 0);
    for line in text.split('\n') {
        let (mut start, mut used) = (end, 0);
        for grapheme in graphemes(&Span::raw(line)) {
            if used + grapheme.width() > width && used > 0 {
                lines.push(start..end);
                (start, used) = (end, 0);
            }
            (end, used) = (end + grapheme.len(), used + grapheme.width());
        }
        lines.push(start..end);
        end += 1;
    }
    lines
}

fn graphemes<'a>(span: &'a Span<'_>) -> impl Iterator<Item = &'a str> {
    span.styled_graphemes(Style::new()).map(|it| it.symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_wants_give_way() {
        assert_eq!(share(&[3, 100, 0, 20], 24), [3, 11, 0, 10]);
        assert_eq!(share(&[3, 4], usize::MAX), [3, 4]);
    }

    #[test]
    fn wrapping_keeps_each_character_whole_and_in_sight() {
        let text = visible("a 你好👩‍🔬\n\n\x1b\u{202e}b");
        let lines: Vec<_> = wrap(&text, 3).into_iter().map(|line| &text[line]).collect();

        assert_eq!(lines, ["a ", "你", "好", "👩‍🔬", "", "␛\u{fffd}b"]);
        assert_eq!(
            [6, 4, 2].map(|width| cut("你好吗", width)),
            ["你好吗", "你…", "…"]
        );
    }
}
