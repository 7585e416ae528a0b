//! A task's Markdown file in `.tasks/active/`, and adding a line to its updates.

use std::fs;
use std::path::PathBuf;

use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Result, ThreadId};

use crate::agent::sessions;
use crate::ui::input;
use crate::ui::render::joined;

pub(crate) struct TaskFile(PathBuf);

impl TaskFile {
    /// The one file of `task`, at the root of the project that holds the working directory.
    pub(crate) fn find(task: &ThreadId) -> Result<Self> {
        let here = sessions::working_directory()?;
        let root = here
            .ancestors()
            .find(|dir| dir.join(".tasks/active").is_dir() || dir.join(".git").exists());
        let dir = root.unwrap_or(&here).join(".tasks/active");
        let mut found = files::list(&dir)?;
        found.retain(|path| {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_uppercase();
            name.starts_with(&format!("{task}-")) && name.ends_with(".MD") && path.is_file()
        });
        match found.as_slice() {
            [path] => {
                input::not_utf16(&fs::read(path).at(path)?)
                    .map_err(|error| error.context(path.display()))?;
                Ok(Self(path.clone()))
            }
            [] => Err(Code::NotFound
                .error(format!(
                    "there is no {}/{task}-*.md, so nothing was sent",
                    dir.display()
                ))
                .hint("Make the task's file first, or use `termlink agent contact`.")),
            several => Err(Code::Ambiguous
                .error(format!(
                    "{task} has several files: {}",
                    joined(several.iter().map(|path| path.display()))
                ))
                .hint("Keep one of them. Nothing was sent.")),
        }
    }

    /// Adds `entry` at the end of the updates, unless a line already ends in `mark`.
    pub(crate) fn add_update(&self, entry: &str, mark: &str) -> Result<()> {
        let dir = self.0.parent().unwrap_or(&self.0);
        let _turn = files::lock_dir(dir)?;
        let old = fs::read(&self.0).at(&self.0)?;
        if String::from_utf8_lossy(&old)
            .lines()
            .any(|line| line.ends_with(mark))
        {
            return Ok(());
        }
        files::edit(&self.0, &with_update(&old, entry))
    }
}

/// Only inserts: every old byte stays, in its order.
fn with_update(old: &[u8], entry: &str) -> Vec<u8> {
    let crlf = old
        .iter()
        .position(|&byte| byte == b'\n')
        .is_some_and(|at| old[..at].ends_with(b"\r"));
    let (newline, end) = match old.contains(&b'\r') && !old.contains(&b'\n') {
        true => ("\r", b'\r'),
        false => (if crlf { "\r\n" } else { "\n" }, b'\n'),
    };
    // Where the updates' last line with text ends, and whether that line is a list item.
    let (mut place, mut at, mut fence) = (None, 0, None);
    for line in old.split_inclusive(|&byte| byte == end) {
        at += line.len();
        let text = String::from_utf8_lossy(files::without_bom(line))
            .trim()
            .to_lowercase();
        let level = if fence.is_none() {
            text.len() - text.trim_start_matches('#').len()
        } else {
            0
        };
        let title = text[level..]
            .strip_prefix([' ', '\t'])
            .map(|title| title.trim_matches([' ', '\t', '#', ':']));
        match (level, title, place) {
            (2, Some("updates"), None) => place = Some((at, false)),
            (1 | 2, Some(_), Some(_)) => break,
            (_, _, Some(_)) if !text.is_empty() => place = Some((at, text.starts_with("- "))),
            _ => {}
        }
        match fence {
            None if text.contains("<!--") && !text.contains("-->") => fence = Some("-->"),
            Some("-->") if text.contains("-->") => fence = None,
            _ => {}
        }
        if let Some(mark) = ["```", "~~~"]
            .into_iter()
            .find(|mark| text.starts_with(mark))
        {
            fence = if fence == Some(mark) {
                None
            } else {
                fence.or(Some(mark))
            };
        }
    }
    let (at, lead) = match place {
        Some((at, in_list)) => (at, if in_list { "" } else { "\n" }),
        None => (old.len(), "\n## Updates\n\n"),
    };
    let unended = if at > 0 && old[at - 1] != end {
        "\n"
    } else {
        ""
    };
    [
        &old[..at],
        format!("{unended}{lead}{entry}\n")
            .replace('\n', newline)
            .as_bytes(),
        &old[at..],
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::with_update;

    #[test]
    fn an_update_goes_to_the_end_of_its_section() {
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
                "## Updates\n### Day\n```\n# not a heading\n```\n# End\n",
                "## Updates\n### Day\n```\n# not a heading\n```\n\n- x\n# End\n",
            ),
            (
                "## Updates\n<!--\n## x\n-->\n",
                "## Updates\n<!--\n## x\n-->\n\n- x\n",
            ),
            (
                "```\n## Updates\n```\n",
                "```\n## Updates\n```\n\n## Updates\n\n- x\n",
            ),
        ] {
            assert_eq!(
                String::from_utf8(with_update(old.as_bytes(), "- x")).unwrap(),
                new
            );
        }
    }
}
