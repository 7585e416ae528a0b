//! The envelopes on a client's WebSocket.
//!
//! A frame is one JSON object. Alone it travels as text; with a batch or records attached it
//! travels as binary: the JSON's length, the JSON, then the attachment.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::{HistoryStatus, Op};
use crate::codec::{Put, Reader, malformed};
use crate::limits::{REPLY_VALUES, REQUEST_VALUES};
use crate::{Code, Error, Identity, Result, json};

/// The route of a client's WebSocket.
pub const CLIENT_ROUTE: &str = "/v1/client";
/// The route on which any program tails a topic as JSON.
pub const TAIL_ROUTE: &str = "/v1/tail";
/// The route of a WebSocket whose binary frames carry a whole TLS connection to the hub, so that it
/// can pass a proxy that ends TLS.
pub const TUNNEL_ROUTE: &str = "/v1/tunnel";
/// The upgrade header in which a client says which version of termlink it is.
pub const VERSION_HEADER: &str = "termlink-version";
/// The upgrade header that names the client's key.
pub const KEY_HEADER: &str = "termlink-key";
/// The upgrade header in which each side puts its proof.
pub const PROOF_HEADER: &str = "termlink-proof";
/// The upgrade header in which a client presents its [marks](crate::api::HistoryMark), as a JSON list.
pub const HISTORY_HEADER: &str = "termlink-history";
/// The header in which the tail route says at which offset it starts.
pub const CURSOR_HEADER: &str = "termlink-cursor";
/// The id of replies that concern the connection: the greeting, a later mark, and a last error.
pub const CONNECTION_ID: u64 = 0;

/// One WebSocket message between a client and a hub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A text frame, which holds only JSON.
    Text(String),
    /// A binary frame, which holds JSON and the bytes that are attached to it.
    Binary(Bytes),
}

impl Frame {
    /// Packs an envelope and its attachment, which may be empty.
    pub fn new(envelope: &impl Serialize, attached: &[u8]) -> Result<Self> {
        let json = serde_json::to_string(envelope).map_err(malformed)?;
        if attached.is_empty() {
            return Ok(Self::Text(json));
        }
        let mut out = Vec::with_capacity(4 + json.len() + attached.len());
        out.blob(json.as_bytes()).raw(attached);
        Ok(Self::Binary(out.into()))
    }

    /// The frame's length in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(json) => json.len(),
            Self::Binary(bytes) => bytes.len(),
        }
    }

    /// Fails if the envelope has more than `max` values. Unpacking may build them all.
    fn check_values(&self, max: usize) -> Result<()> {
        match self {
            Self::Text(text) => json::check(text.as_bytes(), max),
            Self::Binary(bytes) => json::check(&Reader::new(bytes.clone()).blob()?, max),
        }
    }

    /// Unpacks the envelope and its attachment.
    pub fn open<T: DeserializeOwned>(&self) -> Result<(T, Bytes)> {
        match self {
            Self::Text(json) => {
                let envelope = serde_json::from_str(json).map_err(malformed)?;
                Ok((envelope, Bytes::new()))
            }
            Self::Binary(bytes) => {
                let mut from = Reader::new(bytes.clone());
                let envelope = serde_json::from_slice(&from.blob()?).map_err(malformed)?;
                Ok((envelope, from.rest()))
            }
        }
    }
}

/// The envelope in which a client sends a request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The request's id, which the reply carries back. It may be any number but 0.
    pub id: u64,
    /// The operation that the client asks for.
    #[serde(flatten)]
    pub op: Op,
}

impl Request {
    /// Unpacks a request and its attachment.
    pub fn open(frame: &Frame) -> Result<(Self, Bytes)> {
        frame.check_values(REQUEST_VALUES)?;
        frame.open()
    }
}

/// The envelope in which a hub answers a request. Replies may come in any order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The id of the request that this reply answers.
    pub id: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Box<RawValue>>,
}

impl Reply {
    /// Makes the reply that carries `outcome` to the request `id`.
    pub fn new(id: u64, outcome: Result<impl Serialize>) -> Self {
        let encode = |value| serde_json::value::to_raw_value(&value).map_err(malformed);
        match outcome.and_then(encode) {
            Ok(result) => Self {
                id,
                result: Some(result),
                error: None,
            },
            Err(error) => Self {
                id,
                result: None,
                error: serde_json::value::to_raw_value(&error).ok(),
            },
        }
    }

    /// The error that the hub sent, if it refused the request.
    pub fn refusal(&self) -> Option<Error> {
        let error = self.error.as_ref()?;
        Some(decode_reply(error.get()).unwrap_or_else(|malformed| malformed))
    }

    /// Decodes the reply's result, or returns the error that the hub sent.
    pub fn outcome<T: DeserializeOwned>(self) -> Result<T> {
        match self.refusal() {
            Some(error) => Err(error),
            None => decode_reply(self.result.as_deref().map_or("null", RawValue::get)),
        }
    }
}

fn decode_reply<T: DeserializeOwned>(text: &str) -> Result<T> {
    json::check(text.as_bytes(), REPLY_VALUES)?;
    serde_json::from_str(text).map_err(|error| {
        Code::Malformed
            .error(format!("the hub's reply makes no sense: {error}"))
            .hint("Check that the hub and this program are of compatible versions.")
    })
}

/// The hub's first reply on a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The version of the protocol that the hub speaks.
    pub protocol: u32,
    /// The version of termlink that the hub runs.
    pub version: String,
    /// An id that changes whenever the hub's history is replaced, as by a restore.
    pub epoch: String,
    /// The time on the hub's clock.
    pub time: crate::Millis,
    /// The identity of the client's key, or `None` if that key has yet to join or enrol.
    pub identity: Option<Identity>,
    /// The hub's [`FEATURES`].
    pub features: Vec<String>,
    /// The limits that this hub's operator has set.
    pub limits: HubLimits,
    /// Set if the client has sent [`HISTORY_HEADER`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<HistoryStatus>,
}

/// The names that `docs/protocol.md` promises in a greeting. A client goes by the hub's version,
/// so this list does not grow.
pub const FEATURES: &[&str] = &[
    "page_invites",
    "page_members",
    "page_agents",
    "page_topics",
    "delete_topic_once",
    "page_jobs",
    "watch_jobs",
    "hold_job",
    "delete_job",
    "page_notes",
    "prune_notes",
    "check_history",
    "set_owner",
    "page_owners",
    "locate_log",
    "read_log",
    "page_threads",
    "filter_readers",
    "take_claims",
    "release_claims",
    "list_claims",
    "page_claimed",
    "find_jobs",
    "describe_worker",
    "get_workers",
    "put_job_log",
    "put_job_usage",
    "get_job_log",
    "get_addresses",
    "get_versions",
    "create_ephemeral_invite",
    "leave",
    "_no_wake",
    "job_approvals",
];

/// The limits of one hub that a client can keep to by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HubLimits {
    /// The bytes of a message's body.
    pub body: usize,
    /// The bytes of a message's metadata.
    pub metadata: usize,
    /// The bytes of a batch.
    pub batch: usize,
    /// The bytes of a frame.
    pub frame: usize,
    /// The batches that one host may post in a second.
    pub rate: usize,
}
