//! Taking, releasing and listing claims.
//!
//! Nothing deletes a claim when it ends. Each request works out which of the stored ones hold, so a
//! claim whose session only lost its connection is back with that session, unless it was taken.

use std::collections::BTreeSet;
use std::time::Duration;

use termlink_protocol::api::{
    Claim, ClaimList, ListClaims, Paged, ReleaseClaims, Standing, TakeClaims,
};
use termlink_protocol::limits::{self, CLAIM_TEXT_BYTES, CLAIM_TTL, CLAIMS, Limit, RETURN_GRACE};
use termlink_protocol::{ClaimPath, Code, Error, Hash, Millis, Name, Result, span};
use tokio::time::timeout;

use crate::Hub;
use crate::model::claim::ClaimRecord;
use crate::model::schema;
use crate::service::Principal;
use crate::service::limits::memory::Account;
use crate::service::transaction::Transaction;
use crate::store::Watch;
use crate::util::now;

impl Principal {
    pub(crate) async fn take_claims(&self, request: TakeClaims) -> Result<Vec<Claim>> {
        check_request(&request)?;
        let me = self.identity.fingerprint();
        let paths = BTreeSet::from_iter(&request.paths);
        let is_in_the_way = |claim: &Claim| {
            let is_own = claim.holder_id == me && claim.job == request.job;
            !is_own && paths.iter().any(|path| path.overlaps(&claim.path))
        };

        let session = self.hub.session(me).await?;
        let anchor = session
            .filter(|session| session.is_online())
            .map(|session| session.anchor);

        self.hub
            .transact(async |tx| {
                let mut records = tx.load_claims(&request.repository).await?;
                let held = self.hub.held_claims(&records).await?;
                if let Some(other) = held.iter().find(|claim| is_in_the_way(claim)) {
                    return Err(conflict(other));
                }

                records.retain(|ClaimRecord { claim, .. }| {
                    !is_in_the_way(claim) && !paths.contains(&claim.path)
                });
                if records.len() + paths.len() > CLAIMS {
                    records.retain(|record| held.contains(&record.claim));
                }
                Limit::Claims.check(
                    "claims in the repository",
                    records.len() + paths.len(),
                    CLAIMS,
                )?;

                let mut taken = Vec::new();
                for &path in &paths {
                    let mut claim = Claim::new(path.clone(), &self.identity, now() + request.ttl);
                    let renewed = held.iter().find(|earlier| earlier.path == *path);
                    claim.note = request.note.clone().or_else(|| renewed?.note.clone());
                    claim.job = request.job;
                    taken.push(claim.clone());
                    records.push(ClaimRecord {
                        claim,
                        anchor: anchor.clone(),
                    });
                }

                tx.save_claims(&request.repository, records);
                Ok(taken)
            })
            .await
    }

    pub(crate) async fn release_claims(&self, request: ReleaseClaims) -> Result<Vec<Claim>> {
        limits::check("paths", request.paths.len(), CLAIMS)?;
        let is_named = |path: &ClaimPath| {
            request.paths.is_empty() || request.paths.iter().any(|named| named.contains(path))
        };

        let me = &self.identity;
        let is_released = |claim: &Claim| {
            if claim.holder_id != me.fingerprint() {
                // An admin who releases a folder of its own must not end others' claims below it.
                return me.admin && request.paths.contains(&claim.path);
            }
            is_named(&claim.path) && request.job.is_none_or(|job| claim.job == Some(job))
        };

        let released = self
            .hub
            .transact(async |tx| {
                let records = tx.load_claims(&request.repository).await?;
                let (released, kept): (Vec<_>, _) = records
                    .into_iter()
                    .partition(|record| is_released(&record.claim));
                if released.is_empty() {
                    return Ok(Vec::new());
                }

                tx.save_claims(&request.repository, kept);
                let mut holders = released.iter().map(|record| &record.claim.holder);
                if let Some(other) = holders.find(|holder| **holder != me.address) {
                    tx.audit(me, "release", format!("released a claim of {other}"))?;
                }
                Ok(released)
            })
            .await?;

        self.hub.held_claims(&released).await
    }

    /// Whoever has a repository's id may list its claims, so the hub tells no one another's ids.
    pub(crate) async fn page_claimed(&self, after: Option<String>) -> Result<Paged<Name>> {
        let hub = &self.hub;
        let page = hub
            .page_of_size(schema::all_claims(), after.as_deref(), REPOSITORIES_AT_ONCE)
            .await?;

        let mut ids = Vec::new();
        for (id, records) in page.items {
            let mut is_known = self.identity.admin;
            for holder in BTreeSet::from_iter(records.iter().map(|record| record.claim.holder_id)) {
                is_known |= self
                    .sees_details_of(&hub.member(holder).await?.identity)
                    .await?;
            }
            if is_known {
                ids.push(id.parse()?);
            }
        }
        Ok(Paged::new(ids, page.next))
    }
}

impl Hub {
    pub(crate) async fn list_claims(
        &self,
        request: ListClaims,
        memory: &Account,
    ) -> Result<ClaimList> {
        let key = schema::claims(&request.repository);
        let mut changes = self.store.watch(&[key.as_str()]);

        loop {
            let records = self.get(&key).await?.unwrap_or_default();
            let mut holders = self.watch_holders(&records);

            let mut list = ClaimList::default();
            list.claims = self.held_claims(&records).await?;
            let json = serde_json::to_vec(&list.claims).unwrap_or_default();
            list.version = format!("{:.16}", Hash::of(&[&json]));
            if request.known.as_ref() != Some(&list.version) {
                return Ok(list);
            }

            let pause = self.time_to_next_end(&list.claims);
            drop((records, list));
            tokio::select! {
                () = memory.wait_for(&mut changes) => {}
                _ = timeout(pause, memory.wait_for(&mut holders)) => {}
            }
        }
    }

    /// The claims that have neither expired, nor lost their session, their job or their holder.
    async fn held_claims(&self, records: &[ClaimRecord]) -> Result<Vec<Claim>> {
        let term_age = self.node.term_age();
        let restart = (term_age < RETURN_GRACE)
            .then(|| now().saturating_sub(term_age.as_millis() as Millis) + CLOCK_SLACK);

        let mut held = Vec::new();
        for of_one in records.chunk_by(|a, b| a.claim.holder_id == b.claim.holder_id) {
            let holder = of_one[0].claim.holder_id;
            if self.member(holder).await?.standing != Standing::Active {
                continue;
            }

            let session = self.session(holder).await?;
            for record in of_one {
                if record.claim.expires > now()
                    && record.has_session(session.as_ref(), restart)
                    && self.is_job_going_on(&record.claim).await?
                {
                    held.push(record.claim.clone());
                }
            }
        }

        held.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(held)
    }

    async fn is_job_going_on(&self, claim: &Claim) -> Result<bool> {
        let Some(id) = claim.job else {
            return Ok(true);
        };
        Ok(self.get(&schema::active_jobs().at(id)).await?.is_some())
    }

    /// Watches all that can end a claim, other than time and its release.
    fn watch_holders(&self, records: &[ClaimRecord]) -> Watch {
        let mut keys = BTreeSet::from([schema::members().as_str().to_owned()]);
        for ClaimRecord { claim, .. } in records {
            keys.insert(schema::sessions().at(claim.holder_id).as_str().to_owned());
            keys.extend(claim.job.map(|id| schema::job(id).as_str().to_owned()));
        }
        self.store
            .watch(&Vec::from_iter(keys.iter().map(String::as_str)))
    }

    /// How long until time alone can end one of `claims`.
    fn time_to_next_end(&self, claims: &[Claim]) -> Duration {
        let expiry = claims
            .iter()
            .map(|claim| claim.expires.saturating_sub(now()))
            .min();
        let pause = expiry.map_or(CLAIM_TTL, Duration::from_millis);

        match RETURN_GRACE.checked_sub(self.node.term_age()) {
            Some(rest_of_grace) => pause.min(rest_of_grace),
            None => pause,
        }
    }
}

impl Transaction<'_> {
    /// A repository's claims, without those that have expired.
    async fn load_claims(&mut self, repository: &Name) -> Result<Vec<ClaimRecord>> {
        let mut records = self
            .get(&schema::claims(repository))
            .await?
            .unwrap_or_default();
        records.retain(|record| record.claim.expires > now());
        Ok(records)
    }

    fn save_claims(&mut self, repository: &Name, mut records: Vec<ClaimRecord>) {
        if records.is_empty() {
            return self.delete(schema::claims(repository));
        }

        // Each holder is then looked up once.
        records.sort_by_key(|record| record.claim.holder_id);
        self.put(schema::claims(repository), &records);
    }
}

fn check_request(request: &TakeClaims) -> Result<()> {
    if request.paths.is_empty() {
        return Err(Code::Invalid.error("there is no path to claim"));
    }
    limits::check("paths", request.paths.len(), CLAIMS)?;
    limits::check(
        "bytes in the note",
        request.note.as_ref().map_or(0, String::len),
        CLAIM_TEXT_BYTES,
    )?;

    let longest = CLAIM_TTL.as_millis() as Millis;
    if !(1..=longest).contains(&request.ttl) {
        return Err(Code::Invalid
            .error(format!(
                "a claim's time limit must be above 0, and at most {}",
                span(longest)
            ))
            .hint("Take the claim again before it ends; that renews it."));
    }
    Ok(())
}

fn conflict(other: &Claim) -> Error {
    let Claim { path, holder, .. } = other;
    let rest = span(other.expires.saturating_sub(now()));
    Code::Conflict
        .error(format!("{holder} has claimed {path}, for up to {rest} more"))
        .hint(format!("Nothing was claimed. Work on something else, ask {holder}, or wait for the claim to end."))
}

/// Each may have half a megabyte of claims.
const REPOSITORIES_AT_ONCE: usize = 8;
/// The start of a term is worked out from two clocks, which round differently.
const CLOCK_SLACK: Millis = 2;
