//! What a host remembers of its hub's history: the latest [mark](HistoryMark) that it was given.
//!
//! All of a host's processes share two files. One is synced, and changes only with a start or a new
//! epoch of the hub. The other follows every message, and is only a hint. A file that cannot be read
//! counts as empty.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use termlink_protocol::api::HistoryMark;
use termlink_protocol::frame::Greeting;

use crate::{Membership, files};

/// Every method here blocks its thread.
impl Membership {
    /// The latest mark that any process of this host has saved.
    pub fn history_mark(&self) -> Option<HistoryMark> {
        let synced = self.known_history().map(|known| known.mark);
        let hinted = files::read_json(&self.hint_path()).ok().flatten();
        synced.into_iter().chain(hinted).reduce(later_mark)
    }

    /// Saves a mark, unless a later one is saved.
    pub(crate) fn save_mark(&self, mark: HistoryMark) {
        if self
            .history_mark()
            .is_none_or(|saved| mark.is_after(&saved))
            && let Err(error) = self.write_hint(&mark)
        {
            tracing::debug!("cannot write {}: {error}", self.hint_path().display());
        }
    }

    /// Takes in what the hub has said on a new connection.
    pub(crate) fn note_greeting(&self, greeting: &Greeting) {
        let Some(status) = greeting.history else {
            return;
        };
        let mark = status.mark;
        let epoch = &greeting.epoch;

        let known = self.known_history();
        if let Some(known) = &known {
            let is_same_run = known.epoch == *epoch
                && (known.mark.restored_at, known.mark.started_at)
                    == (mark.restored_at, mark.started_at);
            if is_same_run || known.mark.is_after(&mark) {
                return self.save_mark(mark);
            }
        }

        let mut news = known.as_ref().and_then(|known| known.news);
        let earlier_epoch = known.map(|known| known.epoch).or_else(|| self.old_epoch());
        if earlier_epoch.is_some_and(|earlier| earlier != *epoch) {
            news = news.max(Some(News::of(greeting)));
        }

        self.write_known_history(&KnownHistory {
            epoch: epoch.clone(),
            mark,
            news,
        });
    }

    /// The news of a restore that this host's user has yet to be told. Only one caller gets it.
    pub(crate) fn take_news(&self) -> Option<News> {
        let mut known = self.known_history()?;
        let news = known.news.take()?;
        self.write_known_history(&known);
        Some(news)
    }

    /// The epoch in which this host last met the hub.
    pub(super) fn last_epoch(&self) -> Option<String> {
        let known = self.known_history().map(|known| known.epoch);
        known.or_else(|| self.old_epoch())
    }

    fn known_history(&self) -> Option<KnownHistory> {
        files::read_json(&self.dir.join(KNOWN_HISTORY))
            .ok()
            .flatten()
    }

    fn write_known_history(&self, known: &KnownHistory) {
        // A home that was deleted stays so.
        if self.dir.exists()
            && let Err(error) = files::write_json(&self.dir.join(KNOWN_HISTORY), known)
        {
            tracing::debug!("cannot save the hub's history: {error}");
        }
    }

    /// The epoch that termlink 0.1 last met.
    fn old_epoch(&self) -> Option<String> {
        std::fs::read_to_string(self.dir.join("epoch")).ok()
    }

    fn write_hint(&self, mark: &HistoryMark) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.dir)?;
        file.write_all(&serde_json::to_vec(mark)?)?;
        file.persist(self.hint_path())?;
        Ok(())
    }

    fn hint_path(&self) -> PathBuf {
        self.dir.join("latest-mark.json")
    }
}

/// What a new epoch means for this host. The worse news sorts last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum News {
    KeptAll,
    LostMessages,
}

impl News {
    /// `greeting` is the first greeting in the new epoch.
    pub(crate) fn of(greeting: &Greeting) -> Self {
        match greeting.history {
            Some(status) if status.has_kept_all => Self::KeptAll,
            _ => Self::LostMessages,
        }
    }
}

fn later_mark(one: HistoryMark, other: HistoryMark) -> HistoryMark {
    if other.is_after(&one) { other } else { one }
}

#[derive(Serialize, Deserialize)]
struct KnownHistory {
    epoch: String,
    /// The first mark of the hub's present run.
    mark: HistoryMark,
    news: Option<News>,
}

const KNOWN_HISTORY: &str = "history.json";
