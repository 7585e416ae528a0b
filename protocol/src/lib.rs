//! What a termlink hub and its clients agree on: names, keys, signed records, frames and errors.
//!
//! This crate has no sockets, files, clock or randomness; callers pass in bytes and time.
//! `docs/protocol.md` describes the same formats for other languages.

pub mod api;
mod attachment;
mod batch;
mod claim;
pub mod codec;
mod detail;
pub mod dialog;
mod draft;
mod endpoint;
mod error;
pub mod export;
pub mod frame;
mod identity;
pub mod invariant;
mod invite;
pub mod job;
pub mod json;
mod key;
pub mod limits;
pub mod markdown;
mod message;
mod name;
pub mod ownership;
pub mod person;
#[cfg(test)]
mod properties;
mod record;
mod reference;
#[cfg(feature = "schemars")]
mod schema;
pub mod statement;
pub mod text;
mod thread;
mod time;
pub mod trust;
#[cfg(test)]
mod vectors;

pub use attachment::Attachment;
pub use batch::{Batch, BatchId, Body, Part, Verified};
pub use claim::ClaimPath;
pub use detail::Detail;
pub use draft::{Draft, Metadata, meta, metadata_len};
pub use endpoint::Endpoint;
pub use error::{Code, Error, Result};
pub use identity::{Certificate, Identity};
pub use invite::{Invite, InviteSecret};
pub use key::{Fingerprint, Hash, Hasher, PublicKey, SecretKey, Signature};
pub use limits::Limit;
pub use message::{Message, MessageId, Payload, TopicId};
pub use name::{Address, Name, NoteSpace, Target, Topic};
pub use person::Relation;
pub use record::{Floor, Head, Record};
pub use reference::{MessageHash, Reference};
pub use thread::ThreadId;
pub use time::{Millis, span};

/// The protocol version, as the greeting states it.
pub const VERSION: u32 = 1;

/// Makes a type's JSON form its text form, so that serde applies the same checks as parsing.
macro_rules! serde_as_text {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

/// Defines a fixed number of bytes that are written as hex.
macro_rules! hex_bytes {
    ($(#[$doc:meta])* $name:ident, $len:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(data_encoding::HEXLOWER.encode_mut_str(&self.0, &mut [0; 2 * $len]))
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                if let Ok(bytes) = data_encoding::HEXLOWER_PERMISSIVE.decode(text.as_bytes())
                    && let Ok(array) = bytes.try_into()
                {
                    return Ok(Self(array));
                }
                Err($crate::Code::Invalid.error(format!("{} is {} hex digits", $what, 2 * $len)))
            }
        }

        $crate::serde_as_text!($name);
    };
}

pub(crate) use hex_bytes;
pub(crate) use serde_as_text;
