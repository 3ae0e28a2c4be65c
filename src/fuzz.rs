//! Seeded mutations of good input, for the tests of each parser. `FUZZ=200000 cargo test --lib
//! fuzzed` goes deeper.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use serde_json::{Value, json};

/// What has a meaning in one of the formats, or has tripped a parser somewhere.
const PIECES: [&str; 48] = [
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "\x1b",
    "\u{feff}",
    "\u{a0}",
    "é",
    "你",
    "🙂",
    "İ",
    "'",
    "\"",
    "\\",
    "`",
    "$",
    "#",
    "!",
    "&",
    "|",
    ";",
    "<",
    ">",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    ": ",
    "=",
    "-",
    "--",
    "*",
    "?",
    "~",
    "/",
    ".",
    "..",
    "0",
    "-1",
    "1e999",
    "18446744073709551615",
    "null",
    "---\n",
];

/// Calls `check` with many inputs from `make`, and shows the one on which it panics.
pub fn each<T: Debug>(mut make: impl FnMut(&mut Rng) -> T, mut check: impl FnMut(&T)) {
    let cases = std::env::var("FUZZ").map_or(300, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let input = make(&mut Rng::with_seed(seed));
        assert!(
            catch_unwind(AssertUnwindSafe(|| check(&input))).is_ok(),
            "seed {seed} gave {input:?}"
        );
    }
}

/// Calls `check` with many mutations of the samples.
pub fn texts(samples: &[&str], mut check: impl FnMut(&str)) {
    each(|random| text(samples, random), |input| check(input));
}

/// One of the samples, after a few cuts, insertions and splices.
pub fn text(samples: &[&str], random: &mut Rng) -> String {
    let mut text = random.choice(samples).unwrap().to_string();
    for _ in 0..random.usize(1..5) {
        let sample = *random.choice(samples).unwrap();
        let gap = stretch(&text, random);
        let new = match random.u8(..4) {
            0 => "",
            1 => &sample[stretch(sample, random)],
            _ => random.choice(PIECES).unwrap(),
        };
        if new.is_empty() || random.bool() {
            text.replace_range(gap, new);
        } else {
            text.insert_str(gap.start, new);
        }
    }
    text
}

fn stretch(text: &str, random: &mut Rng) -> std::ops::Range<usize> {
    let start = random.usize(..=text.len());
    let max_length = random.choice([2, 8, 40]).unwrap();
    text.floor_char_boundary(start)..text.floor_char_boundary(start + random.usize(..max_length))
}

/// The sample, with a few of its parts removed, repeated, or replaced by another part or by one of
/// another type.
pub fn json(sample: &Value, random: &mut Rng) -> Value {
    let mut value = sample.clone();
    for _ in 0..random.usize(1..5) {
        let other = part(&mut sample.clone(), random).take();
        let target = part(&mut value, random);
        match (random.u8(..4), target) {
            (0, Value::Object(fields)) => fields.retain(|_, _| random.u8(..4) > 0),
            (0, Value::Array(items)) if !items.is_empty() => {
                items.remove(random.usize(..items.len()));
            }
            (1, Value::Array(items)) if !items.is_empty() => {
                items.insert(
                    random.usize(..=items.len()),
                    items[random.usize(..items.len())].clone(),
                );
            }
            (0 | 1, Value::String(words)) => *words = text(&[words], random),
            (2, target) => *target = other,
            (_, target) => {
                let odd = json!([
                    null,
                    true,
                    0,
                    1,
                    -1,
                    0.5,
                    u64::MAX,
                    "",
                    "x",
                    [],
                    {},
                    [null],
                    [[]]
                ]);
                *target = random.choice(odd.as_array().unwrap()).unwrap().clone();
            }
        }
    }
    value
}

fn part<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let count = value
        .as_array()
        .map(Vec::len)
        .or(value.as_object().map(serde_json::Map::len))
        .unwrap_or(0);
    if count == 0 || random.u8(..8) == 0 {
        return value;
    }
    let inner = match value {
        Value::Array(items) => items.get_mut(random.usize(..count)),
        _ => value
            .as_object_mut()
            .and_then(|fields| fields.values_mut().nth(random.usize(..count))),
    };
    part(inner.unwrap(), random)
}
