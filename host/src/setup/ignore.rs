//! Putting a line into a `.gitignore`, and taking it out, with all else kept.

/// The text with `pattern` in it. A line that the user wrote is enough, and stays theirs.
pub(super) fn install(text: &str, pattern: &str) -> String {
    if text.lines().any(|line| line == pattern) {
        return text.to_owned();
    }

    let newline = newline_of(text);
    let mut text = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text += newline;
    }
    text + &entry(pattern, newline)
}

pub(super) fn remove(text: &str, pattern: &str) -> String {
    text.replace(&entry(pattern, newline_of(text)), "")
}

fn entry(pattern: &str, newline: &str) -> String {
    format!("# Personal approvals, from `termlink setup`.{newline}{pattern}{newline}")
}

fn newline_of(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
