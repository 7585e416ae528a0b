//! The hub's history as clients see it: its epoch, and what a restore has done to it.

use termlink_protocol::api::{CheckHistory, HistoryCheck};
use termlink_protocol::frame::{Greeting, Hello, HubLimits};
use termlink_protocol::limits::NAME_BYTES;
use termlink_protocol::{Identity, Result, Topic, TopicId, VERSION};

use super::Principal;
use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;
use crate::util::now;

impl Hub {
    /// The first reply on a connection, whose key is that of `identity` or is not enrolled.
    pub(crate) fn hello(&self, identity: Option<Identity>) -> Hello {
        let greeting = Greeting {
            protocol: VERSION,
            epoch: self.epoch.clone(),
            time: now(),
            identity,
        };

        let own = &self.options.limits;
        let mut limits = HubLimits::default();
        limits.body = own.body;
        limits.metadata = own.metadata;
        limits.batch = own.batch;
        limits.frame = own.frame;
        limits.rate = own.rate;

        Hello::new(greeting, limits)
    }

    /// Ends the epoch in which the store was last opened, if `epoch` is another.
    ///
    /// A hub does this before it serves, since an operator may have restored its database.
    pub(super) async fn open_epoch(&self, epoch: &str) -> Result<()> {
        let Some(opened) = self.get(&schema::opened_epoch()).await? else {
            // An older hub wrote this store. A full disk must not keep this one from serving it.
            if let Err(error) = self.switch_epoch(None, epoch).await {
                tracing::warn!("cannot record the hub's epoch: {error}");
            }
            return Ok(());
        };
        if opened == epoch {
            return Ok(());
        }

        // A salvage loses messages from the middle, so the topics' ends do not say what is kept.
        if self.get(&schema::salvaged()).await?.is_none() {
            self.record_end_of_epoch(&opened).await?;
        }
        self.switch_epoch(Some(&opened), epoch).await
    }

    /// Records where each topic stands at the end of `epoch`.
    pub(super) async fn record_end_of_epoch(&self, epoch: &str) -> Result<()> {
        let heads = self.entries(schema::heads()).await?;
        let last_stored = heads.iter().map(|(_, head)| head.ts).max().unwrap_or(0);

        for chunk in heads.chunks(TOPICS_PER_COMMIT) {
            // Another hub of the cluster may have done all this, and be taking posts by now.
            let mut tx = self.transaction();
            if tx.get(&schema::opened_epoch()).await?.as_deref() != Some(epoch) {
                return Ok(());
            }

            for (name, head) in chunk {
                let topic = TopicId::of(&name.parse::<Topic>()?);
                tx.put(schema::kept_offsets(epoch).at(topic), &head.next);
            }
            if !tx.commit().await? {
                return Ok(());
            }
        }

        let mut tx = self.transaction();
        tx.put(schema::ended_epochs().at(epoch), &last_stored);
        tx.commit().await?;
        Ok(())
    }

    /// Moves the store from the epoch `from` to `to`, unless another hub has just done so.
    pub(super) async fn switch_epoch(&self, from: Option<&str>, to: &str) -> Result<()> {
        let mut tx = self.transaction();
        if tx.get(&schema::opened_epoch()).await?.as_deref() != from {
            return Ok(());
        }
        tx.put(schema::epoch(), &to.to_owned());
        tx.put(schema::opened_epoch(), &to.to_owned());

        // A client's cursor of mail is a serial number, perhaps one that the restore has lost. So
        // the numbers go on from the clock, which has run faster than any hub can use them up.
        let next = self.get(&schema::next_serial()).await?.unwrap_or(0);
        let by_clock = now() * SERIALS_PER_MILLISECOND;
        let unused = if by_clock > next {
            by_clock
        } else {
            next + LEAST_SERIAL_GAP
        };
        tx.put(schema::next_serial(), &unused);

        tx.commit().await?;
        Ok(())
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

const TOPICS_PER_COMMIT: usize = 4096;
/// This keeps serial numbers within what any JSON reader holds exactly.
const SERIALS_PER_MILLISECOND: u64 = 1000;
/// How far the serial numbers move on if the clock is behind them.
const LEAST_SERIAL_GAP: u64 = 1 << 32;
