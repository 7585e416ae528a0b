//! The stored values that a log's records are checked against, read without opening the store.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use termlink_protocol::{Code, Detail, Floor, Identity, PublicKey, Result, SecretKey, Topic};

use crate::data_dir::credentials::read_seed;
use crate::data_dir::layout::LOG;
use crate::data_dir::require_embedded;
use crate::model::schema;
use crate::model::upload::Upload;
use crate::store::{Found, walk};

pub(super) struct LogValues {
    pub(super) hub: PublicKey,
    pub(super) members: BTreeMap<PublicKey, Identity>,
    /// By their key in the store, like the two maps below.
    pub(super) uploads: BTreeMap<String, Upload>,
    floors: BTreeMap<String, Floor>,
    losses: BTreeMap<String, u64>,
    /// Whether a salvage made this log.
    pub(super) salvaged: bool,
}

impl LogValues {
    /// Reads the values of the log in `dir`.
    pub(super) fn read(dir: &Path) -> Result<Self> {
        Self::read_with_segments(dir, |_, _| Ok(()))
    }

    /// Like [`read`](Self::read), and passes on the name and the bytes of each segment.
    pub(super) fn read_with_segments(
        dir: &Path,
        mut on_segment: impl FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut values = Self::empty(dir)?;
        walk(dir, |found| match found {
            Found::Segment(name, bytes) => on_segment(name, bytes),
            Found::Value(key, value) => values.apply(key, value),
            Found::Record(..) | Found::Trace(_) => Ok(()),
        })?;
        Ok(values)
    }

    /// Knows only the hub's key so far. Fails if `dir` is not a hub's directory, or is out of date.
    pub(super) fn empty(dir: &Path) -> Result<Self> {
        if !dir.join(LOG).is_dir() {
            return Err(Code::NotFound
                .error(format!("{} holds no hub's log", dir.display()))
                .detail(Detail::NoHubLog));
        }
        require_embedded(dir)?;

        Ok(Self {
            hub: SecretKey::from_seed(&read_seed(dir)?.0).public(),
            members: BTreeMap::new(),
            uploads: BTreeMap::new(),
            floors: BTreeMap::new(),
            losses: BTreeMap::new(),
            salvaged: false,
        })
    }

    /// Takes in one write from the log. Of the values kept here, only uploads are ever deleted.
    pub(super) fn apply(&mut self, key: &str, value: Option<Bytes>) -> Result<()> {
        self.uploads.remove(key);
        let Some(value) = value else {
            return Ok(());
        };

        if key == schema::salvaged().as_str() {
            self.salvaged = true;
        } else if let Some(upload) = schema::uploads().holds(key, &value)? {
            self.uploads.insert(key.to_owned(), upload);
        } else if let Some(member) = schema::members().holds(key, &value)? {
            self.members.insert(member.identity.key, member.identity);
        } else if let Some(floor) = schema::floors().holds(key, &value)? {
            self.floors.insert(key.to_owned(), floor);
        } else if let Some(end) = schema::all_losses().holds(key, &value)? {
            self.losses.insert(key.to_owned(), end);
        }
        Ok(())
    }

    pub(super) fn floor(&self, topic: &Topic) -> Floor {
        let key = schema::floor(topic);
        self.floors.get(key.as_str()).copied().unwrap_or_default()
    }

    /// If a salvage lost the messages from `offset` on, the offset at which that loss ends.
    pub(super) fn end_of_loss(&self, topic: &Topic, offset: u64) -> Option<u64> {
        let key = schema::losses(topic).number(offset);
        self.losses.get(key.as_str()).copied()
    }
}
