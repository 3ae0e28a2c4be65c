//! Finding secrets in a text, and putting a marker in their place.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::shapes::{SHAPES, Shape, URL_PASSWORD};
use super::starts::Starts;
use super::{MARKER, Origin, Reach, Secret, how_to_send, some_of, words};
use crate::config::Config;

/// A shorter value is hidden only as a whole word, so that it is not found by chance within a hash.
const SHORTEST_WITHIN_WORD: usize = 12;
/// This much of the start of a random value is hidden even where the rest was cut off.
const SHORTEST_PART: usize = 20;
/// What was found in a text of this length is remembered, since each request repeats the
/// conversation.
const SHORTEST_REMEMBERED: usize = 200;
const MAX_REMEMBERED: usize = 100_000;
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// A set of secrets that can be hidden in any text.
pub struct Mask {
    starts: Starts<Candidate>,
    /// Texts that may be sent, unless they are a provider's key.
    sent: HashSet<String>,
    /// Passwords that stand in example files.
    examples: HashSet<String>,
    substitutes: Vec<Substitute>,
    /// By the hash of a text.
    remembered: Mutex<HashMap<u64, Arc<[Hit]>>>,
    hasher: foldhash::quality::RandomState,
}

/// A value that is sent as another, and is put back wherever the model uses that one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Substitute {
    pub real: String,
    pub sent: String,
}

enum Candidate {
    Value(Secret, Origin),
    Shape(&'static Shape),
}

/// A secret in a text.
#[derive(Debug, Clone)]
pub struct Hit {
    pub range: Range<usize>,
    pub origin: Origin,
}

/// What one run's requests have shown so far.
#[derive(Debug, Default)]
pub struct Findings {
    /// What has been kept back, in the order in which it turned up.
    pub kept_back: IndexSet<Origin>,
    /// Texts in the shape of a secret that the model wrote itself, as it does in tests.
    made_up: HashSet<String>,
}

impl Findings {
    /// For the user of a run in `folder`: what was kept back after the first `told` things, if
    /// anything was.
    pub fn notice(&self, told: usize, folder: &Path, config: &Config) -> Option<String> {
        let new = self
            .kept_back
            .get_range(told..)
            .filter(|new| !new.is_empty())?;
        let mut notice = format!(
            "kept back: {}",
            some_of(new.iter().map(|origin| origin.describe(folder)))
        );
        // One run needs the hint only once.
        let first_to_send = self.kept_back.iter().position(Origin::can_be_sent);
        if first_to_send.is_some_and(|place| place >= told) {
            notice += "; ";
            notice += &how_to_send(config);
        }
        Some(notice)
    }
}

impl Mask {
    /// A mask for these values alone.
    pub fn of_values(secrets: impl IntoIterator<Item = (Secret, Origin)>) -> Self {
        let mut starts = Starts::default();
        for (secret, origin) in secrets {
            for form in printed_forms(&secret) {
                starts.add(&form.value.clone(), Candidate::Value(form, origin.clone()));
            }
        }
        Self {
            starts,
            sent: HashSet::default(),
            examples: HashSet::default(),
            substitutes: Vec::new(),
            remembered: Mutex::default(),
            hasher: foldhash::quality::RandomState::default(),
        }
    }

    /// Also hides what has a well-known shape, but for these passwords in URLs.
    #[must_use]
    pub fn with_shapes(mut self, examples: impl IntoIterator<Item = String>) -> Self {
        for shape in SHAPES {
            self.starts
                .add_for_any_ending(shape.prefix, || Candidate::Shape(shape));
        }
        self.examples.extend(examples);
        self
    }

    /// Also sends each of these values as its substitute.
    #[must_use]
    pub fn with_substitutes(mut self, substitutes: impl IntoIterator<Item = Substitute>) -> Self {
        for substitute in substitutes {
            self.starts.add(
                &substitute.real,
                Candidate::Value(Secret::anywhere(&substitute.real), Origin::Account),
            );
            self.substitutes.push(substitute);
        }
        self
    }

    /// Lets through every secret that stands in one of these texts.
    #[must_use]
    pub fn sending(mut self, texts: &[String]) -> Self {
        let found = texts.iter().flat_map(|text| {
            self.search(text)
                .into_iter()
                .map(|hit| text[hit.range].to_owned())
        });
        self.sent = found.collect();
        self
    }

    pub fn substitutes(&self) -> &[Substitute] {
        &self.substitutes
    }

    /// Whether the text has a secret that would be lost, since nothing stands in for it.
    pub fn finds_in(&self, text: &str) -> bool {
        self.lost_in(text).next().is_some()
    }

    /// The secrets in a text that nothing stands in for.
    pub fn lost_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let found: Vec<_> = self
            .find(text)
            .iter()
            .map(|hit| &text[hit.range.clone()])
            .collect();
        found.into_iter().filter(|secret| {
            !self
                .substitutes
                .iter()
                .any(|substitute| substitute.real == *secret)
        })
    }

    /// The secrets in a text, in order.
    pub fn find(&self, text: &str) -> Arc<[Hit]> {
        if text.len() < SHORTEST_REMEMBERED {
            return self.search(text).into();
        }
        let hash = self.hasher.hash_one(text);
        let mut remembered = self
            .remembered
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        Arc::clone(
            remembered
                .entry(hash)
                .or_insert_with(|| self.search(text).into()),
        )
    }

    fn search(&self, text: &str) -> Vec<Hit> {
        let mut hits = Vec::new();
        self.starts
            .each_in(text, |start, candidate| match candidate {
                Candidate::Value(secret, origin) => {
                    if let Some(range) = value_at(text, start, secret) {
                        hits.push(Hit {
                            range,
                            origin: origin.clone(),
                        });
                    }
                }
                Candidate::Shape(shape) => {
                    for range in shape.find_at(text, start) {
                        let is_example = shape.name == URL_PASSWORD
                            && self.examples.contains(&text[range.clone()]);
                        if !is_example {
                            hits.push(Hit {
                                range,
                                origin: Origin::Shape(shape.name),
                            });
                        }
                    }
                }
            });
        hits.retain(|hit| {
            hit.origin.is_never_sent() || !self.sent.contains(&text[hit.range.clone()])
        });
        joined(hits)
    }

    /// The text with a marker or a substitute in the place of each secret.
    pub fn redact(&self, text: &str) -> String {
        self.hide(text, &mut Findings::default()).into_owned()
    }

    /// Like [`Self::redact`], and adds what it has kept back to a run's findings.
    pub fn hide<'a>(&self, text: &'a str, findings: &mut Findings) -> Cow<'a, str> {
        let mut hidden = String::new();
        let mut copied = 0;
        for Hit { range, origin } in self.find(text).iter() {
            let secret = &text[range.clone()];
            if matches!(origin, Origin::Shape(_)) && findings.made_up.contains(secret) {
                continue;
            }
            let substitute = self
                .substitutes
                .iter()
                .find(|substitute| substitute.real == secret);
            hidden += &text[copied..range.start];
            hidden += substitute.map_or(MARKER, |substitute| &substitute.sent);
            copied = range.end;
            if substitute.is_none() && !findings.kept_back.contains(origin) {
                findings.kept_back.insert(origin.clone());
            }
        }
        if copied == 0 {
            text.into()
        } else {
            (hidden + &text[copied..]).into()
        }
    }

    /// Hides the secrets in each text of a JSON value.
    pub fn hide_in(&self, value: &mut Value, findings: &mut Findings) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(hidden) = self.hide(text, findings) {
                    *text = hidden;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.hide_in(item, findings);
                }
            }
            Value::Object(fields) if fields.get("type").is_some_and(is_opaque) => {}
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.hide_in(field, findings);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Takes a text that the model wrote. What has a secret's shape in it is none of the user's.
    pub fn note_made_up(&self, text: &str, findings: &mut Findings) {
        for hit in self.search(text) {
            if matches!(hit.origin, Origin::Shape(_)) {
                findings.made_up.insert(text[hit.range].to_owned());
            }
        }
    }

    /// The text with each real value in the place of its substitute.
    pub fn restored(&self, text: &str) -> String {
        let mut restored = text.to_owned();
        for substitute in &self.substitutes {
            restored = restored.replace(&substitute.sent, &substitute.real);
        }
        restored
    }
}

/// Whether a block of this type is an image's bytes, or a thought that goes back to its maker under
/// a signature.
fn is_opaque(kind: &Value) -> bool {
    matches!(
        kind.as_str(),
        Some("base64" | "thinking" | "redacted_thinking")
    )
}

/// A value as it is, and as programs print it: in JSON, in a URL and in base64.
fn printed_forms(secret: &Secret) -> Vec<Secret> {
    let in_json = Value::from(secret.value.as_str()).to_string();
    let mut values = IndexSet::from([
        secret.value.clone(),
        in_json[1..in_json.len() - 1].to_owned(),
    ]);
    if secret.reach == Reach::Anywhere {
        values.insert(utf8_percent_encode(&secret.value, ESCAPED_IN_URL).to_string());
        values.insert(BASE64_STANDARD.encode(&secret.value));
        values.insert(BASE64_STANDARD.encode(format!("{}\n", secret.value)));
        values.extend((0..3).filter_map(|offset| within_base64(&secret.value, offset)));
    }
    values
        .into_iter()
        .map(|value| Secret {
            value,
            reach: secret.reach.clone(),
        })
        .collect()
}

/// The characters that a value alone decides in the base64 of a longer text, such as the
/// `user:password` of an HTTP header. It begins `offset` bytes into a group of three.
fn within_base64(value: &str, offset: usize) -> Option<String> {
    const BITS_PER_CHARACTER: usize = 6;
    let encoded = BASE64_STANDARD.encode(" ".repeat(offset) + value);
    let start = (offset * 8).div_ceil(BITS_PER_CHARACTER);
    let end = (offset + value.len()) * 8 / BITS_PER_CHARACTER;
    (end >= start + SHORTEST_WITHIN_WORD).then(|| encoded[start..end].to_owned())
}

/// Where `secret` is, if it begins at `start`.
fn value_at(text: &str, start: usize, secret: &Secret) -> Option<Range<usize>> {
    let shared = text
        .bytes()
        .skip(start)
        .zip(secret.value.bytes())
        .take_while(|(found, wanted)| found == wanted)
        .count();
    let end = text.floor_char_boundary(start + shared);
    if shared < secret.value.len() {
        let is_cut_off = shared >= SHORTEST_PART && words::looks_random(&text[start..end]);
        return (is_cut_off && secret.reach == Reach::Anywhere && !is_within_word(text, end))
            .then_some(start..end);
    }
    let is_whole_word = !is_within_word(text, start) && !is_within_word(text, end);
    let is_secret = match &secret.reach {
        Reach::Anywhere => is_whole_word || shared >= SHORTEST_WITHIN_WORD,
        Reach::BesideName(name) => {
            is_whole_word && (follows_name(&text[..start], name) || is_alone(text, start..end))
        }
    };
    is_secret.then_some(start..end)
}

fn is_within_word(text: &str, at: usize) -> bool {
    text[..at].ends_with(char::is_alphanumeric) && text[at..].starts_with(char::is_alphanumeric)
}

fn follows_name(before: &str, name: &str) -> bool {
    let before = before
        .trim_end_matches([' ', '\t', '"', '\'', '\\', '=', ':', '>', ','])
        .as_bytes();
    let end = before
        .len()
        .checked_sub(name.len())
        .map(|start| &before[start..]);
    !name.is_empty() && end.is_some_and(|end| end.eq_ignore_ascii_case(name.as_bytes()))
}

/// Whether it is all of its line, as `echo` or `cut` would print it, but for quotes and the first
/// line's number.
fn is_alone(text: &str, range: Range<usize>) -> bool {
    let before = text[..range.start].trim_end_matches(['"', '\'']);
    let after = text[range.end..].trim_start_matches(['"', '\'', '\r']);
    (matches!(before, "" | "1\t") || before.ends_with('\n'))
        && (after.is_empty() || after.starts_with('\n'))
}

/// In order, with hits that overlap made into one. A known value says more about its origin than a
/// shape does.
fn joined(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by_key(|hit| hit.range.start);
    hits.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
            if matches!(kept.origin, Origin::Shape(_)) {
                kept.origin = next.origin.clone();
            }
        }
        overlaps
    });
    hits
}
