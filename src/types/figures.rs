//! Figures as every view writes them.

use std::time::Duration;

use crate::types::Usage;

/// A length of time in its largest unit, with the next below the hour: `8s`, `2m 5s`, `3h`, `12d`.
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

/// `950`, `12.3k`, `4.5M`.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// `$0.42` as billed, `~$0.42` by a price list, `~$0.42+?` if some requests have no price, and `?`
/// if none has.
pub fn cost(usage: &Usage) -> String {
    let dollars = usage.known_cost();
    let unpriced = usage.unpriced_requests;
    if unpriced > 0 && unpriced == usage.requests {
        return "?".into();
    }
    let about = if usage.estimated_cost > 0.0 { "~" } else { "" };
    let digits = if dollars > 0.0 && dollars < 0.1 { 4 } else { 2 };
    let more = if unpriced > 0 { "+?" } else { "" };
    format!("{about}${dollars:.digits$}{more}")
}

/// The count of tokens, with `~` if relay estimated some of them.
pub fn tokens(usage: &Usage) -> String {
    let about = if usage.estimated_requests > 0 {
        "~"
    } else {
        ""
    };
    format!("{about}{}", count(usage.tokens()))
}

/// A bar for `part`, where one for `whole` is `width` columns long.
pub fn bar(part: u64, whole: u64, width: u64) -> String {
    const PARTIAL_BLOCKS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (part * width * 8).div_ceil(whole.max(1));
    let eighths = usize::try_from(eighths).unwrap_or_default();
    "█".repeat(eighths / 8) + PARTIAL_BLOCKS[eighths % 8]
}
