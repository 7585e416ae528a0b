//! Deleting messages by their age or number, with all that was noted about them.

pub(crate) mod aging;
mod mail_cleanup;
pub(crate) mod retention;
