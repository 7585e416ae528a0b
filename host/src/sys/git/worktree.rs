//! A job's own worktree and branch.
//!
//! Worktrees lie inside their repository, so that a harness which trusts that folder trusts them.

use std::path::{Path, PathBuf};

use termlink_client::job::{JobId, Report};
use termlink_client::{Name, files};

use super::{current_branch, root_of, run, tip_of, try_run, uncommitted_files};

/// The git worktree and the branch in which one job runs.
#[derive(Clone, Debug)]
pub struct JobWorktree {
    path: PathBuf,
}

impl JobWorktree {
    /// Fails, with the reason, unless a worktree could be made from `dir`.
    pub(crate) fn check(dir: &Path) -> Result<(), String> {
        match run(dir, &["rev-parse", "--verify", "--quiet", "HEAD"]) {
            Some(_) => Ok(()),
            None => Err(format!(
                "the worker runs each job in a git worktree, and {} is in no repository that has a commit",
                dir.display()
            )),
        }
    }

    /// Finds a job's worktree, or makes it from the commit that `dir` has checked out. It also
    /// returns the directory there that corresponds to `dir`.
    pub(crate) fn open(dir: &Path, worker: &Name, job: JobId) -> Result<(Self, PathBuf), String> {
        let root = root_of(dir).ok_or("the job's directory is in no git repository")?;
        let parent = root.join(PARENT);
        let path = parent.join(format!("{worker}-{job}"));

        // Git can fail if two worktrees are added at the same time.
        let _lock = prepare(&parent).map_err(|error| error.message)?;
        if !path.join(".git").exists() {
            add(&root, &path, &branch_name(worker, job))
                .map_err(|cause| format!("cannot make the job's worktree: {cause}"))?;
        }

        // Git does not know a directory that has no committed file.
        let inside = path.join(dir.strip_prefix(&root).unwrap_or(Path::new("")));
        std::fs::create_dir_all(&inside).map_err(|error| error.to_string())?;
        Ok((Self { path }, inside.components().collect()))
    }

    /// The worktree of `job`, if `dir` is in it.
    pub fn around(dir: &Path, job: JobId) -> Option<Self> {
        let is_of_job = |path: &&Path| {
            path.parent().is_some_and(|parent| parent.ends_with(PARENT))
                && path.to_string_lossy().ends_with(&format!("-{job}"))
        };
        let path = dir.ancestors().find(is_of_job)?.to_owned();
        Some(Self { path })
    }

    /// Removes those of a worker's worktrees, with their branches, in which nothing would be lost:
    /// the job `has_ended`, every commit is merged, and there is no other file, not even an ignored one.
    pub(crate) fn remove_merged(dir: &Path, worker: &Name, has_ended: impl Fn(JobId) -> bool) {
        let Some(root) = root_of(dir) else {
            return;
        };

        for path in files::list(&root.join(PARENT)).unwrap_or_default() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let job = name.strip_prefix(&format!("{worker}-")).map(str::parse);
            if let Some(Ok(job)) = job
                && has_ended(job)
                && is_merged_and_clean(&root, &path)
            {
                // Without `--force`, git itself refuses to lose a change or a commit.
                run(&root, &["worktree", "remove", &path.to_string_lossy()]);
                run(&root, &["branch", "--delete", &branch_name(worker, job)]);
            }
        }
    }

    /// Adds to a report where its work is.
    pub fn name_in(&self, report: Report) -> Report {
        let Some(commit) = run(&self.path, &["rev-parse", "HEAD"]) else {
            return report;
        };
        let branch = current_branch(&self.path).unwrap_or_else(|| "(none)".to_owned());

        let mut remark = format!(
            "The work is on the branch {branch} at commit {commit} in the worktree {}",
            self.path.display()
        );
        match uncommitted_files(&self.path).len() {
            0 => {}
            count => {
                remark += &format!("\nFiles there that are changed and not committed: {count}")
            }
        }

        // A report that is at the size limit goes without the remark.
        let details = format!("{}\n\n{remark}", report.details);
        Report::new(
            report.status,
            &report.summary,
            report.blockers.clone(),
            &details,
        )
        .unwrap_or(report)
    }
}

/// Makes the folder of all worktrees, hides it from git, and locks it.
fn prepare(parent: &Path) -> termlink_client::Result<std::fs::File> {
    files::make_dir(parent)?;
    let lock = files::lock_dir(parent)?;
    files::write(&parent.join(".gitignore"), b"*\n")?;
    Ok(lock)
}

fn add(root: &Path, path: &Path, branch: &str) -> Result<String, String> {
    let path = path.to_string_lossy();
    // `--force` is for a worktree that was deleted behind git's back.
    if tip_of(root, branch).is_some() {
        try_run(root, &["worktree", "add", "--force", &path, branch])
    } else {
        try_run(
            root,
            &["worktree", "add", "--force", "-b", branch, &path, "HEAD"],
        )
    }
}

fn is_merged_and_clean(root: &Path, worktree: &Path) -> bool {
    let status = [
        "status",
        "--porcelain",
        "--ignored",
        "--untracked-files=normal",
    ];
    let is_clean = run(worktree, &status).is_some_and(|changes| changes.is_empty());

    let head = run(worktree, &["rev-parse", "HEAD"]);
    let is_merged =
        |head: String| run(root, &["merge-base", "--is-ancestor", &head, "HEAD"]).is_some();
    is_clean && head.is_some_and(is_merged)
}

fn branch_name(worker: &Name, job: JobId) -> String {
    format!("termlink/{worker}/{job}")
}

/// Where the worktrees are, from the top of a repository.
const PARENT: &str = ".termlink/worktrees";
