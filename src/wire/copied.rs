//! The parts of the main conversation that Claude Code copies into a subagent's.
//!
//! In auto mode, Claude Code (2.1.358) gives a subagent each message that the user has written, when it starts and when
//! it is continued. They are the only reminders with an id. Their wording varies, so they are told by that.

use std::borrow::Cow;

const OPENING: &str = "<system-reminder id=\"";

/// The text without them.
pub fn without_copies(text: &str) -> Cow<'_, str> {
    let mut kept = String::new();
    let mut copied = 0;
    for start in memchr::memmem::find_iter(text.as_bytes(), OPENING) {
        let is_at_line_start = start == 0 || text[..start].ends_with('\n');
        if let Some(end) = end_of_copy(text, start).filter(|_| start >= copied && is_at_line_start)
        {
            kept += &text[copied..start];
            copied = end;
        }
    }
    if copied == 0 {
        text.into()
    } else {
        (kept + &text[copied..]).into()
    }
}

/// A copy that is not closed takes the rest of the text.
fn end_of_copy(text: &str, start: usize) -> Option<usize> {
    let rest = &text[start + OPENING.len()..];
    let id = &rest[..rest.find(|c: char| !c.is_ascii_hexdigit())?];
    rest[id.len()..]
        .strip_prefix("\">")
        .filter(|_| id.len() >= 8)?;
    let after = rest
        .split_once(&format!("</system-reminder id=\"{id}\">"))
        .map_or("", |(_, after)| after);
    Some(text.len() - after.trim_start_matches('\n').len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_left_out_wherever_it_stands() {
        let copy = "<system-reminder id=\"0123abcd\">\nSaid:\n  private\n</system-reminder id=\"0123abcd\">\n";
        let quoted = format!("12\t{copy}");
        for (text, kept) in [
            (copy.to_owned(), ""),
            (format!("{copy}{copy}The task."), "The task."),
            (format!("A result.\n{copy}More."), "A result.\nMore."),
            (copy[..40].to_owned(), ""),
            (quoted.clone(), &quoted),
            (
                "<system-reminder>\nA rule.\n</system-reminder>".into(),
                "<system-reminder>\nA rule.\n</system-reminder>",
            ),
        ] {
            assert_eq!(without_copies(&text), kept);
        }
    }
}
