//! Telling reasoning from text where a server opens its text with `<think>...</think>`.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// A splitter of a reply's text, which takes the text piece by piece.
#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// The text that may be the start of a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Before,
    Inside,
    After,
}

/// A piece of a reply, divided into its reasoning and its text.
#[derive(Default)]
pub struct Split {
    pub reasoning: String,
    pub text: String,
}

impl ThinkTags {
    /// Takes more of the reply. Gives the reasoning and the text that are certain by now.
    pub fn split(&mut self, more: &str) -> Split {
        self.held += more;
        if self.place == Place::Before {
            let start = self.held.trim_start();
            if let Some(rest) = start.strip_prefix(OPEN) {
                self.held = rest.to_owned();
                self.place = Place::Inside;
            } else if OPEN.starts_with(start) {
                return Split::default();
            } else {
                self.place = Place::After;
            }
        }
        if self.place == Place::After {
            return self.take_rest();
        }
        if let Some((reasoning, text)) = self.held.split_once(CLOSE) {
            let split = Split {
                reasoning: reasoning.to_owned(),
                text: text.to_owned(),
            };
            self.held.clear();
            self.place = Place::After;
            return split;
        }
        let certain_length = self
            .held
            .rfind('<')
            .filter(|start| CLOSE.starts_with(&self.held[*start..]))
            .unwrap_or(self.held.len());
        Split {
            reasoning: self.held.drain(..certain_length).collect(),
            text: String::new(),
        }
    }

    /// Gives all that is still held.
    pub fn take_rest(&mut self) -> Split {
        let held = std::mem::take(&mut self.held);
        if self.place == Place::Inside {
            Split {
                reasoning: held,
                text: String::new(),
            }
        } else {
            Split {
                reasoning: String::new(),
                text: held,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// All the reasoning and all the text.
    fn split<'a>(pieces: impl IntoIterator<Item = &'a str>) -> (String, String) {
        let mut tags = ThinkTags::default();
        let mut splits: Vec<_> = pieces.into_iter().map(|piece| tags.split(piece)).collect();
        splits.push(tags.take_rest());
        splits
            .into_iter()
            .map(|split| (split.reasoning, split.text))
            .unzip()
    }

    #[test]
    fn fuzzed_text_is_split_alike_whole_and_by_the_character() {
        let samples = [" <think>a < b</thin</think>c<think>", "<think></think>"];
        crate::fuzz::texts(&samples, |text| {
            assert_eq!(split(text.split_inclusive(|_| true)), split([text]));
        });
    }
}
