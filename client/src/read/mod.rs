//! Reading messages, with their signatures checked: a topic as a stream, mail, and the whole log.

mod arrivals;
pub(crate) mod log;
pub(crate) mod mail;
pub(crate) mod receipts;
mod signatures;
pub(crate) mod subscription;

use crate::Client;

impl Client {
    /// Reads this identity's mail, and follows the mail that it has sent.
    pub fn mail(&self) -> Mailbox<'_> {
        Mailbox { client: self }
    }

    /// Finds messages in all topics that this identity may read.
    pub fn messages(&self) -> MessageLog<'_> {
        MessageLog { client: self }
    }
}

/// The handle from [`Client::mail`].
#[derive(Clone, Copy, Debug)]
pub struct Mailbox<'a> {
    client: &'a Client,
}

/// The handle from [`Client::messages`].
#[derive(Clone, Copy, Debug)]
pub struct MessageLog<'a> {
    client: &'a Client,
}
