//! The agents on this host: who runs a command, their sessions, and telling them of mail.

pub mod caller;
pub mod checkout;
pub mod choices;
mod directory_id;
pub mod enclosing;
pub mod exclusions;
pub mod holder;
pub mod hook;
pub mod instance;
pub mod names;
pub(crate) mod notice;
mod on_message;
mod retry;
pub mod serving;
pub mod sessions;
pub mod waking;
pub mod windows;
