//! Bounds and intervals that both sides rely on.

use std::time::Duration;

/// The longest name, topic, thread id, tag or message type.
pub const NAME_BYTES: usize = 128;
/// The largest message body.
pub const BODY_BYTES: usize = 1 << 20;
/// The most bytes that one message takes as JSON, where a body of control characters grows sixfold.
pub const JSON_MESSAGE_BYTES: usize = 8 * BODY_BYTES;
/// The largest metadata of one message, as encoded.
pub const METADATA_BYTES: usize = 16 << 10;
/// The largest attached file.
pub const ATTACHMENT_BYTES: usize = 64 << 20;
/// The size of the chunks in which an attached file is uploaded and downloaded.
pub const CHUNK_BYTES: usize = 1 << 20;
/// The longest report of a job. More belongs in an attachment.
pub const REPORT_BYTES: usize = 64 << 10;
/// The most messages under one signature.
pub const BATCH_MESSAGES: usize = 256;
/// The largest encoded batch.
pub const BATCH_BYTES: usize = 2 << 20;
/// A page of records ends with the batch that takes it past this size.
pub const PAGE_BYTES: usize = 512 << 10;
/// The largest frame that a hub takes from a member: a batch and its request.
pub const REQUEST_BYTES: usize = BATCH_BYTES + (64 << 10);
/// The largest frame that a hub sends, since not every client takes a larger one.
pub const REPLY_BYTES: usize = 16 << 20;
/// The largest frame that a hub takes from a key that is not a member.
pub const STRANGER_REQUEST_BYTES: usize = 4 << 10;
/// The largest frame of a tunnel.
pub const TUNNEL_FRAME_BYTES: usize = 64 << 10;
/// The longest free text in a request, such as a description or a directory.
pub const TEXT_BYTES: usize = 4 << 10;
/// The most tags of one session, and the most mentions or attachments in one message.
pub const LIST_ITEMS: usize = 64;
/// The most messages in one page of an inbox, thread or search.
pub const LISTED_MESSAGES: usize = 256;
/// The most claims in one repository.
pub const CLAIMS: usize = 512;
/// The longest path of a claim, and its longest note.
pub const CLAIM_TEXT_BYTES: usize = 512;
/// The longest time for which a claim can be taken at once.
pub const CLAIM_TTL: Duration = Duration::from_secs(7 * 86_400);
/// How much of the end of a job's output a hub keeps.
pub const JOB_LOG_BYTES: usize = 32 << 10;
/// The most unanswered requests on one connection.
pub const OPEN_REQUESTS: usize = 1024;

/// How long a hub recognises the retry of a batch id, whatever the topic's retention.
pub const ID_MEMORY: Duration = Duration::from_secs(30 * 86_400);

/// How often the hub and a client each send a heartbeat ping.
pub const HEARTBEAT: Duration = Duration::from_secs(8);
/// A connection is dead after this many whole heartbeats without a byte, so within 24 s.
pub const MISSED_HEARTBEATS: u32 = 2;
/// How long a contact waits for a peer that has just left, or whose hub has just started.
pub const RETURN_GRACE: Duration = Duration::from_secs(10);

/// How many times in a row mail may wake an agent whose mail wakes the next, with no person between.
pub const WAKE_HOPS: u32 = 16;
/// How long after a wake-up the mail of an agent with no hooks counts as caused by that wake-up.
pub const CHAIN_MEMORY: Duration = Duration::from_secs(600);

/// Fails with [`Code::OverLimit`](crate::Code::OverLimit) if `size` is over `limit`. The error
/// calls the quantity `what`.
pub fn check(what: &str, size: usize, limit: usize) -> crate::Result<()> {
    if size > limit {
        return Err(crate::Code::OverLimit.error(format!("{what}: {size}, the limit is {limit}")));
    }
    Ok(())
}
