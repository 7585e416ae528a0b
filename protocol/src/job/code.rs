//! The code that travels with a job, its reports and a handoff note.
//!
//! A message's metadata names commits. Those that the reader cannot fetch from the repository's
//! remote are in an attached git bundle.

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Attachment, Code, Error, Metadata, Result, serde_as_text};

/// The metadata key of a brief's [`JobCode`], and of a note's [`Snapshot`].
pub const CODE: &str = "code";
/// The metadata key of a report's [`JobResult`].
pub const RESULT: &str = "result";
/// The name of the attached git bundle.
pub const BUNDLE: &str = "termlink-code.bundle";
/// The name of the attached patch, which shows a job's changes to a reader who has no clone.
pub const PATCH: &str = "termlink-changes.patch";

/// Whether a file that is attached to a message with this metadata holds its code.
pub fn is_code(file_name: &str, metadata: &Metadata) -> bool {
    let has_code = metadata.contains_key(CODE) || metadata.contains_key(RESULT);
    has_code && [BUNDLE, PATCH].contains(&file_name)
}

/// The attached file named [`BUNDLE`] or [`PATCH`], if a message has it.
pub fn attached(file_name: &str, metadata: &Metadata) -> Result<Option<Attachment>> {
    let mut files = Attachment::all_in(metadata)?.into_iter();
    Ok(files.rfind(|file| file.name == file_name))
}

/// What a brief says about the code that its job runs on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCode {
    /// The repository's id, or the name of the project at the job's owner.
    pub project: String,
    /// The requester's code. With neither this nor `reference`, the job's code is that of the job before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// A branch, a tag or a commit, which the job's owner looks up.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

impl JobCode {
    /// Reads it from a brief's metadata.
    pub fn of(metadata: &Metadata) -> Result<Option<Self>> {
        parse(metadata, CODE)
    }
}

/// The state of a checkout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The commit that is checked out.
    pub commit: CommitId,
    /// Its branch, unless HEAD is detached.
    pub branch: Option<String>,
    /// A child of `commit` with what is staged, if anything is.
    pub staged: Option<CommitId>,
    /// A child of `commit` with all files as they are, if any is changed or new.
    pub files: Option<CommitId>,
    /// The commits on which the bundle builds, and which the remote has.
    pub pushed: Vec<CommitId>,
}

impl Snapshot {
    /// A commit with no changes on top.
    pub fn clean(commit: CommitId, branch: Option<String>) -> Self {
        Self {
            commit,
            branch,
            staged: None,
            files: None,
            pushed: Vec::new(),
        }
    }

    /// Reads it from a note's metadata.
    pub fn of(metadata: &Metadata) -> Result<Option<Self>> {
        parse(metadata, CODE)
    }

    /// The commit that has the files as they are.
    pub fn start(&self) -> &CommitId {
        self.files.as_ref().unwrap_or(&self.commit)
    }

    /// The commits from which all of it can be reached.
    pub fn tips(&self) -> Vec<CommitId> {
        let staged = self.staged.iter().filter(|staged| *staged != self.start());
        [self.start()].into_iter().chain(staged).cloned().collect()
    }

    /// What a job shows of it.
    pub fn base(&self) -> Base {
        Base {
            commit: self.commit.clone(),
            branch: self.branch.clone(),
            has_changes: self.staged.is_some() || self.files.is_some(),
        }
    }
}

/// The code from which a job starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Base {
    /// The commit.
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub commit: CommitId,
    /// The branch that it was taken from, if any.
    pub branch: Option<String>,
    /// Whether uncommitted changes came along.
    pub has_changes: bool,
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(branch) = &self.branch {
            write!(f, "{branch} at ")?;
        }
        write!(f, "{:.12}", self.commit)?;
        if self.has_changes {
            f.write_str(", with uncommitted changes")?;
        }
        Ok(())
    }
}

/// What a report says about the code as its turn has left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobResult {
    /// What the job started from.
    pub base: Base,
    /// The commit that has the files as the job got them.
    pub start: CommitId,
    /// The commits that a reader needs from the remote, besides the bundles of the brief and the report.
    pub pushed: Vec<CommitId>,
    /// How the code differs from `start`.
    pub changes: Changes,
}

impl JobResult {
    /// Reads it from a report's metadata.
    pub fn of(metadata: &Metadata) -> Result<Option<Self>> {
        parse(metadata, RESULT)
    }

    /// Whether the job has changed anything.
    pub fn has_changes(&self) -> bool {
        self.changes.commit != self.start || !self.changes.omitted.is_empty()
    }
}

/// What a job has changed, committed or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Changes {
    /// The job's branch on its owner's host.
    pub branch: String,
    /// The commit that has the changes.
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub commit: CommitId,
    /// The paths of the changed files. Of very many, these are the first.
    pub files: Vec<String>,
    /// How many files are changed in all.
    pub file_count: usize,
    /// The paths of the files that were left out, and stay in the job's worktree. The report says why.
    pub omitted: Vec<String>,
}

/// The full id of a git commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(String);

impl CommitId {
    /// Its hex digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for CommitId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(Code::Invalid.error("a commit's id is 40 or 64 hex digits"))
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(CommitId);

fn parse<T: DeserializeOwned>(metadata: &Metadata, key: &str) -> Result<Option<T>> {
    let parsed = metadata.get(key).map(|text| serde_json::from_str(text));
    parsed
        .transpose()
        .map_err(|error| Code::Invalid.error(format!("metadata.{key}: {error}")))
}
