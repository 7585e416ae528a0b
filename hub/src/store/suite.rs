//! The tests that every [`Store`] must pass. Each implementation's tests call [`check`].

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use termlink_protocol::api::Delivered;
use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{
    Batch, BatchId, Code, Draft, Floor, Identity, Message, Result, SecretKey, Topic, Verified,
};

use super::{Commit, Outcome, Scan, Store};
use crate::model::schema;
use crate::store::Reclaim;

/// Runs the whole suite on an empty store. The later tests use what the first one has posted.
pub(crate) async fn check(store: &dyn Store) {
    commits_keep_their_order(store).await;
    a_duplicate_comes_before_a_refusal(store).await;
    a_stale_commit_stores_nothing(store).await;
    scans_match_a_model(store).await;
    a_blob_is_kept_until_it_is_deleted(store).await;
    an_erasure_leaves_all_else(store).await;
    what_has_expired_goes_but_its_id_stays_for_a_time(store).await;
}

/// A commit of one batch, whose id is `id`.
pub(crate) fn post(topic: &str, id: u64, bodies: &[&str]) -> Commit {
    let key = SecretKey::from_seed(&[1; 32]);
    let hub = key.public();
    let topic = topic.parse().unwrap();
    let stamp = (BatchId::named(&id.to_string()), 0);
    let drafts = bodies
        .iter()
        .map(|body| Draft::note(body.to_string()))
        .collect();

    let batch = Batch::sign(&key, &hub, topic, stamp, drafts, rand::random).unwrap();
    Commit {
        batch: Some(Verified::new(batch, &hub).unwrap()),
        ..Commit::default()
    }
}

/// A commit that only writes values.
pub(crate) fn write(writes: Vec<(String, Option<Bytes>)>) -> Commit {
    Commit {
        writes,
        ..Commit::default()
    }
}

/// Reads all of a topic's bodies, and checks that its offsets have no holes.
pub(crate) async fn bodies(store: &dyn Store, topic: &str) -> Vec<String> {
    let topic: Topic = topic.parse().unwrap();
    let mut bodies = Vec::new();

    loop {
        let next = bodies.len() as u64;
        let records = store.read(&topic, next..u64::MAX).await.unwrap();
        if records.is_empty() {
            return bodies;
        }

        for record in records {
            assert_eq!(record.offset, bodies.len() as u64);
            let author = Identity {
                key: record.batch.author,
                address: "@x".parse().unwrap(),
                certificate: None,
                admin: false,
            };
            for message in Message::all_in(record, &author) {
                bodies.push(message.text().into_owned());
            }
        }
    }
}

fn delivered(outcome: Result<Outcome>) -> Delivered {
    let Ok(Outcome::Stored(Some(delivered))) = outcome else {
        panic!("{outcome:?}")
    };
    delivered
}

async fn commits_keep_their_order(store: &dyn Store) {
    let mut watch = store.watch(&["head/order"]);
    let names: Vec<_> = (0..300).map(|n| n.to_string()).collect();

    let mut queued = Vec::new();
    for (id, three) in (0..).zip(names.chunks(3)) {
        queued.push(store.commit(post("order", id, &[&three[0], &three[1], &three[2]])));
    }
    let mut offsets = Vec::new();
    for outcome in join_all(queued).await {
        offsets.push(delivered(outcome).offset);
    }

    assert_eq!(offsets, (2..300).step_by(3).collect::<Vec<_>>());
    assert_eq!(bodies(store, "order").await, names);
    assert!(watch.changed().now_or_never().is_some());

    // This record lies across two of the embedded index's blocks.
    let topic = "order".parse().unwrap();
    let straddling = store.read(&topic, 255..256).await.unwrap();
    assert_eq!(straddling.len(), 1);
    assert_eq!(straddling[0].offsets(), 255..258);
}

async fn a_duplicate_comes_before_a_refusal(store: &dyn Store) {
    let refused = |commit| Commit {
        refusal: Some(Code::Forbidden.error("no")),
        ..commit
    };

    let twins = join_all((0..20).map(|_| store.commit(post("twice", 1, &["a"])))).await;
    let originals = twins
        .into_iter()
        .map(delivered)
        .filter(|twin| !twin.duplicate);
    assert_eq!(originals.count(), 1);

    let refused_retry = store.commit(refused(post("twice", 1, &["a"]))).await;
    assert!(delivered(refused_retry).duplicate);

    let reused_id = store.commit(post("twice", 1, &["b"])).await;
    assert_eq!(reused_id.unwrap_err().code, Code::Conflict);

    let refused_post = store.commit(refused(post("twice", 2, &["a"]))).await;
    assert_eq!(refused_post.unwrap_err().code, Code::Forbidden);

    assert_eq!(bodies(store, "twice").await, ["a"]);
}

async fn a_stale_commit_stores_nothing(store: &dyn Store) {
    let claim = |id: u64| Commit {
        expect: vec![("owner".to_owned(), None)],
        writes: vec![("owner".to_owned(), Some(id.to_string().into()))],
        ..post("claims", id, &[&id.to_string()])
    };

    let outcomes = join_all((0..10).map(|id| store.commit(claim(id)))).await;

    let stale = outcomes
        .iter()
        .filter(|outcome| **outcome == Ok(Outcome::Stale));
    assert_eq!(stale.count(), 9);
    assert_eq!(bodies(store, "claims").await, ["0"]);
    assert_eq!(store.get("owner").await.unwrap().unwrap(), "0");
}

async fn scans_match_a_model(store: &dyn Store) {
    let scan = async |limit, reverse| {
        let scan = Scan {
            limit,
            reverse,
            ..Scan::prefix("scan/")
        };
        store.scan(scan).await.unwrap()
    };
    let mut model = BTreeMap::new();

    for round in 1_usize..6 {
        // Each round touches other keys, and deletes about a third of them.
        let mut writes = Vec::new();
        for n in (0..2000).step_by(round) {
            let key = format!("scan/{n:04}");
            if (n + round).is_multiple_of(3) {
                model.remove(&key);
                writes.push((key, None));
            } else {
                let value = Bytes::from(round.to_string());
                model.insert(key.clone(), value.clone());
                writes.push((key, Some(value)));
            }
        }
        store.commit(write(writes)).await.unwrap();

        let mut expected: Vec<_> = model.clone().into_iter().collect();
        assert_eq!(scan(usize::MAX, false).await, expected);
        assert_eq!(scan(7, false).await, expected[..7]);
        expected.reverse();
        assert_eq!(scan(7, true).await, expected[..7]);
    }
}

async fn a_blob_is_kept_until_it_is_deleted(store: &dyn Store) {
    assert_eq!(store.get_blob("b").await, Ok(None));

    store.put_blob("b", "content".into()).await.unwrap();
    assert_eq!(store.get_blob("b").await, Ok(Some("content".into())));

    store.delete_blob("b").await.unwrap();
    assert_eq!(store.get_blob("b").await, Ok(None));
}

async fn an_erasure_leaves_all_else(store: &dyn Store) {
    let topic = "erase".parse().unwrap();
    let other_topic = bodies(store, "order").await;
    let first = post("erase", 0, &["a", "x", &"long".repeat(50)]);
    store.commit(first).await.unwrap();
    store.commit(post("erase", 1, &["b"])).await.unwrap();

    for offset in [1, 2, 2] {
        store.erase(&topic, offset).await.unwrap();
    }
    store.commit(post("erase", 2, &["c"])).await.unwrap();

    assert!(delivered(store.commit(post("erase", 1, &["b"])).await).duplicate);
    assert_eq!(bodies(store, "erase").await, ["a", "", "", "b", "c"]);
    assert_eq!(bodies(store, "order").await, other_topic);
}

async fn what_has_expired_goes_but_its_id_stays_for_a_time(store: &dyn Store) {
    let topic = "expire".parse().unwrap();
    let other_topic = bodies(store, "order").await;
    let say = |id, body| store.commit(post("expire", id, &[body]));
    let in_thread = async || store.scan(Scan::prefix("thread/T-1/")).await.unwrap().len();

    say(0, "[T-1] a").await.unwrap();
    say(1, "b").await.unwrap();
    assert_eq!(in_thread().await, 1);

    // Both records expire.
    let base = store.read(&topic, 1..2).await.unwrap()[0].head();
    let floor = schema::floor(&topic).set(&Floor { offset: 2, base });
    store.commit(write(vec![floor])).await.unwrap();
    store.reclaim(Reclaim::Thorough, base.ts).await.unwrap();
    assert_eq!(store.read(&topic, 0..2).await.unwrap(), Vec::new());
    assert_eq!(in_thread().await, 0);

    // Their traces still recognize a retry.
    let retry = delivered(say(1, "b").await);
    assert!(retry.duplicate);
    assert_eq!(retry.offset, 1);
    assert_eq!(retry.ts, base.ts);
    assert_eq!(say(1, "other").await.unwrap_err().code, Code::Conflict);
    assert_eq!(delivered(say(2, "c").await).offset, 2);

    // Once the traces are gone too, the same id makes a new message.
    let much_later = base.ts + ID_MEMORY.as_millis() as u64;
    store.reclaim(Reclaim::Thorough, much_later).await.unwrap();
    assert_eq!(delivered(say(1, "b").await).offset, 3);
    assert_eq!(bodies(store, "order").await, other_topic);
}
