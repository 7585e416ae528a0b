//! What the hub does for each request. A handler checks, asks the store, and shapes the reply.

mod attachments;
mod audit;
pub(crate) mod cluster;
mod inbox;
mod invites;
mod job_scheduler;
mod jobs;
mod members;
mod post;
pub(crate) mod presence;
pub(crate) mod quota;
mod read;
mod receipts;
mod redaction;
mod retention;
pub(crate) mod roster;
mod search;
mod sessions;
pub(crate) mod tokens;
mod topic_settings;
mod topics;
pub(crate) mod transaction;

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use termlink_protocol::api::Op;
use termlink_protocol::frame::{Frame, Reply};
use termlink_protocol::{Code, Identity, PublicKey, Record, Result};

use tokio::sync::Semaphore;

pub(crate) use self::retention::Sweep;
use crate::Hub;
use crate::service::presence::Seat;
use crate::service::quota::Allowance;

/// A member at the other end of one connection.
pub(crate) struct Caller {
    pub(crate) hub: Arc<Hub>,
    pub(crate) me: Identity,
    pub(crate) allowance: Arc<Allowance>,
    seat: Mutex<Option<Seat>>,
    /// Bounds the pages that are loaded for this connection and not yet sent.
    pages: Semaphore,
}

impl Caller {
    pub(crate) fn new(hub: Arc<Hub>, me: Identity) -> Self {
        Self {
            allowance: hub.allowance(me.host()),
            hub,
            me,
            seat: Mutex::default(),
            pages: Semaphore::new(4),
        }
    }

    fn require_admin(&self, action: &str) -> Result<()> {
        if self.me.admin {
            return Ok(());
        }
        Err(Code::Forbidden
            .error(format!(
                "only an admin may {action}, and {} is not one",
                self.me.address
            ))
            .hint("Run this on an admin's host, as its person (`--as @HOST`)."))
    }
}

/// Answers the one request of a key that is not enrolled.
pub(crate) async fn admit(hub: &Hub, key: PublicKey, op: Op) -> Result<Identity> {
    match op {
        Op::Join(join) => hub.join(key, join).await,
        Op::Enrol(enrol) => hub.enrol(key, enrol).await,
        _ => Err(Code::NotEnrolled.error("this key is not enrolled on the hub")),
    }
}

/// Does what must keep the order of arrival, and returns the rest of the work.
pub(crate) async fn begin(
    caller: &Caller,
    id: u64,
    op: Op,
    attached: Bytes,
) -> BoxFuture<'_, Result<Frame>> {
    macro_rules! answer {
        (with records $outcome:expr) => {
            async move {
                let (result, records) = $outcome;
                reply(id, result, &records)
            }
            .boxed()
        };
        ($outcome:expr) => {
            async move { reply(id, $outcome, &[]) }.boxed()
        };
    }
    let hub = &caller.hub;
    match op {
        Op::Post(post) => {
            let queued = caller.post(post, attached).await;
            answer!(queued?.await?)
        }
        // A member that repeats these has lost the first reply.
        Op::Join(_) | Op::Enrol(_) => answer!(&caller.me),
        Op::Cancel(_) => answer!(()),
        Op::Status(_) => answer!(hub.status().await?),
        Op::CreateInvite(request) => answer!(caller.create_invite(request).await?),
        Op::ListInvites(_) => answer!(caller.list_invites().await?),
        Op::WithdrawInvite(request) => answer!(caller.withdraw_invite(&request.invite).await?),
        Op::ListMembers(_) => answer!(hub.roster("").await?),
        Op::Revoke(request) => answer!(caller.revoke(&request.target).await?),
        Op::Retire(request) => answer!(caller.retire(request.agents).await?),
        Op::Identify(request) => answer!(hub.known(request.fingerprint).await?.identity),
        Op::Resolve(request) => answer!(hub.resolve(&request.target).await?.identity),
        Op::Register(request) => answer!(caller.register(request).await?),
        Op::Unregister(_) => answer!(caller.unregister().await?),
        Op::Discover(request) => answer!(hub.discover(request).await?),
        Op::AwaitReturn(request) => answer!(hub.await_return(request.peer).await?),
        Op::CreateTopic(request) => answer!(caller.create_topic(request).await?),
        Op::SetTopic(request) => answer!(caller.set_topic(request).await?),
        Op::DeleteTopic(request) => answer!(caller.delete_topic(&request.topic).await?),
        Op::SetRight(request) => answer!(caller.set_right(request).await?),
        Op::ListTopics(_) => answer!(caller.list_topics().await?),
        Op::Describe(request) => answer!(caller.describe(&request.topic).await?),
        Op::Verify(request) => answer!(caller.verify(&request.topic).await?),
        Op::SealTopic(request) => answer!(caller.seal(request.topic).await?),
        Op::Redact(_) => answer!(caller.redact(attached).await?),
        Op::CreateToken(request) => answer!(caller.create_token(request).await?),
        Op::Locate(request) => answer!(caller.locate(request).await?),
        Op::Read(request) => answer!(with records {
            let _place = request.wait.then(|| caller.subscription()).transpose()?;
            caller.read(&request).await?
        }),
        Op::Inbox(request) => answer!(with records caller.inbox(request).await?),
        Op::CheckIn(request) => answer!(caller.check_in(request).await?),
        Op::CountUnread(request) => answer!(caller.count_unread(request.besides).await?),
        Op::ListUnread(_) => answer!(caller.list_unread().await?),
        Op::Mark(request) => answer!(caller.mark(request).await?),
        Op::Advance(request) => answer!(caller.advance(request).await?),
        Op::Track(request) => answer!(caller.track(request).await?),
        Op::ListSent(request) => answer!(caller.list_sent(request.limit).await?),
        Op::Fetch(request) => answer!(with records caller.fetch(request.message).await?),
        Op::ReadThread(request) => answer!(with records caller.read_thread(request).await?),
        Op::Search(request) => answer!(with records caller.search(request).await?),
        Op::StepJob(request) => answer!(caller.step_job(request, attached).await?),
        Op::GetJob(request) => answer!(caller.get_job(request).await?),
        Op::ListJobs(request) => answer!(caller.list_jobs(request).await?),
        Op::PutChunk(request) => answer!(caller.put_chunk(request, attached).await?),
        Op::SealFile(request) => answer!(caller.seal_file(request.file).await?),
        Op::GetChunk(request) => {
            async move { Frame::new(&Reply::new(id, Ok(())), &caller.get_chunk(request).await?) }
                .boxed()
        }
        Op::ListNotes(request) => answer!(caller.list_notes(&request.topic).await?),
        Op::Arrivals(request) => answer!(with records caller.arrivals(request).await?),
    }
}

fn reply(id: u64, result: impl Serialize, records: &[Record]) -> Result<Frame> {
    let mut attached =
        Vec::with_capacity(records.iter().map(|record| record.batch.size_hint()).sum());
    records
        .iter()
        .for_each(|record| record.encode(&mut attached));
    Frame::new(&Reply::new(id, Ok(result)), &attached)
}
