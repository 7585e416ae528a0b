//! Tests of the embedded store on real files. Those that involve the index run on each engine.

mod compaction;
mod scans;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use termlink_protocol::{Code, Floor, Head, Record, Result};

use super::format::{self, Entry};
use super::{Embedded, IndexEngine, walk};
use crate::model::schema;
use crate::store::suite::{self, bodies, post, write};
use crate::store::{Reclaim, Scan, Store, Tally, Trace};

/// The number of messages in a filled store.
const COUNT: u64 = 20;
const SEGMENT_BYTES: u32 = 2000;
/// Each change of engine, as the old engine and the new one.
const CHANGES: [(IndexEngine, IndexEngine); 2] = [
    (IndexEngine::Lsm, IndexEngine::Sled),
    (IndexEngine::Sled, IndexEngine::Lsm),
];

/// A scratch data directory.
struct Data {
    dir: TempDir,
    engine: IndexEngine,
}

impl Data {
    fn empty(engine: IndexEngine) -> Self {
        // A failed test shows its output, and so names the engine.
        println!("engine: {engine}");
        Self {
            dir: TempDir::new().unwrap(),
            engine,
        }
    }

    /// A closed store of several segments, with one message in each group.
    async fn filled(engine: IndexEngine) -> Self {
        let data = Self::empty(engine);
        let store = data.open().unwrap();
        for (id, body) in (0..).zip(first_bodies(COUNT)) {
            store.commit(post("t", id, &[&body])).await.unwrap();
        }
        store.close().await;

        assert!(data.segments().len() > 2);
        data
    }

    fn path(&self) -> &Path {
        self.dir.path()
    }

    fn open(&self) -> Result<Embedded> {
        self.open_with(self.engine)
    }

    fn open_with(&self, engine: IndexEngine) -> Result<Embedded> {
        Embedded::open_with_segment_size(self.path(), engine, SEGMENT_BYTES)
    }

    fn index(&self) -> PathBuf {
        self.engine.table_path(self.path())
    }

    fn remembered_engine(&self) -> IndexEngine {
        IndexEngine::remembered_in(self.path()).unwrap()
    }

    fn log_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path().join("log")).unwrap();
        files.map(|file| file.unwrap().path()).collect()
    }

    fn segments(&self) -> Vec<PathBuf> {
        let mut segments = self.log_files();
        segments.retain(|file| file.extension().unwrap() == "seg");
        segments.sort();
        segments
    }

    /// Removes the last segment and its marker, so that only an index can tell that it is gone.
    fn lose_last_segment(&self) {
        let last = self.segments().pop().unwrap();
        fs::remove_file(last.with_extension("last")).unwrap();
        fs::remove_file(last).unwrap();
    }
}

fn first_bodies(count: u64) -> Vec<String> {
    (0..count).map(|n| format!("body-{n:02}")).collect()
}

/// Flips one bit of `text` where it first appears in `file`.
fn flip_a_bit(file: &Path, text: &str) {
    let mut bytes = fs::read(file).unwrap();
    let at = bytes
        .windows(text.len())
        .position(|window| window == text.as_bytes())
        .unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

/// Checks that a filled store has all its messages, and recognizes a retry of one.
async fn assert_whole(store: &Embedded) {
    store.commit(post("t", 3, &["body-03"])).await.unwrap();
    assert_eq!(bodies(store, "t").await, first_bodies(COUNT));
}

#[tokio::test]
async fn it_passes_the_store_suite() {
    for engine in IndexEngine::ALL {
        let data = Data::empty(engine);
        suite::check(&data.open().unwrap()).await;
    }
}

#[tokio::test]
async fn a_closed_store_opens_again_in_the_same_process() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;

        // The closed stores are not dropped, as when a task still holds the hub.
        let mut closed = Vec::new();
        for _ in 0..5 {
            let store = data.open().unwrap();
            assert_whole(&store).await;
            store.close().await;
            closed.push(store);
        }
    }
}

#[tokio::test]
async fn a_missing_index_is_rebuilt() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;
        fs::remove_dir_all(data.index()).unwrap();

        assert_whole(&data.open().unwrap()).await;
    }
}

#[tokio::test]
async fn a_garbled_index_is_rebuilt() {
    for (engine, name) in [
        (IndexEngine::Lsm, "current"),
        (IndexEngine::Lsm, "tables/0"),
        (IndexEngine::Sled, "conf"),
        (IndexEngine::Sled, "db"),
    ] {
        let data = Data::filled(engine).await;
        let file = data.index().join(name);
        let length = fs::read(&file).unwrap().len();
        fs::write(&file, vec![0xa5; length]).unwrap();

        assert_whole(&data.open().unwrap()).await;
    }
}

#[tokio::test]
async fn a_torn_last_group_is_saved_aside() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;
        let segments = data.segments();
        flip_a_bit(segments.last().unwrap(), "body-19");

        let store = data.open().unwrap();
        assert_eq!(bodies(&store, "t").await, first_bodies(COUNT - 1));
        // The two other files are the marker of the last segment, and the torn group.
        assert_eq!(data.log_files().len(), segments.len() + 2);

        store.commit(post("t", 19, &["body-19"])).await.unwrap();
        assert_eq!(bodies(&store, "t").await, first_bodies(COUNT));
    }
}

#[tokio::test]
async fn earlier_damage_is_refused_by_file() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;
        flip_a_bit(&data.segments()[0], "body-01");
        fs::remove_dir_all(data.index()).unwrap();

        let error = data.open().err().unwrap();
        assert_eq!(error.code, Code::Damaged, "{error}");
        assert!(error.message.contains("0000000000.seg"), "{error}");
    }
}

#[tokio::test]
async fn a_missing_segment_is_refused() {
    for engine in IndexEngine::ALL {
        for is_last in [false, true] {
            let data = Data::filled(engine).await;
            let segments = data.segments();
            let missing = if is_last { segments.len() - 1 } else { 1 };
            fs::remove_file(&segments[missing]).unwrap();
            fs::remove_dir_all(data.index()).unwrap();

            let walked = walk(data.path(), |_| Ok(()));
            assert_eq!(walked.unwrap_err().code, Code::Damaged);
            assert_eq!(data.open().err().unwrap().code, Code::Damaged);
        }
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;
        let first = &data.segments()[0];
        let mut bytes = fs::read(first).unwrap();
        // This is the lowest byte of the format's version.
        bytes[11] += 1;
        fs::write(first, bytes).unwrap();

        assert!(data.open().err().unwrap().message.contains("has format 2"));
    }
}

#[tokio::test]
async fn an_index_that_missed_a_rewrite_is_rebuilt() {
    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;
        let old_index = data.path().join("earlier");
        fs::rename(data.index(), &old_index).unwrap();

        let store = data.open().unwrap();
        store.erase(&"t".parse().unwrap(), 1).await.unwrap();
        store.close().await;
        drop(store);

        fs::remove_dir_all(data.index()).unwrap();
        fs::rename(old_index, data.index()).unwrap();

        let mut expected = first_bodies(COUNT);
        expected[1].clear();
        assert_eq!(bodies(&data.open().unwrap(), "t").await, expected);
        let first_segment = fs::read(&data.segments()[0]).unwrap();
        assert!(!String::from_utf8_lossy(&first_segment).contains("body-01"));
    }
}

#[tokio::test]
async fn a_log_of_which_all_has_expired_rebuilds_to_the_same_values() {
    let values_then_close = async |store: Embedded| {
        let scan = Scan {
            keys: "a".into().."~c".into(),
            ..Scan::prefix("")
        };
        let values = store.scan(scan).await.unwrap();
        store.close().await;
        values
    };

    for engine in IndexEngine::ALL {
        let data = Data::filled(engine).await;
        let store = data.open().unwrap();
        let topic = "t".parse().unwrap();

        let base = store.read(&topic, COUNT - 1..COUNT).await.unwrap()[0].head();
        let floor = schema::floor(&topic).set(&Floor {
            offset: COUNT,
            base,
        });
        store.commit(write(vec![floor])).await.unwrap();
        store.reclaim(Reclaim::Thorough, u64::MAX).await.unwrap();
        let before = values_then_close(store).await;

        fs::remove_dir_all(data.index()).unwrap();
        assert_eq!(values_then_close(data.open().unwrap()).await, before);
        assert_eq!(
            before.len(),
            4,
            "the floor, head, count of posts and serial number"
        );
    }
}

#[tokio::test]
async fn a_failure_to_start_a_segment_makes_the_store_unwritable_until_a_write_succeeds() {
    let data = Data::empty(IndexEngine::default());
    let store = data.open().unwrap();
    let fills_a_segment = "x".repeat(SEGMENT_BYTES as usize);
    store
        .commit(post("t", 0, &[&fills_a_segment]))
        .await
        .unwrap();

    // A folder in the place of its temporary file keeps the next segment from being made.
    let obstacle = data.path().join("log/.unfinished");
    fs::create_dir(&obstacle).unwrap();
    let error = store.commit(post("t", 1, &["a"])).await.unwrap_err();
    assert_eq!(error.code, Code::Io);
    assert_eq!(store.writable(), Err(error));

    fs::remove_dir(&obstacle).unwrap();
    store.commit(post("t", 1, &["a"])).await.unwrap();
    assert_eq!(store.writable(), Ok(()));
}

#[tokio::test]
async fn a_change_of_engine_keeps_all_messages_and_is_remembered() {
    for (old, new) in CHANGES {
        let data = Data::filled(old).await;
        assert_eq!(data.remembered_engine(), old);

        let store = data.open_with(new).unwrap();
        assert_whole(&store).await;
        store.close().await;

        assert_whole(&Embedded::open(data.path()).unwrap()).await;
        assert_eq!(data.remembered_engine(), new);
        assert!(new.table_path(data.path()).exists());
        assert!(!old.table_path(data.path()).exists());
    }
}

#[tokio::test]
async fn a_directory_that_names_no_engine_uses_lsm() {
    let data = Data::filled(IndexEngine::Lsm).await;
    assert!(!data.path().join("index-engine").exists());

    assert_whole(&Embedded::open(data.path()).unwrap()).await;
    assert!(data.path().join("index").exists());
    assert!(!data.path().join("index-sled").exists());
}

#[test]
fn an_unknown_engine_is_refused_by_file() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("index-engine"), "btree\n").unwrap();

    let error = Embedded::open(dir.path()).err().unwrap();
    assert!(error.message.contains("index-engine"), "{error}");
}

#[tokio::test]
async fn a_crash_during_a_change_of_engine_loses_nothing() {
    for (old, new) in CHANGES {
        // A crash leaves both indexes, before or after the file that names the engine is replaced.
        for named in [old, new] {
            let data = Data::filled(old).await;
            let old_index = data.path().join("earlier");
            fs::rename(data.index(), &old_index).unwrap();
            data.open_with(new).unwrap().close().await;
            fs::rename(old_index, data.index()).unwrap();
            fs::write(data.path().join("index-engine"), named.to_string()).unwrap();
            fs::create_dir_all(data.path().join("index-discarded/half")).unwrap();

            assert_whole(&Embedded::open(data.path()).unwrap()).await;
            for engine in IndexEngine::ALL {
                assert_eq!(engine.table_path(data.path()).exists(), engine == named);
            }
            assert!(!data.path().join("index-discarded").exists());
        }
    }
}

#[tokio::test]
async fn an_index_that_is_ahead_of_its_log_is_refused_with_either_engine() {
    for (old, new) in CHANGES {
        let data = Data::filled(old).await;
        data.lose_last_segment();

        for engine in [new, old] {
            let error = data.open_with(engine).err().unwrap();
            assert!(error.message.contains("lost acknowledged data"), "{error}");
            assert_eq!(data.remembered_engine(), old);
        }
    }
}

#[tokio::test]
async fn a_new_engine_notices_a_loss_without_a_clean_stop() {
    for (old, new) in CHANGES {
        let data = Data::filled(old).await;
        // Dropping a store does not save its index, just as a crash would not.
        drop(data.open_with(new).unwrap());
        data.lose_last_segment();

        let error = data.open_with(new).err().unwrap();
        assert!(error.message.contains("lost acknowledged data"), "{error}");
    }
}

fn one_entry_of_each_kind() -> [Entry; 3] {
    let batch = post("t", 0, &["one", "two"]).batch.unwrap();
    let record = Record::after(&Head::default(), batch, 1);
    [
        Entry::Trace(Trace::of(&record)),
        Entry::Record(Tally::default(), record),
        Entry::Value("k".into(), Some("v".into())),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_changed_entry_is_refused_or_reads_back_the_same(
        changes in prop::collection::vec((any::<Index>(), any::<u8>()), 0..4),
    ) {
        for entry in one_entry_of_each_kind() {
            let mut bytes = Vec::new();
            entry.encode(&mut bytes);

            // The first 8 bytes are the entry's checksum and length.
            let mut content = bytes.split_off(8);
            for (at, byte) in &changes {
                *at.get_mut(&mut content) = *byte;
            }
            prop_assert!(format::exercise(&content) || !changes.is_empty());
        }
    }
}
