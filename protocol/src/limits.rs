//! Bounds and intervals that both sides rely on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Code, Detail, Error, Result};

/// The limits that an error can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// The bytes of a message's body, or of an HTTP request's.
    Body,
    /// The bytes of a message's metadata.
    Metadata,
    /// The bytes of a batch.
    Batch,
    /// The messages in a batch.
    BatchMessages,
    /// The bytes of a frame to the hub.
    Frame,
    /// The bytes of a frame from the hub.
    Reply,
    /// The bytes of an attached file.
    Attachment,
    /// The bytes of a job's report.
    Report,
    /// The length of one text or list in a request, such as a description or the mentions.
    Field,
    /// The bytes of one JSON document.
    JsonBytes,
    /// The values in one JSON document.
    JsonValues,
    /// The posts of a host, or the requests of a gateway's token, in a second.
    Rate,
    /// The requests that a connection to the hub, or a gateway's token, has open.
    OpenRequests,
    /// The tails that a host has waiting.
    Subscriptions,
    /// The connections to a hub.
    Connections,
    /// The bytes of memory that requests may hold.
    Memory,
    /// The topics on a hub.
    Topics,
    /// The claims in a repository.
    Claims,
    /// The limit is of another kind, or is from a newer version.
    #[serde(other)]
    Other,
}

impl Limit {
    /// Fails with [`Code::OverLimit`] if `amount` is over `max`. The error calls the amount `what`.
    pub fn check(self, what: &str, amount: usize, max: usize) -> Result<()> {
        if amount > max {
            return Err(self.error(max, format!("{what}: {amount}, the limit is {max}")));
        }
        Ok(())
    }

    /// Makes the error for passing this limit, whose value is `max`.
    pub fn error(self, max: usize, message: impl Into<String>) -> Error {
        Code::OverLimit.error(message).detail(Detail::Limit {
            limit: self,
            max: max as u64,
        })
    }

    /// What a sender can do about it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Body | Self::Report => "Attach the long part as a file.",
            Self::Metadata => "Move some of it into the body.",
            Self::Rate => "Nothing was stored. Wait a second, or send many messages in one batch.",
            Self::OpenRequests | Self::Subscriptions | Self::Memory => "End some that wait.",
            Self::Connections => "Try again later.",
            Self::Topics => "Delete a topic.",
            Self::Claims => "Release some claims, or claim a folder in place of its files.",
            Self::Reply => "Ask for the list page by page.",
            _ => "Send less at a time; docs/limits.md lists the limits.",
        }
    }

    /// Whether it bounds the size of one request, so that only a smaller one can pass. The other
    /// limits count what many requests share, and the same request may pass later.
    pub fn is_size(self) -> bool {
        match self {
            Self::Body
            | Self::Metadata
            | Self::Batch
            | Self::BatchMessages
            | Self::Frame
            | Self::Reply
            | Self::Attachment
            | Self::Report
            | Self::Field
            | Self::JsonBytes
            | Self::JsonValues => true,
            Self::Rate
            | Self::OpenRequests
            | Self::Subscriptions
            | Self::Connections
            | Self::Memory
            | Self::Topics
            | Self::Claims
            | Self::Other => false,
        }
    }
}

/// Checks the length of one text or list in a request, as [`Limit::check`] does.
pub fn check(what: &str, length: usize, max: usize) -> Result<()> {
    Limit::Field.check(what, length, max)
}

/// The longest name, topic, thread id, tag or message type.
pub const NAME_BYTES: usize = 128;
/// The largest message body.
pub const BODY_BYTES: usize = 1 << 20;
/// The most bytes that one message takes as JSON, where a body of control characters grows sixfold.
pub const JSON_MESSAGE_BYTES: usize = 8 * BODY_BYTES;
/// The longest piece of JSON that is read from another program, such as a hook's input.
pub const JSON_LINE_BYTES: usize = 32 << 20;
/// The most values that are [built from one piece of JSON](crate::json), besides the hub's frames.
pub const JSON_VALUES: usize = 10_000;
/// The most values in the JSON of a request to the hub.
pub const REQUEST_VALUES: usize = 65_536;
/// The most values in the JSON of a hub's reply, which may be a whole list.
pub const REPLY_VALUES: usize = 1 << 20;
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
