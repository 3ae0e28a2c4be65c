//! The dashboard: one `Snapshot` of the store, shown live, as plain text or as JSON.

mod app;
mod draw;
mod fit;
mod page;
mod screen;
mod section;
mod snapshot;
mod watcher;

pub use self::screen::show;
pub use self::section::plain;
pub use self::snapshot::Source;
pub use self::watcher::{CHECK_INTERVAL, Watcher};
