//! Which jobs a worker will run, and where.
//!
//! It goes only by signatures and by keys on the worker's own disk, so that not even the hub can
//! start anything.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use termlink_client::api::Project;
use termlink_client::job::code::JobCode;
use termlink_client::job::{Assignee, Step, meta};
use termlink_client::protocol::PublicKey;
use termlink_client::protocol::ownership::answering_host;
use termlink_client::protocol::person::Persons;
use termlink_client::{
    Client, Code, Identity, JobTerms, Name, Relation, Result, Target, Turn, files,
};

use super::approvals::Approvers;
use crate::agent::sessions;
use crate::code::projects::{self, LocalProject};
use crate::sys::git;
use crate::text::joined;

/// Who may start a worker's jobs, where they run, and who approves what they do.
pub struct Policy {
    /// The keys of the agents and hosts that may start jobs. With none, its own person may.
    allowed: Vec<PublicKey>,
    /// The canonical directories under which jobs may run.
    pub roots: Vec<PathBuf>,
    /// The clones under those.
    projects: Vec<LocalProject>,
    /// Whether a job that brings no code runs in a git worktree too.
    pub uses_worktrees: bool,
    pub(super) approvers: Approvers,
    tags: Vec<Name>,
    max_depth: u32,
    hub: PublicKey,
}

impl Policy {
    /// Checks the roots, and pins the keys of those in `allow` in `worker_dir`.
    pub async fn new(
        client: &Client,
        worker_dir: &Path,
        allow: &[Target],
        roots: &[PathBuf],
        tags: Vec<Name>,
        max_depth: u32,
    ) -> Result<Self> {
        let roots = canonical_roots(roots)?;
        let allowed = pin_keys(client, &worker_dir.join("allowed.json"), allow).await?;
        Ok(Self {
            allowed,
            projects: projects::under(&roots),
            roots,
            uses_worktrees: false,
            approvers: Approvers::default(),
            tags,
            max_depth,
            hub: client.membership().profile.hub,
        })
    }

    /// The projects in which the worker can take a job's code.
    pub fn projects(&self) -> Vec<Project> {
        self.projects
            .iter()
            .map(|local| local.project.clone())
            .collect()
    }

    /// The top of each of those clones.
    pub(super) fn clones(&self) -> Vec<PathBuf> {
        self.projects
            .iter()
            .filter_map(|local| git::root_of(&local.dir))
            .collect()
    }

    /// Lets exactly these members approve what a job's program asks to do.
    pub async fn set_approvers(
        &mut self,
        client: &Client,
        worker_dir: &Path,
        approvers: &[Target],
        timeout: Duration,
    ) -> Result<()> {
        let keys = pin_keys(client, &worker_dir.join("approvers.json"), approvers).await?;
        self.approvers = Approvers { keys, timeout };
        Ok(())
    }

    /// Checks a job by its brief. An error is the reason to give the requester.
    pub(super) fn permit(&self, me: &Identity, turns: &[Turn]) -> Result<Permit, String> {
        let brief = turns
            .first()
            .filter(|first| step_of(first) == Some(Step::Brief))
            .ok_or("it does not begin with a signed brief")?;

        let relation = brief.message.relation.unwrap_or(Relation::Other);
        self.check_requester(me, &brief.author, relation)?;
        self.check_assignee(me, brief)?;
        let depth = self.check_depth(brief)?;
        let code = JobCode::of(&brief.message.metadata).map_err(|error| error.message)?;
        let dir = match &code {
            Some(code) => self.choose_clone(me, brief, &code.project)?,
            None => self.choose_directory(me, brief)?,
        };

        Ok(Permit {
            requester: brief.author.key,
            relation,
            hosts: [brief.author.host_key(), me.host_key()],
            hub: self.hub,
            dir,
            uses_worktree: self.uses_worktrees || code.is_some(),
            depth,
            session: signed(brief, meta::SESSION)
                .map(str::parse::<Name>)
                .transpose()
                .map_err(|error| error.message)?,
            terms: JobTerms::signed_in(&brief.message.metadata).map_err(|error| error.message)?,
        })
    }

    fn check_requester(
        &self,
        me: &Identity,
        requester: &Identity,
        relation: Relation,
    ) -> Result<(), String> {
        let is_allowed = match self.allowed.as_slice() {
            [] => relation != Relation::Other,
            allowed => allowed.contains(&requester.key) || allowed.contains(&requester.host_key()),
        };
        if is_allowed {
            return Ok(());
        }

        let id = requester.fingerprint();
        Err(format!(
            "{} ({id}) may not use {}; its owner can restart it with `--allow {id}`, \
             and an `--allow @HOST` for each other host that it is to serve",
            requester.address, me.address
        ))
    }

    fn check_assignee(&self, me: &Identity, brief: &Turn) -> Result<(), String> {
        match signed(brief, meta::TARGET).map(str::parse) {
            Some(Ok(Assignee::Key(key))) if key == me.key => Ok(()),
            Some(Ok(Assignee::Tag(tag))) if self.tags.contains(&tag) => Ok(()),
            _ => Err(format!("its requester did not sign it for {}", me.address)),
        }
    }

    /// Returns the brief's depth if it is under the limit. A depth that is no number is too deep.
    fn check_depth(&self, brief: &Turn) -> Result<u32, String> {
        match signed(brief, meta::DEPTH).unwrap_or("0").parse() {
            Ok(depth) if depth < self.max_depth => Ok(depth),
            _ => Err(format!(
                "it has been delegated too deep: the limit is {} workers in a chain",
                self.max_depth
            )),
        }
    }

    /// Takes the requester's own directory, or else the first clone of the project.
    fn choose_clone(&self, me: &Identity, brief: &Turn, project: &str) -> Result<PathBuf, String> {
        let own = self.requesters_directory(me, brief);
        let clones: Vec<_> = self
            .projects
            .iter()
            .filter(|local| local.project.is(project))
            .collect();
        let is_in_clone = |dir: &PathBuf| {
            clones
                .iter()
                .any(|local| git::root_of(&local.dir) == git::root_of(dir))
        };

        own.filter(is_in_clone)
            .or(clones.first().map(|local| local.dir.clone()))
            .ok_or_else(|| {
                format!(
                    "{} has no clone of that project under its roots",
                    me.address
                )
            })
    }

    fn requesters_directory(&self, me: &Identity, brief: &Turn) -> Option<PathBuf> {
        let origin =
            signed(brief, meta::ORIGIN).filter(|_| brief.author.host_key() == me.host_key());
        self.within_roots(Path::new(origin?))
    }

    /// Takes the directory that the brief asks for, or else the requester's own, or else a root.
    fn choose_directory(&self, me: &Identity, brief: &Turn) -> Result<PathBuf, String> {
        let asked = signed(brief, meta::CWD);
        if asked.is_none()
            && let Some(dir) = self.requesters_directory(me, brief)
        {
            return Ok(dir);
        }

        let mut candidates = match asked {
            Some(dir) => self.resolve_under_roots(dir),
            None => self.roots_for(signed(brief, meta::REPOSITORY)),
        };
        candidates.dedup();

        let roots = joined(self.roots.iter().map(|root| root.display()));
        match candidates.as_slice() {
            [dir] => Ok(dir.clone()),
            [] if asked.is_some() => Err(format!(
                "`--cwd` must be a directory under one of the worker's roots: {roots}"
            )),
            _ => Err(format!(
                "it is not clear where to work: give `--cwd` with a full path under one of {roots}"
            )),
        }
    }

    /// The directories that `dir` can mean. An absolute path gives the same one for every root.
    fn resolve_under_roots(&self, dir: &str) -> Vec<PathBuf> {
        self.roots
            .iter()
            .filter_map(|root| self.within_roots(&root.join(dir)))
            .collect()
    }

    /// The only root, or else the roots that are clones of the requester's repository.
    fn roots_for(&self, repository: Option<&str>) -> Vec<PathBuf> {
        if self.roots.len() == 1 {
            return self.roots.clone();
        }
        let Some(repository) = repository else {
            return Vec::new();
        };

        let mut clones = self.roots.clone();
        clones.retain(|root| git::repository_ids(root).iter().any(|id| id == repository));
        clones
    }

    /// The canonical form of `dir`, if that is a directory under one of the roots.
    fn within_roots(&self, dir: &Path) -> Option<PathBuf> {
        let dir = dir.canonicalize().ok()?;
        let is_within = self.roots.iter().any(|root| dir.starts_with(root));
        (is_within && dir.is_dir()).then_some(dir)
    }
}

/// What the policy has found out about a job that may run.
#[derive(Clone)]
pub(super) struct Permit {
    pub(super) requester: PublicKey,
    /// What the requester is to the worker.
    pub(super) relation: Relation,
    /// The hosts of both sides. Their people, and their owners, may answer a question.
    pub(super) hosts: [PublicKey; 2],
    pub(super) hub: PublicKey,
    pub(super) dir: PathBuf,
    /// Whether the job runs in a worktree of the clone around that directory, and not in place.
    pub(super) uses_worktree: bool,
    /// How many workers came before this one in the chain of delegation.
    pub(super) depth: u32,
    /// The deadlines and limits that the requester has signed.
    pub(super) terms: JobTerms,
    /// The name of the interactive agent that the job is to open, if that is all it does.
    pub(super) session: Option<Name>,
}

impl Permit {
    /// How many inputs the job has had, which is the number of the current turn.
    pub(super) fn count_inputs(&self, turns: &[Turn]) -> u32 {
        turns.iter().filter(|turn| self.is_input(turn)).count() as u32
    }

    /// The requester's inputs since its last cancellation, which covers even those that never ran.
    pub(super) fn uncanceled_inputs(&self, turns: Vec<Turn>) -> Vec<Turn> {
        let mut inputs = Vec::new();
        for turn in turns {
            if self.is_cancellation(&turn) {
                inputs.clear();
            } else if self.is_input(&turn) {
                inputs.push(turn);
            }
        }
        inputs
    }

    fn is_input(&self, turn: &Turn) -> bool {
        if self.is_from_requester(turn) {
            return step_of(turn).is_some_and(Step::is_input);
        }
        let host = answering_host(&self.hub, turn.author.key, &turn.message.metadata);
        step_of(turn) == Some(Step::Respond) && self.hosts.contains(&host)
    }

    fn is_cancellation(&self, turn: &Turn) -> bool {
        self.is_from_requester(turn) && step_of(turn) == Some(Step::Cancel)
    }

    /// Whether the requester has signed a step, or the person at one of its hosts.
    fn is_from_requester(&self, turn: &Turn) -> bool {
        let author = turn.author.key;
        author == self.requester
            || Persons::shown_in(&self.hub, &turn.message.metadata).are_one(author, self.hosts[0])
    }
}

/// The canonical form of each root. With none given, the working directory is the root.
fn canonical_roots(given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let here = [sessions::working_directory()?];
    let given = if given.is_empty() { &here } else { given };

    let mut roots = Vec::new();
    for root in given {
        match root.canonicalize() {
            Ok(canonical) if canonical.is_dir() => roots.push(canonical),
            _ => {
                let root = root.display();
                return Err(Code::Invalid.error(format!("--root {root} is not a directory")));
            }
        }
    }

    // A clone that git refuses would pass for a plain folder, and its jobs would get no code.
    for root in roots.iter().filter(|root| root.join(".git").exists()) {
        git::common_dir(root).map_err(|reason| {
            Code::Invalid
                .error(format!("git cannot use {}: {reason}", root.display()))
                .hint("Mend that, and start the worker again.")
        })?;
    }
    Ok(roots)
}

/// The key of each name, as the file at `path` keeps it. The hub is asked only the first time that a name is given.
async fn pin_keys(client: &Client, path: &Path, allow: &[Target]) -> Result<Vec<PublicKey>> {
    let earlier: BTreeMap<String, PublicKey> = files::read_json(path)?.unwrap_or_default();

    let mut pinned = BTreeMap::new();
    for target in allow {
        let name = target.to_string();
        let key = match earlier.get(&name) {
            Some(key) => *key,
            None => client.members().resolve(target.clone()).await?.key,
        };
        pinned.insert(name, key);
    }

    files::write_json(path, &pinned)?;
    Ok(pinned.into_values().collect())
}

fn step_of(turn: &Turn) -> Option<Step> {
    Step::of(&turn.message.msg_type)
}

/// A value in the brief's metadata, all of which its author has signed.
fn signed<'a>(brief: &'a Turn, key: &str) -> Option<&'a str> {
    brief.message.metadata.get(key).map(String::as_str)
}
