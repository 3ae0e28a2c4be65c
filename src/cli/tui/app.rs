//! What each key does.

use std::mem;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::page::{Page, Topic};
use super::section::Section;
use super::snapshot::Source;
use super::watcher::Watcher;
use crate::asks;
use crate::error::UserError;
use crate::store::{Answer, AskKind};
use crate::types::RunId;

/// A key that comes sooner was typed before the action could be read.
const TIME_TO_READ: Duration = Duration::from_millis(400);

/// The dashboard's state between keys.
pub struct App {
    pub watcher: Watcher,
    pub section: Section,
    pub row: usize,
    /// How far a page key moves.
    pub page_rows: isize,
    pub open: Option<(Topic, Page)>,
    /// The run that is cancelled if the next key says so.
    pub to_cancel: Option<RunId>,
    /// The result of the last key.
    pub notice: Option<String>,
}

impl App {
    pub fn new(watcher: Watcher) -> Self {
        let section = Section::all(&watcher.snapshot)
            .first()
            .copied()
            .unwrap_or(Section::Asks);
        Self {
            watcher,
            section,
            row: 0,
            page_rows: 1,
            open: None,
            to_cancel: None,
            notice: None,
        }
    }

    /// Says whether there is anything new to draw. The selection stays with its item, wherever that
    /// has moved.
    pub fn refresh(&mut self) -> Result<bool> {
        let selected = self.selected();
        if !self.watcher.refresh()? {
            return Ok(false);
        }
        let snapshot = &self.watcher.snapshot;
        let count = self.section.len(snapshot);
        let mut rows = [self.row].into_iter().chain(0..count);
        let moved_to = rows.find(|row| self.section.id(snapshot, *row) == selected);
        self.row = moved_to.unwrap_or(self.row).min(count.saturating_sub(1));
        self.move_selection(0);
        if let Some((topic @ Topic::Run(_), page)) = &mut self.open {
            page.set_text(&topic.text(&self.watcher.source)?);
        }
        Ok(true)
    }

    /// Acts on a key, and breaks if the dashboard is to close.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        self.notice = None;
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let outcome = match (key.code, has_control, self.to_cancel.take()) {
            (KeyCode::Char('c'), true, _) => return ControlFlow::Break(()),
            (KeyCode::Char('d'), true, _) => self.deny(),
            (KeyCode::Char('y'), false, Some(run)) => self.cancel(&run),
            (_, true, _) | (.., Some(_)) => Ok(()),
            (KeyCode::Char('q'), ..) if self.open.is_none() => return ControlFlow::Break(()),
            _ => self.act(key.code),
        };
        if let Err(error) = outcome {
            self.notice = Some(format!("{error:#}"));
        }
        ControlFlow::Continue(())
    }

    /// The reply that is being typed, if a question is open.
    pub fn typed(&mut self) -> Option<&mut String> {
        match &mut self.open {
            Some((Topic::Ask { ask, typed, .. }, _))
                if matches!(ask.subject, AskKind::Question { .. }) =>
            {
                Some(typed)
            }
            _ => None,
        }
    }

    fn act(&mut self, key: KeyCode) -> Result<()> {
        let is_open = self.open.is_some();
        match (key, self.typed()) {
            (KeyCode::Char(c), Some(typed)) => typed.push(c),
            (KeyCode::Backspace, Some(typed)) => drop(typed.pop()),
            (KeyCode::Enter, Some(_)) => self.reply()?,
            (KeyCode::Up | KeyCode::Char('k'), _) => self.move_by(-1),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.move_by(1),
            (KeyCode::PageUp, _) => self.move_by(-self.page_rows),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => self.move_by(self.page_rows),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.move_by(isize::MIN),
            (KeyCode::End | KeyCode::Char('G'), _) => self.move_by(isize::MAX),
            (KeyCode::Esc | KeyCode::Char('q'), _) => self.open = None,
            (KeyCode::Char('y'), _) => self.allow()?,
            (KeyCode::Char('n'), _) => self.deny()?,
            (KeyCode::Char('c'), _) => self.to_cancel = self.live_run(),
            _ if is_open => {}
            (KeyCode::Tab | KeyCode::BackTab, _) => self.next_section(key == KeyCode::BackTab),
            (KeyCode::Char('a'), _) => self.open(Section::Asks, 0)?,
            (KeyCode::Enter, _) => self.open(self.section, self.row)?,
            _ => {}
        }
        Ok(())
    }

    fn selected(&self) -> Option<String> {
        self.section.id(&self.watcher.snapshot, self.row)
    }

    fn move_by(&mut self, rows: isize) {
        match &mut self.open {
            Some((_, page)) => page.scroll(rows),
            None => self.move_selection(rows),
        }
    }

    /// Moves the selection as if all the sections were one list.
    fn move_selection(&mut self, rows: isize) {
        let snapshot = &self.watcher.snapshot;
        let sections = Section::all(snapshot);
        let above: usize = sections
            .iter()
            .filter(|section| **section < self.section)
            .map(|section| section.len(snapshot))
            .sum();
        let mut place = (above + self.row).saturating_add_signed(rows);
        for section in sections {
            self.section = section;
            self.row = place.min(section.len(snapshot) - 1);
            let Some(further) = place.checked_sub(section.len(snapshot)) else {
                break;
            };
            place = further;
        }
    }

    fn next_section(&mut self, is_backward: bool) {
        let mut sections = Section::all(&self.watcher.snapshot);
        if is_backward {
            sections.reverse();
        }
        let next = sections
            .iter()
            .skip_while(|section| **section != self.section)
            .nth(1)
            .or(sections.first());
        self.section = next.copied().unwrap_or(self.section);
        self.row = 0;
    }

    fn open(&mut self, section: Section, row: usize) -> Result<()> {
        let Watcher {
            snapshot, source, ..
        } = &self.watcher;
        let topic = match (section, section.id(snapshot, row)) {
            (Section::Usage, _) | (_, None) => return Ok(()),
            (Section::Asks, _) => Topic::Ask {
                ask: snapshot.asks[row].clone().into(),
                replies: vec![],
                typed: String::new(),
            },
            (Section::Runs, Some(id)) => Topic::Run(RunId::new(id)),
            (Section::Tasks, Some(id)) => Topic::Task(id),
            (Section::Flows, Some(id)) => Topic::Flow(id),
        };
        let mut page = Page::default();
        page.set_text(&topic.text(source)?);
        self.open = Some((topic, page));
        Ok(())
    }

    /// The live run that is open or selected.
    pub fn live_run(&self) -> Option<RunId> {
        let id = match &self.open {
            Some((Topic::Run(id), _)) => id.clone(),
            Some(_) => return None,
            None => RunId::new(self.selected()?),
        };
        self.watcher
            .snapshot
            .runs
            .iter()
            .any(|entry| entry.run.id == id && !entry.run.status.has_ended())
            .then_some(id)
    }

    fn cancel(&mut self, id: &RunId) -> Result<()> {
        let Source { store, caller, .. } = &self.watcher.source;
        store.ask_to_cancel(&caller.own_run(store, id)?.id)?;
        self.notice = Some(format!("{id} has been told to stop."));
        Ok(())
    }

    fn allow(&mut self) -> Result<()> {
        let Some((Topic::Ask { .. }, page)) = &self.open else {
            return Ok(());
        };
        if page
            .shown_whole_at
            .is_none_or(|moment| moment.elapsed() < TIME_TO_READ)
        {
            return Err(UserError::new("not allowed yet")
                .hint("read all of it first")
                .into());
        }
        self.answer(&Answer::Allow)
    }

    fn deny(&mut self) -> Result<()> {
        self.answer(&Answer::Deny {
            reason: "The person said no.".into(),
        })
    }

    fn reply(&mut self) -> Result<()> {
        let Some((
            Topic::Ask {
                ask,
                replies,
                typed,
            },
            _,
        )) = &mut self.open
        else {
            return Ok(());
        };
        let AskKind::Question { questions, .. } = &ask.subject else {
            return Ok(());
        };
        let reply = mem::take(typed).trim().to_owned();
        if !reply.is_empty() {
            replies.push(reply);
        }
        if replies.len() < questions.len() {
            return Ok(());
        }
        let replies = mem::take(replies);
        self.answer(&Answer::Replies { replies })
    }

    fn answer(&mut self, answer: &Answer) -> Result<()> {
        let Some((Topic::Ask { ask, .. }, _)) = &self.open else {
            return Ok(());
        };
        let Source { store, caller, .. } = &self.watcher.source;
        asks::answer(store, caller, &ask.id, answer)?;
        self.notice = Some(format!("{} was answered: {answer}", ask.id));
        self.open = None;
        Ok(())
    }
}
