//! Listing chosen files under a folder, quickly, and whether or not git ignores them.
//!
//! The `ignore` crate builds a path for every file, which takes most of its time. This looks at
//! names alone.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

/// A search ends before the level that would take it past this many folders.
pub const MAX_FOLDERS: usize = 300_000;
const MAX_THREADS: usize = 8;
/// Fewer folders than this are not worth a thread.
const FOLDERS_PER_THREAD: usize = 32;

/// These hold other people's code, or git's own files.
const SKIPPED: [&str; 4] = [".git", "__pycache__", "node_modules", "site-packages"];
const SYSTEM_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
/// Build tools such as cargo mark their output with this file.
const CACHE_MARK: &str = "CACHEDIR.TAG";

/// Says whether a file is wanted, given its folder, that folder's name, and its own name.
pub type Filter<'a> = &'a (dyn Fn(&Path, &str, &str) -> bool + Sync);

/// What a search has found.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    /// The folders that were not entered.
    pub folders: Vec<PathBuf>,
}

/// The wanted files, from as many `levels` as are given. Links to folders are not followed.
pub fn find(root: &Path, levels: usize, is_wanted: Filter<'_>) -> Listing {
    let mut found = Listing {
        files: Vec::new(),
        folders: vec![root.to_owned()],
    };
    let mut entered = 0;
    for level in 0..levels {
        entered += found.folders.len();
        if found.folders.is_empty() || entered > MAX_FOLDERS {
            break;
        }
        let folders = std::mem::take(&mut found.folders);
        for mut listing in list_all(&folders, level == 0, is_wanted) {
            found.files.append(&mut listing.files);
            found.folders.append(&mut listing.folders);
        }
    }
    found.files.sort();
    found
}

fn list_all(folders: &[PathBuf], is_root: bool, is_wanted: Filter<'_>) -> Vec<Listing> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut listing = Listing::default();
        while let Some(folder) = folders.get(next.fetch_add(1, Ordering::Relaxed)) {
            list(folder, is_root, is_wanted, &mut listing);
        }
        listing
    };
    if folders.len() < 2 * FOLDERS_PER_THREAD {
        return vec![work()];
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = cores
        .min(MAX_THREADS)
        .min(folders.len() / FOLDERS_PER_THREAD);
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let own = work();
        others
            .into_iter()
            .map(|other| other.join().expect("listing does not panic"))
            .chain([own])
            .collect()
    })
}

/// A folder that cannot be read holds nothing that a worker could read.
fn list(folder: &Path, is_root: bool, is_wanted: Filter<'_>, listing: &mut Listing) {
    let Ok(entries) = fs::read_dir(folder) else {
        return;
    };
    let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let folders_before = listing.folders.len();
    let mut is_cache = false;
    for entry in entries.flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let path = entry.path();
            if !SKIPPED.contains(&&*name)
                && !SYSTEM_FOLDERS
                    .iter()
                    .any(|system| path.as_os_str() == *system)
            {
                listing.folders.push(path);
            }
        } else if is_wanted(folder, &folder_name, &name) {
            listing.files.push(entry.path());
        }
        is_cache |= name == CACHE_MARK;
    }
    if is_cache && !is_root {
        listing.folders.truncate(folders_before);
    }
}
