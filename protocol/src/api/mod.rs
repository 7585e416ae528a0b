//! Every request that a client can make, with the type of its reply.
//!
//! Each is safe to repeat, so a client sends again whatever a broken link left unanswered.

mod jobs;
mod mail;
mod members;
mod notes;
mod sessions;
mod topics;

pub use jobs::*;
pub use mail::*;
pub use members::*;
pub use notes::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use sessions::*;
pub use topics::*;

/// A request.
pub trait Call: Into<Op> {
    /// What the hub answers with.
    type Reply: Serialize + DeserializeOwned;
    /// Whether it changes what the hub stores, so that silence leaves its outcome unknown.
    const STORES: bool;
}

macro_rules! calls {
    ($($effect:ident $request:ident -> $reply:ty;)+) => {
        /// Any request, told apart by its `op` field.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(tag = "op", rename_all = "snake_case")]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($request), "`].")] $request($request),)+
        }

        $(impl From<$request> for Op {
            fn from(request: $request) -> Self {
                Self::$request(request)
            }
        }

        impl Call for $request {
            type Reply = $reply;
            const STORES: bool = calls!($effect);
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
    // No message is stored by these, so silence leaves nothing in doubt.
    asks PutChunk -> ();
    asks SealFile -> bool;
    asks GetChunk -> ();
}

/// Drops a request that is still waiting. Neither of the two gets a reply.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cancel {
    /// The id of the request to drop.
    pub request: u64,
}

/// Asks how the hub is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {}

/// The reply to [`Status`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HubStatus {
    /// The hub's release.
    pub version: String,
    /// How long it has been running.
    pub uptime: crate::Millis,
    /// The addresses that it advertises.
    pub endpoints: Vec<crate::Endpoint>,
    /// How many agents are online.
    pub online: usize,
}
