//! Fuzzes briefs. One that is read has a task, and is accepted again.

#![no_main]

use termlink_protocol::job::Brief;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(brief) = text.parse::<Brief>() {
        assert!(!brief.task.trim().is_empty());
        brief.to_string().parse::<Brief>().unwrap();
    }
});
