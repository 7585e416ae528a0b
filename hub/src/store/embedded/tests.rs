//! Recovery, on real files.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use super::*;
use crate::store::suite::{self, bodies, post};

const COUNT: u64 = 20;

fn open(dir: &TempDir) -> Result<Embedded> {
    Embedded::with_segment_size(dir.path(), 2000)
}

fn names(count: u64) -> Vec<String> {
    (0..count).map(|n| format!("body-{n:02}")).collect()
}

/// A closed store of several segments, with one message in each group.
async fn filled() -> (TempDir, Vec<PathBuf>) {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).unwrap();
    for (id, body) in (0..).zip(names(COUNT)) {
        store.commit(post("t", id, &[&body])).await.unwrap();
    }
    store.close().await;
    let mut segments: Vec<_> = fs::read_dir(dir.path().join("log"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    segments.retain(|file| file.extension().unwrap() == "seg");
    segments.sort();
    assert!(segments.len() > 2);
    (dir, segments)
}

fn flip(segment: &Path, text: &str) {
    let mut bytes = fs::read(segment).unwrap();
    let at = bytes
        .windows(text.len())
        .position(|window| window == text.as_bytes())
        .unwrap();
    bytes[at] ^= 1;
    fs::write(segment, bytes).unwrap();
}

#[tokio::test]
async fn it_passes_the_store_suite() {
    let dir = TempDir::new().unwrap();
    suite::check(&open(&dir).unwrap()).await;
}

#[tokio::test]
async fn a_missing_or_garbled_index_is_rebuilt() {
    for garbled in [None, Some("current"), Some("tables/0")] {
        let (dir, _) = filled().await;
        match garbled.map(|name| dir.path().join("index").join(name)) {
            Some(file) => fs::write(&file, vec![0xa5; fs::read(&file).unwrap().len()]).unwrap(),
            None => fs::remove_dir_all(dir.path().join("index")).unwrap(),
        }
        let store = open(&dir).unwrap();
        store.commit(post("t", 3, &["body-03"])).await.unwrap();
        assert_eq!(bodies(&store, "t").await, names(COUNT));
    }
}

#[tokio::test]
async fn a_torn_last_group_is_saved_aside() {
    let (dir, segments) = filled().await;
    flip(segments.last().unwrap(), "body-19");
    let store = open(&dir).unwrap();
    assert_eq!(bodies(&store, "t").await, names(COUNT - 1));
    assert_eq!(
        fs::read_dir(dir.path().join("log")).unwrap().count(),
        segments.len() + 2
    );
    store.commit(post("t", 19, &["body-19"])).await.unwrap();
    assert_eq!(bodies(&store, "t").await, names(COUNT));
}

#[tokio::test]
async fn earlier_damage_is_refused_by_file() {
    let (dir, segments) = filled().await;
    flip(&segments[0], "body-01");
    fs::remove_dir_all(dir.path().join("index")).unwrap();
    let error = open(&dir).err().unwrap();
    assert!(
        error.code == Code::Damaged && error.message.contains("0000000000.seg"),
        "{error}"
    );
}

#[tokio::test]
async fn a_missing_segment_is_refused() {
    for last in [false, true] {
        let (dir, segments) = filled().await;
        fs::remove_file(&segments[if last { segments.len() - 1 } else { 1 }]).unwrap();
        fs::remove_dir_all(dir.path().join("index")).unwrap();
        assert_eq!(
            walk(dir.path(), |_| Ok(())).unwrap_err().code,
            Code::Damaged
        );
        assert_eq!(open(&dir).err().unwrap().code, Code::Damaged);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (dir, segments) = filled().await;
    let mut bytes = fs::read(&segments[0]).unwrap();
    bytes[11] += 1;
    fs::write(&segments[0], bytes).unwrap();
    assert!(open(&dir).err().unwrap().message.contains("has format 2"));
}

#[tokio::test]
async fn an_index_that_missed_a_rewrite_is_rebuilt() {
    let (dir, segments) = filled().await;
    let (index, earlier) = (dir.path().join("index"), dir.path().join("earlier"));
    fs::rename(&index, &earlier).unwrap();
    let (store, mut expected) = (open(&dir).unwrap(), names(COUNT));
    store.erase(&"t".parse().unwrap(), 1).await.unwrap();
    store.close().await;
    drop(store);
    fs::remove_dir_all(&index)
        .and_then(|()| fs::rename(earlier, index))
        .unwrap();
    expected[1].clear();
    assert_eq!(bodies(&open(&dir).unwrap(), "t").await, expected);
    assert!(!String::from_utf8_lossy(&fs::read(&segments[0]).unwrap()).contains("body-01"));
}

#[tokio::test]
async fn a_log_of_which_all_has_expired_rebuilds_to_the_same_values() {
    let (dir, _) = filled().await;
    let (store, topic) = (open(&dir).unwrap(), "t".parse().unwrap());
    let base = store.read(&topic, COUNT - 1..COUNT).await.unwrap()[0].head();
    let writes = vec![
        crate::model::schema::floor(&topic).set(&termlink_protocol::Floor {
            offset: COUNT,
            base,
        }),
    ];
    store
        .commit(Commit {
            writes,
            ..Commit::default()
        })
        .await
        .unwrap();
    store.reclaim(true, u64::MAX).await.unwrap();
    let values = async |store: Embedded| {
        let all = store
            .scan(Scan {
                keys: "a".into().."~c".into(),
                ..Scan::prefix("")
            })
            .await
            .unwrap();
        store.close().await;
        all
    };
    let before = values(store).await;
    fs::remove_dir_all(dir.path().join("index")).unwrap();
    assert_eq!(values(open(&dir).unwrap()).await, before);
    assert_eq!(
        before.len(),
        4,
        "the floor, head, count of posts and serial number"
    );
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_changed_entry_is_refused_or_reads_back_the_same(changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..4)) {
        let batch = post("t", 0, &["one", "two"]).batch.unwrap();
        let record = Record::after(&Default::default(), batch, 1);
        let trace = Entry::Trace(crate::store::Trace::of(&record));
        for entry in [trace, Entry::Record(Default::default(), record), Entry::Value("k".into(), Some("v".into()))] {
            let mut bytes = Vec::new();
            entry.encode(&mut bytes);
            let mut content = bytes.split_off(8);
            changes.iter().for_each(|(at, byte)| *at.get_mut(&mut content) = *byte);
            prop_assert!(format::exercise(&content) || !changes.is_empty());
        }
    }
}
