//! The clones in which an agent can take a job's code.

use std::path::{Path, PathBuf};

use termlink_client::api::Project;
use termlink_client::files;

use crate::sys::git;

/// A clone on this host.
#[derive(Clone, Debug)]
pub struct LocalProject {
    /// The directory to work in, which may lie below the clone's top.
    pub dir: PathBuf,
    /// What the hub is told of it.
    pub project: Project,
}

/// The project of an agent that works in `dir`, if that is in a repository.
pub fn around(dir: &Path) -> Vec<Project> {
    Vec::from_iter(describe(dir, git::current_ids).map(|local| local.project))
}

/// The clone around each root, or else those in the two levels of folders below it.
pub(crate) fn under(roots: &[PathBuf]) -> Vec<LocalProject> {
    let mut dirs = Vec::new();
    for root in roots {
        match git::root_of(root) {
            Some(_) => dirs.push(root.clone()),
            None => find_clones(root, SEARCH_DEPTH, &mut dirs),
        }
    }
    dirs.iter()
        .take(PROJECTS)
        .filter_map(|dir| describe(dir, git::repository_ids))
        .collect()
}

fn find_clones(dir: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    for path in files::list(dir).unwrap_or_default() {
        let is_hidden = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if is_hidden || path.is_symlink() {
            continue;
        }
        if path.join(".git").exists() {
            found.push(path);
        } else if depth > 1 && path.is_dir() {
            find_clones(&path, depth - 1, found);
        }
    }
}

fn describe(dir: &Path, ids_of: fn(&Path) -> Vec<String>) -> Option<LocalProject> {
    let name = git::root_of(dir)?
        .file_name()?
        .to_string_lossy()
        .into_owned();
    let ids = ids_of(dir);
    (!ids.is_empty()).then(|| LocalProject {
        dir: dir.to_owned(),
        project: Project { name, ids },
    })
}

const SEARCH_DEPTH: usize = 2;
/// The most clones that one worker lists.
const PROJECTS: usize = 128;
