//! Putting termlink into a harness's files, checking it there, and taking it out again.

mod change;
mod check;
mod installed;
mod json;
mod toml;

use std::path::{Path, PathBuf};

use termlink_client::files::IoContext;
use termlink_client::{Code, Home, Name, Result};

pub(crate) use self::change::{Action, Change};
use self::change::{Goal, UndoStore};
pub(crate) use self::check::outdated_version;
use self::installed::Installed;
use crate::agent::sessions;
use crate::harness::Harness;
use crate::harness::settings::{Allow, Content, ListItem, Scope, Setup};
use crate::skills::SKILLS;
use crate::sys::detach;

/// One harness in one scope.
#[derive(Clone)]
pub(crate) struct Installer {
    harness: Harness,
    scope: Scope,
    undo: UndoStore,
}

/// What the user has asked for. Whatever is left out stays as it was set up before.
#[derive(Default)]
pub(crate) struct Wishes {
    pub(crate) name: Option<Name>,
    pub(crate) tags: Vec<Name>,
    pub(crate) hub: Option<Name>,
    pub(crate) allow: Option<Allow>,
}

impl Installer {
    pub(crate) fn new(home: &Home, harness: Harness, global: bool) -> Result<Self> {
        let user_home = std::env::home_dir().ok_or_else(|| {
            Code::Invalid
                .error("there is no home directory")
                .hint("Set HOME.")
        })?;
        let scope = Scope {
            global,
            project: sessions::working_directory()?,
            home: user_home,
        };
        Ok(Self {
            harness,
            scope,
            undo: UndoStore::new(home),
        })
    }

    /// The installation that `wishes` come to. Setting up again must not move the agent to
    /// another inbox, or approve more than its user chose.
    pub(crate) fn setup(&self, wishes: Wishes) -> Result<Setup> {
        let installed = self.installed()?;

        // What a server of the user's own can do is unknown, so none of its tools is approved.
        let allow = if installed.has_own_server {
            Allow::None
        } else {
            wishes.allow.or(installed.allow).unwrap_or_default()
        };
        Ok(Setup {
            program: program()?,
            name: wishes.name.or(installed.name),
            tags: if wishes.tags.is_empty() {
                installed.tags
            } else {
                wishes.tags
            },
            hub: wishes.hub.or(installed.hub),
            ..self.plain_setup(allow)
        })
    }

    /// Whether the settings have a `termlink` server that was written by hand.
    pub(crate) fn has_own_server(&self) -> Result<bool> {
        Ok(self.installed()?.has_own_server)
    }

    /// Reads every file before any is written, so that one that does not parse stops them all.
    pub(crate) fn installation(&self, setup: &Setup) -> Result<Vec<Change>> {
        let mut files = self.harness.adapter().files(setup);
        files.extend(self.skills());
        self.changes(files, Goal::Install)
    }

    pub(crate) fn removal(&self) -> Result<Vec<Change>> {
        let mut files = self.harness.adapter().files(&self.plain_setup(Allow::None));
        if !self.shares_skills() {
            files.extend(self.skills());
        }
        self.changes(files, Goal::Remove)
    }

    pub(crate) fn apply(&self, change: &Change) -> Result<()> {
        change.apply(&self.undo, self.scope.root())
    }

    fn changes(&self, files: Vec<(PathBuf, Content)>, goal: Goal) -> Result<Vec<Change>> {
        let earlier_allow = self.installed()?.allow;
        let earlier_files = match earlier_allow {
            Some(allow) => self.harness.adapter().files(&self.plain_setup(allow)),
            None => Vec::new(),
        };

        let mut changes = Vec::new();
        for (path, content) in files {
            let earlier = list_items(&earlier_files, &path);
            changes.push(Change::plan(
                path,
                &content,
                self.harness,
                earlier,
                goal,
                &self.undo,
            )?);
        }
        Ok(changes)
    }

    fn installed(&self) -> Result<Installed> {
        Installed::read(
            self.harness,
            &self.harness.adapter().files(&self.plain_setup(Allow::None)),
        )
    }

    /// A setup with no options, which is enough to tell where its entries go.
    fn plain_setup(&self, allow: Allow) -> Setup {
        Setup {
            harness: self.harness,
            scope: self.scope.clone(),
            program: PROGRAM.to_owned(),
            name: None,
            tags: Vec::new(),
            hub: None,
            allow,
        }
    }

    fn skills(&self) -> Vec<(PathBuf, Content)> {
        let dir = self.harness.adapter().skills_dir(&self.scope);
        let file = |skill: &crate::skills::Skill| {
            let text = skill.text(&Default::default());
            (
                dir.join(skill.name).join("SKILL.md"),
                Content::Whole {
                    text,
                    comment: ["<!--", " -->"],
                },
            )
        };
        SKILLS.iter().map(file).collect()
    }

    /// Whether another harness that is set up reads the same folder of skills.
    fn shares_skills(&self) -> bool {
        let skills_dir = |harness: Harness| harness.adapter().skills_dir(&self.scope);
        Harness::all()
            .filter(|&other| other != self.harness && skills_dir(other) == skills_dir(self.harness))
            .map(|harness| {
                Self {
                    harness,
                    ..self.clone()
                }
                .installed()
            })
            // A file that cannot be read may well name termlink.
            .any(|installed| installed.map_or(true, |installed| installed.program.is_some()))
    }
}

fn list_items<'a>(files: &'a [(PathBuf, Content)], path: &Path) -> &'a [ListItem] {
    match files.iter().find(|(other, _)| other == path) {
        Some((_, Content::Json(entries))) => &entries.list_items,
        _ => &[],
    }
}

/// How settings name this program: plainly if that finds it, since settings may be shared.
fn program() -> Result<String> {
    let this = detach::this_program()?;
    let on_path = which::which(PROGRAM)
        .ok()
        .and_then(|found| found.canonicalize().ok());

    if on_path == Some(this.canonicalize().at(&this)?) {
        Ok(PROGRAM.to_owned())
    } else {
        Ok(this.to_string_lossy().into_owned())
    }
}

const PROGRAM: &str = "termlink";
