//! A hub without a network, on a store that counts what is read from it and written to it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use tempfile::TempDir;
use termlink_protocol::api::{CreateTopic, Post, Retention, SetTopic, TopicSettings};
use termlink_protocol::limits::BATCH_MESSAGES;
use termlink_protocol::{
    Batch, BatchId, Code, Draft, MessageId, Millis, Part, Record, Result, SecretKey, Topic,
};
use tokio::sync::oneshot;

use crate::model::scan::Scan;
use crate::service::Principal;
use crate::service::expiry::retention::Sweep;
use crate::store::{Commit, Embedded, Outcome, Reclaim, Store, Watch};
use crate::util::{lock, now};
use crate::{DataDir, Hub, Options};

pub(crate) struct Lab {
    pub(crate) hub: Arc<Hub>,
    /// The maker of all topics, and the author of all messages.
    pub(crate) alice: Principal,
    pub(crate) bob: Principal,
    meter: Arc<Meter>,
    _dir: TempDir,
}

impl Lab {
    pub(crate) async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let data = DataDir::lock(&dir.path().join("hub")).unwrap();
        let credentials = data.credentials().unwrap();
        let meter = Arc::new(Meter::default());
        let store = MeteredStore {
            inner: Arc::new(Embedded::open(data.path()).unwrap()),
            meter: meter.clone(),
        };
        let hub = Hub::new(&credentials, store, Options::new(Vec::new()));
        let hub = hub.await.unwrap();

        Self {
            alice: member(&hub, "alice", ALICE).await,
            bob: member(&hub, "bob", [2; 32]).await,
            hub,
            meter,
            _dir: dir,
        }
    }

    pub(crate) async fn topic(&self, name: &str) -> Topic {
        let topic: Topic = name.parse().unwrap();
        let request = CreateTopic {
            topic: topic.clone(),
            settings: TopicSettings::default(),
        };
        self.alice.create_topic(request).await.unwrap();
        topic
    }

    pub(crate) async fn post(&self, topic: &Topic, drafts: Vec<Draft>) -> Vec<MessageId> {
        let key = SecretKey::from_seed(&ALICE);
        let mut ids = Vec::new();

        for drafts in drafts.chunks(BATCH_MESSAGES) {
            let stamp = (BatchId::new(now(), rand::random()), now());
            let batch = Batch::sign(
                &key,
                &self.hub.key,
                topic.clone(),
                stamp,
                drafts.to_vec(),
                rand::random,
            );
            let encoded = batch.unwrap().to_bytes().unwrap();

            let queued = self.alice.queue_post(Post::default(), encoded);
            let end = queued.await.unwrap().await.unwrap().offset + 1;
            let offsets = end - drafts.len() as u64..end;
            ids.extend(offsets.map(|offset| MessageId::new(topic, offset)));
        }
        ids
    }

    /// Posts messages that are mail for bob.
    pub(crate) async fn mail(&self, topic: &Topic, count: usize) -> Vec<MessageId> {
        let draft = Draft::chat("hello").mention(self.bob.identity.fingerprint());
        self.post(topic, vec![draft; count]).await
    }

    /// Lets all but a topic's newest messages expire, once.
    pub(crate) async fn keep_newest(&self, topic: &Topic, count: u64) {
        for retention in [Retention::Messages(count), Retention::Forever] {
            let request = SetTopic {
                topic: topic.clone(),
                description: None,
                retention: Some(retention),
            };
            self.alice.set_topic(request).await.unwrap();
        }
    }

    pub(crate) async fn sweep(&self) {
        let mut sweep: Sweep = self.hub.sweeps.take();
        sweep.all_topics = true;
        sweep.thorough = true;
        self.hub.sweep(sweep).await.unwrap();
    }

    pub(crate) async fn count_keys(&self, prefix: &str) -> usize {
        let keys = self.hub.store.scan(Scan::prefix(prefix));
        keys.await.unwrap().len()
    }

    /// What some work costs the store.
    pub(crate) async fn cost(&self, work: impl Future<Output = ()>) -> Cost {
        self.meter.reads.store(0, Ordering::Relaxed);
        self.meter.written_bytes.store(0, Ordering::Relaxed);
        work.await;

        Cost {
            reads: self.meter.reads.load(Ordering::Relaxed),
            written_bytes: self.meter.written_bytes.load(Ordering::Relaxed),
        }
    }

    /// Keeps the next commit waiting, as a database's queue would. This gives a future that stores it.
    pub(crate) fn delay_next_commit(&self) -> oneshot::Receiver<BoxFuture<'static, ()>> {
        let (sender, receiver) = oneshot::channel();
        *lock(&self.meter.delay) = Some(sender);
        receiver
    }

    pub(crate) fn fill_disk(&self) {
        self.meter.is_full.store(true, Ordering::Relaxed);
    }
}

/// The ids of the messages that records show.
pub(crate) fn shown(records: &[Record]) -> Vec<MessageId> {
    let mut ids = Vec::new();
    for record in records {
        for (offset, part) in record.parts() {
            if matches!(part, Part::Shown { .. }) {
                ids.push(MessageId::new(&record.batch.topic, offset));
            }
        }
    }
    ids
}

#[derive(Debug)]
pub(crate) struct Cost {
    /// The calls that read, plus the values and records that they listed.
    pub(crate) reads: usize,
    pub(crate) written_bytes: usize,
}

async fn member(hub: &Arc<Hub>, name: &str, seed: [u8; 32]) -> Principal {
    let key = SecretKey::from_seed(&seed).public();
    let identity = hub.enrol_admin(key, &name.parse().unwrap()).await;
    Principal::new(hub.clone(), identity.unwrap())
}

#[derive(Default)]
struct Meter {
    reads: AtomicUsize,
    written_bytes: AtomicUsize,
    is_full: AtomicBool,
    delay: Mutex<Option<oneshot::Sender<BoxFuture<'static, ()>>>>,
}

struct MeteredStore {
    inner: Arc<Embedded>,
    meter: Arc<Meter>,
}

impl MeteredStore {
    fn count_read(&self, listed: usize) {
        self.meter.reads.fetch_add(1 + listed, Ordering::Relaxed);
    }
}

#[async_trait]
impl Store for MeteredStore {
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>> {
        if self.meter.is_full.load(Ordering::Relaxed) {
            return Box::pin(async { Err(Code::Io.error("the disk is full")) });
        }

        if let Some(delay) = lock(&self.meter.delay).take() {
            let inner = self.inner.clone();
            let (reply, outcome) = oneshot::channel();
            let _ = delay.send(Box::pin(async move {
                let _ = reply.send(inner.commit(commit).await);
            }));
            return Box::pin(async { outcome.await.unwrap() });
        }

        for (key, value) in &commit.writes {
            let bytes = key.len() + value.as_ref().map_or(0, Bytes::len);
            self.meter.written_bytes.fetch_add(bytes, Ordering::Relaxed);
        }
        self.inner.commit(commit)
    }

    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
        let records = self.inner.read(topic, offsets).await?;
        self.count_read(records.len());
        Ok(records)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.count_read(0);
        self.inner.get(key).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        let values = self.inner.scan(scan).await?;
        self.count_read(values.len());
        Ok(values)
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        self.inner.erase(topic, offset).await
    }

    async fn erase_many(&self, topic: &Topic, offsets: &[u64]) -> Result<()> {
        self.inner.erase_many(topic, offsets).await
    }

    async fn reclaim(&self, effort: Reclaim, now: Millis) -> Result<()> {
        self.inner.reclaim(effort, now).await
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        self.inner.put_blob(name, content).await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        self.inner.get_blob(name).await
    }

    async fn delete_blob(&self, name: &str) -> Result<()> {
        self.inner.delete_blob(name).await
    }

    fn watch(&self, keys: &[&str]) -> Watch {
        self.inner.watch(keys)
    }

    fn writable(&self) -> Result<()> {
        self.inner.writable()
    }

    async fn size(&self) -> Result<u64> {
        self.inner.size().await
    }

    async fn close(&self) {
        self.inner.close().await;
    }
}

const ALICE: [u8; 32] = [1; 32];
