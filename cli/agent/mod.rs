//! The agents on this host: who runs a command, their sessions, and telling them of mail.

pub(crate) mod sessions;
pub(crate) mod waking;
