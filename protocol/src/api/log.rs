//! Requests about all that the caller may read, across topics.
//!
//! A cursor is a place in the order in which the hub stored its messages. It stays valid across
//! restarts, and a restored hub never uses one again.

use serde::{Deserialize, Serialize};

use crate::{Fingerprint, Millis, ThreadId};

/// Asks for the cursor at which to start reading the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LocateLog {
    /// If set, reading starts at the first message that is no older than this age.
    pub since: Option<Millis>,
    /// Otherwise, reading starts this many messages before the end.
    pub last: u64,
    /// If set, `last` counts only this author's messages.
    pub author: Option<Fingerprint>,
}

/// Asks for a page of the log, oldest first. Each message comes attached as one record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ReadLog {
    /// Where the page starts.
    pub cursor: u64,
    /// The largest number of messages to return.
    pub limit: Option<u64>,
    /// If set, only this author's messages are returned.
    pub author: Option<Fingerprint>,
    /// If set, only this thread's messages are returned.
    pub thread: Option<ThreadId>,
    /// Whether the hub waits for a message when there is none to return.
    pub wait: bool,
}

/// Where a page of the log lies, in reply to [`ReadLog`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogPage {
    /// For each attached message, the cursor just after it.
    pub cursors: Vec<u64>,
    /// Where the next page starts.
    pub next: u64,
    /// Whether the log may go on after this page, which can then be empty.
    pub more: bool,
}

/// Asks for a page of the threads that the caller may read. A thread can span several pages, and
/// its counts must then be added up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageThreads {
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// How large a thread is, and when it last grew.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ThreadSummary {
    /// The task id that names the thread.
    pub thread: ThreadId,
    /// How many of its messages the caller may read.
    pub count: u64,
    /// When the newest of those was stored.
    pub last_ts: Millis,
}

impl ThreadSummary {
    /// Adds messages to a list that is ordered by thread.
    pub fn add_to(list: &mut Vec<Self>, thread: ThreadId, count: u64, last_ts: Millis) {
        match list.last_mut() {
            Some(last) if last.thread == thread => {
                last.count += count;
                last.last_ts = last.last_ts.max(last_ts);
            }
            _ => list.push(Self {
                thread,
                count,
                last_ts,
            }),
        }
    }
}
