//! Finding the body of a private key in PEM form, however its lines are prefixed, quoted or joined.

use std::ops::Range;

/// In bytes: more than a key of 16,384 bits takes, with a path before each line.
const LONGEST_KEY: usize = 32_000;
/// Base64 of this length is part of the key even if the key's end is not shown.
const LONG_LINE: usize = 40;
/// A key may have this many lines that are no part of its body, such as `DEK-Info`.
const MAX_OTHER_LINES: usize = 4;

/// The lines of the key whose header has the words `PRIVATE KEY` from `start` to `end`.
pub fn find_body(text: &str, start: usize, end: usize) -> Vec<Range<usize>> {
    let before =
        &text[text.ceil_char_boundary(start.saturating_sub("BEGIN ENCRYPTED ".len()))..start];
    let Some(after_header) = ["-----", " BLOCK-----"]
        .iter()
        .find_map(|ending| text[end..].strip_prefix(ending))
    else {
        return Vec::new();
    };
    if !before.contains("BEGIN ") {
        return Vec::new();
    }
    let body_start = text.len() - after_header.len();
    let nearby = &after_header[..after_header.floor_char_boundary(LONGEST_KEY)];
    let body = nearby.split("-----").next().unwrap_or_default();
    let mut is_whole = nearby[body.len()..]
        .trim_start_matches('-')
        .starts_with("END ");

    let mut found = Vec::new();
    let mut other_lines = 0;
    let mut lines = body
        .split('\n')
        .flat_map(|line| line.split("\\n"))
        .peekable();
    while let Some(line) = lines.next() {
        let line_start = body_start + (line.as_ptr().addr() - body.as_ptr().addr());
        let runs = base64_runs(line, lines.peek().is_none());
        found.extend(
            runs.iter()
                .map(|run| line_start + run.start..line_start + run.end),
        );
        // Before `-----END` there may be a path, but no words.
        let is_prefix = lines.peek().is_none() && !line.trim().contains(' ');
        if runs.is_empty() && line.contains(char::is_alphabetic) && !is_prefix && !is_header(line) {
            is_whole = false;
            other_lines += 1;
        }
        if other_lines > MAX_OTHER_LINES {
            break;
        }
    }
    // Code that only names the header has short words after it too.
    found.retain(|run| is_whole || run.len() >= LONG_LINE);
    found.retain(|run| !is_crossed_out(&text[run.clone()]));
    found
}

/// Whether a line of a key has been replaced with `XXXX`, as in a manual.
fn is_crossed_out(line: &str) -> bool {
    let letters = line.trim_end_matches('=');
    letters.len() >= 4 && letters.bytes().all(|byte| matches!(byte, b'X' | b'x'))
}

fn is_header(line: &str) -> bool {
    ["Proc-Type:", "DEK-Info:", "Comment:", "Version:"]
        .iter()
        .any(|name| line.contains(name))
}

/// The parts of a line that may belong to a key. The last line is what stands before `-----END`.
fn base64_runs(line: &str, is_last: bool) -> Vec<Range<usize>> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=_-".contains(c);
    let content = line.trim_end_matches(|c: char| c.is_whitespace() || "\"'`,;\\".contains(c));
    let content = content
        .strip_suffix("\\r")
        .or(content.strip_suffix("\" +"))
        .unwrap_or(content);
    let range_of = |run: &str| {
        let start = run.as_ptr().addr() - line.as_ptr().addr();
        start..start + run.len()
    };
    let mut runs: Vec<_> = content.split(|c| !is_base64(c)).map(range_of).collect();
    let last = runs
        .pop()
        .filter(|run| line[run.clone()].contains(|c: char| c.is_ascii_alphabetic()));
    // A long run that a colon follows is a path, as `grep` prints it.
    runs.retain(|run| run.len() >= LONG_LINE && !line[run.end..].starts_with([':', '.']));
    let stands_alone = |run: &Range<usize>| {
        let before = line[..run.start].trim_end_matches([' ', '"', '\'']);
        before.ends_with(':') || !before.contains(char::is_alphabetic)
    };
    let follows_others = !runs.is_empty();
    runs.extend(
        last.filter(|run| {
            run.len() >= LONG_LINE || follows_others || stands_alone(run) && !is_last
        }),
    );
    runs
}
