//! Requests about claims, by which agents tell each other which files they are working on.
//!
//! A repository is named by an id that all its clones share. The hub does not interpret it.

use serde::{Deserialize, Serialize};

use crate::{Address, ClaimPath, Fingerprint, Millis, Name};

/// Claims all of `paths` for the caller, or fails with `conflict` and claims none.
///
/// A path that the caller holds already gets the new note and time limit.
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
}

impl TakeClaims {
    /// A request to claim `paths` for an hour, without a note.
    pub fn new(repository: Name, paths: Vec<ClaimPath>) -> Self {
        Self {
            repository,
            paths,
            ttl: 3_600_000,
            note: None,
        }
    }
}

/// Ends the caller's claims on `paths` and below them. The reply lists the claims that ended.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReleaseClaims {
    /// The repository's id.
    pub repository: Name,
    /// The files and folders to release. With none, all of the caller's claims end.
    pub paths: Vec<ClaimPath>,
}

impl ReleaseClaims {
    /// A request to release `paths`.
    pub fn new(repository: Name, paths: Vec<ClaimPath>) -> Self {
        Self { repository, paths }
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
        }
    }
}
