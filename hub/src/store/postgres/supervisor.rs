//! The task that keeps a hub connected to its database. It commits, listens for the commits of
//! other hubs, and reconnects after any failure.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use termlink_protocol::Result;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_postgres::Client;

use super::connection::Connection;
use super::failure::{Failure, unavailable, with_timeout};
use super::schema;
use super::shared::Shared;
use super::writer::Writer;
use crate::store::{Commit, Outcome};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_DELAY: Duration = Duration::from_millis(300);
/// The longest wait for an open connection's answer. A commit hangs when the synchronous standby is gone.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A group takes no more commits once it has this many.
const GROUP_COMMITS: usize = 1024;
/// A group also takes no more commits once its batches and values have this many bytes.
const GROUP_BYTES: usize = 2 << 20;

pub(super) struct QueuedCommit {
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Result<Outcome>>,
}

type Queue = mpsc::UnboundedReceiver<QueuedCommit>;

/// Runs until the queue is closed and empty.
pub(super) async fn run(shared: Arc<Shared>, mut connections: Connections, mut queue: Queue) {
    loop {
        let failure = tokio::select! {
            written = write_commits(&shared, &mut connections.writer, &mut queue) => match written {
                Ok(()) => return,
                Err(failure) => failure,
            },
            Err(failure) = poll(&shared, &mut connections.listener) => failure,
            failure = shared.wait_for_outage() => failure,
        };
        drop(connections);
        shared.report_outage(failure);

        connections = tokio::select! {
            () = refuse_commits(&mut queue) => return,
            reconnected = reconnect(&shared) => reconnected,
        };
        shared.end_outage();
    }
}

/// The two connections that a hub keeps outside its pool.
pub(super) struct Connections {
    writer: Writer,
    /// Receives the notifications of other hubs.
    listener: Connection,
}

impl Connections {
    pub(super) async fn open(shared: &Arc<Shared>) -> Result<Self, Failure> {
        let for_handler = shared.clone();
        let handler = move |text: &str| for_handler.handle_notification(text);

        // Each server has its own time limit for these, so no limit may cover the whole list.
        let connection = Connection::open(&shared.database, |_| {}).await?;
        let listener = Connection::open(&shared.database, handler).await?;
        with_timeout(TIMEOUT, Self::set_up(shared, connection, listener)).await
    }

    async fn set_up(
        shared: &Shared,
        connection: Connection,
        listener: Connection,
    ) -> Result<Self, Failure> {
        let database = &shared.database;
        connection.require_own_session(&listener, database).await?;
        connection.configure(database).await?;
        listener.configure(database).await?;

        let client = &connection.client;
        let latest_commit = shared.latest_commit();

        let is_first_connection = shared.database_id.get().is_none();
        if is_first_connection {
            client.batch_execute("BEGIN").await?;
            schema::update(database, client).await?;
            client.batch_execute("COMMIT").await?;
        }
        check_same_history(shared, client, latest_commit).await?;
        listen(&listener.client).await?;

        // A restarted primary can show commits that its standby lacks. Once an empty commit has
        // gone through, the standby has them all.
        let writer = Writer::new(connection).await?;
        writer.commit_group(shared, Vec::new()).await?;
        shared.pool.follow(&writer.connection.client).await?;
        Ok(Self { writer, listener })
    }
}

/// Fails unless this is the database that the hub started with, and it still has `latest_commit`.
async fn check_same_history(
    shared: &Shared,
    client: &Client,
    latest_commit: i64,
) -> Result<(), Failure> {
    let row = client
        .query_one("SELECT id, commits FROM termlink_schema", &[])
        .await?;
    let id: String = row.get(0);
    let commits: i64 = row.get(1);

    let first_id = shared.database_id.get_or_init(|| id.clone());
    if id != *first_id || commits < latest_commit {
        return Err(Failure::new(
            "it is another database, or has lost commits that were acknowledged. \
             Bring back the right one, or to accept this one, treat it as a restore \
             (docs/cluster.md) and restart the hub",
        ));
    }
    Ok(())
}

/// Listens on the channel of this schema.
async fn listen(client: &Client) -> Result<(), Failure> {
    let row = client
        .query_one("SELECT md5(current_schema())", &[])
        .await?;
    let channel: String = row.get(0);
    client
        .batch_execute(&format!("LISTEN termlink_{channel}"))
        .await?;
    Ok(())
}

async fn reconnect(shared: &Arc<Shared>) -> Connections {
    loop {
        sleep(RECONNECT_DELAY).await;
        shared.pool.close_idle_connections();

        match Connections::open(shared).await {
            Ok(connections) => return connections,
            Err(failure) => shared.report_outage(failure),
        }
    }
}

/// Refuses every commit until the queue is closed.
///
/// A commit that waited out an outage would overtake the failed ones, which their client sends again.
async fn refuse_commits(queue: &mut Queue) {
    while let Some(queued) = queue.recv().await {
        let _ = queued.reply.send(Err(unavailable()));
    }
}

/// Commits group after group, until the queue is closed and empty.
async fn write_commits(
    shared: &Shared,
    writer: &mut Writer,
    queue: &mut Queue,
) -> Result<(), Failure> {
    loop {
        let first = tokio::select! {
            first = queue.recv() => first,
            _ = &mut writer.connection.task => return Err(connection_ended()),
        };
        let Some(first) = first else {
            return Ok(());
        };

        let mut commits = Vec::new();
        let mut replies = Vec::new();
        for queued in take_group(first, queue) {
            commits.push(queued.commit);
            replies.push(queued.reply);
        }

        let outcomes = with_timeout(TIMEOUT, writer.commit_group(shared, commits)).await?;
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            let _ = reply.send(outcome);
        }
    }
}

/// Returns `first` with as many of the waiting commits as fit in one group.
fn take_group(first: QueuedCommit, queue: &mut Queue) -> Vec<QueuedCommit> {
    let mut bytes = bytes_in(&first.commit);
    let mut group = vec![first];

    while group.len() < GROUP_COMMITS
        && bytes < GROUP_BYTES
        && let Ok(next) = queue.try_recv()
    {
        bytes += bytes_in(&next.commit);
        group.push(next);
    }
    group
}

fn bytes_in(commit: &Commit) -> usize {
    let mut bytes = commit.batch.as_ref().map_or(0, |batch| batch.size_hint());
    for (key, value) in commit.expect.iter().chain(&commit.writes) {
        bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
    }
    bytes
}

/// Finds out if a notification was missed, or if the database is gone. It returns only a failure.
async fn poll(shared: &Shared, listener: &mut Connection) -> Result<Infallible, Failure> {
    let mut polled_commit = 0;
    loop {
        tokio::select! {
            () = sleep(POLL_INTERVAL) => {}
            _ = &mut listener.task => return Err(connection_ended()),
        }

        // The commit that the last poll saw has had a whole interval for its notification to arrive.
        let was_missed = shared.note_commit(polled_commit);
        if was_missed {
            shared.note_unknown_changes();
        }

        let query = async { Ok(schema::read_state(&listener.client).await?) };
        let state = with_timeout(TIMEOUT, query).await?;
        state.check()?;
        polled_commit = state.commits;
    }
}

fn connection_ended() -> Failure {
    Failure::new("the connection has ended")
}
