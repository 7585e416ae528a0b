//! Checking the signatures of a page of records: many at once, and on every core.
//!
//! A batch check follows ZIP 215. It passes all that the hub's strict check passes. With weak keys
//! refused, it passes nothing else that anyone but the key's holder could have made.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use ed25519_zebra::{Signature, VerificationKeyBytes, batch};
use futures_util::future::try_join_all;
use termlink_protocol::statement::{self, Statement};
use termlink_protocol::{Code, PublicKey, Record, Result};

use crate::blocking;

/// A record whose signature holds, with the bytes that the signature covers.
pub(crate) struct Signed {
    pub(crate) record: Record,
    pub(crate) statement: Statement,
}

pub(crate) async fn check(records: Vec<Record>, hub: PublicKey) -> Result<Vec<Signed>> {
    let parts = CORES.min(records.len() / RECORDS_FOR_A_THREAD);
    if parts < 2 {
        return check_here(records, &hub);
    }

    let part_length = records.len().div_ceil(parts);
    let mut rest = records.into_iter();
    let checks = (0..parts).map(|_| {
        let part = rest.by_ref().take(part_length).collect();
        blocking::run(move || check_here(part, &hub))
    });
    Ok(try_join_all(checks).await?.into_iter().flatten().collect())
}

fn check_here(records: Vec<Record>, hub: &PublicKey) -> Result<Vec<Signed>> {
    let with_statement = |record: Record| Signed {
        statement: statement::batch(hub, &record.batch),
        record,
    };
    let page: Vec<_> = records.into_iter().map(with_statement).collect();
    if page.len() > 1 && all_hold(&page) {
        return Ok(page);
    }

    // Only a check of each finds the one that is at fault.
    for Signed { record, statement } in &page {
        let batch = &record.batch;
        if !batch.author.signed(statement, &batch.signature) {
            return Err(Code::Damaged.error(format!(
                "offset {} of {} is not what its author signed",
                record.offset, batch.topic
            )));
        }
    }
    Ok(page)
}

fn all_hold(page: &[Signed]) -> bool {
    let mut verifier = batch::Verifier::new();
    for Signed { record, statement } in page {
        let batch = &record.batch;
        // Anyone can sign for a key of small order.
        if !batch.author.is_sound() {
            return false;
        }

        let key = VerificationKeyBytes::from(batch.author.0);
        verifier.queue((
            key,
            Signature::from_bytes(&batch.signature.0),
            statement.as_bytes(),
        ));
    }
    verifier.verify(rand_core::OsRng).is_ok()
}

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
/// Fewer would gain less than the thread costs.
const RECORDS_FOR_A_THREAD: usize = 100;

#[cfg(test)]
mod tests {
    use termlink_protocol::{Batch, BatchId, Draft, Hash, SecretKey, Topic};

    use super::*;

    #[tokio::test]
    async fn one_altered_record_fails_its_page_and_is_named() {
        let hub = SecretKey::from_seed(&[1; 32]).public();
        let page: Vec<_> = (0..250).map(|offset| record(offset, &hub)).collect();
        let checked = check(page.clone(), hub).await.unwrap();
        assert!(checked.iter().map(|it| it.record.offset).eq(0..250));

        let mut altered = page;
        altered[249].batch.time += 1;
        let error = check(altered, hub).await.err().unwrap();
        assert!(error.message.starts_with("offset 249 "), "{error}");
    }

    #[test]
    fn a_signature_that_anyone_could_make_for_a_weak_key_is_refused() {
        let hub = SecretKey::from_seed(&[1; 32]).public();
        let mut forged = record(1, &hub);
        let mut identity = [0; 32];
        identity[0] = 1;
        forged.batch.author = PublicKey(identity);
        forged.batch.signature.0 = std::array::from_fn(|index| u8::from(index == 0));

        assert!(check_here(vec![record(0, &hub), forged], &hub).is_err());
    }

    fn record(offset: u64, hub: &PublicKey) -> Record {
        let author = SecretKey::from_seed(&[2 + offset as u8 % 3; 32]);
        let id = (BatchId([0; 16]), offset);
        let batch = Batch::sign(
            &author,
            hub,
            Topic::lobby(),
            id,
            vec![Draft::note("hi")],
            || [0; 16],
        );
        Record {
            offset,
            ts: 0,
            link: Hash::default(),
            batch: batch.unwrap(),
        }
    }
}
