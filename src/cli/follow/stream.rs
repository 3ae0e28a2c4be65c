//! A worker's text on the screen, as it is written.

use std::io::{self, Write};

use crate::text::printable;

/// The text that a worker has written so far.
#[derive(Default)]
pub struct Stream {
    /// All of it but the white space, which a CLI may join differently in its answer.
    shown: String,
    /// A `\r` that ended the last piece, and may be half of a line break.
    held: &'static str,
    is_mid_line: bool,
}

impl Stream {
    pub fn show(&mut self, piece: &str) {
        let text = self.take(piece);
        let mut stdout = io::stdout();
        // Only a terminal that has gone refuses it, and its hang-up ends the shell.
        let _ = stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush());
    }

    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.show("\n");
        }
    }

    pub fn is_mid_line(&self) -> bool {
        self.is_mid_line
    }

    pub fn has_shown(&self, answer: &str) -> bool {
        self.shown
            .contains(&answer.split_whitespace().collect::<String>())
    }

    /// What can be printed now.
    fn take(&mut self, piece: &str) -> String {
        self.shown.extend(piece.split_whitespace());
        let text = format!("{}{piece}", self.held);
        self.held = if text.ends_with('\r') { "\r" } else { "" };
        let text = printable(&text[..text.len() - self.held.len()]);
        self.is_mid_line = text
            .chars()
            .next_back()
            .map_or(self.is_mid_line, |last| last != '\n');
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_out_as_their_whole_would() {
        let mut stream = Stream::default();
        let pieces = ["一\r", "", "\ntwo\x1b", "[2J\r", "three\r", "\n"];
        assert_eq!(
            pieces.map(|piece| stream.take(piece)).concat(),
            printable(&pieces.concat())
        );
        assert!(!stream.is_mid_line());
        assert!(stream.has_shown("一\ntwo"));
        assert!(!stream.has_shown("four"));
    }
}
