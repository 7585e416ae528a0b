//! Requests about claims, by which agents tell each other which files they are working on.
//!
//! A repository is named by an id that all its clones share. The hub does not interpret it.

use serde::{Deserialize, Serialize};

use crate::job::JobId;
use crate::{Address, ClaimPath, Fingerprint, Millis, Name};

/// Claims all of `paths` for the caller, or fails with `conflict` and claims none.
///
/// A path that the caller holds already gets the new time limit, and the new note if there is one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TakeClaims {
    /// The repository's id.
    pub repository: Name,
    /// The files and folders to claim.
    pub paths: Vec<ClaimPath>,
    /// How long the claims last at most.
    pub ttl: Millis,
    /// What the caller is doing there.
    #[serde(default)]
    pub note: Option<String>,
    /// The job that the claims are for. A worker's jobs then keep out of each other's way too, and
    /// the claims end with the job.
    #[serde(default)]
    pub job: Option<JobId>,
}

impl TakeClaims {
    /// A request to claim `paths` for an hour, without a note.
    pub fn new(repository: Name, paths: Vec<ClaimPath>) -> Self {
        Self {
            repository,
            paths,
            ttl: 3_600_000,
            note: None,
            job: None,
        }
    }
}

/// Ends the caller's claims on `paths` and below them. The reply lists the claims that ended.
///
/// An admin also ends anyone's claim on exactly one of `paths`.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReleaseClaims {
    /// The repository's id.
    pub repository: Name,
    /// The files and folders to release. With none, all of the caller's claims end.
    pub paths: Vec<ClaimPath>,
    /// If set, only this job's claims end.
    #[serde(default)]
    pub job: Option<JobId>,
}

impl ReleaseClaims {
    /// A request to release `paths`.
    pub fn new(repository: Name, paths: Vec<ClaimPath>) -> Self {
        Self {
            repository,
            paths,
            job: None,
        }
    }
}

/// Lists the claims in a repository, by path.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListClaims {
    /// The repository's id.
    pub repository: Name,
    /// If set, the hub replies only once the list has another [version](ClaimList::version).
    #[serde(default)]
    pub known: Option<String>,
}

impl ListClaims {
    /// A request for the list, once it differs from the version `known`.
    pub fn new(repository: Name, known: Option<String>) -> Self {
        Self { repository, known }
    }
}

/// Asks for a page of the ids of the repositories in which the caller's person has claims. An admin gets all.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageClaimed {
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// The claims in a repository, in reply to [`ListClaims`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClaimList {
    /// The claims that hold now.
    pub claims: Vec<Claim>,
    /// A text that changes whenever the claims do.
    pub version: String,
}

/// One member's claim on a file or folder. It is advice, and blocks no edit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// The file or folder.
    pub path: ClaimPath,
    /// The address of the member who holds the claim.
    pub holder: Address,
    /// The fingerprint of the holder's key.
    pub holder_id: Fingerprint,
    /// What the holder is doing there.
    pub note: Option<String>,
    /// When the claim ends at the latest.
    pub expires: Millis,
    /// The job that the claim is for, if a worker's program took it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
}

impl Claim {
    /// A claim without a note.
    pub fn new(path: ClaimPath, holder: &crate::Identity, expires: Millis) -> Self {
        Self {
            path,
            holder: holder.address.clone(),
            holder_id: holder.fingerprint(),
            note: None,
            expires,
            job: None,
        }
    }
}
