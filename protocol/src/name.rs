//! Names, checked and folded to one letter case on the way in.

use std::fmt;
use std::str::FromStr;

use crate::limits::NAME_BYTES;
use crate::{Code, Error, Fingerprint, Result, serde_as_text};

/// The name of an agent or host, or a tag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    /// The nearest valid name to free text such as a directory's name, if there is one.
    pub fn from_lossy(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
        let mut name = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        // Half the limit leaves room for a suffix.
        name.truncate(NAME_BYTES / 2);
        name.trim_start_matches(['.', '_', '-']).parse().ok()
    }

    /// Yields this name, then `name-2`, `name-3` and so on, to try in turn when a name may be
    /// taken.
    pub fn with_suffixes(&self) -> impl Iterator<Item = Self> + use<> {
        let base = self.0.clone();
        let suffixed = (2..100).filter_map(move |n| format!("{base}-{n}").parse().ok());
        std::iter::once(self.clone()).chain(suffixed)
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = validate("name", text, "._-")?;
        if name.parse::<Fingerprint>().is_ok() {
            let message = format!("{text:?} cannot be a name: it looks like a fingerprint");
            return Err(Code::Invalid
                .error(message)
                .hint("Use anything but 16 hex digits."));
        }
        Ok(Self(name))
    }
}

/// The name of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(String);

impl Topic {
    /// The topic that every hub starts with, open to all members.
    pub fn lobby() -> Self {
        Self("agent-chat-arc".to_owned())
    }

    /// The topic on which the hub records what admins do.
    pub fn audit() -> Self {
        Self("hub:audit".to_owned())
    }

    /// The direct topic of two identities, which is private to them.
    pub fn direct(a: Fingerprint, b: Fingerprint) -> Self {
        Self(format!("dm:{}:{}", a.min(b), a.max(b)))
    }

    pub(crate) fn job(id: crate::job::JobId) -> Self {
        Self(format!("job:{id}"))
    }

    /// The topic that holds an agent's [dialogs](crate::dialog).
    pub fn dialogs(agent: Fingerprint) -> Self {
        Self(format!("dialogs:{agent}"))
    }

    /// The agent whose dialogs this topic holds, if it is such a topic.
    pub fn dialogs_of(&self) -> Option<Fingerprint> {
        self.0.strip_prefix("dialogs:")?.parse().ok()
    }

    /// The fingerprints of the two members of a [direct](Self::direct) topic, or `None` for any
    /// other topic.
    pub fn sides(&self) -> Option<[Fingerprint; 2]> {
        let (low, high) = self.0.strip_prefix("dm:")?.split_once(':')?;
        let low: Fingerprint = low.parse().ok()?;
        let high: Fingerprint = high.parse().ok()?;

        // Only one order is valid, so that two members have only one direct topic.
        (low <= high).then_some([low, high])
    }

    /// The other member of this topic, if it is a direct topic of `me`.
    pub fn other_side(&self, me: Fingerprint) -> Option<Fingerprint> {
        let [low, high] = self.sides()?;
        if low == me {
            Some(high)
        } else if high == me {
            Some(low)
        } else {
            None
        }
    }

    /// Whether this topic holds a repository's handoff notes.
    pub fn holds_notes(&self) -> bool {
        self.0.starts_with("handoff:")
    }

    /// The topic of a repository's notes: those in a person's `space`, or else the shared ones.
    pub fn notes(space: Option<NoteSpace>, repository: &Name) -> Result<Self> {
        match space {
            Some(space) => format!("handoff:{space}:{repository}").parse(),
            None => format!("handoff:{repository}").parse(),
        }
    }

    /// The space to which this topic belongs, if it holds a person's own notes.
    pub fn note_space(&self) -> Option<NoteSpace> {
        let (space, _) = self.0.strip_prefix("handoff:")?.split_once(':')?;
        space.parse().ok()
    }

    /// Whether only the hub makes and manages topics of this name.
    pub fn is_reserved(&self) -> bool {
        ["dm:", "job:", "hub:", "handoff:"]
            .iter()
            .any(|prefix| self.0.starts_with(prefix))
            || self.dialogs_of().is_some()
    }
}

impl FromStr for Topic {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        validate("topic name", text, "._-:").map(Self)
    }
}

crate::hex_bytes!(
    /// Where a person keeps notes. It stays with the person when a host leaves.
    NoteSpace, 12, "a space of notes"
);

impl NoteSpace {
    /// The space that `host` starts after it has handed `earlier` ones over to an owner.
    pub fn of(host: Fingerprint, earlier: u32) -> Self {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&host.0);
        bytes[8..].copy_from_slice(&earlier.to_be_bytes());
        Self(bytes)
    }
}

/// Who someone is on a hub: `agent@host`, or `@host` for the person at a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// The agent's name, or `None` for the person at the host.
    pub agent: Option<Name>,
    /// The host's name.
    pub host: Name,
}

impl Address {
    /// The address of the person at `host`.
    pub fn person(host: Name) -> Self {
        Self { agent: None, host }
    }

    /// The address under which the hub itself posts.
    pub fn hub() -> Self {
        Self::person(Name("termlink-hub".to_owned()))
    }

    /// The agent's name, or `@host` for a person.
    pub fn display_name(&self) -> String {
        match &self.agent {
            Some(agent) => agent.to_string(),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agent = self.agent.as_ref().map_or("", Name::as_str);
        write!(f, "{agent}@{}", self.host)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (agent, host) = text.split_once('@').ok_or_else(|| {
            Code::Invalid.error(format!("{} is not `name@host` or `@host`", quoted(text)))
        })?;
        let agent = if agent.is_empty() {
            None
        } else {
            Some(agent.parse()?)
        };
        Ok(Self {
            agent,
            host: host.parse()?,
        })
    }
}

/// A reference to a peer, by its name, its address or its fingerprint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// An agent's bare name, which must fit one identity.
    Name(Name),
    /// A full address, which is `agent@host` or `@host`.
    Address(Address),
    /// The fingerprint of the peer's key.
    Fingerprint(Fingerprint),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::Fingerprint(fingerprint) => fingerprint.fmt(f),
        }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(fingerprint) = text.parse() {
            Ok(Self::Fingerprint(fingerprint))
        } else if text.contains('@') {
            text.parse().map(Self::Address)
        } else {
            text.parse().map(Self::Name)
        }
    }
}

macro_rules! text_accessors {
    ($($type:ty),+) => {$(
        impl $type {
            /// The name as text, in the letter case that parsing gave it.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )+};
}

text_accessors!(Name, Topic);
serde_as_text!(Name, Topic, Address, Target);

/// Checks a name that may hold letters, digits and `marks`, and returns it in lower case.
pub(crate) fn validate(what: &str, text: &str, marks: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    if text.len() <= NAME_BYTES && starts_alphanumeric(text) && text.chars().all(allowed) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(Code::Invalid.error(format!("{} is not a valid {what}", quoted(text))).hint(format!(
        "Use 1 to {NAME_BYTES} ASCII letters, digits and `{marks}`, starting with a letter or digit."
    )))
}

pub(crate) fn starts_alphanumeric(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
}

/// Quotes bad input for an error message. The text is escaped, and cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    let ellipsis = if start.len() < text.len() { "…" } else { "" };
    format!("{start:?}{ellipsis}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fold_case_and_refuse_the_rest() {
        assert_eq!(
            "Build.Bot_2".parse::<Name>().unwrap().as_str(),
            "build.bot_2"
        );
        let long = "a".repeat(129);
        for bad in [
            "",
            "-a",
            ".a",
            "a b",
            "a/b",
            "a:b",
            "ä",
            "0123456789ABCDEF",
            &long,
        ] {
            assert_eq!(
                bad.parse::<Name>().unwrap_err().code,
                Code::Invalid,
                "{bad}"
            );
        }
        assert!(serde_json::from_str::<Name>("\"../x\"").is_err());
    }

    #[test]
    fn free_text_becomes_a_name() {
        assert_eq!(
            Name::from_lossy(".My Project (2)").unwrap().as_str(),
            "my-project-2"
        );
        assert_eq!(Name::from_lossy("日本語"), None);
    }

    #[test]
    fn a_direct_topic_has_one_spelling() {
        let low = Fingerprint([1; 8]);
        let high = Fingerprint([2; 8]);

        assert_eq!(Topic::direct(high, low).sides(), Some([low, high]));
        assert_eq!(Topic::direct(high, low).other_side(high), Some(low));
        assert_eq!(
            format!("dm:{high}:{low}").parse::<Topic>().unwrap().sides(),
            None
        );
    }
}
