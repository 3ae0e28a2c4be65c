//! The parts of the main conversation that Claude Code copies into a subagent's.
//!
//! In auto mode, Claude Code (2.1.358) gives a subagent each message that the user has written,
//! when it starts and when it is continued. The wording of these copies varies, but they are the
//! only reminders with an id.

use std::borrow::Cow;

const OPENING: &str = "<system-reminder id=\"";

/// The text without the copies in it.
pub fn without_copies(text: &str) -> Cow<'_, str> {
    let mut kept = String::new();
    let mut done_up_to = 0;
    for start in memchr::memmem::find_iter(text.as_bytes(), OPENING) {
        let is_at_line_start = start == 0 || text[..start].ends_with('\n');
        if is_at_line_start
            && start >= done_up_to
            && let Some(end) = end_of_copy(text, start)
        {
            kept += &text[done_up_to..start];
            done_up_to = end;
        }
    }
    if done_up_to == 0 {
        text.into()
    } else {
        (kept + &text[done_up_to..]).into()
    }
}

/// Where the copy at `start` ends, if it is one. A copy that is not closed takes the rest.
fn end_of_copy(text: &str, start: usize) -> Option<usize> {
    let rest = &text[start + OPENING.len()..];
    let id = &rest[..rest.find(|c: char| !c.is_ascii_hexdigit())?];
    if id.len() < 8 || !rest[id.len()..].starts_with("\">") {
        return None;
    }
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
        let copy = "<system-reminder id=\"0123abcd\">\nSaid:\n  private\n\
                    </system-reminder id=\"0123abcd\">\n";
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
