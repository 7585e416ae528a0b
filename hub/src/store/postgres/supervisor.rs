//! The task that keeps a hub in touch with the database: it commits, listens, and after any
//! failure connects again.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use termlink_protocol::Result;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::database::Session;
use super::writer::{Waiting, Writer};
use super::{Failure, Shared, schema};

const POLL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(300);
/// The longest wait for a commit, as when the synchronous standby is gone, or for a connection.
const PATIENCE: Duration = Duration::from_secs(10);
/// A group takes no more commits once it has so many, or so many bytes.
const GROUP: usize = 1024;
const GROUP_BYTES: usize = 2 << 20;

/// The two connections of a hub that is in touch.
pub(super) struct Touch {
    writer: Writer,
    listener: Session,
}

impl Touch {
    pub(super) async fn new(shared: &Arc<Shared>) -> Result<Self, Failure> {
        let connect = async {
            let session = shared.database.connect(|_| {}).await?;
            let (client, seen) = (&session.client, shared.seen.load(Ordering::Relaxed));
            if shared.id.get().is_none() {
                client.batch_execute("BEGIN").await?;
                schema::update(&shared.database, client).await?;
                client.batch_execute("COMMIT").await?;
            }
            let found = client
                .query_one("SELECT id, commits FROM termlink_schema", &[])
                .await?;
            if shared.id.get_or_init(|| found.get(0)) != found.get::<_, &str>(0)
                || found.get::<_, i64>(1) < seen
            {
                return Err(Failure::new(
                    "it is another database, or has lost commits that were acknowledged. Bring back the right one, \
                     or to accept this one, treat it as a restore (docs/cluster.md) and restart the hub",
                ));
            }
            let hub = shared.clone();
            let listener = shared
                .database
                .connect(move |notice| hub.hear(notice))
                .await?;
            let channel: String = listener
                .client
                .query_one("SELECT md5(current_schema())", &[])
                .await?
                .get(0);
            listener
                .client
                .batch_execute(&format!("LISTEN termlink_{channel}"))
                .await?;
            // A restarted primary shows commits that its standby lacks. Once this one is through, it has them.
            let writer = Writer::new(session).await?;
            writer
                .group(shared, Vec::new())
                .await
                .map(|_| Self { writer, listener })
        };
        within(PATIENCE, connect).await
    }
}

/// Returns when the queue is closed and empty.
pub(super) async fn run(
    shared: Arc<Shared>,
    mut touch: Touch,
    mut queue: mpsc::UnboundedReceiver<Waiting>,
) {
    loop {
        let failure = tokio::select! {
            written = write(&shared, &mut touch.writer, &mut queue) => match written {
                Ok(()) => return,
                Err(failure) => failure,
            },
            Err(failure) = poll(&shared, &mut touch.listener) => failure,
            failure = shared.failure() => failure,
        };
        drop(touch);
        shared.fail(failure);
        // Those that wait must not overtake what failed, which their client will send again first.
        let refuse = async {
            while let Some((_, reply)) = queue.recv().await {
                let _ = reply.send(Err(shared.away()));
            }
        };
        tokio::select! { () = refuse => return, again = reconnect(&shared) => touch = again }
        tracing::info!("the database is back");
        shared.outage.send_replace(None);
        shared.signals.raise_all();
    }
}

async fn reconnect(shared: &Arc<Shared>) -> Touch {
    loop {
        sleep(RETRY).await;
        shared.pool.retain(|_, _| false);
        match Touch::new(shared).await {
            Ok(touch) => return touch,
            Err(failure) => shared.fail(failure),
        }
    }
}

async fn write(
    shared: &Shared,
    writer: &mut Writer,
    queue: &mut mpsc::UnboundedReceiver<Waiting>,
) -> Result<(), Failure> {
    loop {
        let mut next = tokio::select! {
            next = queue.recv() => next,
            _ = &mut writer.session.task => return Err(Failure::new("the connection has ended")),
        };
        let (mut commits, mut replies, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some((commit, reply)) = next {
            bytes += commit.batch.as_ref().map_or(0, |batch| batch.size_hint());
            commits.push(commit);
            replies.push(reply);
            next = (commits.len() < GROUP && bytes < GROUP_BYTES)
                .then(|| queue.try_recv().ok())
                .flatten();
        }
        if commits.is_empty() {
            return Ok(());
        }
        let outcomes = within(PATIENCE, writer.group(shared, commits)).await?;
        replies
            .into_iter()
            .zip(outcomes)
            .for_each(|(reply, outcome)| _ = reply.send(outcome));
    }
}

/// Notifications are only hints: this finds out if one was missed, or if the database is gone.
async fn poll(shared: &Shared, listener: &mut Session) -> Result<Infallible, Failure> {
    let (ask, mut known) = (format!("SELECT {} FROM termlink_schema", schema::STATE), 0);
    loop {
        tokio::select! {
            () = sleep(POLL) => {}
            _ = &mut listener.task => return Err(Failure::new("the connection has ended")),
        }
        if shared.seen.fetch_max(known, Ordering::Relaxed) < known {
            shared.signals.raise_all();
        }
        known = schema::check(
            &within(PATIENCE, async {
                Ok(listener.client.query_one(&ask, &[]).await?)
            })
            .await?,
        )?;
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let late =
        |_| Failure::new("it does not answer; if it has a synchronous standby, check that too");
    timeout(limit, work).await.map_err(late)?
}
