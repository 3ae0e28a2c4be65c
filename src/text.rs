//! Making other people's text safe to show or send.

use std::fmt;

use sha2::{Digest, Sha256};

/// Replaces the control characters that a terminal would act on with their visible symbols.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut from = 0;
    for (at, control) in text
        .char_indices()
        .filter(|(_, c)| c.is_control() && !matches!(c, '\n' | '\t'))
    {
        shown += &text[from..at];
        from = at + control.len_utf8();
        shown.extend(match control {
            '\r' if text[from..].starts_with('\n') => None,
            '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(control)),
            _ => Some('\u{fffd}'),
        });
    }
    shown + &text[from..]
}

/// A text made printable, put on one line, and cut to `max_chars`.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut chars = text
        .split_whitespace()
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    printable(&line)
}

/// A text cut to about `max_bytes`, and the number of characters that are lost.
///
/// Its two ends are kept, since they say the most.
pub fn without_middle(text: &str, max_bytes: usize) -> (String, usize) {
    if text.len() <= max_bytes {
        return (text.to_owned(), 0);
    }
    let (head, rest) = text.split_at(text.floor_char_boundary(max_bytes / 2));
    let (middle, tail) = rest.split_at(rest.ceil_char_boundary(rest.len() - max_bytes / 2));
    let lost = middle.chars().count();
    (
        format!("{head}\n[{lost} characters are left out]\n{tail}"),
        lost,
    )
}

/// The word that stands for an enum's variant in JSON, in the store and on the screen.
pub fn variant_name(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|word| word.as_str().map(str::to_owned))
        .unwrap_or_default()
}

/// Eight hex digits that stand for a text.
pub fn digest(text: &str) -> String {
    hex(&Sha256::digest(text)[..4])
}

/// Two digits for each byte, in lower case.
pub(crate) fn hex(bytes: &[u8]) -> String {
    let digits = fmt::from_fn(|f| bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")));
    digits.to_string()
}

/// JSON that fits in an HTTP header.
pub fn ascii_json(value: &impl serde::Serialize) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    serde_json::to_string(value)
        .unwrap_or_default()
        .encode_utf16()
        .map(escape)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_visible() {
        assert_eq!(
            printable("a\x1b[2Jb\r\n\t中\u{9b}\r"),
            "a␛[2Jb\n\t中\u{fffd}␍"
        );
    }

    #[test]
    fn a_long_text_is_cut_between_characters() {
        assert_eq!(one_line(" 你好\n  世界 ", 4), "你好 世…");
        assert_eq!(one_line("a\nb", 3), "a b");
    }
}
