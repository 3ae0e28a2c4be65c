//! Telling reasoning from text where a server opens its text with `<think>...</think>`.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// What may be the start of a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Before,
    Inside,
    After,
}

impl ThinkTags {
    /// The reasoning and the text that are certain by now.
    pub fn split(&mut self, more: &str) -> (String, String) {
        self.held += more;
        if self.place == Place::Before {
            let start = self.held.trim_start();
            match start.strip_prefix(OPEN) {
                Some(rest) => (self.held, self.place) = (rest.to_owned(), Place::Inside),
                None if OPEN.starts_with(start) => return Default::default(),
                None => self.place = Place::After,
            }
        }
        if self.place == Place::After {
            return self.rest();
        }
        if let Some((thought, text)) = self.held.split_once(CLOSE) {
            let parts = (thought.to_owned(), text.to_owned());
            (self.held, self.place) = (String::new(), Place::After);
            return parts;
        }
        let unsure = self
            .held
            .rfind('<')
            .filter(|at| CLOSE.starts_with(&self.held[*at..]));
        (
            self.held
                .drain(..unsure.unwrap_or(self.held.len()))
                .collect(),
            String::new(),
        )
    }

    pub fn rest(&mut self) -> (String, String) {
        let held = std::mem::take(&mut self.held);
        if self.place == Place::Inside {
            (held, String::new())
        } else {
            (String::new(), held)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_text_is_split_alike_whole_and_by_the_character() {
        fn split<'a>(pieces: impl Iterator<Item = &'a str>) -> (String, String) {
            let mut tags = ThinkTags::default();
            let parts: Vec<_> = pieces.map(|piece| tags.split(piece)).collect();
            parts.into_iter().chain([tags.rest()]).unzip()
        }
        crate::fuzz::texts(
            &[" <think>a < b</thin</think>c<think>", "<think></think>"],
            |text| {
                assert_eq!(
                    split(text.split_inclusive(|_| true)),
                    split([text].into_iter())
                );
            },
        );
    }
}
