//! The one error type, shared by hub, client and command line.

use serde::{Deserialize, Serialize};

use crate::Limit;

/// A result whose error is a termlink [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: a stable code to match on, its cause, and the next step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[error("{message}")]
pub struct Error {
    /// The kind of failure. Match on this code, not on the message's text.
    pub code: Code,
    /// The text that tells a user what went wrong.
    pub message: String,
    /// The text that tells a user what to do next.
    pub hint: String,
    /// What a program needs to tell this failure from others that have its code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
}

impl Error {
    /// Replaces the code's general hint with one that fits this failure.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    /// Like [`hint`](Self::hint), but keeps a hint that was written for this failure.
    #[must_use]
    pub fn or_hint(self, hint: impl Into<String>) -> Self {
        if self.hint == self.code.general_hint() {
            return self.hint(hint);
        }
        self
    }

    /// Adds what a program needs to tell this failure from others.
    #[must_use]
    pub fn detail(mut self, detail: Detail) -> Self {
        self.detail = Some(detail);
        self
    }

    /// The limit that was passed, if that is the cause.
    pub fn limit(&self) -> Option<Limit> {
        match self.detail {
            Some(Detail::Limit { limit, .. }) => Some(limit),
            _ => None,
        }
    }

    /// Puts the place where the failure happened in front of the error's message.
    #[must_use]
    pub fn context(mut self, place: impl std::fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

/// The cause of a failure, as data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Detail {
    /// A limit was passed.
    Limit {
        /// Which limit it is.
        limit: Limit,
        /// The most that it allows.
        max: u64,
    },
    /// The id that makes a post safe to repeat belongs to another message.
    IdReused,
    /// A query of the hub's database failed. The same request may work a moment later.
    QueryFailed,
    /// The detail is of a kind from a newer version.
    #[serde(other)]
    Other,
}

/// The kinds of failure. No code is ever renamed or reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// A name, flag or message is not acceptable.
    Invalid,
    /// Something is past one of the [limits](crate::limits).
    OverLimit,
    /// A frame or record cannot be decoded.
    Malformed,
    /// No agent or host goes by that name.
    UnknownPeer,
    /// A name fits more than one identity.
    Ambiguous,
    /// No topic has that name.
    UnknownTopic,
    /// Something else that was named does not exist.
    NotFound,
    /// The termlink home directory in use has not started or joined a hub.
    NotJoined,
    /// The hub could not be reached, and nothing was stored.
    HubUnreachable,
    /// This process may not use the network, as in a sandbox. Nothing was stored.
    NetworkDenied,
    /// What answers at the hub's address does not hold the pinned key.
    WrongHub,
    /// The caller may not do this.
    Forbidden,
    /// The hub does not know the caller's key.
    NotEnrolled,
    /// The caller's key, or its host's, was revoked.
    Revoked,
    /// The caller's identity was retired.
    Retired,
    /// An invite is unknown, used up, expired or withdrawn.
    InviteRefused,
    /// A signature does not verify, or is not the caller's.
    BadSignature,
    /// A change was sent and no answer came; it may or may not be stored.
    OutcomeUnknown,
    /// The request contradicts what exists.
    Conflict,
    /// The peer has no valid `identity_fingerprint`.
    PeerRevoked,
    /// The peer has no session.
    PeerOffline,
    /// A wait reached its timeout.
    TimedOut,
    /// Stored or exported data fails its checks.
    Damaged,
    /// A file or disk operation failed.
    Io,
    /// The hub runs a version of termlink that cannot do this.
    HubTooOld = 25,
    /// A gateway's token is missing, unknown, expired or revoked.
    Unauthorized,
    /// The failure is of another kind, or has a code from a newer version.
    // It must stand last, and keeps the number that it was released with.
    #[serde(other)]
    Other = 24,
}

impl Code {
    /// Makes an error with this code and the code's general hint.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            code: self,
            message: message.into(),
            hint: self.general_hint().to_owned(),
            detail: None,
        }
    }

    fn general_hint(self) -> &'static str {
        match self {
            Self::Invalid => "Correct it and try again; `--help` shows what is accepted.",
            Self::OverLimit => "Send less at a time; docs/limits.md lists the limits.",
            Self::Malformed => "Check what was sent against docs/protocol.md.",
            Self::UnknownPeer | Self::Ambiguous => "`termlink discover --all` lists the agents.",
            Self::UnknownTopic => "`termlink channel list` shows the topics that you can see.",
            Self::NotFound => "Check the spelling and try again.",
            Self::NotJoined => {
                "Run `termlink hub start --detach`, or `termlink join INVITE` with an invite from \
                 `termlink hub invite` on an admin's host."
            }
            Self::HubUnreachable => "Check the hub with `termlink hub status`, then try again.",
            Self::NetworkDenied => {
                "This says nothing about the hub. Use termlink's MCP tools, which run outside the \
                 sandbox (`termlink setup HARNESS` adds them), or allow the network."
            }
            Self::WrongHub => {
                "Nothing was sent to it. If the hub moved, run `termlink hub set-url HOST:PORT`; \
                 if it was set up anew, ask for a new invite and run `termlink join INVITE`. \
                 If a proxy ends TLS there, write the address as https://HOST:PORT, which tunnels \
                 through it; a reverse proxy must point at the hub's `--http-listen` port."
            }
            Self::Forbidden => "`termlink whoami` shows who you act as; `--as` picks another.",
            Self::NotEnrolled | Self::Revoked | Self::InviteRefused => {
                "Ask an admin to run `termlink hub invite`, then run `termlink join INVITE`."
            }
            Self::Retired => "Run the command again; the name then gets a new identity.",
            Self::BadSignature => "Sign with the key that this connection proved, for this hub.",
            Self::OutcomeUnknown => "Repeating this command is safe.",
            Self::Conflict => "Look at what exists, then try again.",
            Self::PeerRevoked => "Its host must be invited again: `termlink hub invite`.",
            Self::PeerOffline => {
                "Nothing was stored. Add `--allow-offline` to leave the message for its return."
            }
            Self::TimedOut => "Run it again, or with a longer `--timeout`.",
            Self::Damaged => "Do not trust this data; compare it with another copy.",
            Self::Io => "Check the path, its permissions and the free space, then try again.",
            Self::HubTooOld => "Ask the hub's operator to upgrade termlink there.",
            Self::Unauthorized => {
                "Send `Authorization: Bearer TOKEN`. `termlink gateway token`, on the gateway's \
                 host, makes a token."
            }
            Self::Other => "Try again; if it repeats, look at the hub's log.",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(detail: &serde_json::Value) -> Error {
        let error = json!({ "code": "over_limit", "message": "", "hint": "", "detail": detail });
        serde_json::from_value(error).unwrap()
    }

    #[test]
    fn a_detail_from_a_newer_version_does_not_hide_the_error() {
        let new_kind = read(&json!({ "kind": "weather", "wind": 12 }));
        assert_eq!(new_kind.detail, Some(Detail::Other));

        let new_limit = read(&json!({ "kind": "limit", "limit": "patience", "max": 1 }));
        assert_eq!(new_limit.limit(), Some(Limit::Other));
    }
}
