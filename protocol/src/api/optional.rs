//! The requests that not every hub knows. A hub names those that it does in its
//! [greeting](crate::frame::Hello::features).

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::*;

/// Any request to the hub, paired with the type of its reply: a [`Call`], or one of [`OptionalOp`].
pub trait AnyCall {
    /// The type of the hub's reply to this request.
    type Answer: Serialize + DeserializeOwned;

    /// Whether this request changes what the hub stores; see [`Call::STORES`].
    const CHANGES_STORE: bool;

    /// The feature that a hub must list, or `None` if every hub knows this request.
    const FEATURE: Option<&'static str>;

    /// Wraps this request for sending.
    fn into_any_op(self) -> AnyOp;
}

impl<C: Call> AnyCall for C {
    type Answer = C::Reply;

    const CHANGES_STORE: bool = C::STORES;
    const FEATURE: Option<&'static str> = None;

    fn into_any_op(self) -> AnyOp {
        AnyOp::Core(self.into())
    }
}

/// A request of either kind. In JSON the two kinds look alike.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum AnyOp {
    /// A request that every hub knows.
    Core(Op),
    /// A request that an older hub refuses as malformed.
    Optional(OptionalOp),
}

/// Defines [`OptionalOp`] and implements [`AnyCall`], from one line for each request.
macro_rules! optional_calls {
    ($($effect:ident $name:literal $request:ident -> $reply:ty;)+) => {
        /// A request that not every hub knows. In JSON, the `op` field says which request it is.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(tag = "op")]
        #[non_exhaustive]
        pub enum OptionalOp {
            $(
                #[doc = concat!("Holds a [`", stringify!($request), "`] request.")]
                #[serde(rename = $name)]
                $request($request),
            )+
        }

        impl OptionalOp {
            /// The `op` of each of these requests, which is also the name of its feature.
            pub const NAMES: &[&str] = &[$($name),+];
        }

        $(impl AnyCall for $request {
            type Answer = $reply;

            const CHANGES_STORE: bool = optional_calls!($effect);
            const FEATURE: Option<&'static str> = Some($name);

            fn into_any_op(self) -> AnyOp {
                AnyOp::Optional(OptionalOp::$request(self))
            }
        })+
    };
    (stores) => { true };
    (asks) => { false };
}

optional_calls! {
    asks "page_invites" PageInvites -> Paged<OpenInvite>;
    asks "page_members" PageMembers -> Paged<Member>;
    asks "page_agents" PageAgents -> Paged<Presence>;

    asks "page_topics" PageTopics -> Paged<TopicSummary>;
    stores "delete_topic_once" DeleteTopicOnce -> ();

    asks "page_jobs" PageJobs -> JobPage;
    asks "watch_jobs" WatchJobs -> JobChanges;
    stores "hold_job" HoldJob -> ();
    stores "delete_job" DeleteJob -> ();

    asks "page_notes" PageNotes -> NotePage;
    stores "prune_notes" PruneNotes -> PrunedNotes;

    asks "check_history" CheckHistory -> HistoryCheck;
    stores "repeat_revocations" RepeatRevocations -> Vec<crate::Address>;

    stores "set_owner" SetOwner -> ();
    asks "page_owners" PageOwners -> Paged<Ownership>;

    asks "locate_log" LocateLog -> u64;
    asks "read_log" ReadLog -> LogPage;
    asks "page_threads" PageThreads -> Paged<ThreadSummary>;
    asks "filter_readers" FilterReaders -> Vec<crate::Fingerprint>;

    stores "take_claims" TakeClaims -> Vec<Claim>;
    stores "release_claims" ReleaseClaims -> Vec<Claim>;
    asks "list_claims" ListClaims -> ClaimList;
    asks "page_claimed" PageClaimed -> Paged<crate::Name>;

    asks "find_jobs" FindJobs -> Vec<crate::job::JobId>;
    asks "describe_worker" DescribeWorker -> ();
    asks "get_workers" GetWorkers -> std::collections::BTreeMap<crate::Fingerprint, WorkerStatus>;
    asks "put_job_log" PutJobLog -> ();
    asks "get_job_log" GetJobLog -> JobLogReply;

    asks "get_addresses" GetAddresses -> Vec<crate::Endpoint>;
    asks "get_versions" GetVersions -> Versions;
    stores "create_ephemeral_invite" CreateEphemeralInvite -> OpenInvite;
    stores "leave" Leave -> ();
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
