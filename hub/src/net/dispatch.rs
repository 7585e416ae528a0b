//! Hands each request to its service, and encodes the response. A new request gets one line here.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use termlink_protocol::api::{DeleteTopicOnce, Op};
use termlink_protocol::frame::Frame;
use termlink_protocol::{Code, Identity, PublicKey, Result, Target};

use super::frames;
use crate::Hub;
use crate::service::limits::memory::{LIST_WORK_BYTES, PAGE_WORK_BYTES};
use crate::service::{Principal, WithRecords};

/// Answers the one request of a key that is not enrolled.
pub(super) async fn answer_stranger(hub: &Hub, key: PublicKey, op: Op) -> Result<Identity> {
    match op {
        Op::Join(request) => hub.join(key, request).await,
        Op::Enrol(request) => hub.enrol(key, request).await,
        _ => Err(Code::NotEnrolled.error("this key is not enrolled on the hub")),
    }
}

/// Begins a member's request, and returns the rest of its work.
///
/// A connection awaits this before it reads its next request. Only a post does any work here: it
/// is queued in the store, so that posts are stored in the order of their arrival.
pub(super) async fn begin(member: &Principal, id: u64, op: Op, attached: Bytes) -> Work<'_> {
    let hub = &member.hub;
    match op {
        Op::Post(request) => {
            let queued = member.queue_post(request, attached).await;
            plain(id, async { queued?.await }).small()
        }
        // The connection handles a cancellation itself.
        Op::Cancel(_) => plain(id, async { Ok(()) }),
        Op::Status(_) => plain(id, hub.status()),

        // A member that repeats one of these has lost the first reply.
        Op::Join(_) | Op::Enrol(_) => plain(id, async { Ok(&member.identity) }),
        Op::CreateInvite(request) => plain(id, member.create_invite(request, None)),
        Op::ListInvites(_) => plain(id, member.list_invites()).whole_list(),
        Op::WithdrawInvite(request) => plain(id, member.withdraw_invite(request.invite)),
        Op::ListMembers(_) => plain(id, hub.list_members()).whole_list(),
        Op::Revoke(request) => plain(id, member.revoke(request.target)),
        Op::Retire(request) => plain(id, member.retire(request.agents)),
        Op::Identify(request) => {
            plain(id, hub.identify(Target::Fingerprint(request.fingerprint))).small()
        }
        Op::Resolve(request) => plain(id, member.resolve(request.target)),

        Op::Register(request) => plain(id, member.register(request)),
        Op::Unregister(_) => plain(id, member.unregister()),
        Op::Discover(request) => plain(id, member.discover(request)).whole_list(),
        Op::AwaitReturn(request) => plain(id, hub.await_return(request.peer, &member.memory)),

        Op::CreateTopic(request) => plain(id, member.create_topic(request)).small(),
        Op::SetTopic(request) => plain(id, member.set_topic(request)),
        Op::DeleteTopic(request) => plain(id, member.delete_topic(request.topic, None)),
        Op::SetRight(request) => plain(id, member.set_right(request)),
        Op::ListTopics(_) => plain(id, member.list_topics()).whole_list(),
        Op::Describe(request) => plain(id, member.describe(request.topic)),
        Op::Verify(request) => plain(id, member.verify(request.topic)),
        Op::SealTopic(request) => plain(id, member.seal_topic(request.topic)),
        Op::Redact(_) => plain(id, member.redact(attached)),
        Op::CreateToken(request) => plain(id, member.create_token(request)),
        Op::Locate(request) => plain(id, member.locate(request)),
        Op::Read(request) => with_records(id, member.read(request)),

        Op::Arrivals(request) => with_records(id, member.arrivals(request)),
        Op::Inbox(request) => with_records(id, member.inbox(request)),
        Op::CheckIn(request) => plain(id, member.check_in(request)),
        Op::CountUnread(request) => plain(id, member.count_unread(request.besides)),
        Op::ListUnread(_) => plain(id, member.list_unread()),
        Op::Mark(request) => plain(id, member.mark(request)).small(),
        Op::Advance(request) => plain(id, member.advance_cursor(request)).small(),
        Op::Track(request) => plain(id, member.track(request)),
        Op::ListSent(request) => plain(id, member.list_sent(request.limit)),
        Op::Fetch(request) => with_records(id, member.fetch(request.message)),
        Op::ReadThread(request) => with_records(id, member.read_thread(request)),
        Op::Search(request) => with_records(id, member.search(request)),
        Op::ListNotes(request) => plain(id, member.list_notes(request.topic)).whole_list(),

        Op::StepJob(request) => plain(id, member.step_job(request, attached)),
        Op::GetJob(request) => plain(id, member.get_job(request)),
        Op::ListJobs(request) => plain(id, member.list_jobs(request)).whole_list(),

        Op::PutChunk(request) => plain(id, member.put_chunk(request, attached)).small(),
        Op::SealFile(request) => plain(id, member.finish_upload(request.file)),
        Op::GetChunk(request) => with_bytes(id, member.get_chunk(request)),

        Op::PageInvites(request) => plain(id, member.page_invites(request.after)),
        Op::PageMembers(request) => plain(id, hub.roster_page("", request.after)),
        Op::PageAgents(request) => plain(id, member.page_agents(request)),

        Op::PageTopics(request) => plain(id, member.page_topics(request)),
        Op::DeleteTopicOnce(DeleteTopicOnce {
            topic, deletion, ..
        }) => plain(id, member.delete_topic(topic, Some(deletion))),

        Op::PageJobs(request) => plain(id, member.page_jobs(request)),
        Op::WatchJobs(request) => plain(id, member.watch_jobs(request)),
        Op::HoldJob(request) => plain(id, member.hold_job(request)),
        Op::DeleteJob(request) => plain(id, member.delete_job(request)),

        Op::PageNotes(request) => plain(id, member.page_notes(request)),
        Op::PruneNotes(request) => plain(id, member.prune_notes(request)),

        Op::CheckHistory(request) => plain(id, member.check_history(request)),
        Op::RepeatRevocations(request) => plain(id, member.repeat_revocations(request)),

        Op::SetOwner(request) => plain(id, member.set_owner(request)),
        Op::PageOwners(request) => plain(id, hub.page_owners(request.after)),

        Op::AcceptHost(request) => plain(id, member.accept_host(request)),
        Op::DropHost(request) => plain(id, member.drop_host(request.host)),
        Op::GetPerson(request) => plain(id, hub.get_person(request.host)),
        Op::SetTrust(request) => plain(id, member.set_trust(request.trust)),
        Op::ListTrust(_) => plain(id, member.list_trust()),
        Op::GetInviteKey(request) => plain(id, hub.invite_key(request.invite)),
        Op::ListNoteTopics(request) => plain(id, member.list_note_topics(request)),
        Op::RecoverNotes(request) => plain(id, member.recover_notes(request)),
        Op::LocateLog(request) => plain(id, member.locate_log(request)),
        Op::ReadLog(request) => with_records(id, member.read_log(request)),
        Op::PageThreads(request) => plain(id, member.page_threads(request.after)),
        Op::FilterReaders(request) => plain(id, member.filter_readers(request)),

        Op::TakeClaims(request) => plain(id, member.take_claims(request)),
        Op::ReleaseClaims(request) => plain(id, member.release_claims(request)),
        Op::PageClaimed(request) => plain(id, member.page_claimed(request.after)),
        Op::ListClaims(request) => plain(id, hub.list_claims(request, &member.memory)),

        Op::FindJobs(request) => plain(id, member.find_jobs(request.prefix)),
        Op::DescribeWorker(request) => plain(id, member.describe_worker(request)),
        Op::GetWorkers(request) => plain(id, member.get_workers(request.agents)),
        Op::PutJobLog(request) => plain(id, member.put_job_log(request)),
        Op::PutJobUsage(request) => plain(id, member.put_job_usage(request)),
        Op::GetJobLog(request) => plain(id, member.get_job_log(request)),

        Op::GetAddresses(_) => plain(id, hub.addresses()),
        Op::GetVersions(request) => plain(id, hub.versions(request.members)),
        Op::CreateEphemeralInvite(request) => plain(
            id,
            member.create_invite(request.invite, Some(request.retire_after)),
        ),
        Op::Leave(_) => plain(id, member.leave()),
    }
}

/// The rest of a request's work.
pub(super) struct Work<'a> {
    pub(super) reply: BoxFuture<'a, Result<Frame>>,
    /// The room that it needs in the memory budget, unless it is small.
    pub(super) bytes: Option<usize>,
}

impl<'a> Work<'a> {
    /// Work with room for a page.
    pub(super) fn new(reply: BoxFuture<'a, Result<Frame>>) -> Self {
        let bytes = Some(PAGE_WORK_BYTES);
        Self { reply, bytes }
    }

    /// For work that loads little, never waits for an event, and is answered with a few fields.
    pub(super) fn small(mut self) -> Self {
        self.bytes = None;
        self
    }

    /// For a list that has no pages.
    fn whole_list(mut self) -> Self {
        self.bytes = Some(LIST_WORK_BYTES);
        self
    }
}

/// For a response that is only JSON.
fn plain<'a, T: Serialize>(id: u64, work: impl Future<Output = Result<T>> + Send + 'a) -> Work<'a> {
    Work::new(
        work.map(move |response| frames::reply(id, response?))
            .boxed(),
    )
}

/// For a response whose records follow its JSON.
fn with_records<'a, T: Serialize>(
    id: u64,
    work: impl Future<Output = Result<WithRecords<T>>> + Send + 'a,
) -> Work<'a> {
    Work::new(
        work.map(move |found| frames::reply_with_records(id, found?))
            .boxed(),
    )
}

/// For a response that is only bytes.
fn with_bytes<'a>(id: u64, work: impl Future<Output = Result<Bytes>> + Send + 'a) -> Work<'a> {
    Work::new(
        work.map(move |bytes| frames::reply_with_bytes(id, (), &bytes?))
            .boxed(),
    )
}
