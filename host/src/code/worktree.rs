//! A job's own worktree and branch, and what this host remembers of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::files::{self, IoContext};
use termlink_client::job::JobId;
use termlink_client::job::code::{CommitId, Snapshot};
use termlink_client::{Client, Code, Result, Turn};

use super::checkout::{self, PARENT};
use super::cleanup;
use super::source::Source;
use crate::sys::git::{self, Git};

/// The git worktree in which one job runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobWorktree {
    pub(super) job: JobId,
    /// The top of the clone that it belongs to.
    pub(super) clone: PathBuf,
    /// Its own top.
    pub path: PathBuf,
    pub(super) branch: String,
    /// What the job started from.
    pub(super) snapshot: Snapshot,
    /// The commits that the job's result need not carry.
    pub(super) in_brief: Vec<CommitId>,
    pub(super) pushed: Vec<CommitId>,
    /// The untracked files that came from the clone, which are no part of the job's result.
    pub(super) copied: Vec<String>,
    /// By path: the changes that the checkout itself has made, which are none of the job's.
    #[serde(default)]
    pub(super) changed_by_checkout: BTreeMap<String, String>,
    /// The branch of each job before it, unless it starts from the code of the only one.
    pub branches: Vec<(JobId, String)>,
    /// Whether its checkout was finished.
    is_whole: bool,
    #[serde(skip)]
    pub(super) record: PathBuf,
}

impl JobWorktree {
    /// Opens the code of a job for an owner that is no worker, in the clone around `dir`.
    pub async fn check_out(client: &Client, dir: &Path, job: JobId) -> Result<Self> {
        let turns = client.jobs().turns(job).await?;
        let brief = turns
            .first()
            .ok_or_else(|| Code::Damaged.error(format!("job {job} has no brief")))?;

        // No worker does this for such an owner. What cannot be removed now is tried with the next job.
        for earlier in cleanup::jobs_with_worktrees(client)? {
            let is_in_use = Self::find(client, earlier)
                .is_ok_and(|found| found.is_some_and(|it| dir.starts_with(it.path)));
            if !is_in_use {
                let _ = cleanup::remove_if_done(client, earlier, Git::at).await;
            }
        }
        Self::open(client, &Git::at(top_of(dir)?), job, brief).await
    }

    /// The worktree that this client's identity has for `job`, if it is whole and still there.
    pub fn find(client: &Client, job: JobId) -> Result<Option<Self>> {
        Ok(Self::made_for(client, job)?.filter(Self::is_in_place))
    }

    /// Like [`find`](Self::find), also if it has since been moved, broken or removed.
    pub fn made_for(client: &Client, job: JobId) -> Result<Option<Self>> {
        let worktree = Self::load(record_path(client, job))?;
        Ok(worktree.filter(|worktree| worktree.is_whole))
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.path.join(".git").exists()
    }

    /// Finds or makes the job's worktree. If it had one that has been removed, the work goes on from there.
    pub(crate) async fn open(
        client: &Client,
        clone: &Git,
        job: JobId,
        brief: &Turn,
    ) -> Result<Self> {
        Self::adopt(client, clone, job).await?;
        if let Some(worktree) = Self::find(client, job)? {
            return Ok(worktree);
        }

        let earlier =
            Self::load(record_path(client, job))?.filter(|earlier| earlier.clone == clone.dir());
        let was_cut_short = earlier.as_ref().is_some_and(|earlier| !earlier.is_whole);
        let mut has_run = earlier.is_some();
        let mut worktree = match earlier {
            Some(earlier) => earlier,
            None => {
                let source = Source::obtain(client, clone, brief).await?;
                let passed = source.passed.clone();
                let worktree = Self::plan(client, clone, job, source).await;
                if let Some(commit) = passed {
                    clone
                        .text(&["update-ref", &worktree.own_ref("result"), commit.as_str()])
                        .await?;
                    has_run = true;
                }
                worktree
            }
        };
        if !was_cut_short && !files::list(&worktree.path)?.is_empty() {
            let path = worktree.path.display();
            return Err(Code::Conflict
                .error(format!(
                    "{path} is no longer the job's worktree, and may hold work"
                ))
                .hint("Move that folder away, and try again."));
        }
        worktree.is_whole = false;
        worktree.save()?;

        let state = worktree.latest_state(clone, has_run).await;
        let copied = checkout::create(clone, &worktree.path, &worktree.branch, &state).await?;
        worktree.copied = copied
            .iter()
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        if state == worktree.snapshot {
            let git = clone.in_dir(&worktree.path);
            worktree.changed_by_checkout = worktree.changes_of_checkout(&git).await?;
        }
        for (number, tip) in worktree.snapshot.tips().iter().enumerate() {
            clone
                .text(&[
                    "update-ref",
                    &worktree.own_ref(&format!("start-{number}")),
                    tip.as_str(),
                ])
                .await?;
        }

        worktree.is_whole = true;
        worktree.save()?;
        Ok(worktree)
    }

    /// Makes the record for a worktree that has none, as those of earlier releases. It may hold work.
    pub(super) async fn adopt(client: &Client, clone: &Git, job: JobId) -> Result<()> {
        let path = path_for(client, clone, job);
        if record_path(client, job).exists() || !path.join(".git").exists() {
            return Ok(());
        }

        // It was made from what the clone had checked out then.
        let head = clone.in_dir(path).commit("HEAD").await?;
        let start = match clone.text(&["merge-base", "HEAD", head.as_str()]).await {
            Ok(fork) => fork.parse()?,
            Err(_) => clone.commit("HEAD").await?,
        };
        let source = Source::of_own(clone, start, None).await?;
        let mut worktree = Self::plan(client, clone, job, source).await;
        worktree.is_whole = true;
        worktree.save()
    }

    /// Chooses the job's place and its branch.
    async fn plan(client: &Client, clone: &Git, job: JobId, source: Source) -> Self {
        let owner = client.identity().address.display_name();
        let mut branch = format!("termlink/{owner}/{job}");
        if !checkout::is_possible_branch(clone, &branch).await {
            branch = format!("termlink-job-{job}");
        }

        Self {
            job,
            clone: clone.dir().to_owned(),
            path: path_for(client, clone, job),
            branch,
            snapshot: source.snapshot,
            in_brief: source.in_brief,
            pushed: source.pushed,
            copied: Vec::new(),
            changed_by_checkout: BTreeMap::new(),
            branches: source.branches,
            is_whole: false,
            record: record_path(client, job),
        }
    }

    /// The directory in the worktree that corresponds to `dir` in the clone.
    pub(crate) fn inside(&self, dir: &Path) -> Result<PathBuf> {
        let inside = self
            .path
            .join(dir.strip_prefix(&self.clone).unwrap_or(Path::new("")));
        // Git does not know a directory that has no committed file.
        std::fs::create_dir_all(&inside).at(&inside)?;
        Ok(inside.components().collect())
    }

    pub(super) fn load(record: PathBuf) -> Result<Option<Self>> {
        let worktree = files::read_json::<Self>(&record)?;
        Ok(worktree.map(|worktree| Self { record, ..worktree }))
    }

    /// A ref that keeps one of the job's commits from being collected as garbage.
    pub(super) fn own_ref(&self, name: &str) -> String {
        format!("refs/termlink/jobs/{}/{name}", self.job)
    }

    /// The job's branch with its last result on top, or its start if it has neither.
    ///
    /// Unless this owner `has_run` it, a result in the clone is that of another, who had the job before.
    async fn latest_state(&self, clone: &Git, has_run: bool) -> Snapshot {
        let branch = clone
            .commit(&format!("refs/heads/{}", self.branch))
            .await
            .ok();
        let result = clone.commit(&self.own_ref("result")).await.ok();
        match (branch, result.filter(|_| has_run)) {
            (branch, Some(result)) => {
                let commit = branch.unwrap_or(self.snapshot.commit.clone());
                Snapshot {
                    files: Some(result),
                    ..Snapshot::clean(commit, None)
                }
            }
            (Some(commit), None) if commit != self.snapshot.commit => Snapshot::clean(commit, None),
            _ => self.snapshot.clone(),
        }
    }

    fn save(&self) -> Result<()> {
        files::write_json(&self.record, self)
    }
}

/// The top of the clone around `dir`.
pub(crate) fn top_of(dir: &Path) -> Result<PathBuf> {
    git::root_of(dir).ok_or_else(|| {
        Code::Invalid
            .error(format!("{} is in no repository", dir.display()))
            .hint("Run this in a clone of the project.")
    })
}

/// The folder with a record for each worktree of this client's identity.
pub(super) fn records_dir(client: &Client) -> PathBuf {
    let owner = client.identity().address.display_name();
    client.membership().dir().join("worktrees").join(owner)
}

fn path_for(client: &Client, clone: &Git, job: JobId) -> PathBuf {
    let owner = client.identity().address.display_name();
    clone.dir().join(PARENT).join(format!("{owner}-{job}"))
}

fn record_path(client: &Client, job: JobId) -> PathBuf {
    records_dir(client).join(format!("{job}.json"))
}
