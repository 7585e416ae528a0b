//! The hub's history as clients see it, and what a restore or a rollback does to it.
//!
//! `marks` tells hosts how far the history has come, and learns from what they present. `epochs`
//! begins a new history. `earlier` reads the data that a restore replaces, `carry_over` repeats what
//! was undone in it, and `revocations` does so on an admin's word.

mod carry_over;
mod earlier;
mod epochs;
mod marks;
mod revocations;

use termlink_protocol::api::{CheckHistory, HistoryCheck, HistoryMark};
use termlink_protocol::frame::{FEATURES, Greeting, HubLimits};
use termlink_protocol::limits::NAME_BYTES;
use termlink_protocol::{Code, Detail, Error, PublicKey, Result, VERSION};
use tokio::sync::watch;

pub use self::carry_over::KeptUndone;
pub(crate) use self::earlier::EarlierData;
use super::Principal;
use super::transaction::Transaction;
use crate::Hub;
use crate::model::access::Need;
use crate::model::history::Lineage;
use crate::model::schema;
use crate::util::now;

/// What a hub keeps about its history in memory.
#[derive(Default)]
pub(crate) struct History {
    lineage: watch::Sender<Lineage>,
    /// Held while a rollback is dealt with, since many hosts bring that news at once.
    rollback: tokio::sync::Mutex<()>,
}

impl Hub {
    /// The first reply on the connection of `key`, whose client has presented `marks`.
    pub(crate) async fn greeting(
        &self,
        key: PublicKey,
        marks: Option<&[HistoryMark]>,
    ) -> Result<Greeting> {
        self.require_ready().await?;
        let history = match marks {
            Some(marks) => Some(self.check_marks(marks).await?),
            None => None,
        };

        let limits = &self.options.limits;
        Ok(Greeting {
            protocol: VERSION,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            epoch: self.epoch(),
            time: now(),
            identity: self.authenticate(key).await?,
            features: FEATURES.iter().map(|&name| name.to_owned()).collect(),
            limits: HubLimits {
                body: limits.body,
                metadata: limits.metadata,
                batch: limits.batch,
                frame: limits.frame,
                rate: limits.rate,
            },
            history,
        })
    }

    /// The id of this history.
    pub(crate) fn epoch(&self) -> String {
        self.history.lineage.borrow().epoch.clone()
    }

    /// Returns when the connections that began in `epoch` must end, with the reason.
    pub(crate) async fn epoch_ended(&self, epoch: String) -> Error {
        let mut lineage = self.history.lineage.subscribe();
        let has_ended = |lineage: &Lineage| lineage.epoch != epoch || lineage.replaced_by.is_some();
        let _ = lineage.wait_for(has_ended).await;

        match self.require_not_replaced() {
            Err(replaced) => replaced,
            Ok(()) => Code::HubUnreachable.error("the hub has found that its data was rolled back"),
        }
    }

    pub(crate) fn require_not_replaced(&self) -> Result<()> {
        if self.history.lineage.borrow().replaced_by.is_none() {
            return Ok(());
        }

        let message = "this hub has been replaced by a later copy of itself, and takes no messages";
        Err(Code::WrongHub.error(message).detail(Detail::HubReplaced))
    }

    /// Reads which history the store holds. `epoch` is the stored one.
    pub(crate) async fn load_lineage(&self, epoch: String) -> Result<()> {
        let lineage = match self.get(&schema::lineage()).await? {
            Some(lineage) => lineage,
            None => Lineage {
                epoch,
                ..Lineage::default()
            },
        };
        self.history.lineage.send_replace(lineage);
        Ok(())
    }

    /// Takes in what this hub, or another of its cluster, has stored.
    pub(crate) async fn reload_lineage(&self) -> Result<()> {
        let Some(stored) = self.get(&schema::lineage()).await? else {
            return Ok(());
        };

        self.history.lineage.send_if_modified(|known| {
            let is_later = stored.revision > known.revision;
            if is_later {
                *known = stored;
            }
            is_later
        });
        Ok(())
    }

    fn lineage(&self) -> Lineage {
        self.history.lineage.borrow().clone()
    }
}

impl Transaction<'_> {
    /// The stored lineage, or for data that has none yet the one that the hub has assumed.
    async fn lineage(&mut self) -> Result<Lineage> {
        let stored = self.get(&schema::lineage()).await?;
        Ok(stored.unwrap_or_else(|| self.hub.lineage()))
    }

    /// Like [`commit`](Self::commit), with a changed lineage.
    async fn commit_with_lineage(mut self, mut lineage: Lineage) -> Result<bool> {
        let hub = self.hub;
        lineage.revision += 1;
        self.put(schema::lineage(), &lineage);

        let is_stored = self.commit().await?;
        hub.reload_lineage().await?;
        Ok(is_stored)
    }
}

impl Principal {
    pub(crate) async fn check_history(&self, request: CheckHistory) -> Result<HistoryCheck> {
        let hub = &self.hub;
        let mut check = HistoryCheck::default();

        // The epoch becomes part of a key, so only one that a hub could have made is looked up.
        let epoch = &request.epoch;
        if epoch.len() > NAME_BYTES || !epoch.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(check);
        }

        check.last_stored = hub.get(&schema::ended_epochs().at(epoch)).await?;
        if check.last_stored.is_some()
            && let Some(topic) = request.topic
        {
            let stored = hub.get(&schema::topics().at(topic)).await?;
            let may_read = match stored {
                Some(stored) => hub.allows(&stored, &self.identity, Need::Read).await?,
                None => true,
            };
            if may_read {
                let kept = hub.get(&schema::kept_offsets(epoch).at(topic)).await?;
                check.kept = Some(kept.unwrap_or(0));
            }
        }
        Ok(check)
    }
}
