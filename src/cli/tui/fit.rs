//! Fitting text into the space that there is.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::text::printable;

const GAP: usize = 2;
/// A column is given up before another is cut to less than this.
const MIN_LEGIBLE_WIDTH: usize = 16;

/// Cuts the largest of the wanted sizes down to one size, so that together they fit.
pub fn share(wanted: &[usize], mut available: usize) -> Vec<usize> {
    let mut smallest_first: Vec<_> = (0..wanted.len()).collect();
    smallest_first.sort_by_key(|&at| wanted[at]);
    let mut shares = vec![0; wanted.len()];
    for (served, at) in smallest_first.into_iter().enumerate() {
        shares[at] = wanted[at].min(available / (wanted.len() - served));
        available -= shares[at];
    }
    shares
}

/// Aligns the rows, of which the first is the heading. Leaves out the columns that are empty, and
/// as many of `spare` as `width` calls for.
pub fn table(rows: Vec<Vec<Span<'static>>>, spare: &[usize], width: usize) -> Vec<Line<'static>> {
    let widths = column_widths(&rows, spare, width);
    let padded = |(cell, width): (Span<'static>, &usize)| {
        let text = cut(&cell.content, width.checked_sub(GAP)?);
        let padding = Span::raw(" ".repeat(width.saturating_sub(text.width())));
        Some([cell.content(text), padding])
    };
    rows.into_iter()
        .map(|row| {
            row.into_iter()
                .zip(&widths)
                .filter_map(padded)
                .flatten()
                .collect()
        })
        .collect()
}

/// Each column's width with its gap, which is 0 for one that is left out.
fn column_widths(rows: &[Vec<Span<'_>>], spare: &[usize], width: usize) -> Vec<usize> {
    let wanted_by =
        |(at, name): (usize, &Span<'_>)| match rows[1..].iter().map(|row| row[at].width()).max() {
            None | Some(0) => 0,
            Some(widest) => widest.max(name.width()) + GAP,
        };
    let mut wanted: Vec<_> = rows[0].iter().enumerate().map(wanted_by).collect();
    // The last column needs no gap.
    let available = width.saturating_add(GAP);
    for &at in spare {
        let least: usize = wanted
            .iter()
            .map(|width| *width.min(&(MIN_LEGIBLE_WIDTH + GAP)))
            .sum();
        if least > available {
            wanted[at] = 0;
        }
    }
    share(&wanted, available)
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let kept = wrap(text, width.saturating_sub(1)).swap_remove(0);
    format!("{}…", if width > 2 { &text[kept] } else { "" })
}

/// The text with a visible stand-in for all that would take no space on the screen.
pub fn visible(text: &str) -> String {
    let line = |line: &str| {
        let line = Span::raw(line);
        graphemes(&line)
            .map(|grapheme| {
                if grapheme.width() == 0 {
                    "\u{fffd}"
                } else {
                    grapheme
                }
            })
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
    let mut lines = Vec::new();
    let mut end = 0;
    for line in text.split('\n') {
        let mut start = end;
        let mut used = 0;
        for grapheme in graphemes(&Span::raw(line)) {
            if used + grapheme.width() > width && used > 0 {
                lines.push(start..end);
                start = end;
                used = 0;
            }
            end += grapheme.len();
            used += grapheme.width();
        }
        lines.push(start..end);
        end += 1;
    }
    lines
}

fn graphemes<'a>(span: &'a Span<'_>) -> impl Iterator<Item = &'a str> {
    span.styled_graphemes(Style::new())
        .map(|grapheme| grapheme.symbol)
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
