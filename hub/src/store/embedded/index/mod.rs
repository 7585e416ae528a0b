//! The index: the latest values, and where each record is. The log can always rebuild it.
//!
//! Changes gather in memory and reach the disk in bulk, together with a checkpoint. A start replays
//! the log from that checkpoint.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use termlink_protocol::{Code, Error, Result};

use super::disk::Table;
use super::segments::{Segments, Survey};
use super::staged::Staged;
use crate::model::schema::Key;
use crate::store::Scan;
use crate::store::stage::View;

/// Raised whenever keys or derived values change, which makes every hub rebuild its index.
const LAYOUT: u32 = 3;
/// A save is due after so many changed keys, or bytes of the log, which bounds the replay after a crash.
const UNSAVED_KEYS: usize = 16_384;
const UNSAVED_BYTES: usize = 16 << 20;

/// Changed keys with their new values.
pub(super) type Changes = BTreeMap<String, Option<Bytes>>;

/// The index as of the last synced group.
pub(super) struct Index {
    saved: Box<dyn Table>,
    recent: RwLock<Recent>,
    one_save: Mutex<()>,
}

/// What is not on the disk yet.
struct Recent {
    unsaved: Changes,
    unsaved_bytes: usize,
    saving: Arc<Changes>,
    checkpoint: Checkpoint,
}

/// How much of which log an index holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    layout: u32,
    log_id: u64,
    /// A crash between a rewrite and its save makes this differ from the log's count.
    pub(super) rewrites: u64,
    pub(super) next_group: u64,
}

impl Index {
    /// Opens the index and brings it up to date; rebuilds it if it does not fit the log.
    pub(super) fn open(segments: &Segments, log: &Survey) -> Result<Self> {
        let (log_id, rewrites) = (log.log_id, log.rewrites());
        let empty = Checkpoint {
            layout: LAYOUT,
            log_id,
            rewrites,
            next_group: 0,
        };
        let found = segments.disk.table(false).ok().and_then(|table| {
            let saved = table.get(checkpoint_key().as_str()).ok()??;
            Some((checkpoint_key().parse(&saved).ok()?, table))
        });
        if let Some((saved, _)) = &found
            && (saved.log_id == log_id || log.headers.is_empty())
            && saved.next_group > log.next_group + u64::from(!log.torn.is_empty())
        {
            return Err(Code::Damaged
                .error(format!(
                    "the log has lost acknowledged data: it holds {} groups, and held {}",
                    log.next_group, saved.next_group
                ))
                .hint(format!(
                    "Put the missing segments back. To accept the loss, delete {}.",
                    segments.dir.with_file_name("index").display()
                )));
        }
        let fits = |saved: &Checkpoint| {
            Checkpoint {
                next_group: 0,
                ..*saved
            } == empty
                && saved.next_group <= log.next_group
        };
        let usable = found.filter(|(saved, _)| fits(saved));
        match usable.map(|(checkpoint, table)| Self::catch_up(table, checkpoint, segments, log)) {
            Some(Err(error)) if error.code == Code::Io => tracing::warn!("{error}"),
            Some(caught_up) => return caught_up,
            None => {}
        }
        if log.next_group > 0 {
            tracing::info!("building the index from the log");
        }
        Self::catch_up(
            segments.disk.table(true).map_err(unreadable)?,
            empty,
            segments,
            log,
        )
    }

    fn catch_up(
        saved: Box<dyn Table>,
        checkpoint: Checkpoint,
        segments: &Segments,
        log: &Survey,
    ) -> Result<Self> {
        let recent = Recent {
            unsaved: Changes::new(),
            unsaved_bytes: 0,
            saving: Arc::default(),
            checkpoint,
        };
        let index = Self {
            saved,
            recent: recent.into(),
            one_save: Mutex::default(),
        };
        segments.replay(log, checkpoint.next_group, |number, entries| {
            let mut staged = Staged::new(&index);
            entries
                .iter()
                .try_for_each(|(extent, entry)| staged.apply(*extent, entry))?;
            let logged = entries.iter().map(|(extent, _)| extent.size as usize).sum();
            index.publish(staged.finish(), logged, |checkpoint| {
                checkpoint.next_group = number + 1
            });
            if index.backlog() > 0 {
                index.save()
            } else {
                Ok(())
            }
        })?;
        Ok(index)
    }

    pub(super) fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        if scan.keys.is_empty() {
            return Ok(Vec::new());
        }
        // Copied, so that a long scan does not hold up the writer.
        let newer: Changes = {
            let recent = self.recent();
            let layers = [&*recent.saving, &recent.unsaved];
            let changes = layers
                .into_iter()
                .flat_map(|layer| layer.range(scan.keys.clone()));
            changes
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        // The first `limit` of each source hold the first `limit` of both.
        let (mut older, mut found) = (self.saved.range(scan), BTreeMap::new());
        while found.len() < scan.limit {
            let Some((key, value)) = older.next().transpose().map_err(unreadable)? else {
                break;
            };
            if !newer.contains_key(&key) {
                found.insert(key, value);
            }
        }
        found.extend(
            newer
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?))),
        );
        Ok(match scan.reverse {
            true => found.into_iter().rev().take(scan.limit).collect(),
            false => found.into_iter().take(scan.limit).collect(),
        })
    }

    /// Makes visible what `logged` bytes of the log have changed. It follows a sync, so it cannot fail.
    pub(super) fn publish(
        &self,
        changes: Changes,
        logged: usize,
        advance: impl FnOnce(&mut Checkpoint),
    ) {
        let mut recent = self.recent_mut();
        recent.unsaved_bytes += logged;
        recent.unsaved.extend(changes);
        advance(&mut recent.checkpoint);
    }

    /// How many saves' worth is waiting.
    pub(super) fn backlog(&self) -> usize {
        let recent = self.recent();
        (recent.unsaved.len() / UNSAVED_KEYS).max((recent.unsaved_bytes / UNSAVED_BYTES).min(1))
    }

    /// Moves the recent changes to the disk, while readers and the writer go on.
    pub(super) fn save(&self) -> Result<()> {
        let _alone = crate::lock(&self.one_save);
        let changes = {
            let mut recent = self.recent_mut();
            let mut changes = std::mem::take(&mut recent.unsaved);
            changes.extend([checkpoint_key().set(&recent.checkpoint)]);
            // What a failed save has left.
            for (key, value) in recent.saving.iter() {
                changes.entry(key.clone()).or_insert_with(|| value.clone());
            }
            (recent.saving, recent.unsaved_bytes) = (Arc::new(changes), 0);
            recent.saving.clone()
        };
        self.saved.apply(&changes).map_err(unreadable)?;
        self.recent_mut().saving = Arc::default();
        Ok(())
    }

    fn recent(&self) -> RwLockReadGuard<'_, Recent> {
        self.recent.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn recent_mut(&self) -> RwLockWriteGuard<'_, Recent> {
        self.recent.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl View for Index {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let recent = self.recent();
        if let Some(value) = recent.unsaved.get(key).or_else(|| recent.saving.get(key)) {
            return Ok(value.clone());
        }
        drop(recent);
        self.saved.get(key).map_err(unreadable)
    }
}

fn checkpoint_key() -> Key<Checkpoint> {
    Key::new("~checkpoint".to_owned())
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Code::Io
        .error(format!("the hub's index has failed: {cause}"))
        .hint("Check the hub's disk; then stop the hub, delete its index directory and start it.")
}
