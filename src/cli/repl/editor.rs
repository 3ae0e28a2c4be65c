//! The line editor.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use reedline::{
    EditCommand, EditMode, Emacs, FileBackedHistory, Highlighter, History, HistoryItem, KeyCode,
    KeyModifiers, Prompt, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent,
    ReedlineRawEvent, Signal, StyledText, default_emacs_keybindings,
};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use super::history::CAPACITY;
use crate::error::UserError;
use crate::os::environment;
use crate::text::printable;

/// What the person has entered at the prompt.
pub enum Entry {
    Task(String),
    /// What has been typed so far stays in the editor.
    NextBackend,
    Exit,
}

/// The prompt, with its history and its keys.
pub struct Editor(Reedline);

impl Editor {
    pub fn new(earlier: impl Iterator<Item = HistoryItem>) -> Result<Self> {
        let mut history = FileBackedHistory::new(CAPACITY)?;
        for entry in earlier {
            history.save(entry)?;
        }
        let mut keys = default_emacs_keybindings();
        keys.add_binding(
            KeyModifiers::CONTROL,
            KeyCode::Char('b'),
            ReedlineEvent::ExecuteHostCommand(String::new()),
        );
        let editor = Reedline::create()
            .with_history(Box::new(history))
            .with_edit_mode(Box::new(Keys(Emacs::new(keys))))
            .with_highlighter(Box::new(Plain))
            .with_ansi_colors(environment::text("NO_COLOR").is_none())
            .use_bracketed_paste(true);
        Ok(Self(editor))
    }

    /// Reads on a thread of its own, so that a signal is heard meanwhile.
    pub async fn read(mut self, backend: &str) -> Result<(Self, Entry)> {
        let label = Label(printable(backend));
        let (signal, editor) =
            tokio::task::spawn_blocking(move || (self.0.read_line(&label), self)).await?;
        let unfit = |error| {
            UserError::new(format!("the shell cannot use this terminal ({error})"))
                .hint("give the task as in `relay <model> \"<task>\"`")
        };
        let entry = match signal.map_err(unfit)? {
            Signal::Success(task) => Entry::Task(task),
            Signal::HostCommand(_) => Entry::NextBackend,
            _ => Entry::Exit,
        };
        Ok((editor, entry))
    }
}

/// Puts the terminal back as it was, which an editor that panics or is left in the middle of a read
/// does not.
pub struct Restore(Termios);

impl Restore {
    pub fn new() -> Result<Self> {
        Ok(Self(tcgetattr(io::stdin())?))
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
        // Bracketed paste off, cursor on, and an empty line.
        let _ = write!(io::stderr(), "\x1b[?2004l\x1b[?25h\r\x1b[K");
    }
}

/// Emacs keys. reedline (0.49) would draw a paste's escape sequences as they are.
struct Keys(Emacs);

impl EditMode for Keys {
    fn parse_event(&mut self, event: ReedlineRawEvent) -> ReedlineEvent {
        let mut event = self.0.parse_event(event);
        if let ReedlineEvent::Edit(edits) = &mut event
            && let [EditCommand::InsertString(pasted)] = &mut edits[..]
        {
            *pasted = printable(pasted);
        }
        event
    }

    fn edit_mode(&self) -> PromptEditMode {
        self.0.edit_mode()
    }
}

/// The default would draw the text in white, whatever the background.
struct Plain;

impl Highlighter for Plain {
    fn highlight(&self, line: &str, _cursor: usize) -> StyledText {
        let mut text = StyledText::new();
        #[expect(
            clippy::default_trait_access,
            reason = "the type is of a crate behind reedline"
        )]
        text.push((Default::default(), line.into()));
        text
    }
}

struct Label(String);

impl Prompt for Label {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        Cow::from(&self.0)
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "> ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "… ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!(" (search: {})> ", search.term).into()
    }
}
