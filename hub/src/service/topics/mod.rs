//! Topics and their messages: making, posting to, reading, checking and deleting them.

mod access;
mod attachments;
mod audit;
mod deletion;
pub(super) mod listing;
mod log;
mod post;
mod read;
mod redaction;
mod settings;
pub(crate) mod tokens;
