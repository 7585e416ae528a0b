//! The agents on this host: who runs a command, their sessions, and telling them of mail.

pub(crate) mod caller;
pub(crate) mod choices;
mod directory_id;
pub(crate) mod exclusions;
pub(crate) mod holder;
pub(crate) mod hook;
pub(crate) mod instance;
pub(crate) mod names;
pub(crate) mod notice;
mod on_message;
pub(crate) mod sessions;
pub(crate) mod waking;
pub(crate) mod windows;
