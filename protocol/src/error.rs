//! The one error type, shared by hub, client and command line.

use serde::{Deserialize, Serialize};

use crate::{Detail, Limit};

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
    pub detail: Option<Box<Detail>>,
    /// Whether the hint follows from the code and the detail alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "schemars", schemars(skip))]
    has_default_hint: bool,
}

impl Error {
    /// Replaces the hint with one that was written for this failure.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self.has_default_hint = false;
        self
    }

    /// Says what the cause is, and takes the hint that goes with it.
    #[must_use]
    pub fn detail(mut self, detail: Detail) -> Self {
        if let Some(hint) = detail.hint() {
            self.hint = hint;
            self.has_default_hint = true;
        }
        self.detail = Some(Box::new(detail));
        self
    }

    /// Words the hint for a reader, unless it was written for this failure.
    ///
    /// A default hint names no command or flag, since it cannot know who reads it. `hint_for` gives
    /// a front end's own words for a code and a detail, or `None` if the default will do.
    #[must_use]
    pub fn worded(mut self, hint_for: fn(Code, Option<&Detail>) -> Option<String>) -> Self {
        if self.has_default_hint
            && let Some(hint) = hint_for(self.code, self.cause())
        {
            self.hint = hint;
        }
        self.has_default_hint = false;
        self
    }

    /// The detail, if there is one.
    pub fn cause(&self) -> Option<&Detail> {
        self.detail.as_deref()
    }

    /// The limit that was passed, if that is the cause.
    pub fn limit(&self) -> Option<Limit> {
        match self.cause() {
            Some(Detail::Limit { limit, .. }) => Some(*limit),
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
    HubTooOld,
    /// A gateway's token is missing, unknown, expired or revoked.
    Unauthorized,
    /// The failure is of another kind, or has a code from a newer version.
    #[serde(other)]
    Other,
}

impl Code {
    /// Makes an error with this code and the code's general hint.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error {
            code: self,
            message: message.into(),
            hint: self.general_hint().to_owned(),
            detail: None,
            has_default_hint: true,
        }
    }

    fn general_hint(self) -> &'static str {
        match self {
            Self::Invalid => "Correct it and try again.",
            Self::OverLimit => "Send less at a time; docs/limits.md lists the limits.",
            Self::Malformed => "Check what was sent against docs/protocol.md.",
            Self::UnknownPeer => "List the agents to see their names.",
            Self::Ambiguous => "Name one in full, as name@host or by its fingerprint.",
            Self::UnknownTopic => "List the topics to see their names.",
            Self::NotFound => "Check the spelling and try again.",
            Self::NotJoined => "Start a hub, or join one with an invite from its admin.",
            Self::HubUnreachable => "Check that the hub runs, then try again.",
            Self::NetworkDenied => "This says nothing about the hub. Allow the network.",
            Self::WrongHub => "Nothing was sent to it. Check the hub's address.",
            Self::Forbidden => "Check who you act as, or ask for access.",
            Self::NotEnrolled | Self::Revoked | Self::InviteRefused => {
                "Join with a new invite from an admin."
            }
            Self::Retired => "Try again; the name then gets a new identity.",
            Self::BadSignature => "Sign with the key that this connection proved, for this hub.",
            Self::OutcomeUnknown => "Repeating this is safe.",
            Self::Conflict => "Look at what exists, then try again.",
            Self::PeerRevoked => "Its host must be invited again.",
            Self::PeerOffline => "Nothing was stored. You can leave the message for its return.",
            Self::TimedOut => "Try again, or wait for longer.",
            Self::Damaged => "Do not trust this data; compare it with another copy.",
            Self::Io => "Check the path, its permissions and the free space, then try again.",
            Self::HubTooOld => "Ask the hub's operator to upgrade termlink there.",
            Self::Unauthorized => "Send a token, as `Authorization: Bearer TOKEN`.",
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
        assert_eq!(new_kind.cause(), Some(&Detail::Other));

        let new_limit = read(&json!({ "kind": "limit", "limit": "patience", "max": 1 }));
        assert_eq!(new_limit.limit(), Some(Limit::Other));
    }
}
