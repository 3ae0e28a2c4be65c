//! The terminal, from taking it over to giving it back.

use std::{env, io, panic, thread};

use anyhow::{Context, Result};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{MissedTickBehavior, interval};

use super::app::App;
use super::draw::draw;
use super::watcher::{CHECK_INTERVAL, Watcher};
use crate::os::process;

/// Runs until the person quits, or a signal comes.
pub async fn show(watcher: Watcher) -> Result<()> {
    let stop = process::stop_signal()?;
    let report = panic::take_hook();
    // Before the report, which would be lost with the alternate screen.
    panic::set_hook(Box::new(move |panic| {
        restore_terminal();
        report(panic);
    }));
    terminal::enable_raw_mode()
        .context("cannot take over the terminal; `--once` prints the dashboard as text")?;
    let outcome = tokio::select! {
        outcome = run(App::new(watcher)) => outcome,
        _ = stop => Ok(()),
    };
    restore_terminal();
    outcome
}

async fn run(mut app: App) -> Result<()> {
    // So that pasted text is never taken for keys.
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
    let mut terminal = Terminal::new(CrosstermBackend::new(io::stdout()))?;
    let is_colourless = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let mut events = events();
    let mut checks = interval(CHECK_INTERVAL);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        terminal.draw(|frame| {
            draw(frame, &mut app);
            // crossterm 0.29 heeds the variable by writing a reset for each colour, which would
            // undo the selection too.
            if is_colourless {
                for cell in &mut frame.buffer_mut().content {
                    cell.fg = Color::Reset;
                }
            }
        })?;
        let event = loop {
            tokio::select! {
                event = events.recv() => break Some(event.context("cannot read the keyboard")?),
                _ = checks.tick() => if app.refresh()? { break None },
            }
        };
        match event {
            Some(Event::Key(key)) => {
                if app.press(key).is_break() {
                    return Ok(());
                }
            }
            Some(Event::Paste(text)) if let Some(typed) = app.typed() => typed.push_str(&text),
            _ => {}
        }
    }
}

/// The terminal's events. They are read by a thread of their own, since crossterm 0.29 never
/// returns from reading a terminal that has hung up.
fn events() -> UnboundedReceiver<Event> {
    let (sender, receiver) = mpsc::unbounded_channel();
    thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});
    receiver
}

/// Errors are ignored, since the terminal may be gone.
fn restore_terminal() {
    let _ = execute!(
        io::stdout(),
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = terminal::disable_raw_mode();
}
