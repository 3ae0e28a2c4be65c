//! Telling which file each line of a command's output comes from.

/// What a diff's lines begin with, after its first.
const DIFF_LINES: [&str; 14] = [
    " ",
    "+",
    "-",
    "@@",
    "\\",
    "index ",
    "new ",
    "old ",
    "deleted ",
    "rename ",
    "copy ",
    "similarity ",
    "dissimilarity ",
    "Binary ",
];
/// In bytes: how far into a line a path may reach.
const LONGEST_PATH: usize = 400;

/// A line of output.
pub struct Line<'a> {
    /// As it was printed, with its end.
    pub printed: &'a str,
    /// Without its end, and without the number that the Read tool puts before it.
    pub text: &'a str,
    /// The old and the new name of the file, in a diff of git's.
    pub diff_of: Option<[&'a str; 2]>,
}

/// The lines of a command's output, each with the diff that it is in.
pub fn lines(output: &str) -> impl Iterator<Item = Line<'_>> {
    let mut diff_of = None;
    output.split_inclusive('\n').map(move |printed| {
        let text = without_number(printed.trim_end_matches(['\n', '\r']));
        if let Some(names) = text
            .strip_prefix("diff --git ")
            .or_else(|| text.strip_prefix("diff --cc "))
        {
            diff_of = names_in_diff(names);
        } else if diff_of.is_some()
            && !text.is_empty()
            && !DIFF_LINES.iter().any(|start| text.starts_with(start))
        {
            diff_of = None;
        }
        Line {
            printed,
            text,
            diff_of,
        }
    })
}

fn without_number(line: &str) -> &str {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix('\t')
        .filter(|_| rest.len() < line.len())
        .unwrap_or(line)
}

/// `None` for names that git has escaped.
fn names_in_diff(names: &str) -> Option<[&str; 2]> {
    let middle = names.find(" b/").or_else(|| names.rfind(' '));
    let pair = middle.map_or([names; 2], |middle| {
        [&names[..middle], &names[middle + 1..]]
    });
    let has_prefixes = pair[0] != pair[1] && pair.iter().all(|name| name.get(1..2) == Some("/"));
    (!names.contains('\\')).then(|| pair.map(|name| if has_prefixes { &name[2..] } else { name }))
}

impl<'a> Line<'a> {
    /// The file's own text, for a line of a diff that has any.
    pub fn changed_text(&self) -> Option<&'a str> {
        let is_header = self.text.starts_with("+++ ") || self.text.starts_with("--- ");
        self.text
            .strip_prefix(['+', '-', ' '])
            .filter(|_| self.diff_of.is_some() && !is_header)
    }

    /// The path in `path:text`, as `grep` prints it, and the text.
    pub fn named_first(&self) -> Option<(&'a str, &'a str)> {
        let colon =
            memchr::memchr(b':', self.text.as_bytes()).filter(|colon| *colon < LONGEST_PATH)?;
        Some((&self.text[..colon], &self.text[colon + 1..]))
    }

    /// The same for `revision:path:text`, as `git grep` prints it.
    pub fn named_second(&self) -> Option<(&'a str, &'a str)> {
        let (revision, rest) = self.named_first()?;
        rest.split_once(':')
            .filter(|(path, _)| !revision.contains(' ') && !path.starts_with(' '))
    }

    /// Each start of the line that may be a path, the longest first. Around a match, `grep` prints
    /// `path-text`.
    pub fn possible_paths(&self) -> impl Iterator<Item = &'a str> {
        let text = self.named_first().map_or(self.text, |(path, _)| path);
        let text = &text[..text.floor_char_boundary(LONGEST_PATH)];
        let shorter = text.rmatch_indices('-').map(|(at, _)| &text[..at]);
        [text]
            .into_iter()
            .chain(shorter)
            .filter(|path| !path.is_empty() && !path.starts_with([' ', '\t']))
    }
}
