//! Other agents' claims in the checkouts that this agent edits.
//!
//! The hub pushes each change of a list, so a hook is answered from the copy here.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_client::api::{Claim, ListClaims};
use termlink_client::{ClaimPath, Client, Fingerprint, Millis, Result};
use tokio::task::spawn_blocking;

use super::{Shared, until, update};
use crate::agent::checkout::{Checkout, path_from, resolve};
use crate::sys::git;

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// What is known of each checkout, by its root.
    checkouts: BTreeMap<PathBuf, Watched>,
    /// The claims by which others have taken what was this agent's, until it has been told.
    pub(super) taken: Vec<Claim>,
}

#[derive(Debug, Default)]
struct Watched {
    /// The claims of others; none until the hub has listed them.
    held: Option<Vec<Claim>>,
    /// The agent's own claims, as they were last listed.
    own: Vec<Claim>,
    /// The edited files that have not been compared with the claims yet.
    edited: BTreeSet<ClaimPath>,
    /// The claims that the agent has been told of.
    told: BTreeSet<(ClaimPath, Fingerprint)>,
}

/// An edit within another agent's claim.
#[derive(Clone, Debug)]
pub(super) struct Trespass {
    root: PathBuf,
    pub(super) file: ClaimPath,
    pub(super) claim: Claim,
}

impl Claims {
    /// Starts with the checkout that holds the agent's directory.
    pub(super) fn around(dir: &Path) -> Self {
        let root = git::outer_root_of(&resolve(dir));
        Self {
            checkouts: root
                .map(|root| (root, Watched::default()))
                .into_iter()
                .collect(),
            taken: Vec::new(),
        }
    }

    /// Whether the hub has listed the claims of any checkout, or there is none to list.
    pub(super) fn has_started(&self) -> bool {
        self.checkouts.is_empty() || self.checkouts.values().any(|one| one.held.is_some())
    }

    pub(super) fn note_edit(&mut self, file: &Path) {
        let file = resolve(file);
        let Some(root) = git::outer_root_of(&file) else {
            return;
        };
        if self.checkouts.len() >= CHECKOUTS && !self.checkouts.contains_key(&root) {
            return;
        }

        let path = path_from(&root, &file);
        let edited = &mut self.checkouts.entry(root).or_default().edited;
        if edited.len() < WAITING_EDITS {
            edited.extend(path);
        }
    }

    /// The edits that the agent has yet to be told of, one for each claim.
    pub(super) fn announce(&mut self, now: Millis) -> Vec<Trespass> {
        let mut trespasses = Vec::new();
        for (root, watched) in &mut self.checkouts {
            let Some(held) = &watched.held else {
                continue;
            };

            for file in std::mem::take(&mut watched.edited) {
                let covers = |claim: &&Claim| claim.expires > now && claim.path.contains(&file);
                if let Some(claim) = held.iter().find(covers)
                    && watched.told.insert(key(claim))
                {
                    trespasses.push(Trespass {
                        root: root.clone(),
                        claim: claim.clone(),
                        file,
                    });
                }
            }
        }
        trespasses
    }

    /// Takes back what did not reach the agent, so that the next hook brings it.
    pub(super) fn withdraw(&mut self, trespasses: &[Trespass]) {
        for trespass in trespasses {
            if let Some(watched) = self.checkouts.get_mut(&trespass.root) {
                watched.told.remove(&key(&trespass.claim));
                watched.edited.insert(trespass.file.clone());
            }
        }
    }

    fn set(&mut self, root: &Path, (own, held): (Vec<Claim>, Vec<Claim>), now: Millis) {
        if let Some(watched) = self.checkouts.get_mut(root) {
            // The hub gives a claim away only while its holder is offline, or once it has run out.
            let was_own = |claim: &&Claim| {
                watched
                    .own
                    .iter()
                    .any(|mine| mine.expires > now && mine.path.overlaps(&claim.path))
            };
            self.taken.extend(held.iter().filter(was_own).cloned());
            watched.own = own;
            watched
                .told
                .retain(|told| held.iter().any(|claim| key(claim) == *told));
            watched.held = Some(held);
        }
    }
}

/// Keeps the claims of every checkout up to date. It never fails, since mail must go on without them.
pub(super) async fn follow(client: &Client, shared: &Shared) -> Infallible {
    let mut followed = BTreeSet::new();
    let mut followers = FuturesUnordered::new();
    loop {
        for root in shared.borrow().claims.checkouts.keys() {
            if followed.insert(root.clone()) {
                followers.push(follow_until_failure(client, shared, root.clone()));
            }
        }

        let has_grown = until(shared, |state| {
            state.claims.checkouts.len() > followed.len()
        });
        let ended = tokio::select! {
            () = has_grown => continue,
            Some(root) = followers.next() => root,
        };

        // The next edit there tries again, as it must once a repository has its first commit.
        update(shared, |state| state.claims.checkouts.remove(&ended));
        followed.remove(&ended);
    }
}

async fn follow_until_failure(client: &Client, shared: &Shared, root: PathBuf) -> PathBuf {
    let _ = follow_checkout(client, shared, &root).await;
    root
}

async fn follow_checkout(client: &Client, shared: &Shared, root: &Path) -> Result<()> {
    let dir = root.to_owned();
    let Ok(checkout) = spawn_blocking(move || Checkout::around(&dir)).await else {
        return Ok(());
    };
    let repository = checkout?.repository;
    let me = client.identity().fingerprint();

    let mut known = None;
    loop {
        let list = client
            .wait(ListClaims::new(repository.clone(), known))
            .await?;
        let claims = list
            .claims
            .into_iter()
            .partition(|claim| claim.holder_id == me);
        update(shared, |state| {
            state.claims.set(root, claims, termlink_client::now())
        });
        known = Some(list.version);
    }
}

fn key(claim: &Claim) -> (ClaimPath, Fingerprint) {
    (claim.path.clone(), claim.holder_id)
}

/// How many checkouts one agent's holder watches.
const CHECKOUTS: usize = 32;
/// How many edits wait for the hub's list, in each checkout.
const WAITING_EDITS: usize = 1024;
