//! The change to one file: planning it, showing it, making it, and being able to undo it.

use std::fmt;
use std::path::{Path, PathBuf};

use imara_diff::{Algorithm, Diff, InternedInput};
use serde::{Deserialize, Serialize};
use termlink_client::protocol::{Hash, text};
use termlink_client::{Code, Error, Home, Result, files};

use super::{ignore, json, toml};
use crate::harness::Harness;
use crate::harness::settings::{Content, JsonEntries, ListItem, read_bytes};
use crate::text::not_utf16;

/// What is to become of one file. Each text is none where the file is absent.
pub struct Change {
    /// The file that changes.
    pub path: PathBuf,
    old: Option<String>,
    new: Option<String>,
    /// What a later removal should leave.
    without: Option<String>,
    /// False for a whole file of the same name that termlink did not write.
    may_edit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    Install,
    Remove,
}

impl Change {
    /// `earlier` are the list items that the present installation, if any, has put in the file.
    pub(super) fn plan(
        path: PathBuf,
        content: &Content,
        harness: Harness,
        earlier: &[ListItem],
        goal: Goal,
        undo: &UndoStore,
    ) -> Result<Self> {
        let file = SettingsText::read(&path)?;
        let old = file.as_ref().map(|file| file.0.clone());
        let file = file.unwrap_or_default();

        let edit = |editor: &dyn Fn(&str) -> Result<String, String>| {
            file.edited(editor)
                .map_err(|cause| unparsable(&path, &cause))
        };
        let record = undo.load(&path)?;

        // With nothing to put in, there is no reason to make the file or to keep it.
        let goal = match content {
            Content::Json(entries) if entries.is_empty() => Goal::Remove,
            _ => goal,
        };
        let (installed, removed) = match content {
            Content::Whole { text, comment } => {
                let may_edit = old.is_none() || is_signed(file.without_bom(), *comment);
                let new = if may_edit {
                    (goal == Goal::Install).then(|| signed(text, *comment))
                } else {
                    old.clone()
                };
                return Ok(Self {
                    path,
                    old,
                    new,
                    without: None,
                    may_edit,
                });
            }
            Content::Json(entries) => {
                // What the user had listed before termlink came stays theirs.
                let original = record.as_ref().and_then(|record| record.without.as_deref());
                let original = SettingsText(original.unwrap_or_default().to_owned());
                let mut ours = earlier.to_vec();
                ours.retain(|item| !json::has_item(original.without_bom(), item));

                let nothing = JsonEntries::default();
                let wanted = if goal == Goal::Install {
                    entries
                } else {
                    &nothing
                };
                (
                    edit(&|text| json::edit(text, harness, wanted, &ours))?,
                    edit(&|text| json::edit(text, harness, &nothing, &ours))?,
                )
            }
            Content::Toml {
                server,
                approved,
                tools,
            } => (
                edit(&|text| toml::install(text, server, approved, tools))?,
                edit(&toml::remove)?,
            ),
            Content::Ignored { pattern } => (
                edit(&|text| Ok(ignore::install(text, pattern)))?,
                edit(&|text| Ok(ignore::remove(text, pattern)))?,
            ),
        };

        let without = match record {
            Some(record) if record.written == Hash::of(&[file.0.as_bytes()]) => record.without,
            _ if !file.0.contains("termlink") => old.clone(),
            _ => Some(removed),
        };
        let new = if goal == Goal::Install {
            Some(installed)
        } else {
            without.clone()
        };
        Ok(Self {
            path,
            old,
            new,
            without,
            may_edit: true,
        })
    }

    /// What making the change does to its file.
    pub fn action(&self) -> Action {
        match (&self.old, &self.new) {
            _ if !self.may_edit => Action::NotOurs,
            (old, new) if old == new => Action::Unchanged,
            (None, _) => Action::Created,
            (_, None) => Action::Removed,
            _ => Action::Updated,
        }
    }

    /// The lines that go, marked `-`, and those that come, marked `+`.
    pub fn lines(&self) -> Vec<String> {
        let old = self.old.as_deref().unwrap_or_default();
        let new = self.new.as_deref().unwrap_or_default();

        let input = InternedInput::new(old, new);
        let diff = Diff::compute(Algorithm::Histogram, &input);

        let mut lines = Vec::new();
        for hunk in diff.hunks() {
            let removed = hunk.before.map(|at| ('-', input.before[at as usize]));
            let added = hunk.after.map(|at| ('+', input.after[at as usize]));
            for (sign, token) in removed.chain(added) {
                let line = input.interner[token].trim_end_matches(['\r', '\n']);
                lines.push(format!("{sign} {line}"));
            }
        }
        lines
    }

    /// Makes the change. Folders below `root` that it leaves empty are removed.
    pub(super) fn apply(&self, undo: &UndoStore, root: &Path) -> Result<()> {
        let is_removal = self.new == self.without;

        match &self.new {
            _ if self.new == self.old => {}
            Some(text) => {
                if !is_removal {
                    let written = Hash::of(&[text.as_bytes()]);
                    undo.save(
                        &self.path,
                        &Undo {
                            written,
                            without: self.without.clone(),
                        },
                    )?;
                }
                files::edit(&self.path, text.as_bytes())?;
            }
            None => {
                files::remove(&self.path)?;
                remove_empty_parents(&self.path, root);
            }
        }

        if is_removal {
            undo.forget(&self.path);
        }
        Ok(())
    }
}

/// What a change does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The file is new.
    Created,
    /// termlink's entries in it change.
    Updated,
    /// The file is deleted.
    Removed,
    /// The file is already as it should be.
    Unchanged,
    /// Someone else wrote or edited the file, so it is left alone.
    NotOurs,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The exact text of a file that is edited in place, with any byte order mark.
#[derive(Default)]
pub(super) struct SettingsText(String);

impl SettingsText {
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let Some(bytes) = read_bytes(path)? else {
            return Ok(None);
        };

        not_utf16(&bytes).map_err(|error| error.context(path.display()))?;
        let text = String::from_utf8(bytes).map_err(|_| unparsable(path, "it is not UTF-8"))?;
        Ok(Some(Self(text)))
    }

    pub(super) fn without_bom(&self) -> &str {
        let (bom, _) = text::split_bom(self.0.as_bytes());
        &self.0[bom.len()..]
    }

    fn edited(&self, editor: &dyn Fn(&str) -> Result<String, String>) -> Result<String, String> {
        let text = self.without_bom();
        let bom = &self.0[..self.0.len() - text.len()];
        Ok(format!("{bom}{}", editor(text)?))
    }
}

/// Where each file's content from before `setup` is kept.
#[derive(Clone)]
pub(super) struct UndoStore(PathBuf);

/// Lets a removal put back the very bytes, if no one has edited the file since.
#[derive(Serialize, Deserialize)]
struct Undo {
    written: Hash,
    without: Option<String>,
}

impl UndoStore {
    pub(super) fn new(home: &Home) -> Self {
        Self(home.path().join("setup"))
    }

    /// Whether a `setup` with this home has written the file.
    pub(super) fn knows(&self, file: &Path) -> bool {
        self.path_for(file).exists()
    }

    fn load(&self, file: &Path) -> Result<Option<Undo>> {
        files::read_json(&self.path_for(file))
    }

    fn save(&self, file: &Path, undo: &Undo) -> Result<()> {
        files::write_json(&self.path_for(file), undo)
    }

    fn forget(&self, file: &Path) {
        let _ = std::fs::remove_file(self.path_for(file));
    }

    fn path_for(&self, file: &Path) -> PathBuf {
        self.0.join(format!(
            "{:.16}.json",
            Hash::of(&[file.as_os_str().as_encoded_bytes()])
        ))
    }
}

pub(super) fn unparsable(path: &Path, cause: &str) -> Error {
    Code::Invalid
        .error(format!("cannot edit {}: {cause}", path.display()))
        .hint("Mend that file, then try again. Nothing was changed.")
}

fn remove_empty_parents(file: &Path, root: &Path) {
    for dir in file.ancestors().skip(1) {
        if !dir.starts_with(root) || dir == root || std::fs::remove_dir(dir).is_err() {
            return;
        }
    }
}

/// Text with a last line by which termlink knows it again, unless someone edits it.
fn signed(text: &str, [open, close]: [&str; 2]) -> String {
    let hash = Hash::of(&[text.as_bytes()]);
    format!(
        "{text}\n{open} From `termlink setup` ({hash:.12}), which leaves an edited copy alone.{close}\n"
    )
}

fn is_signed(file: &str, comment: [&str; 2]) -> bool {
    let file = file.replace("\r\n", "\n");
    let file = file.trim_end();
    file.rsplit_once('\n')
        .is_some_and(|(text, _)| signed(text, comment).trim_end() == file)
}
