//! Putting text into messages, including text that a peer wrote.

use std::fmt::Display;

use termlink_client::protocol::text;
use termlink_client::{Code, Result};

/// One line in which nothing can move the cursor, start a line or reorder the text.
pub fn escape_terminal(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
    }
    out
}

/// The items, with commas between them.
pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The start of a text, on one line.
pub fn preview(text: &str, chars: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let start: String = line.chars().take(chars).collect();
    let ellipsis = if start.len() < line.len() { "…" } else { "" };
    escape_terminal(&start) + ellipsis
}

/// A count with its noun, such as `1 message`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Refuses UTF-16 in bytes that must be kept as they are.
pub fn not_utf16(start: &[u8]) -> Result<()> {
    if text::is_utf16(start) {
        return Err(Code::Invalid
            .error("the text is saved as UTF-16")
            .hint("Save it as UTF-8."));
    }
    Ok(())
}
