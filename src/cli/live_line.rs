//! One line on the terminal that is redrawn in place. Nothing is drawn anywhere else.

use std::io::{self, IsTerminal, Write};

use crate::os::environment;

/// A line of progress on stderr, which is cleared when this is dropped.
pub struct LiveLine {
    is_wanted: bool,
    drawn: Option<String>,
}

impl LiveLine {
    pub fn new() -> Self {
        let can_redraw = environment::text("TERM").is_some_and(|kind| kind != "dumb");
        Self {
            is_wanted: can_redraw && io::stderr().is_terminal(),
            drawn: None,
        }
    }

    /// `text` is printable and has no line break.
    pub fn show(&mut self, text: String) {
        if self.is_wanted && self.drawn.as_ref() != Some(&text) {
            // With wrapping off, the terminal cuts the line to its own width.
            let _ = write!(io::stderr(), "\r\x1b[K\x1b[?7l{text}\x1b[?7h\r");
            self.drawn = Some(text);
        }
    }

    pub fn clear(&mut self) {
        if self.drawn.take().is_some() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for LiveLine {
    fn drop(&mut self) {
        self.clear();
    }
}
