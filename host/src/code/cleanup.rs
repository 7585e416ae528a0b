//! Removing the worktrees of ended jobs, where no work is lost by that.

use std::path::PathBuf;
use std::time::Duration;

use termlink_client::job::JobId;
use termlink_client::job::code::CommitId;
use termlink_client::{Client, Code, Result, files, millis};

use super::worktree::records_dir;
use super::{JobWorktree, bundle, checkout};
use crate::sys::git::Git;
use crate::sys::git::runner::paths_in;

/// The jobs for which this client's identity has made a worktree.
pub(crate) fn jobs_with_worktrees(client: &Client) -> Result<Vec<JobId>> {
    let records = files::list(&records_dir(client))?;
    Ok(records
        .iter()
        .filter_map(|path| path.file_stem()?.to_str()?.parse().ok())
        .collect())
}

/// Gives a record to each worktree of this client's identity in `clone` that has none.
pub(crate) async fn adopt_all(client: &Client, clone: &Git) -> Result<()> {
    let prefix = format!("{}-", client.identity().address.display_name());
    for path in files::list(&clone.dir().join(checkout::PARENT))? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(Ok(job)) = name.strip_prefix(&prefix).map(str::parse) else {
            continue;
        };
        // A job that the hub does not know may be that of a namesake on another hub.
        if JobWorktree::find(client, job)?.is_none() && client.jobs().get(job).await.is_ok() {
            JobWorktree::adopt(client, clone, job).await?;
        }
    }
    Ok(())
}

/// Removes a job's worktree with its branch, if the job has ended and all that is there is merged.
/// After [`KEEP`], it also removes one whose work is not merged, and keeps that work in git.
pub(crate) async fn remove_if_done(
    client: &Client,
    job: JobId,
    git_in: fn(PathBuf) -> Git,
) -> Result<()> {
    let Some(worktree) = JobWorktree::find(client, job)? else {
        return Ok(());
    };
    let is_old = match client.jobs().get(job).await {
        Ok(job) if job.state.is_active() => return Ok(()),
        Ok(job) => client.hub_time().saturating_sub(job.updated) > millis(KEEP),
        Err(error) if matches!(error.code, Code::NotFound | Code::Forbidden) => false,
        Err(error) => return Err(error),
    };

    let clone = git_in(worktree.clone.clone());
    let git = clone.in_dir(&worktree.path);
    let scratch = files::scratch_dir()?;
    let state = worktree
        .state(&git, &client.membership().scanner(), scratch.path())
        .await?;
    if !state.omitted.is_empty() || !state.set_aside.is_empty() {
        return Ok(());
    }

    let is_spent = (state.commit == *worktree.snapshot.start()
        || is_merged(&clone, &state.commit).await)
        && !has_own_ignored_files(&git, &worktree).await?;
    let was_sent = clone
        .commit(&worktree.own_ref("result"))
        .await
        .is_ok_and(|sent| sent == state.commit);
    if !(is_spent || (is_old && was_sent)) {
        return Ok(());
    }

    let _lock = checkout::lock_worktrees(&clone).await?;
    // Git refuses this for a worktree that someone has locked.
    clone
        .text(&[
            "worktree",
            "remove",
            "--force",
            &worktree.path.to_string_lossy(),
        ])
        .await?;
    if is_spent {
        // The job may have left its branch behind, with other commits than those that were looked at.
        if state.branch.as_ref() == Some(&worktree.branch) {
            clone
                .text(&["branch", "-q", "-D", &worktree.branch])
                .await?;
        }
        bundle::delete_refs(&clone, &worktree.own_ref("")).await?;
        files::remove(&worktree.record)?;
    }
    Ok(())
}

/// Whether the clone's HEAD, or the remote's main branch, has the changes of `commit`, also after a squash.
async fn is_merged(clone: &Git, commit: &CommitId) -> bool {
    let commit = commit.as_str();
    for target in ["HEAD", "refs/remotes/origin/HEAD"] {
        if clone
            .succeeds(&["merge-base", "--is-ancestor", commit, target])
            .await
        {
            return true;
        }

        let changes_nothing = clone
            .succeeds(&["diff", "--quiet", &format!("{target}...{commit}"), "--"])
            .await;
        let merged = clone
            .text(&["merge-tree", "--write-tree", target, commit])
            .await;
        let tree = clone
            .text(&["rev-parse", &format!("{target}^{{tree}}")])
            .await;
        if !changes_nothing && merged.is_ok() && merged == tree {
            return true;
        }
    }
    false
}

async fn has_own_ignored_files(git: &Git, worktree: &JobWorktree) -> Result<bool> {
    let arguments = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
    ];
    let ignored = paths_in(&git.bytes(&arguments, "").await?);
    Ok(ignored.iter().any(|path| {
        !worktree
            .copied
            .iter()
            .any(|copy| path.as_os_str() == copy.as_str())
    }))
}

/// How long a worktree stays after its job has ended, if its work is not merged.
const KEEP: Duration = Duration::from_secs(14 * 86_400);
