//! Reading messages, with their signatures checked: a topic as a stream, mail, and the whole log.

mod arrivals;
pub(crate) mod log;
pub(crate) mod mail;
pub(crate) mod receipts;
mod signatures;
pub(crate) mod subscription;
