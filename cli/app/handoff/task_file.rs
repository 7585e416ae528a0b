//! A task's Markdown file in `.tasks/active/`, and adding an entry to its updates.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use termlink_client::files::{self, IoContext};
use termlink_client::protocol::text::{decode, is_utf16, split_bom};
use termlink_client::{Code, Result, ThreadId};
use termlink_host::agent::sessions;

use crate::app::render::joined;

pub(crate) struct TaskFile {
    path: PathBuf,
}

impl TaskFile {
    /// Finds the one file of `task` in the project that holds the working directory.
    pub(crate) fn find(task: &ThreadId) -> Result<Self> {
        let dir = project_root()?.join(ACTIVE_TASKS);
        let mut found = files::list(&dir)?;
        found.retain(|path| is_file_of(task, path));

        match found.as_slice() {
            [path] => Self::open(path),
            [] => Err(Code::NotFound
                .error(format!(
                    "there is no {}/{task}-*.md, so nothing was sent",
                    dir.display()
                ))
                .hint("Make the task's file first, or use `termlink agent contact`.")),
            several => {
                let paths = joined(several.iter().map(|path| path.display()));
                Err(Code::Ambiguous
                    .error(format!("{task} has several files: {paths}"))
                    .hint("Keep one of them. Nothing was sent."))
            }
        }
    }

    /// Adds an entry to the updates, unless the file already has its outcome.
    pub(crate) fn add_update(&self, update: &Update) -> Result<()> {
        let dir = self.path.parent().unwrap_or(&self.path);
        let _lock = files::lock_dir(dir)?;

        let old = fs::read(&self.path).at(&self.path)?;
        if decode(&old)
            .lines()
            .any(|line| line.ends_with(&update.outcome))
        {
            return Ok(());
        }
        files::edit(&self.path, &with_update(&old, update))
    }

    /// Refuses a file in UTF-16, which a line of UTF-8 would corrupt.
    fn open(path: &Path) -> Result<Self> {
        if is_utf16(&fs::read(path).at(path)?) {
            return Err(Code::Invalid
                .error("the text is saved as UTF-16")
                .hint("Save it as UTF-8.")
                .context(path.display()));
        }
        Ok(Self {
            path: path.to_owned(),
        })
    }
}

/// A handoff, as the task's file records it. Each field is one line.
pub(crate) struct Update {
    pub(crate) time: String,
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) message: String,
    pub(crate) outcome: String,
}

impl Update {
    fn as_item(&self, bullet: char) -> String {
        let Self {
            time,
            from,
            to,
            message,
            outcome,
        } = self;
        format!("{bullet} {time} handoff from {from} to {to}, \"{message}\": {outcome}\n")
    }

    fn under_heading(&self, level: HeadingLevel) -> String {
        let Self {
            time,
            from,
            to,
            message,
            outcome,
        } = self;
        let marks = "#".repeat(level as usize);
        format!(
            "{marks} {time} — handoff [{from}]\n\
             - **Action:** handed to {to}\n\
             - **Message:** {message}\n\
             - **Delivery:** {outcome}\n"
        )
    }
}

/// The nearest directory with tasks or a git repository, or else the working directory.
fn project_root() -> Result<PathBuf> {
    let here = sessions::working_directory()?;
    let root = here
        .ancestors()
        .find(|dir| dir.join(ACTIVE_TASKS).is_dir() || dir.join(".git").exists());
    Ok(root.unwrap_or(&here).to_owned())
}

fn is_file_of(task: &ThreadId, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_uppercase();
    let id = task.as_str().trim_start_matches('#').to_uppercase();

    let is_named = name.starts_with(&format!("{id}-")) || name == format!("{id}.MD");
    is_named && name.ends_with(".MD") && path.is_file()
}

/// Inserts an entry in the style of those that the file has. Every old byte stays, in its order.
fn with_update(old: &[u8], update: &Update) -> Vec<u8> {
    let (bom, body) = split_bom(old);
    let newline = line_ending(body);
    let text = parsable(body, newline);

    let (position, mut addition) = match updates_section(&text) {
        Some(section) => place_entry(&text, section, update),
        None => (
            text.len(),
            format!("\n## Updates\n\n{}", update.as_item('-')),
        ),
    };
    if position > 0 && !text[..position].ends_with('\n') {
        addition.insert(0, '\n');
    }
    let addition = addition.replace('\n', newline);

    let (before, after) = body.split_at(position);
    [bom, before, addition.as_bytes(), after].concat()
}

/// Where in the section of updates a new entry goes, and its text.
fn place_entry(text: &str, section: Range<usize>, update: &Update) -> (usize, String) {
    let last_line = last_line_with_text(text, section.clone());
    let mut entries = headings(text);
    entries.retain(|(_, line)| section.start < line.start && line.start < section.end);

    let Some((level, first)) = entries.first().cloned() else {
        let bullet = ['-', '*', '+']
            .into_iter()
            .find(|bullet| text[last_line.clone()].starts_with(&format!("{bullet} ")));
        return match bullet {
            Some(bullet) => (last_line.end, update.as_item(bullet)),
            None => (last_line.end, format!("\n{}", update.as_item('-'))),
        };
    };

    // Dates in the form 2026-01-05 sort as text.
    let date = |line: &Range<usize>| text[line.clone()].trim_start_matches(['#', ' ']).get(..10);
    let dates: Vec<_> = entries
        .iter()
        .filter_map(|(_, line)| date(line).filter(|date| date.starts_with(char::is_numeric)))
        .collect();
    if dates.first() > dates.last() {
        return (first.start, format!("{}\n", update.under_heading(level)));
    }
    (last_line.end, format!("\n{}", update.under_heading(level)))
}

/// The line ending that the file uses, going by its first line.
fn line_ending(bytes: &[u8]) -> &'static str {
    match bytes.iter().position(|&byte| byte == b'\n') {
        Some(end) if bytes[..end].ends_with(b"\r") => "\r\n",
        None if bytes.contains(&b'\r') => "\r",
        _ => "\n",
    }
}

/// A copy of the file for the parser, in which every line starts at the same offset as in the file.
fn parsable(bytes: &[u8], newline: &str) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&"?".repeat(chunk.invalid().len()));
    }
    let text = text.replace('\r', if newline == "\r" { "\n" } else { " " });

    // Markdown would hide a heading that directly follows a tag such as `</details>`. People mean
    // to hide one only with a comment.
    let text = text.replace('<', "?").replace("?!--", "<!--");

    // Markdown would also misread a fence that is indented unlike its code.
    let lines: Vec<_> = text.split('\n').map(indentation_last).collect();
    lines.join("\n")
}

/// Moves a line's indentation to its end, so that the line keeps its length.
fn indentation_last(line: &str) -> String {
    let text = line.trim_start();
    text.to_owned() + &" ".repeat(line.len() - text.len())
}

/// The range from the heading `## Updates` to the next heading of that level or above.
fn updates_section(text: &str) -> Option<Range<usize>> {
    let mut main_headings = headings(text)
        .into_iter()
        .filter(|(level, _)| *level <= HeadingLevel::H2);
    let (_, updates) = main_headings.find(|(level, line)| {
        let title = text[line.clone()]
            .trim()
            .trim_matches([' ', '\t', '#', ':']);
        *level == HeadingLevel::H2 && title.eq_ignore_ascii_case("updates")
    })?;

    let end = main_headings
        .next()
        .map_or(text.len(), |(_, line)| line.start);
    Some(updates.start..end)
}

/// The level and the line of each heading.
fn headings(text: &str) -> Vec<(HeadingLevel, Range<usize>)> {
    let mut headings = Vec::new();
    for (event, range) in Parser::new(text).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else {
            continue;
        };

        // A quoted heading does not count, nor does a line that a rule of dashes happens to follow.
        let line = line_at(text, range.start);
        let is_underlined = range.end > line.end;
        if !is_underlined && text[line.clone()].starts_with('#') {
            headings.push((level, line));
        }
    }
    headings
}

fn last_line_with_text(text: &str, section: Range<usize>) -> Range<usize> {
    let end_of_text = text[..section.end].trim_end().len();
    line_at(text, end_of_text)
}

/// The range of the line that holds `offset`, with its line ending.
fn line_at(text: &str, offset: usize) -> Range<usize> {
    let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    let end = match text[offset..].find('\n') {
        Some(newline) => offset + newline + 1,
        None => text.len(),
    };
    start..end
}

const ACTIVE_TASKS: &str = ".tasks/active";

#[cfg(test)]
mod tests {
    use super::*;

    /// The file with an update, which is shortened to `x`.
    fn updated(old: &[u8]) -> Vec<u8> {
        let update = Update {
            time: "now".to_owned(),
            from: "a".to_owned(),
            to: "b".to_owned(),
            message: "m".to_owned(),
            outcome: "sent".to_owned(),
        };
        let as_text = |bytes: Vec<u8>| bytes.into_iter().map(char::from).collect::<String>();

        as_text(with_update(old, &update))
            .replace("now handoff from a to b, \"m\": sent", "x")
            .replace(
                &as_text(update.under_heading(HeadingLevel::H3).into_bytes()),
                "### x\n",
            )
            .chars()
            .map(|c| c as u8)
            .collect()
    }

    #[test]
    fn an_update_follows_the_style_and_the_order_of_its_section() {
        for (old, new) in [
            ("# T\n", "# T\n\n## Updates\n\n- x\n"),
            (
                "# T\r\ntext",
                "# T\r\ntext\r\n\r\n## Updates\r\n\r\n- x\r\n",
            ),
            ("\u{feff}## UPDATES:", "\u{feff}## UPDATES:\n\n- x\n"),
            (
                "## Updates\n- a\n\n## Next\n",
                "## Updates\n- a\n- x\n\n## Next\n",
            ),
            (
                "## Updates\r- a\r\r## Next\r",
                "## Updates\r- a\r- x\r\r## Next\r",
            ),
            (
                "## Updates\n### Day\n```\n# not a heading\n```\n# End\n",
                "## Updates\n### Day\n```\n# not a heading\n```\n\n### x\n# End\n",
            ),
            (
                "## Updates\n### 2026-02-01\n- b\n### 2026-01-01\n",
                "## Updates\n### x\n\n### 2026-02-01\n- b\n### 2026-01-01\n",
            ),
            ("## Updates\n* a\n", "## Updates\n* a\n* x\n"),
            (
                "## Updates\n<!--\n## x\n-->\n",
                "## Updates\n<!--\n## x\n-->\n\n- x\n",
            ),
            (
                "```\n## Updates\n```\n",
                "```\n## Updates\n```\n\n## Updates\n\n- x\n",
            ),
            (
                "## Updates\n- a\n  ```\n# code\n  ```\n- b\n## Next\n",
                "## Updates\n- a\n  ```\n# code\n  ```\n- b\n- x\n## Next\n",
            ),
            (
                "</details>\n## Updates\nDay\n---\n> ## Quote\n- a\n",
                "</details>\n## Updates\nDay\n---\n> ## Quote\n- a\n- x\n",
            ),
        ] {
            assert_eq!(String::from_utf8(updated(old.as_bytes())).unwrap(), new);
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_are_kept() {
        let updated = updated(b"caf\xE9\n## Updates\n- \xFF\xFF\n## Next\n");
        assert_eq!(updated, b"caf\xE9\n## Updates\n- \xFF\xFF\n- x\n## Next\n");
    }
}
