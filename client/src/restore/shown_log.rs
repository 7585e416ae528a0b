//! The hashes of the messages that each of a host's identities has been shown.
//!
//! All processes of an identity append to the same files, with no lock, so that none can hold up
//! another. A line is a message's id, its hash, and `whole` or `part`. A file that grows too long
//! replaces the one before it. Nothing is synced: where a line is lost, a reply names no hash, and
//! an approval asks for its request to be read again.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use termlink_protocol::{Message, MessageHash, MessageId, Name, Reference, TopicId};

use crate::Membership;

/// A message that was put before its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shown {
    pub(crate) id: MessageId,
    pub(crate) hash: MessageHash,
    pub(crate) is_whole: bool,
}

impl Shown {
    /// The reader has asked for the message, and has all of it.
    pub fn whole(message: &Message) -> Self {
        Self {
            id: message.id,
            hash: message.hash(),
            is_whole: true,
        }
    }

    /// The reader has only some of the message, or has it in a stream or a list that no one may be
    /// looking at. That binds a reply, and is too little for consent.
    pub fn in_passing(message: &Message) -> Self {
        Self {
            is_whole: false,
            ..Self::whole(message)
        }
    }

    /// The message's id.
    pub fn id(&self) -> MessageId {
        self.id
    }

    pub(crate) fn reference(self) -> Reference {
        Reference {
            offset: self.id.offset,
            hash: self.hash,
        }
    }

    fn line(self) -> String {
        let extent = if self.is_whole { WHOLE } else { PART };
        format!("{} {} {extent}\n", self.id, self.hash)
    }

    fn from_line(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            id: words.next()?.parse().ok()?,
            hash: words.next()?.parse().ok()?,
            is_whole: words.next()? == WHOLE,
        })
    }
}

impl Membership {
    /// What an agent, or with `None` the person, has been shown.
    pub(crate) fn shown_to(&self, agent: Option<&Name>) -> ShownLog {
        let identity = self.address(agent).to_string();
        ShownLog {
            dir: self.dir().join("shown").join(identity),
        }
    }
}

/// One identity's files. Every method blocks its thread.
#[derive(Clone, Debug)]
pub(crate) struct ShownLog {
    dir: PathBuf,
}

impl ShownLog {
    pub(crate) fn add(&self, messages: &[Shown]) -> io::Result<()> {
        let mut lines_by_file = BTreeMap::<PathBuf, String>::new();
        for shown in messages {
            let lines = lines_by_file.entry(self.path(shown.id.topic)).or_default();
            lines.push_str(&shown.line());
        }

        for (path, lines) in lines_by_file {
            if !self.dir.exists() {
                self.make_dir();
            }
            append(&path, &lines)?;
        }
        Ok(())
    }

    /// What was shown of `topic`, with the latest last.
    pub(crate) fn in_topic(&self, topic: TopicId) -> Vec<Shown> {
        let path = self.path(topic);
        let prefix = topic.to_string();

        let mut found = Vec::new();
        for path in [path.with_extension(OLDER), path] {
            let text = fs::read_to_string(path).unwrap_or_default();
            let lines = text.lines().filter(|line| line.starts_with(&prefix));
            found.extend(lines.filter_map(Shown::from_line));
        }
        found
    }

    /// The message that was last shown under `id`.
    pub(crate) fn latest(&self, id: MessageId) -> Option<Shown> {
        let in_topic = self.in_topic(id.topic);
        in_topic.into_iter().rfind(|shown| shown.id == id)
    }

    /// Topics are spread over files, so that reading a busy channel pushes few others out.
    fn path(&self, topic: TopicId) -> PathBuf {
        self.dir.join(format!("{:02x}", topic.0[0]))
    }

    /// The directories further up are not made, so that a home which was deleted stays so.
    fn make_dir(&self) {
        for dir in self.dir.parent().into_iter().chain([self.dir.as_path()]) {
            let _ = DirBuilder::new().mode(0o700).create(dir);
        }
    }
}

fn append(path: &Path, lines: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|file| file.len() > FILE_BYTES) {
        fs::rename(path, path.with_extension(OLDER))?;
    }

    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    file.write_all(lines.as_bytes())
}

const WHOLE: &str = "whole";
const PART: &str = "part";
const OLDER: &str = "older";
/// This holds over 4,000 messages.
const FILE_BYTES: u64 = 256 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_hash_of_an_id_counts_also_after_its_file_is_replaced() {
        let home = tempfile::tempdir().unwrap();
        let log = ShownLog {
            dir: home.path().join("shown/@desk"),
        };
        log.add(&[shown(7, 1), shown(7, 2)]).unwrap();

        let later: Vec<_> = (100..5000).map(|offset| shown(offset, 3)).collect();
        log.add(&later).unwrap();
        log.add(&[shown(5000, 3)]).unwrap();

        assert_eq!(log.latest(shown(7, 0).id), Some(shown(7, 2)));
        assert!(fs::metadata(log.path(TOPIC)).unwrap().len() < 100);
    }

    fn shown(offset: u64, hash: u8) -> Shown {
        Shown {
            id: MessageId {
                topic: TOPIC,
                offset,
            },
            hash: MessageHash([hash; 16]),
            is_whole: true,
        }
    }

    const TOPIC: TopicId = TopicId([9; 6]);
}
