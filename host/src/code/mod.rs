//! Carrying code between hosts, as git objects.
//!
//! `snapshot` describes a checkout without touching it, from what `status` reports and `stage` puts
//! together. `inspect` finds what must not travel, and `bundle` packs and unpacks the rest.
//! `source` works out what a job starts from, and `worktree` and `checkout` open that. `state`
//! makes a commit of what the job has changed, `result` packs that, and `branches` hands it to the
//! requester. `cleanup` removes what is left. `projects` lists the clones in which an agent can do all this.

mod branches;
mod bundle;
mod checkout;
pub(crate) mod cleanup;
mod inspect;
pub mod projects;
mod result;
mod snapshot;
pub(crate) mod source;
mod stage;
mod state;
mod status;
mod worktree;

pub use self::branches::{Fetched, fetch_job, latest_result, restore_note};
pub use self::checkout::outside_worktrees;
pub use self::result::Collected;
pub use self::snapshot::{Packed, pack};
pub use self::worktree::JobWorktree;
pub(crate) use self::worktree::top_of;

/// The most that one message carries. It is a little under the limit for an attached file.
const CODE_BYTES: u64 = 48 << 20;
