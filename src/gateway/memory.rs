//! Keeping memory while requests come, and giving it back when they stop.
//!
//! Left alone, glibc does the opposite: it returns a request's megabytes only to fault them in
//! again for the next, and after a large one it keeps them for good.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

const IDLE: Duration = Duration::from_secs(1);

/// Runs for as long as the server. `activity` is notified as each request ends.
pub async fn manage(activity: Arc<Notify>) {
    keep();
    loop {
        activity.notified().await;
        while timeout(IDLE, activity.notified()).await.is_ok() {}
        give_back();
    }
}

fn keep() {
    // SAFETY: these only set the allocator's thresholds, under its own lock.
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "glibc has no safe interface for this")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
}

fn give_back() {
    // SAFETY: it touches only free memory, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "glibc has no safe interface for this")]
    unsafe {
        libc::malloc_trim(0);
    }
}
