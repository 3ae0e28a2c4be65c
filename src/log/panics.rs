//! Logging panics, since nobody reads the stderr of a process in the background.

use std::panic::{self, PanicHookInfo};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tracing::{Span, error};

const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const STACK_SIZE: usize = 2 << 20;
const THREAD_NAME: &str = "panic-log";

/// Logs each panic, and then reports it as before.
pub fn install_hook() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().name() != Some(THREAD_NAME) {
            log(describe(panic));
        }
        report(panic);
    }));
}

fn describe(panic: &PanicHookInfo<'_>) -> String {
    let place = panic
        .location()
        .map_or_default(|place| format!(" at {place}"));
    let message = panic.payload_as_str().unwrap_or("it gave no message");
    format!("relay panicked{place}: {message}")
}

/// Writes from another thread, under a deadline. The panicking one may hold a lock that the log
/// needs, such as a mask's, and would wait for itself forever.
fn log(message: String) {
    let span = Span::current();
    let (done, is_done) = mpsc::channel::<()>();
    let writer = thread::Builder::new()
        .name(THREAD_NAME.into())
        .stack_size(STACK_SIZE)
        .spawn(move || {
            span.in_scope(|| error!("{message}"));
            drop(done);
        });
    if writer.is_ok() {
        let _ = is_done.recv_timeout(WRITE_TIMEOUT);
    }
}
