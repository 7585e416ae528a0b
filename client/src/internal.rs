//! What only the `termlink` program needs. It may change in any release.

pub use crate::client::Internal;
pub use crate::jobs::SESSION_LINK;
pub use crate::members::hosts::{MemberVersion, is_older};
pub use crate::none::says_none;
pub use crate::pauses::Pauses;
pub use crate::read::mail::read_once_shown;
pub use crate::restore::shown::ShownMessages;
pub use crate::restore::shown_log::Shown;
pub use crate::send::groups::{Audience, Group, GroupReceipt, Reach, Recipient};

pub use crate::transport::failure::is_rate_limit;
pub use crate::transport::route::connect_tcp;
