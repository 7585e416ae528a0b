//! What this host's person chose for a harness in a project.
//!
//! A project's settings files are often committed, so they name no agent and approve nothing. The
//! choices are kept in the home, where hooks and the MCP server look them up by directory.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::{Home, Name, Result, files};

use super::caller::Selection;
use super::directory_id::DirectoryId;
use super::names::Naming;
use crate::harness::Harness;
use crate::harness::settings::Allow;
use crate::variables;

/// What a user has chosen for one harness in one project. It is kept in the home.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    /// The name that the agent asks for.
    pub name: Option<Name>,
    /// What peers can find the agent by.
    pub tags: Vec<Name>,
    /// The label of the hub that the agent uses.
    pub hub: Option<Name>,
    /// Which tools the agent may call without asking.
    pub allow: Option<Allow>,
}

impl Choices {
    /// The choices that were made in exactly this directory, which may have been moved since.
    pub(crate) fn made_in(home: &Home, harness: Harness, dir: &Path) -> Result<Option<Self>> {
        Ok(find(&load(home)?, harness, dir))
    }

    /// The choices for a harness that works in `dir`: those of the nearest project around it.
    pub fn around(home: &Home, harness: Harness, dir: &Path) -> Result<Self> {
        let entries = load(home)?;
        for dir in dir.ancestors() {
            if let Some(choices) = find(&entries, harness, dir) {
                return Ok(choices);
            }
            // Another repository is another project. A worktree has only a file of this name.
            if dir.join(".git").is_dir() {
                break;
            }
        }
        Ok(Self::default())
    }

    pub(crate) fn save(self, home: &Home, harness: Harness, dir: &Path) -> Result<()> {
        let dir_id = DirectoryId::of(dir);
        update(home, |entries| {
            // An entry with this path and another id is of a project that has moved away.
            entries.retain(|entry| {
                let is_replaced = entry.dir_id == dir_id && (dir_id.is_some() || entry.dir == dir);
                entry.harness != harness || !is_replaced
            });
            entries.push(Entry {
                harness,
                dir: dir.to_owned(),
                dir_id,
                choices: self,
            });
        })
    }

    pub(crate) fn forget(home: &Home, harness: Harness, dir: &Path) -> Result<()> {
        if Self::made_in(home, harness, dir)?.is_none() {
            return Ok(());
        }

        let dir_id = DirectoryId::of(dir);
        update(home, |entries| {
            entries.retain(|entry| {
                entry.harness != harness || (entry.dir != dir && !entry.has_id(dir_id))
            });
        })
    }

    /// Fills in the name and the tags, unless flags have given them.
    pub fn complete_naming(&self, given: &Naming) -> Naming {
        let tags = if given.tags.is_empty() {
            &self.tags
        } else {
            &given.tags
        };
        Naming {
            name: given.name.clone().or(self.name.clone()),
            tags: tags.clone(),
        }
    }

    /// Fills in the hub, unless a flag has given it. The choice outweighs the environment.
    pub fn complete_selection(&self, mut given: Selection) -> Selection {
        let is_from_flag = given.hub != std::env::var(variables::HUB).ok();
        if !is_from_flag && let Some(hub) = &self.hub {
            given.hub = Some(hub.to_string());
        }
        given
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    harness: Harness,
    dir: PathBuf,
    dir_id: Option<DirectoryId>,
    choices: Choices,
}

impl Entry {
    fn has_id(&self, dir_id: Option<DirectoryId>) -> bool {
        dir_id.is_some() && self.dir_id == dir_id
    }
}

fn find(entries: &[Entry], harness: Harness, dir: &Path) -> Option<Choices> {
    let of_harness = || entries.iter().filter(|entry| entry.harness == harness);
    let dir_id = DirectoryId::of(dir);

    let by_id = of_harness().find(|entry| entry.has_id(dir_id));
    let entry = by_id.or_else(|| of_harness().rfind(|entry| entry.dir == dir))?;
    Some(entry.choices.clone())
}

fn update(home: &Home, change: impl FnOnce(&mut Vec<Entry>)) -> Result<()> {
    files::make_dir(home.path())?;
    let _lock = files::lock_dir(home.path())?;

    let mut entries = load(home)?;
    change(&mut entries);
    files::write_json(&path(home), &entries)
}

fn load(home: &Home) -> Result<Vec<Entry>> {
    Ok(files::read_json(&path(home))?.unwrap_or_default())
}

fn path(home: &Home) -> PathBuf {
    home.path().join("projects.json")
}
