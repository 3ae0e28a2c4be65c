//! Printing. Stdout is the answer, stderr the commentary, and no terminal gets raw control
//! characters.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::printable;
pub use crate::types::figures::{cost, count, duration};

/// Prints relay's own words, which may quote other people's.
pub fn say(text: impl Display) -> Result<()> {
    write_line(&printable(&text.to_string()))
}

/// Prints a model's answer. A pipe or a file gets it unchanged, but for a line feed at its end if
/// it has none.
pub fn answer(text: &str) -> Result<()> {
    let text = if io::stdout().is_terminal() {
        printable(text)
    } else {
        text.to_owned()
    };
    write_line(text.strip_suffix('\n').unwrap_or(&text))
}

/// Whether stdout and stderr go to the same file, pipe or terminal.
pub fn has_one_reader() -> bool {
    let stats = [
        rustix::fs::fstat(io::stdout()),
        rustix::fs::fstat(io::stderr()),
    ];
    let [stdout, stderr] = stats.map(|stat| stat.ok().map(|stat| (stat.st_dev, stat.st_ino)));
    stdout == stderr
}

/// Whether stdout goes to a file of its own.
pub fn is_saved_to_file() -> bool {
    let is_file =
        |stat: rustix::fs::Stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file();
    rustix::fs::fstat(io::stdout()).is_ok_and(is_file) && !has_one_reader()
}

pub fn json(value: &impl Serialize) -> Result<()> {
    // JSON escapes the other control characters by itself.
    let escape = |c: char| {
        if c.is_control() {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    let text = serde_json::to_string(value)?;
    write_line(&if text.contains(char::is_control) {
        text.chars().map(escape).collect()
    } else {
        text
    })
}

/// The error of a write to stdout after its reader has gone.
#[derive(Debug)]
pub struct Closed;

impl Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stdout is closed")
    }
}

fn write_line(line: &str) -> Result<()> {
    io::stdout()
        .write_all(format!("{line}\n").as_bytes())
        .map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => anyhow::Error::msg(Closed),
            _ => anyhow::Error::new(error).context("cannot write to stdout"),
        })
}

/// Prints a line on stderr. If that cannot be written, there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// The width of the terminal that stdout goes to, if it goes to one.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

/// Prints rows in aligned columns under a heading.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    const GAP: usize = 2;
    let rows: Vec<_> = [heading.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0) + GAP);
    // A row that wraps is harder to read than one that is cut, unless the cut would reach the other
    // columns.
    let before_last: usize = widths.iter().rev().skip(1).sum();
    let max_width = terminal_width()
        .filter(|width| *width > before_last)
        .unwrap_or(usize::MAX);
    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += cell;
            line += &" ".repeat(width - cell.width());
        }
        lines.push(cut(line.trim_end(), max_width).to_owned());
    }
    say(lines.join("\n"))
}

/// As much of a line as fits in `max_width` columns.
fn cut(line: &str, max_width: usize) -> &str {
    let mut used = 0;
    for (at, character) in line.char_indices() {
        used += character.width().unwrap_or(0);
        if used > max_width {
            return &line[..at];
        }
    }
    line
}
