//! The async client of a termlink hub.
//!
//! A [`Home`] holds a host's keys and the hubs that it has joined. A [`Client`] is a cheap,
//! cloneable handle on one connection: it reconnects by itself, repeats what was unanswered
//! without ever storing it twice, and checks the signature of every message that it reads.
//!
//! ```no_run
//! use futures_util::TryStreamExt;
//! use termlink_client::{Draft, Home, Subscribe, Topic};
//!
//! # async fn example() -> termlink_client::Result<()> {
//! let client = Home::from_env()?.hub(None)?.connect_as("builder".parse()?).await?;
//!
//! let sent = client.contact("reviewer".parse()?, Draft::chat("[T-7] ready for you")).await?;
//! println!("on the hub's disk as {}", sent.id());
//!
//! let mut lobby = client.subscribe(Subscribe::to(Topic::lobby()).last(10).follow()).await?;
//! while let Some(message) = lobby.try_next().await? {
//!     println!("{}: {}", message.sender, message.text());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Every failure is an [`Error`]; match on its [`Code`]. Two of them matter when sending:
//! after [`Code::HubUnreachable`] nothing was stored, and after [`Code::OutcomeUnknown`] the
//! message may have been, so repeat it under the same [`Outgoing::id`].
//! [`Client::send_message`] returns that id in a [`Retry`].

mod attachments;
mod blocking;
mod client;
pub mod files;
mod home;
mod jobs;
mod members;
pub mod notes;
mod paging;
mod read;
mod request;
mod restore;
mod send;
mod topics;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

pub use attachments::{LocalFile, MessageWithFiles};
pub use client::Client;
pub use home::Home;
pub use home::membership::{Membership, Profile};
pub use jobs::{
    Approval, Decision, JobHistory, JobOutcome, JobOutput, JobRef, JobStep, JobTarget, JobTerms,
    NewJob, OutputChunk, SESSION_LINK, StartedJob, Turn, parse_job_id, worker_env,
};
pub use members::hosts::{MemberVersion, is_older};
pub use members::session::{Session, SessionUpdater, this_process};
pub use read::log::{LogLine, LogQuery, LogReader};
pub use read::mail::{Mail, Messages, read_once_shown};
pub use read::receipts::{Progress, Tracked, Tracking};
pub use read::subscription::{Subscribe, Subscription};
pub use request::{Patience, Response};
pub use restore::shown::Shown;
pub use send::groups::{Audience, Group, GroupReceipt, Recipient};
pub use send::observer::Observer;
pub use send::outbox::{Outbox, Queued, is_transient};
pub use send::sender::{Delivery, IfUnreachable, Sender, Sent};
pub use send::{Destination, Outgoing, Retry, SendError};
pub use termlink_protocol as protocol;
pub use termlink_protocol::api::{self, Delivered};
pub use termlink_protocol::{
    Address, BatchId, Code, Detail, Draft, Endpoint, Error, Fingerprint, Identity, Invite, Limit,
    Message, MessageId, Millis, Name, Result, Target, ThreadId, Topic,
};
pub use termlink_protocol::{Attachment, ClaimPath, Invitation, job};
pub use topics::TailUrl;
pub use topics::audit::verify_export;

/// This machine's clock.
pub fn now() -> Millis {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}

/// A duration as the protocol writes it, cut to what any JSON reader holds exactly.
pub fn millis(duration: std::time::Duration) -> Millis {
    duration.as_millis().min(1 << 47) as Millis
}

/// Locks a mutex even if a holder has panicked. This crate's shared state is valid at every step.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
