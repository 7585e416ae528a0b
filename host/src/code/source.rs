//! Getting the code that a job starts from into its owner's clone.

use termlink_client::job::code::{CommitId, JobCode, JobResult, Snapshot};
use termlink_client::job::{JobId, OnLimit};
use termlink_client::{Client, Code, Result, Turn};

use super::branches;
use super::bundle::{self, Range};
use crate::sys::git::Git;

/// What a job starts from. The clone has all of its commits.
pub(crate) struct Source {
    pub(super) snapshot: Snapshot,
    /// The commits that whoever reads the job's brief gets from there.
    pub(super) in_brief: Vec<CommitId>,
    /// The commits that such a reader is expected to have.
    pub(super) pushed: Vec<CommitId>,
    /// The branches of the jobs before it, unless it starts from the code of the only one.
    pub(super) branches: Vec<(JobId, String)>,
    /// The commit with the work so far, if another owner has passed the job on.
    pub(super) passed: Option<CommitId>,
}

impl Source {
    /// Fails, with the reason, unless the clone can get exactly the code that `brief` asks for.
    pub(crate) async fn obtain(client: &Client, clone: &Git, brief: &Turn) -> Result<Self> {
        let predecessors = client.jobs().predecessors(brief).await?;
        let code = JobCode::of(&brief.message.metadata)?;
        let mut earlier = Vec::new();
        for job in predecessors.iter().filter(|_| code.is_some()) {
            if let Some(result) = JobResult::of(&job.report.metadata)? {
                branches::receive_result(client, clone, &job.turns, &job.report, &result).await?;
                earlier.push((job, result));
            } else if job.turns[0]
                .message
                .metadata
                .contains_key(termlink_client::job::code::CODE)
            {
                return Err(Code::NotFound.error(format!(
                    "the report of job {} has come without its code",
                    job.id
                )));
            }
        }

        let (snapshot, reference) =
            code.map_or((None, None), |code| (code.snapshot, code.reference));
        let names_own_code =
            snapshot.is_some() || reference.as_ref().is_some_and(|name| name != "HEAD");
        let carries_on = predecessors.len() == 1 && !names_own_code;
        let mut source = match (&earlier[..], snapshot, reference) {
            ([(_, only)], ..) if carries_on => Self::at(
                only.changes.commit.clone(),
                Some(only.changes.branch.clone()),
            ),
            (_, Some(snapshot), _) => {
                bundle::receive(
                    client,
                    clone,
                    &brief.message,
                    &snapshot.tips(),
                    &snapshot.pushed,
                )
                .await?;
                Self {
                    in_brief: snapshot.tips(),
                    pushed: snapshot.pushed.clone(),
                    snapshot,
                    branches: Vec::new(),
                    passed: None,
                }
            }
            (_, None, Some(name)) => {
                Self::of_own(clone, look_up(clone, &name).await?, Some(name)).await?
            }
            ([(_, first), ..], None, None) => {
                Self::at(first.base.commit.clone(), first.base.branch.clone())
            }
            ([], None, None) => {
                let branch = crate::sys::git::current_branch(clone.dir());
                Self::of_own(clone, clone.commit("HEAD").await?, branch).await?
            }
        };

        for (job, result) in earlier {
            if !carries_on {
                let fetched = branches::put_on_branch(clone, job.id, &job.turns, &result).await?;
                source.branches.push((job.id, fetched.branch));
            }
            source.pushed.extend(result.pushed);
        }
        if OnLimit::of(&brief.message.metadata)? == OnLimit::Pass {
            source.take_over(client, clone, brief).await?;
        }
        source.pushed.sort();
        source.pushed.dedup();
        Ok(source)
    }

    /// Gets the work of the owner that has last passed the job on, if another has.
    async fn take_over(&mut self, client: &Client, clone: &Git, brief: &Turn) -> Result<()> {
        let Some(id) = JobId::of(&brief.message.topic) else {
            return Ok(());
        };
        let history = client.jobs().history(id).await?;
        let last = client
            .jobs()
            .passes(&history.job, &history.turns)
            .await?
            .pop();
        let Some(pass) = last.filter(|pass| pass.author.key != client.identity().key) else {
            return Ok(());
        };
        let Some(result) = JobResult::of(&pass.message.metadata)? else {
            return Err(Code::NotFound.error(format!(
                "{} has passed the job on without its code",
                pass.author.address
            )));
        };

        branches::receive_result(client, clone, &history.turns, &pass.message, &result).await?;
        // A branch may have moved since the first owner looked it up.
        if *self.snapshot.start() != result.start {
            self.snapshot = Snapshot::clean(result.start, result.base.branch);
            self.in_brief.clear();
            self.pushed = result.pushed;
        }
        self.passed = Some(result.changes.commit);
        Ok(())
    }

    fn at(commit: CommitId, branch: Option<String>) -> Self {
        Self {
            snapshot: Snapshot::clean(commit, branch),
            in_brief: Vec::new(),
            pushed: Vec::new(),
            branches: Vec::new(),
            passed: None,
        }
    }

    /// A commit of the owner's own clone, which the requester may not have.
    pub(super) async fn of_own(
        clone: &Git,
        commit: CommitId,
        branch: Option<String>,
    ) -> Result<Self> {
        let mut pushed = Range::unpushed(clone, std::slice::from_ref(&commit), &[])
            .await?
            .needed;
        if pushed.is_empty() {
            pushed.push(commit.clone());
        }
        Ok(Self {
            pushed,
            ..Self::at(commit, branch)
        })
    }
}

/// The commit that `name` means on the remote now, or else in the clone.
async fn look_up(clone: &Git, name: &str) -> Result<CommitId> {
    let not_found = || {
        Code::NotFound.error(format!(
            "{name:?} is no branch, tag or commit of the project"
        ))
    };
    if !clone
        .succeeds(&["check-ref-format", &format!("refs/heads/{name}")])
        .await
    {
        return Err(not_found());
    }

    if let Some(remote) = bundle::remote(clone).await? {
        let patterns = [format!("refs/heads/{name}"), format!("refs/tags/{name}")];
        let head = if name == "HEAD" { "HEAD" } else { &patterns[0] };
        let listed = clone
            .text(&["ls-remote", "--", &remote, head, &patterns[1]])
            .await?;
        if let Some(id) = listed.split_whitespace().next() {
            bundle::fetch(clone, &[&remote, id]).await?;
            return clone.commit(id).await;
        }
    }
    clone.commit(name).await.map_err(|_| not_found())
}
