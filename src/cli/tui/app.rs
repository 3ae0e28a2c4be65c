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

/// A key that comes sooner was typed before the action could be read.
const TIME_TO_READ: Duration = Duration::from_millis(400);

pub struct App {
    pub watcher: Watcher,
    pub section: Section,
    pub row: usize,
    /// How far a page key moves.
    pub stride: isize,
    pub open: Option<(Topic, Page)>,
    /// The run that is cancelled if the next key says so.
    pub to_cancel: Option<String>,
    /// What the last key came to.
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
            stride: 1,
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
        let mut rows = [self.row].into_iter().chain(0..self.section.len(snapshot));
        self.row = rows
            .find(|row| self.section.id(snapshot, *row) == selected)
            .unwrap_or(self.row);
        self.row = self.row.min(self.section.len(snapshot).saturating_sub(1));
        self.step(0);
        if let Some((topic @ Topic::Run(_), page)) = &mut self.open {
            page.set_text(&topic.text(&self.watcher.source)?);
        }
        Ok(true)
    }

    pub fn press(
        &mut self,
        KeyEvent {
            code, modifiers, ..
        }: KeyEvent,
    ) -> ControlFlow<()> {
        self.notice = None;
        let outcome = match (
            code,
            modifiers.contains(KeyModifiers::CONTROL),
            self.to_cancel.take(),
        ) {
            (KeyCode::Char('c'), true, _) => return ControlFlow::Break(()),
            (KeyCode::Char('d'), true, _) => self.deny(),
            (KeyCode::Char('y'), false, Some(run)) => self.cancel(&run),
            (_, true, _) | (.., Some(_)) => Ok(()),
            (KeyCode::Char('q'), ..) if self.open.is_none() => return ControlFlow::Break(()),
            _ => self.act(code),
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
            (KeyCode::Up | KeyCode::Char('k'), _) => self.go(-1),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.go(1),
            (KeyCode::PageUp, _) => self.go(-self.stride),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => self.go(self.stride),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.go(isize::MIN),
            (KeyCode::End | KeyCode::Char('G'), _) => self.go(isize::MAX),
            (KeyCode::Esc | KeyCode::Char('q'), _) => self.open = None,
            (KeyCode::Char('y'), _) => self.allow()?,
            (KeyCode::Char('n'), _) => self.deny()?,
            (KeyCode::Char('c'), _) => self.to_cancel = self.run_at_hand(),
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

    fn go(&mut self, rows: isize) {
        match &mut self.open {
            Some((_, page)) => page.scroll(rows),
            None => self.step(rows),
        }
    }

    /// Moves the selection as if all the sections were one list.
    fn step(&mut self, rows: isize) {
        let snapshot = &self.watcher.snapshot;
        let sections = Section::all(snapshot);
        let above: usize = sections
            .iter()
            .filter(|it| **it < self.section)
            .map(|it| it.len(snapshot))
            .sum();
        let mut place = (above + self.row).saturating_add_signed(rows);
        for section in sections {
            (self.section, self.row) = (section, place.min(section.len(snapshot) - 1));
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
            .skip_while(|it| **it != self.section)
            .nth(1)
            .or(sections.first());
        (self.section, self.row) = (next.copied().unwrap_or(self.section), 0);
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
            (Section::Runs, Some(id)) => Topic::Run(id),
            (Section::Tasks, Some(id)) => Topic::Task(id),
            (Section::Flows, Some(id)) => Topic::Flow(id),
        };
        let mut page = Page::default();
        page.set_text(&topic.text(source)?);
        self.open = Some((topic, page));
        Ok(())
    }

    /// The live run that is open or selected.
    pub fn run_at_hand(&self) -> Option<String> {
        let id = match &self.open {
            Some((Topic::Run(id), _)) => id.clone(),
            Some(_) => return None,
            None => self.selected()?,
        };
        self.watcher
            .snapshot
            .runs
            .iter()
            .any(|it| it.run.id.as_str() == id && !it.run.status.has_ended())
            .then_some(id)
    }

    fn cancel(&mut self, id: &str) -> Result<()> {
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
        replies.extend((!reply.is_empty()).then_some(reply));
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
        (self.notice, self.open) = (Some(format!("{} was answered: {answer}", ask.id)), None);
        Ok(())
    }
}
