//! Every request that a client can make, with the type of its reply.
//!
//! Every request is safe to repeat, so a client sends again whatever a broken connection left
//! unanswered.

mod claims;
mod history;
mod hosts;
mod jobs;
mod log;
mod mail;
mod members;
mod notes;
mod owners;
mod sessions;
mod topics;
mod workers;

pub use claims::*;
pub use history::*;
pub use hosts::*;
pub use jobs::*;
pub use log::*;
pub use mail::*;
pub use members::*;
pub use notes::*;
pub use owners::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use sessions::*;
pub use topics::*;
pub use workers::*;

/// A request to the hub, paired with the type of its reply.
pub trait Call: Into<Op> {
    /// The type of the hub's reply to this request.
    type Reply: Serialize + DeserializeOwned;
}

/// Defines [`Op`] and implements [`Call`], from one line for each request.
///
/// A line starts with `stores` or `asks`, which decides [`Op::stores`].
macro_rules! calls {
    ($($effect:ident $request:ident -> $reply:ty;)+) => {
        /// Any request to the hub. In JSON, the `op` field says which request it is.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(tag = "op", rename_all = "snake_case")]
        pub enum Op {
            $(#[doc = concat!("Holds a [`", stringify!($request), "`] request.")] $request($request),)+
        }

        impl Op {
            /// Whether this request changes what the hub stores. If so, a missing reply leaves its
            /// outcome unknown.
            pub fn stores(&self) -> bool {
                match self {
                    $(Self::$request(_) => calls!($effect),)+
                }
            }
        }

        $(impl From<$request> for Op {
            fn from(request: $request) -> Self {
                Self::$request(request)
            }
        }

        impl Call for $request {
            type Reply = $reply;
        })+
    };
    (stores) => { true };
    (asks) => { false };
}

calls! {
    asks Cancel -> ();
    asks Status -> HubStatus;

    stores Join -> crate::Identity;
    stores Enrol -> crate::Identity;
    stores CreateInvite -> OpenInvite;
    asks ListInvites -> Vec<OpenInvite>;
    stores WithdrawInvite -> ();
    asks ListMembers -> Vec<Member>;
    stores Revoke -> crate::Identity;
    stores Retire -> Vec<Retired>;
    asks Identify -> crate::Identity;
    asks Resolve -> crate::Identity;

    asks Register -> ();
    asks Unregister -> ();
    asks Discover -> Vec<Presence>;
    asks AwaitReturn -> bool;

    stores CreateTopic -> bool;
    stores SetTopic -> TopicSummary;
    stores DeleteTopic -> ();
    stores SetRight -> crate::Identity;
    asks ListTopics -> Vec<TopicSummary>;
    asks Describe -> TopicInfo;
    asks Verify -> Vec<crate::invariant::Violation>;
    stores Post -> Delivered;
    stores Redact -> Delivered;
    asks SealTopic -> crate::export::Seal;
    asks Locate -> u64;
    asks Read -> Page;
    asks CreateToken -> Token;

    asks Arrivals -> u64;
    asks Inbox -> Listed;
    asks CheckIn -> News;
    asks CountUnread -> u64;
    asks ListUnread -> std::collections::BTreeMap<crate::Fingerprint, u64>;
    stores Mark -> ();
    stores Advance -> ();
    asks Track -> Vec<Receipt>;
    asks ListSent -> Vec<crate::MessageId>;
    asks Fetch -> Listed;
    asks ReadThread -> Listed;
    asks Search -> Listed;
    asks ListNotes -> Vec<NoteEvent>;

    stores StepJob -> crate::job::Job;
    asks GetJob -> crate::job::Job;
    asks ListJobs -> Vec<crate::job::Job>;
    // These requests store no message, so a missing reply leaves nothing in doubt.
    asks PutChunk -> ();
    asks SealFile -> bool;
    asks GetChunk -> ();

    asks PageInvites -> Paged<OpenInvite>;
    asks PageMembers -> Paged<Member>;
    asks PageAgents -> Paged<Presence>;

    asks PageTopics -> Paged<TopicSummary>;
    stores DeleteTopicOnce -> ();

    asks PageJobs -> JobPage;
    asks WatchJobs -> JobChanges;
    stores HoldJob -> ();
    stores DeleteJob -> ();

    asks PageNotes -> NotePage;
    stores PruneNotes -> PrunedNotes;

    asks CheckHistory -> HistoryCheck;
    stores RepeatRevocations -> Vec<crate::Address>;

    stores SetOwner -> ();
    asks PageOwners -> Paged<Ownership>;
    stores AcceptHost -> ();
    stores DropHost -> ();
    asks GetPerson -> Person;
    stores SetTrust -> ();
    asks ListTrust -> Vec<crate::trust::Trust>;
    asks GetInviteKey -> crate::PublicKey;
    asks ListNoteTopics -> NoteTopics;
    stores RecoverNotes -> ();

    asks LocateLog -> u64;
    asks ReadLog -> LogPage;
    asks PageThreads -> Paged<ThreadSummary>;
    asks FilterReaders -> Vec<crate::Fingerprint>;

    stores TakeClaims -> Vec<Claim>;
    stores ReleaseClaims -> Vec<Claim>;
    asks ListClaims -> ClaimList;
    asks PageClaimed -> Paged<crate::Name>;

    asks FindJobs -> Vec<crate::job::JobId>;
    asks DescribeWorker -> ();
    asks GetWorkers -> std::collections::BTreeMap<crate::Fingerprint, WorkerStatus>;
    asks PutJobLog -> ();
    asks PutJobUsage -> ();
    asks GetJobLog -> JobLogReply;

    asks GetAddresses -> Vec<crate::Endpoint>;
    asks GetVersions -> Versions;
    stores CreateEphemeralInvite -> OpenInvite;
    stores Leave -> ();
}

/// Cancels a request that is still waiting. Neither that request nor this one gets a reply.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cancel {
    /// The id of the request to cancel.
    pub request: u64,
}

/// Asks for the hub's version, uptime and addresses.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {}

/// The hub's version, uptime and addresses, in reply to [`Status`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HubStatus {
    /// The version of termlink that the hub runs.
    pub version: String,
    /// How long the hub has been running.
    pub uptime: crate::Millis,
    /// The addresses that the hub advertises, [without](crate::Endpoint::without_proxies) those of
    /// reverse proxies. [`GetAddresses`] lists them all.
    pub endpoints: Vec<crate::Endpoint>,
    /// How many agents are online.
    pub online: usize,
}

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Paged<T> {
    /// The entries of this page. There may be none, even if more follow.
    pub items: Vec<T>,
    /// What to give as `after` for the next page, or `None` at the end of the list.
    pub next: Option<String>,
}

impl<T> Paged<T> {
    /// A page of `items`, after which the list goes on from `next`.
    pub fn new(items: Vec<T>, next: Option<String>) -> Self {
        Self { items, next }
    }
}
