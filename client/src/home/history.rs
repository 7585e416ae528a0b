//! What a host remembers of its hub's history: the latest [mark](HistoryMark) that it was given.
//!
//! All of a host's processes share two files. One is synced, and changes only with a start or a new
//! epoch of the hub. The other follows every message, and is only a hint. A file that cannot be read
//! counts as empty.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use termlink_protocol::api::HistoryMark;
use termlink_protocol::frame::Greeting;
use termlink_protocol::{Endpoint, Millis, Result};

use crate::{Membership, Profile, files, now};

/// Every method here blocks its thread.
impl Membership {
    /// The latest mark that any process of this host has saved.
    #[doc(hidden)]
    pub fn history_mark(&self) -> Option<HistoryMark> {
        let synced = self.known_history().map(|known| known.mark);
        let hinted = files::read_json(&self.hint_path()).ok().flatten();
        let marks = [self.own_restore(), synced, hinted];
        marks.into_iter().flatten().reduce(later_mark)
    }

    /// Whether `dir` is that of a member which did not come out of a backup.
    #[doc(hidden)]
    pub fn has_joined(dir: &Path) -> bool {
        dir.exists() && !dir.join(OWN_RESTORE).exists()
    }

    /// Notes that the member in `dir` has come out of a backup, with a hub that stands at `mark`.
    ///
    /// The hub that was backed up may still be the real one. So the member has no address until its
    /// own hub starts, and never tells another that it was replaced by this restore.
    #[doc(hidden)]
    pub fn note_own_restore(dir: &Path, mark: HistoryMark) -> Result<()> {
        files::make_dir(dir)?;
        files::write_json(&dir.join(OWN_RESTORE), &mark)?;

        if let Some(mut profile) = Profile::load(dir)? {
            profile.endpoints.clear();
            profile.save(dir)?;
        }
        Ok(())
    }

    /// `mark` as this host shows it to a hub.
    pub(crate) fn to_present(&self, mark: HistoryMark) -> HistoryMark {
        let own = self.own_restore();
        HistoryMark {
            is_own_restore: own.is_some_and(|own| own.restored_at == mark.restored_at),
            ..mark
        }
    }

    /// Where this host last met the hub, if `greeting` tells of a rollback that has lost some of
    /// what it knew there.
    pub(crate) fn address_before_loss(&self, greeting: &Greeting) -> Option<Endpoint> {
        let status = greeting.history.filter(|status| !status.has_kept_all)?;
        let known = self.known_history()?;
        let is_rollback =
            known.epoch != greeting.epoch && known.mark.restored_at == status.mark.restored_at;
        known.address.filter(|_| is_rollback)
    }

    /// From when on a message may have the id of one that this host has shown and then forgotten.
    pub(crate) fn forgotten_since(&self) -> Option<Millis> {
        let forgotten = self.known_history()?.forgotten?;
        (now() < forgotten.noticed_at + FORGOTTEN_MATTERS_FOR).then_some(forgotten.since)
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

    /// Takes in what the hub has said on a new connection to `address`.
    pub(crate) fn note_greeting(&self, greeting: &Greeting, address: Endpoint) {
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
            let is_same_address = known.address.as_ref() == Some(&address);
            if (is_same_run && is_same_address) || known.mark.is_after(&mark) {
                return self.save_mark(mark);
            }
        }

        let mut news = known.as_ref().and_then(|known| known.news);
        let mut forgotten = known.as_ref().and_then(|known| known.forgotten);
        let has_no_past = known.is_none();
        let earlier_epoch = known.map(|known| known.epoch).or_else(|| self.old_epoch());

        if earlier_epoch.as_ref() != Some(epoch) {
            if earlier_epoch.is_some() {
                news = news.max(Some(News::of(greeting)));
            }
            // The hub's own host knows of no loss, though there was one. So it has gone back too.
            if let Some(since) = status.rolled_back_at
                && (status.has_kept_all || has_no_past)
                && self.home_has_hub()
            {
                news = Some(News::HomeRolledBack);
                forgotten = Some(Forgotten {
                    since,
                    noticed_at: now(),
                });
            }
        }

        self.write_known_history(&KnownHistory {
            epoch: epoch.clone(),
            mark,
            news,
            address: Some(address),
            forgotten,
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
    pub(crate) fn last_epoch(&self) -> Option<String> {
        let known = self.known_history().map(|known| known.epoch);
        known.or_else(|| self.old_epoch())
    }

    fn own_restore(&self) -> Option<HistoryMark> {
        files::read_json(&self.dir.join(OWN_RESTORE)).ok().flatten()
    }

    fn home_has_hub(&self) -> bool {
        let home = self.dir.ancestors().nth(2);
        home.is_some_and(|home| home.join("hub").is_dir())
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
    HomeRolledBack,
}

impl News {
    /// `greeting` is the first greeting in the new epoch.
    pub(crate) fn of(greeting: &Greeting) -> Self {
        match greeting.history {
            // After a rollback by hand, this host's marks may have gone back too.
            Some(status) if status.has_kept_all && status.rolled_back_at.is_none() => Self::KeptAll,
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
    /// Where that run was last reached.
    address: Option<Endpoint>,
    forgotten: Option<Forgotten>,
}

/// A rollback that took this host's record of what it had shown along.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Forgotten {
    /// By the hub's clock.
    since: Millis,
    noticed_at: Millis,
}

const KNOWN_HISTORY: &str = "history.json";
const OWN_RESTORE: &str = "own-restore.json";
const FORGOTTEN_MATTERS_FOR: Millis = 7 * 24 * 60 * 60 * 1000;
