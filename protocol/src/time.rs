//! Times in milliseconds, and lengths of time as people read them.

/// Unix time, or a length of time, in milliseconds.
pub type Millis = u64;

/// Formats a length of time in one whole unit, such as `5m`. Up to two days are shown in hours.
pub fn span(length: Millis) -> String {
    match length / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
