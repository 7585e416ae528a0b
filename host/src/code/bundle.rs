//! Packing commits into a git bundle, and getting them into another clone.

use std::path::{Path, PathBuf};

use termlink_client::files::IoContext;
use termlink_client::job::code::{BUNDLE, CommitId};
use termlink_client::{Client, Code, Message, Result};

use crate::sys::git::Git;

/// The commits that lead to some tips, and that the other side may lack.
pub(super) struct Range {
    tips: Vec<CommitId>,
    pub(super) commits: Vec<CommitId>,
    /// The commits that the other side needs besides.
    pub(super) needed: Vec<CommitId>,
}

impl Range {
    /// Leaves out all that can be reached from `known`.
    pub(super) async fn beyond(git: &Git, tips: &[CommitId], known: &[CommitId]) -> Result<Self> {
        Self::list(git, tips, known, &[]).await
    }

    /// Also leaves out what the repository's remote has, as far as this clone knows.
    pub(super) async fn unpushed(git: &Git, tips: &[CommitId], known: &[CommitId]) -> Result<Self> {
        // A shallow clone has got its oldest commits from the remote, and lacks their parents.
        let shallow = git
            .dir()
            .join(git.text(&["rev-parse", "--git-path", "shallow"]).await?);
        let oldest = std::fs::read_to_string(shallow).unwrap_or_default();
        let mut known = known.to_vec();
        known.extend(oldest.lines().filter_map(|line| line.parse().ok()));

        match remote(git).await? {
            Some(name) => {
                Self::list(git, tips, &known, &["--not", &format!("--remotes={name}")]).await
            }
            None => Self::list(git, tips, &known, &[]).await,
        }
    }

    async fn list(
        git: &Git,
        tips: &[CommitId],
        known: &[CommitId],
        flags: &[&str],
    ) -> Result<Self> {
        let arguments = [
            &["rev-list", "--boundary", "--ignore-missing", "--stdin"],
            flags,
        ]
        .concat();
        let output = git.bytes(&arguments, &revisions(tips, known)).await?;

        let mut range = Self {
            tips: Vec::new(),
            commits: Vec::new(),
            needed: Vec::new(),
        };
        for line in String::from_utf8_lossy(&output).lines() {
            match line.strip_prefix('-') {
                Some(boundary) => range.needed.push(boundary.parse()?),
                None => range.commits.push(line.parse()?),
            }
        }
        for tip in tips {
            if range.commits.contains(tip) {
                range.tips.push(tip.clone());
            } else if !range.needed.contains(tip) {
                range.needed.push(tip.clone());
            }
        }
        Ok(range)
    }

    /// Writes the bundle into the folder `scratch`, unless there is nothing to put in it.
    ///
    /// `git bundle create` takes only refs, and making one would change the repository.
    pub(super) async fn write(&self, git: &Git, scratch: &Path) -> Result<Option<PathBuf>> {
        let Some(first) = self.tips.first() else {
            return Ok(None);
        };
        let mut header = match first.as_str().len() {
            64 => "# v3 git bundle\n@object-format=sha256\n".to_owned(),
            _ => "# v2 git bundle\n".to_owned(),
        };
        for commit in &self.needed {
            header += &format!("-{commit} \n");
        }
        for (number, tip) in self.tips.iter().enumerate() {
            header += &format!("{tip} refs/heads/tip-{number}\n");
        }

        // With one thread, the same commits give the same bytes, which the hub then has already.
        let arguments = [
            "pack-objects",
            "--revs",
            "--thin",
            "--delta-base-offset",
            "--threads=1",
            "--stdout",
            "-q",
        ];
        let pack = git
            .bytes(&arguments, &revisions(&self.tips, &self.needed))
            .await?;
        let path = scratch.join(BUNDLE);
        std::fs::write(&path, [header.as_bytes(), b"\n", &pack].concat()).at(&path)?;
        Ok(Some(path))
    }
}

/// Makes sure that the clone has `tips`, from the bundle of `message` and the commits `pushed`.
/// It changes no ref but those under `refs/termlink/`.
pub(super) async fn receive(
    client: &Client,
    git: &Git,
    message: &Message,
    tips: &[CommitId],
    pushed: &[CommitId],
) -> Result<()> {
    if has_all(git, tips).await {
        return Ok(());
    }
    let bundle = client.attachments().download_code(message, BUNDLE).await?;
    fetch_from_remote(git, pushed).await?;

    if let Some(bundle) = bundle {
        // Two fetches at once must not meet in the same refs.
        let prefix = format!("refs/termlink/received/{:016x}/", rand::random::<u64>());
        let refs = format!("+refs/heads/*:{prefix}*");
        if let Err(error) = fetch(git, &[&bundle.path.to_string_lossy(), &refs]).await {
            let is_shallow = git.text(&["rev-parse", "--is-shallow-repository"]).await? == "true";
            return Err(if is_shallow {
                error.hint("This clone is shallow. Run `git fetch --unshallow`, and try again.")
            } else {
                error
            });
        }
        delete_refs(git, &prefix).await?;
    }
    if !has_all(git, tips).await {
        return Err(Code::Damaged.error(format!("{} lacks the commits that it names", message.id)));
    }
    Ok(())
}

/// The remote by which the repository is known: `origin`, or else the first.
pub(super) async fn remote(git: &Git) -> Result<Option<String>> {
    let remotes = git.text(&["remote"]).await?;
    let origin = remotes.lines().find(|name| *name == "origin");
    Ok(origin.or(remotes.lines().next()).map(String::from))
}

/// Fetches without touching the remote-tracking branches, and checks every object.
pub(super) async fn fetch(git: &Git, source_and_refs: &[&str]) -> Result<()> {
    let flags = [
        "-c",
        "transfer.fsckObjects=true",
        "-c",
        "protocol.file.allow=always",
        "fetch",
        "-q",
        "--no-tags",
        "--refmap=",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
        "--no-auto-gc",
        "--no-prune",
        "--",
    ];
    git.text(&[&flags, source_and_refs].concat())
        .await
        .map(drop)
}

pub(super) async fn delete_refs(git: &Git, prefix: &str) -> Result<()> {
    let commands = git
        .text(&["for-each-ref", "--format=delete %(refname)", prefix])
        .await?;
    if !commands.is_empty() {
        git.bytes(&["update-ref", "--stdin"], &format!("{commands}\n"))
            .await?;
    }
    Ok(())
}

async fn fetch_from_remote(git: &Git, commits: &[CommitId]) -> Result<()> {
    let mut missing = Vec::new();
    for commit in commits {
        if !has_all(git, std::slice::from_ref(commit)).await {
            missing.push(commit.clone());
        }
    }
    let Some(first) = missing.first() else {
        return Ok(());
    };
    let lacks = format!(
        "the clone at {} lacks commit {first:.12}",
        git.dir().display()
    );
    let Some(remote) = remote(git).await? else {
        return Err(Code::NotFound.error(format!("{lacks}, and has no remote to fetch it from")));
    };

    let by_id: Vec<_> = [remote.as_str()]
        .into_iter()
        .chain(missing.iter().map(CommitId::as_str))
        .collect();
    if fetch(git, &by_id).await.is_err() {
        // Some servers give out a commit only as part of a branch.
        let branches = fetch(git, &[&remote, "+refs/heads/*:refs/termlink/remote/*"]).await;
        branches.map_err(|error| {
            error.context(format!("{lacks}, and cannot fetch it from {remote}"))
        })?;
    }
    if !has_all(git, &missing).await {
        return Err(Code::NotFound
            .error(format!("{lacks}, and so does its remote {remote}; push it again from a clone that has it"))
            .hint("If its branch was deleted on purpose, run `git fetch --prune` in that clone, and send the work anew."));
    }
    Ok(())
}

/// Whether the clone has these commits, with all that they lead to.
pub(super) async fn has_all(git: &Git, commits: &[CommitId]) -> bool {
    // The flag that lets a partial clone lack files also lets a missing commit pass, so commits come first.
    for flags in [&[][..], &["--objects", "--missing=allow-promisor"]] {
        let arguments = [
            &["rev-list", "--quiet"],
            flags,
            &["--stdin", "--not", "--all"],
        ]
        .concat();
        if git
            .bytes(&arguments, &revisions(commits, &[]))
            .await
            .is_err()
        {
            return false;
        }
    }
    true
}

fn revisions(wanted: &[CommitId], known: &[CommitId]) -> String {
    let wanted = wanted.iter().map(|commit| format!("{commit}\n"));
    wanted
        .chain(known.iter().map(|commit| format!("^{commit}\n")))
        .collect()
}
