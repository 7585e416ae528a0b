//! What every [`Store`] must do. An implementation's tests call [`check`].

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use termlink_protocol::api::Delivered;
use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{Batch, BatchId, Code, Draft, Floor, Message, SecretKey, Topic, Verified};

use super::{Commit, Outcome, Scan, Store};
use crate::model::schema;

pub(super) async fn check(store: &dyn Store) {
    commits_keep_their_order(store).await;
    a_duplicate_comes_before_a_refusal(store).await;
    a_stale_commit_stores_nothing(store).await;
    scans_match_a_model(store).await;
    assert_eq!(store.get_blob("b").await, Ok(None));
    store.put_blob("b", "content".into()).await.unwrap();
    assert_eq!(store.get_blob("b").await, Ok(Some("content".into())));
    store.delete_blob("b").await.unwrap();
    assert_eq!(store.get_blob("b").await, Ok(None));
    an_erasure_leaves_all_else(store).await;
    what_has_expired_goes_but_its_id_stays_for_a_time(store).await;
}

/// A commit of one batch, whose id is `id`.
pub(super) fn post(topic: &str, id: u64, bodies: &[&str]) -> Commit {
    let key = SecretKey::from_seed(&[1; 32]);
    let drafts = bodies
        .iter()
        .map(|body| Draft::note(body.to_string()))
        .collect();
    let stamp = (BatchId::named(&id.to_string()), 0);
    let batch = Batch::sign(
        &key,
        &key.public(),
        topic.parse().unwrap(),
        stamp,
        drafts,
        rand::random,
    )
    .unwrap();
    Commit {
        batch: Some(Verified::new(batch, &key.public()).unwrap()),
        ..Commit::default()
    }
}

/// All of a topic's bodies, checking that its offsets have no holes.
pub(super) async fn bodies(store: &dyn Store, topic: &str) -> Vec<String> {
    let (topic, mut bodies): (Topic, Vec<String>) = (topic.parse().unwrap(), Vec::new());
    loop {
        let records = store
            .read(&topic, bodies.len() as u64..u64::MAX)
            .await
            .unwrap();
        if records.is_empty() {
            return bodies;
        }
        for record in records {
            assert_eq!(record.offset, bodies.len() as u64);
            let (key, address) = (record.batch.author, "@x".parse().unwrap());
            let author = termlink_protocol::Identity {
                key,
                address,
                certificate: None,
                admin: false,
            };
            bodies.extend(
                Message::all_in(record, &author).map(|message| message.text().into_owned()),
            );
        }
    }
}

fn delivered(outcome: termlink_protocol::Result<Outcome>) -> Delivered {
    let Ok(Outcome::Stored(Some(delivered))) = outcome else {
        panic!("{outcome:?}")
    };
    delivered
}

async fn commits_keep_their_order(store: &dyn Store) {
    let mut watch = store.watch(&["head/order"]);
    let names: Vec<_> = (0..300).map(|n| n.to_string()).collect();
    let queued = names
        .chunks(3)
        .zip(0..)
        .map(|(three, id)| store.commit(post("order", id, &[&three[0], &three[1], &three[2]])));
    let offsets: Vec<_> = join_all(queued)
        .await
        .into_iter()
        .map(|outcome| delivered(outcome).offset)
        .collect();
    assert_eq!(offsets, (2..300).step_by(3).collect::<Vec<_>>());
    assert_eq!(bodies(store, "order").await, names);
    assert!(watch.changed().now_or_never().is_some());
    let straddling = store
        .read(&"order".parse().unwrap(), 255..256)
        .await
        .unwrap();
    assert_eq!(
        straddling
            .iter()
            .map(|record| record.offsets())
            .collect::<Vec<_>>(),
        vec![255..258]
    );
}

async fn a_duplicate_comes_before_a_refusal(store: &dyn Store) {
    let refused = |commit| Commit {
        refusal: Some(Code::Forbidden.error("no")),
        ..commit
    };
    let twins = join_all((0..20).map(|_| store.commit(post("twice", 1, &["a"])))).await;
    assert_eq!(
        twins
            .into_iter()
            .map(delivered)
            .filter(|twin| !twin.duplicate)
            .count(),
        1
    );
    assert!(delivered(store.commit(refused(post("twice", 1, &["a"]))).await).duplicate);
    assert_eq!(
        store
            .commit(post("twice", 1, &["b"]))
            .await
            .unwrap_err()
            .code,
        Code::Conflict
    );
    assert_eq!(
        store
            .commit(refused(post("twice", 2, &["a"])))
            .await
            .unwrap_err()
            .code,
        Code::Forbidden
    );
    assert_eq!(bodies(store, "twice").await, ["a"]);
}

async fn a_stale_commit_stores_nothing(store: &dyn Store) {
    let claim = |id: u64| Commit {
        expect: vec![("owner".to_owned(), None)],
        writes: vec![("owner".to_owned(), Some(id.to_string().into()))],
        ..post("claims", id, &[&id.to_string()])
    };
    let outcomes = join_all((0..10).map(|id| store.commit(claim(id)))).await;
    assert_eq!(
        outcomes
            .iter()
            .filter(|outcome| **outcome == Ok(Outcome::Stale))
            .count(),
        9
    );
    assert_eq!(bodies(store, "claims").await, ["0"]);
    assert_eq!(store.get("owner").await.unwrap().unwrap(), "0");
}

async fn an_erasure_leaves_all_else(store: &dyn Store) {
    let (topic, others) = ("erase".parse().unwrap(), bodies(store, "order").await);
    store
        .commit(post("erase", 0, &["a", "x", &"long".repeat(50)]))
        .await
        .unwrap();
    store.commit(post("erase", 1, &["b"])).await.unwrap();
    for offset in [1, 2, 2] {
        store.erase(&topic, offset).await.unwrap();
    }
    store.commit(post("erase", 2, &["c"])).await.unwrap();
    assert!(delivered(store.commit(post("erase", 1, &["b"])).await).duplicate);
    assert_eq!(bodies(store, "erase").await, ["a", "", "", "b", "c"]);
    assert_eq!(bodies(store, "order").await, others);
}

async fn what_has_expired_goes_but_its_id_stays_for_a_time(store: &dyn Store) {
    let (topic, others) = ("expire".parse().unwrap(), bodies(store, "order").await);
    let say = |id, body| store.commit(post("expire", id, &[body]));
    say(0, "[T-1] a").await.unwrap();
    say(1, "b").await.unwrap();
    let threads = async || store.scan(Scan::prefix("thread/T-1/")).await.unwrap().len();
    assert_eq!(threads().await, 1);
    let base = store.read(&topic, 1..2).await.unwrap()[0].head();
    let writes = vec![schema::floor(&topic).set(&Floor { offset: 2, base })];
    store
        .commit(Commit {
            writes,
            ..Commit::default()
        })
        .await
        .unwrap();

    store.reclaim(true, base.ts).await.unwrap();
    assert_eq!(
        (store.read(&topic, 0..2).await.unwrap(), threads().await),
        (Vec::new(), 0)
    );
    let again = delivered(say(1, "b").await);
    assert_eq!(
        (again.duplicate, again.offset, again.ts),
        (true, 1, base.ts)
    );
    assert_eq!(say(1, "other").await.unwrap_err().code, Code::Conflict);
    assert_eq!(delivered(say(2, "c").await).offset, 2);

    store
        .reclaim(true, base.ts + ID_MEMORY.as_millis() as u64)
        .await
        .unwrap();
    assert_eq!(delivered(say(1, "b").await).offset, 3);
    assert_eq!(bodies(store, "order").await, others);
}

async fn scans_match_a_model(store: &dyn Store) {
    let mut model = std::collections::BTreeMap::new();
    for round in 1..6 {
        let write = |n: usize| {
            (
                format!("scan/{n:04}"),
                (!(n + round).is_multiple_of(3)).then(|| Bytes::from(round.to_string())),
            )
        };
        let writes: Vec<_> = (0..2000).step_by(round).map(write).collect();
        model.extend(writes.clone());
        store
            .commit(Commit {
                writes,
                ..Commit::default()
            })
            .await
            .unwrap();
        let live = || {
            model
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), value.clone()?)))
        };
        let scan = |limit, reverse| {
            store.scan(Scan {
                limit,
                reverse,
                ..Scan::prefix("scan/")
            })
        };
        assert_eq!(
            scan(usize::MAX, false).await.unwrap(),
            live().collect::<Vec<_>>()
        );
        assert_eq!(
            scan(7, false).await.unwrap(),
            live().take(7).collect::<Vec<_>>()
        );
        assert_eq!(
            scan(7, true).await.unwrap(),
            live().rev().take(7).collect::<Vec<_>>()
        );
    }
}
