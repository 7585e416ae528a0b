//! Putting termlink into a harness's files, checking it there, and taking it out again.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::files::{self, IoContext};
use termlink_client::protocol::Hash;
use termlink_client::{Code, Name, Result};

use super::layout::Content;
use super::settings::{self, Entries};
use super::{Harness, Naming};
use crate::agent::sessions;
use crate::context::Context;
use crate::sys::detach;
use crate::sys::process::locate;
use crate::ui::input;

/// One harness in one scope.
pub(crate) struct Installer {
    pub(super) harness: Harness,
    pub(super) global: bool,
    /// The project, or with `global` the user's home directory.
    pub(super) root: PathBuf,
    /// Where each file's earlier content is kept.
    undo: PathBuf,
}

/// What is to become of one file.
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    old: Option<String>,
    new: Option<String>,
    /// What a later removal should leave.
    without: Option<String>,
    ours: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Created,
    Updated,
    Removed,
    Unchanged,
    NotOurs,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Lets a removal put back the very bytes, if no one has edited the file since.
#[derive(Serialize, Deserialize)]
struct Undo {
    written: Hash,
    without: Option<String>,
}

impl Installer {
    pub(crate) fn new(cx: &Context<'_>, harness: Harness, global: bool) -> Result<Self> {
        let root = match global {
            true => std::env::home_dir().ok_or_else(|| {
                Code::Invalid.error("there is no home directory").hint("Set HOME.")
            })?,
            false => sessions::working_directory()?,
        };
        Ok(Self { harness, global, root, undo: cx.home.path().join("setup") })
    }

    /// Reads every file before any is written, so that one that does not parse stops them all.
    pub(crate) fn installation(&self, cx: &Context<'_>, naming: &Naming) -> Result<Vec<Change>> {
        // Setting up again must not move the agent to another inbox.
        let installed = files::read(&self.files("termlink", &[])[0].0)?
            .map(|bytes| String::from_utf8_lossy(&bytes).replace("\",\"", " "));
        let earlier = |flag: &str| {
            let line = installed
                .as_ref()?
                .split_once(&format!("hook {} ", self.harness))?
                .1
                .split('"')
                .next()?;
            line.split(' ').skip_while(|word| *word != flag).nth(1)?.parse::<Name>().ok()
        };
        let hub =
            cx.options.hub.as_ref().map(|_| cx.hub()).transpose()?.map(|hub| hub.profile.label);
        let mut options = Vec::new();
        for (flag, given) in [("--name", naming.name.clone()), ("--hub", hub)] {
            options.extend(
                given
                    .or_else(|| earlier(flag))
                    .iter()
                    .flat_map(|value| [flag.to_owned(), value.to_string()]),
            );
        }
        self.files(&program()?, &options)
            .into_iter()
            .map(|(path, content)| self.change(path, &content, true))
            .collect()
    }

    pub(crate) fn removal(&self) -> Result<Vec<Change>> {
        // Three harnesses share one folder of skills.
        let sharers = [Harness::Codex, Harness::Gemini, Harness::Pi];
        let other =
            |harness| Self { harness, root: self.root.clone(), undo: self.undo.clone(), ..*self };
        let mut others = sharers
            .into_iter()
            .filter(|&harness| harness != self.harness && sharers.contains(&self.harness));
        let shared = others.any(|harness| other(harness).check() != Ok(false));
        let files = self
            .files("termlink", &[])
            .into_iter()
            .filter(|(path, _)| !(shared && path.ends_with("SKILL.md")));
        files.map(|(path, content)| self.change(path, &content, false)).collect()
    }

    pub(crate) fn apply(&self, change: &Change) -> Result<()> {
        let Change { path, old, new, without, .. } = change;
        let undo = self.undo_path(path);
        match new {
            _ if new == old => {}
            Some(text) if new != without => {
                files::write_json(
                    &undo,
                    &Undo { written: Hash::of(&[text.as_bytes()]), without: without.clone() },
                )?;
                return files::edit(path, text.as_bytes());
            }
            Some(text) => files::edit(path, text.as_bytes())?,
            None => {
                files::remove(path)?;
                // Only empty directories go, and the first that is not ends it.
                let mut above = path
                    .ancestors()
                    .skip(1)
                    .take_while(|dir| dir.starts_with(&self.root) && *dir != self.root);
                let _ = above.try_for_each(std::fs::remove_dir);
            }
        }
        if new == without {
            let _ = std::fs::remove_file(undo);
        }
        Ok(())
    }

    /// Whether the hooks are installed; an error if they are, but cannot work.
    pub(crate) fn check(&self) -> Result<bool> {
        let fix = format!(
            "Run `termlink setup {}{}` again.",
            self.harness,
            if self.global { " --global" } else { "" }
        );
        let (path, content) = self.files("termlink", &[]).swap_remove(0);
        let Some(text) = files::read(&path)?
            .map(|bytes| String::from_utf8_lossy(files::without_bom(&bytes)).into_owned())
        else {
            return Ok(false);
        };
        let Content::Json(wanted) = content else { return Ok(true) };
        if !text.contains("termlink") {
            return Ok(false);
        }
        let commands = settings::hook_commands(&text, self.harness)
            .map_err(|cause| unparsable(&path, &cause))?;
        let program = commands.first().and_then(|line| shlex::split(line)?.into_iter().next());
        let problem = match program {
            None => return Ok(false),
            Some(program) if locate(&program).is_none() => {
                format!("its hooks run {program}, which is not there")
            }
            Some(_) if commands.len() < wanted.hooks.len() => {
                "some of termlink's hooks are missing".to_owned()
            }
            Some(_)
                if text
                    .split_whitespace()
                    .collect::<String>()
                    .contains(r#""disableAllHooks":true"#) =>
            {
                "`disableAllHooks` turns them off".to_owned()
            }
            Some(_) => match self.installation_gap()? {
                Some(other) => format!("termlink's server is missing from {}", other.display()),
                None => return Ok(true),
            },
        };
        Err(Code::Other.error(format!("{}: {problem}", path.display())).hint(fix))
    }

    /// A settings file that should name termlink, and does not.
    fn installation_gap(&self) -> Result<Option<PathBuf>> {
        for (path, content) in self
            .files("termlink", &[])
            .into_iter()
            .filter(|(_, content)| !matches!(content, Content::Whole(..)))
        {
            let change = self.change(path, &content, true)?;
            if !change.old.is_some_and(|text| text.contains("termlink")) {
                return Ok(Some(change.path));
            }
        }
        Ok(None)
    }

    fn change(&self, path: PathBuf, content: &Content, install: bool) -> Result<Change> {
        let old = files::read(&path)?.map(|bytes| {
            input::not_utf16(&bytes).map_err(|error| error.context(path.display()))?;
            String::from_utf8(bytes).map_err(|_| unparsable(&path, "it is not UTF-8"))
        });
        let old = old.transpose()?;
        let whole = old.as_deref().unwrap_or_default();
        let text = whole.trim_start_matches('\u{feff}');
        let edit = |with: bool| {
            let edited = match content {
                Content::Json(entries) => settings::json(
                    text,
                    self.harness,
                    if with { entries } else { const { &Entries::NONE } },
                ),
                Content::Toml(server) => settings::toml(text, with.then_some(server)),
                Content::Whole(text, comment) => return Ok(signed(text, *comment)),
            };
            edited
                .map(|edited| format!("{}{edited}", &whole[..whole.len() - text.len()]))
                .map_err(|cause| unparsable(&path, &cause))
        };
        let (without, ours) = match (content, files::read_json(&self.undo_path(&path))?) {
            (Content::Whole(_, comment), _) => {
                (None, old.as_ref().is_none_or(|old| is_signed(old, *comment)))
            }
            (_, Some(Undo { written, without })) if written == Hash::of(&[whole.as_bytes()]) => {
                (without, true)
            }
            _ if !text.contains("termlink") => (old.clone(), true),
            _ => (Some(edit(false)?), true),
        };
        let new = match (ours, install) {
            (false, _) => old.clone(),
            (true, true) => Some(edit(true)?),
            (true, false) => without.clone(),
        };
        Ok(Change { path, old, new, without, ours })
    }

    fn undo_path(&self, path: &Path) -> PathBuf {
        self.undo.join(format!("{:.16}.json", Hash::of(&[path.as_os_str().as_encoded_bytes()])))
    }
}

impl Change {
    pub(crate) fn action(&self) -> Action {
        match (&self.old, &self.new) {
            _ if !self.ours => Action::NotOurs,
            (old, new) if old == new => Action::Unchanged,
            (None, _) => Action::Created,
            (_, None) => Action::Removed,
            _ => Action::Updated,
        }
    }

    /// The lines that go and come, between those that the old and the new begin and end with.
    pub(crate) fn lines(&self) -> Vec<String> {
        let [old, new] = [&self.old, &self.new]
            .map(|text| text.as_deref().unwrap_or_default().lines().collect::<Vec<_>>());
        let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let end = old[start..]
            .iter()
            .rev()
            .zip(new[start..].iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        let marked = |sign, lines: &[&str]| {
            lines[start..lines.len() - end]
                .iter()
                .map(|line| format!("{sign} {line}"))
                .collect::<Vec<_>>()
        };
        [marked('-', &old), marked('+', &new)].concat()
    }
}

/// Text with a last line by which termlink knows it again, unless someone edits it.
fn signed(text: &str, [open, close]: [&str; 2]) -> String {
    format!(
        "{text}\n{open} From `termlink setup` ({:.12}), which leaves an edited copy alone.{close}\n",
        Hash::of(&[text.as_bytes()])
    )
}

fn is_signed(whole: &str, comment: [&str; 2]) -> bool {
    let whole = whole.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    whole
        .trim_end()
        .rsplit_once('\n')
        .is_some_and(|(text, _)| signed(text, comment).trim_end() == whole.trim_end())
}

/// How settings name this program: plainly if that finds it, since settings may be shared.
fn program() -> Result<String> {
    let this = detach::this_program()?;
    let on_path = locate("termlink").and_then(|found| found.canonicalize().ok())
        == Some(this.canonicalize().at(&this)?);
    Ok(if on_path { "termlink".to_owned() } else { this.to_string_lossy().into_owned() })
}

fn unparsable(path: &Path, cause: &str) -> termlink_client::Error {
    Code::Invalid
        .error(format!("cannot edit {}: {cause}", path.display()))
        .hint("Mend that file, then try again. Nothing was changed.")
}
