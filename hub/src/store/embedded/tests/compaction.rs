//! What purges, erasures and merges leave on the disk.

use std::fs;
use std::path::Path;

use termlink_protocol::{Code, Floor};

use super::super::{Embedded, IndexEngine, salvage, walk};
use super::{COUNT, Data, SEGMENT_BYTES, assert_whole, first_bodies, flip_a_bit};
use crate::model::schema;
use crate::store::suite::{bodies, post, write};
use crate::store::{Reclaim, Store};

#[tokio::test]
async fn a_purge_leaves_earlier_values_in_no_file() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;

        // Closing saves the index, so the first values reach its files.
        let store = data.open().unwrap();
        set(&store, "replaced", Some("first secret")).await;
        set(&store, "deleted/secret", Some("second secret")).await;
        store.close().await;
        assert!(holds(&data.index(), "secret"));

        let store = data.open().unwrap();
        set(&store, "replaced", Some("third secret")).await;
        set(&store, "replaced", Some("harmless")).await;
        set(&store, "deleted/secret", None).await;
        let prefixes = ["replaced".to_owned(), "deleted/".to_owned()];
        store.purge(&prefixes).await.unwrap();
        assert!(!holds(data.path(), "secret"));

        set(&store, "later", Some("kept")).await;
        store.close().await;
        assert!(!holds(data.path(), "secret"));

        // The second round has only the log to go by.
        for _ in 0..2 {
            let store = data.open().unwrap();
            assert_whole(&store).await;
            assert_eq!(store.get("replaced").await.unwrap().unwrap(), "harmless");
            assert_eq!(store.get("deleted/secret").await.unwrap(), None);
            assert_eq!(store.get("later").await.unwrap().unwrap(), "kept");
            store.close().await;
            fs::remove_dir_all(data.index()).unwrap();
        }
    }
}

#[tokio::test]
async fn many_bodies_are_erased_with_one_rewrite_of_each_segment() {
    let data = Data::filled(IndexEngine::default()).await;
    let store = data.open().unwrap();
    let topic = "t".parse().unwrap();
    store.erase_many(&topic, &[0, 1, 2, 19]).await.unwrap();

    let mut expected = first_bodies(COUNT);
    for offset in [0, 1, 2, 19] {
        assert!(!holds(data.path(), &expected[offset]));
        expected[offset].clear();
    }
    assert_eq!(bodies(&store, "t").await, expected);
    assert_eq!(store.shared.segments.header(0).unwrap().rewrites, 1);
}

#[tokio::test]
async fn an_erasure_takes_the_torn_first_try_of_its_message_too() {
    let data = Data::empty(IndexEngine::default());
    let store = data.open().unwrap();
    store.commit(post("t", 0, &["my secret"])).await.unwrap();
    store.close().await;
    flip_a_bit(&data.segments()[0], "my secret");

    let store = data.open().unwrap();
    store.commit(post("t", 0, &["my secret"])).await.unwrap();
    store.erase(&"t".parse().unwrap(), 0).await.unwrap();
    assert!(!holds(data.path(), "secret"));
}

#[tokio::test]
async fn small_segments_are_merged_and_all_tools_read_the_result() {
    for engine in IndexEngine::ALL {
        let data = with_many_segments(engine).await;
        merge(&data).await;
        assert_eq!(data.segments().len(), 2);

        walk(data.path(), |_| Ok(())).unwrap();
        assert_eq!(salvage(data.path(), None, |_| true).unwrap(), [""; 0]);

        let store = data.open().unwrap();
        assert_whole(&store).await;
        store.close().await;

        fs::remove_dir_all(data.index()).unwrap();
        assert_whole(&data.open().unwrap()).await;
    }
}

#[tokio::test]
async fn the_loss_of_the_segment_after_a_merged_one_is_noticed() {
    let data = with_many_segments(IndexEngine::default()).await;
    merge(&data).await;
    data.lose_last_segment();
    fs::remove_dir_all(data.index()).unwrap();

    assert_eq!(data.open().err().unwrap().code, Code::Damaged);
}

#[tokio::test]
async fn no_segment_is_merged_away_under_a_walk() {
    let data = with_many_segments(IndexEngine::default()).await;
    let before = data.segments();
    let store = data.open().unwrap();

    let walking = store.shared.segments.lock_out_merges();
    store.reclaim(Reclaim::Thorough, 0).await.unwrap();
    assert_eq!(data.segments(), before);

    drop(walking);
    store.reclaim(Reclaim::Thorough, 0).await.unwrap();
    assert_eq!(data.segments().len(), 2);
}

#[tokio::test]
async fn each_reclaim_takes_what_has_expired_since_the_last() {
    let data = Data::filled(IndexEngine::default()).await;
    let store = data.open().unwrap();
    let topic = "t".parse().unwrap();
    let all = first_bodies(COUNT);

    for offset in [3, 4, 12] {
        let base = store.read(&topic, offset - 1..offset).await.unwrap()[0].head();
        let floor = schema::floor(&topic).set(&Floor { offset, base });
        store.commit(write(vec![floor])).await.unwrap();
        store.reclaim(Reclaim::Thorough, 0).await.unwrap();

        for (at, body) in (0..).zip(&all) {
            assert_eq!(holds(data.path(), body), at >= offset, "{body}");
        }
    }
}

#[tokio::test]
async fn without_its_reserve_the_store_refuses_only_new_posts() {
    let data = Data::filled(IndexEngine::default()).await;

    // A folder in its place keeps the reserve from being filled, as a full disk would.
    let reserve = data.path().join("reserve");
    fs::remove_file(&reserve).unwrap();
    fs::create_dir(&reserve).unwrap();
    let store = data.open().unwrap();

    let refusal = store.commit(post("t", 99, &["new"])).await.unwrap_err();
    assert_eq!(refusal.code, Code::Io);
    store.commit(post("t", 3, &["body-03"])).await.unwrap();
    set(&store, "key", None).await;
    assert_eq!(store.writable(), Err(refusal));
    assert_eq!(bodies(&store, "t").await, first_bodies(COUNT));
}

async fn set(store: &Embedded, key: &str, value: Option<&'static str>) {
    let change = (key.to_owned(), value.map(Into::into));
    store.commit(write(vec![change])).await.unwrap();
}

async fn with_many_segments(engine: IndexEngine) -> Data {
    let data = Data::filled(engine).await;
    let store = data.open().unwrap();
    let fills_a_segment = "x".repeat(SEGMENT_BYTES as usize);
    for id in 0..3 {
        let commit = post("other", id, &[&fills_a_segment]);
        store.commit(commit).await.unwrap();
    }
    set(&store, "key", Some("in the last segment")).await;
    store.close().await;
    data
}

async fn merge(data: &Data) {
    let store = data.open().unwrap();
    store.reclaim(Reclaim::Thorough, 0).await.unwrap();
    store.close().await;
}

/// Whether any file at or under `path` holds `text`.
fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(mut files) => files.any(|file| holds(&file.unwrap().path(), text)),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    }
}
