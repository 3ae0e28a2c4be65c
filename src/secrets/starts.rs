//! Finding the places in a text where one of many strings may begin.
//!
//! An Aho-Corasick automaton would do, but it has to be built anew for each new secret, and each
//! step of its search waits for the last. This looks each four bytes up in a table, and no lookup
//! waits for another.

use foldhash::HashMap;

/// How many bytes of a string are looked at. A shorter string is never found.
pub const LENGTH: usize = 4;
const SLOTS: usize = 1 << u16::BITS;

/// Items, each filed under the start of a string.
pub struct Starts<T> {
    /// Set at the slot of each start. It rules out most places without a look at `items`.
    slots: Box<[bool; SLOTS]>,
    items: HashMap<[u8; LENGTH], Vec<T>>,
}

impl<T> Default for Starts<T> {
    fn default() -> Self {
        Self {
            slots: vec![false; SLOTS].try_into().expect("the length is right"),
            items: HashMap::default(),
        }
    }
}

/// Fibonacci hashing: the top half of the product depends on all four bytes.
fn slot(start: [u8; LENGTH]) -> usize {
    (u32::from_le_bytes(start).wrapping_mul(0x9E37_79B1) >> u16::BITS) as usize
}

impl<T> Starts<T> {
    pub fn add(&mut self, string: &str, item: T) {
        if let Some(start) = string.as_bytes().first_chunk() {
            self.slots[slot(*start)] = true;
            self.items.entry(*start).or_default().push(item);
        }
    }

    /// For a prefix that may be one byte too short.
    pub fn add_for_any_ending(&mut self, prefix: &str, item: impl Fn() -> T) {
        if prefix.len() >= LENGTH {
            return self.add(prefix, item());
        }
        for next in '!'..='~' {
            self.add(&format!("{prefix}{next}"), item());
        }
    }

    /// Calls `visit` with each place in `text`, and each item that is filed under what stands
    /// there.
    pub fn each_in(&self, text: &str, mut visit: impl FnMut(usize, &T)) {
        let slots = &*self.slots;
        let mut windows = text.as_bytes().array_windows();
        let mut next = 0;
        while let Some(skipped) = windows.position(|start| slots[slot(*start)]) {
            let at = next + skipped;
            next = at + 1;
            let items = self.items.get(&text.as_bytes()[at..at + LENGTH]);
            for item in items.into_iter().flatten() {
                visit(at, item);
            }
        }
    }
}
