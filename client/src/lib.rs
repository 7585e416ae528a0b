//! The async client of a termlink hub.
//!
//! A [`Home`] holds a host's keys and the hubs that it has joined. A [`Client`] is a cheap,
//! cloneable handle on one connection: it reconnects by itself, repeats what was unanswered
//! without ever storing it twice, and checks the signature of every message that it reads.
//!
//! ```no_run
//! use futures_util::TryStreamExt;
//! use termlink_client::{Draft, Home, Outgoing, Subscribe, Topic};
//!
//! # async fn example() -> termlink_client::Result<()> {
//! let client = Home::from_env()?.hub(None)?.connect_as("builder".parse()?).await?;
//!
//! let message = Outgoing::contact("reviewer".parse()?, Draft::chat("[T-7] ready for you"));
//! println!("on the hub's disk as {}", client.send(&message).await?.id());
//!
//! let mut lobby = client.subscribe(Subscribe::to(Topic::lobby()).last(10).follow()).await?;
//! while let Some(message) = lobby.try_next().await? {
//!     println!("{}: {}", message.sender, message.text());
//! }
//! # Ok(()) }
//! ```
//!
//! | to | use |
//! |---|---|
//! | send a message that is safe to repeat | [`Client::send`] |
//! | post many messages fast | [`Client::post`] |
//! | queue messages while the hub is unreachable | [`Sender`] |
//! | follow a topic | [`Client::subscribe`] |
//! | go online | [`Client::register`] |
//! | read | [`Client::mail`], [`Client::messages`], [`Client::attachments`] |
//! | work with other agents | [`Client::jobs`], [`Client::approvals`], [`Client::claims`], [`notes`] |
//! | answer one's own agents | [`Client::dialogs`] |
//! | manage the hub | [`Client::topics`], [`Client::members`], [`Client::persons`] |
//!
//! # Errors
//!
//! Every failure is an [`Error`]; match on its [`Code`]. Any request can fail because the hub does
//! not answer within the [`Timeout`]. After [`Code::HubUnreachable`] nothing was stored. After
//! [`Code::OutcomeUnknown`] a message may have been, so send the same [`Outgoing`] again.
//!
//! # Cancel safety
//!
//! Dropping a future withdraws its request, and leaves the connection usable. If the request has
//! gone out by then, the hub may still act on it.

mod attachments;
mod blocking;
mod client;
mod dialogs;
#[doc(hidden)]
pub mod files;
mod home;
#[doc(hidden)]
pub mod internal;
mod jobs;
mod members;
mod none;
pub mod notes;
mod pauses;
mod read;
mod request;
mod restore;
pub mod secrets;
mod send;
mod topics;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

pub use attachments::{Attachments, CodeFile, LocalFile, MessageWithFiles};
pub use client::Client;
pub use dialogs::{Dialog, Dialogs};
pub use home::Home;
pub use home::job_context::JobContext;
pub use home::membership::{Membership, Profile};
use internal::{Internal, Shown};
pub use jobs::{
    Approval, Approvals, Decision, JobFilter, JobHistory, JobOutcome, JobOutput, JobRef, JobStep,
    JobTarget, JobTerms, Jobs, NewJob, OutputChunk, Predecessor, Turn, parse_job_id,
};
pub use members::Members;
pub use members::claims::Claims;
pub use members::hosts::{InviteKind, Whose};
pub use members::persons::Persons;
pub use members::session::{Session, SessionUpdater, this_process};
pub use read::log::{LogLine, LogQuery, LogReader};
pub use read::mail::{Mail, Messages};
pub use read::receipts::{Progress, Tracked, Tracking};
pub use read::subscription::{Subscribe, Subscription};
pub use read::{Mailbox, MessageLog};
pub use send::observer::Observer;
pub use send::outbox::{Outbox, Queued};
pub use send::sender::{Delivery, IfUnreachable, Sender, Sent};
pub use send::{Destination, Outgoing, Retry, SendError};
pub use termlink_protocol as protocol;
pub use termlink_protocol::api::{self, Delivered};
pub use termlink_protocol::{
    Address, Attachment, BatchId, ClaimPath, Code, Detail, Draft, Endpoint, Error, Fingerprint,
    Identity, Invite, Limit, Message, MessageId, Millis, Name, Relation, Result, Target, ThreadId,
    Topic, job,
};
pub use topics::audit::verify_export;
pub use topics::{TailUrl, Topics};
pub use transport::failure::is_transient;
pub use transport::timeout::Timeout;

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
