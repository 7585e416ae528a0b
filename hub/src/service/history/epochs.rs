//! Starting a hub on its history, and beginning a new epoch after a restore or a rollback.
//!
//! A new epoch ends all tokens, and makes clients check their cursors. It is stored last, so that
//! whatever a crash interrupts is done again.

use termlink_protocol::api::HistoryMark;
use termlink_protocol::job::JobId;
use termlink_protocol::{Draft, Millis, Result, Topic, TopicId};

use super::{EarlierData, KeptUndone};
use crate::Hub;
use crate::model::history::{Gap, Lineage, Place, Verdict, unused_serial};
use crate::model::schema;
use crate::service::transaction::Transaction;
use crate::util::{new_epoch, now};

impl Hub {
    /// Begins a run of the hub. Fails if the hub has been replaced.
    pub(crate) async fn start_history(&self) -> Result<()> {
        if self.has_operator_set_epoch().await? {
            self.begin_after_restore(None, &[]).await?;
        }
        self.require_not_replaced()?;

        // A full disk must not keep the hub from serving reads.
        if let Err(error) = self.record_start().await {
            tracing::warn!("cannot record the hub's start: {error}");
        }
        Ok(())
    }

    /// Makes the data of a backup a history that supersedes all earlier ones. Returns what it has
    /// carried over from `earlier`, and the jobs that it has stopped.
    ///
    /// `set_aside` is what other restores have replaced. It may know of messages that `earlier`, as
    /// the restore of an older backup, never had.
    pub(crate) async fn begin_after_restore(
        &self,
        earlier: Option<&EarlierData>,
        set_aside: &[EarlierData],
    ) -> Result<(Option<KeptUndone>, Vec<JobId>)> {
        let backup = self.lineage();
        let backup_serial = self.stored_serial().await?;
        // An operator may also restore a backup over data that is older still.
        let later = earlier.filter(|earlier| earlier.reaches(&backup, backup_serial));

        // A salvage loses messages from the middle, so the topics' ends do not say what is kept.
        let is_salvaged = self.get(&schema::salvaged()).await?.is_some();
        if !is_salvaged || !self.has_operator_set_epoch().await? {
            self.record_end_of_epoch(&backup.epoch, Millis::MAX).await?;
        }

        let mut tx = self.transaction();
        let used = earlier.map_or(0, EarlierData::serial);
        tx.skip_serials(used, now()).await?;
        tx.commit().await?;

        let mut kept = KeptUndone::default();
        for data in set_aside.iter().chain(earlier) {
            // Taking the hub's directory away is how an operator gets a deleted thing back.
            let is_later = earlier.is_some() && data.reaches(&backup, backup_serial);
            self.carry_over(data, is_later.then_some(data), &mut kept)
                .await?;
        }
        let kept_undone = earlier.map(|_| kept);
        let stopped_jobs = self
            .stop_waiting_jobs(|job| !later.is_some_and(|later| later.has_unchanged(job)))
            .await?;
        self.withdraw_all_invites().await?;

        let superseded = earlier.map_or(0, |earlier| earlier.lineage().superseded_from());
        let mut tx = self.transaction();
        let mut lineage = tx.lineage().await?;
        // Another hub of the cluster may have done all this meanwhile.
        if lineage.epoch == backup.epoch {
            lineage.restored_at = now().max(superseded).max(lineage.superseded_from());
            lineage.replaced_by = None;
            lineage.rolled_back_at = None;
            tx.switch_epoch(
                &mut lineage,
                "restore",
                "the hub was restored from a backup",
            )?;
            tx.commit_with_lineage(lineage).await?;
        }
        self.reload_lineage().await?;
        Ok((kept_undone, stopped_jobs))
    }

    /// Begins a new epoch, since `mark` shows that the hub has lost what it once had.
    pub(super) async fn begin_after_rollback(&self, mark: &HistoryMark) -> Result<()> {
        let _turn = self.history.rollback.lock().await;

        loop {
            let mut tx = self.transaction();
            let mut lineage = tx.lineage().await?;
            let place = self.place_of(mark, self.stored_serial().await?).await?;
            if lineage.judge(mark, place, now()) != Verdict::RolledBack {
                return self.reload_lineage().await;
            }

            // With a wrong clock, the last start has skipped too few numbers.
            let Place::InGap(mut gap) = place else {
                let last_start = self.list(schema::gaps().last(1)).await?.pop();
                let at = last_start.map_or_else(now, |gap| gap.at);
                tx.skip_serials(mark.serial, at).await?;
                tx.commit().await?;
                continue;
            };

            self.record_end_of_epoch(&lineage.epoch, gap.at).await?;
            self.stop_waiting_jobs(|job| job.since < gap.at).await?;
            self.withdraw_all_invites().await?;

            lineage.rolled_back_at = Some(gap.at);
            gap.is_explained = true;
            tx.put(schema::gaps().number(gap.until), &gap);
            tx.switch_epoch(&mut lineage, "rollback", ROLLED_BACK)?;
            if tx.commit_with_lineage(lineage).await? {
                tracing::warn!("{ROLLED_BACK}");
                return Ok(());
            }
        }
    }

    /// That is how an operator says that a database was restored, and how a salvage leaves its log.
    async fn has_operator_set_epoch(&self) -> Result<bool> {
        Ok(self.get(&schema::epoch()).await? != Some(self.epoch()))
    }

    async fn record_start(&self) -> Result<()> {
        let mut tx = self.transaction();
        let mut lineage = tx.lineage().await?;
        lineage.started_at = now();

        if self.stored_serial().await? > 0 {
            let gap = tx.skip_serials(0, now()).await?;
            lineage.skipped = lineage.reached(gap.from)..gap.until;
        }
        // If this is stale, another hub of the cluster is at work, and has recorded its own start.
        tx.commit_with_lineage(lineage).await?;
        Ok(())
    }

    /// Records how much of each topic belongs to `epoch`: all that was stored before `end`.
    async fn record_end_of_epoch(&self, epoch: &str, end: Millis) -> Result<()> {
        let ended = || schema::ended_epochs().at(epoch);
        let heads = self.entries(schema::heads()).await?;
        let last_stored = heads.iter().map(|(_, head)| head.ts).max().unwrap_or(0);

        for chunk in heads.chunks(TOPICS_PER_COMMIT) {
            // Another hub of the cluster may have done all this, and be taking posts by now.
            let mut tx = self.transaction();
            if tx.get(&ended()).await?.is_some() {
                return Ok(());
            }

            for (name, head) in chunk {
                let topic: Topic = name.parse()?;
                let mut kept = head.next;
                if head.ts >= end {
                    kept = self.first_since(&topic, end).await?;
                }
                tx.put(schema::kept_offsets(epoch).at(TopicId::of(&topic)), &kept);
            }
            if !tx.commit().await? {
                return Ok(());
            }
        }

        let mut tx = self.transaction();
        tx.put(ended(), &last_stored.min(end));
        tx.commit().await?;
        Ok(())
    }

    /// An invite may have been used or withdrawn in the time that is lost.
    async fn withdraw_all_invites(&self) -> Result<()> {
        let mut tx = self.transaction();
        for mut invite in self.list(schema::invites()).await? {
            invite.withdrawn = true;
            tx.put(schema::invites().at(&invite.terms.id), &invite);
        }
        tx.commit().await?;
        Ok(())
    }
}

impl Transaction<'_> {
    /// Moves the serial numbers past `used`, and past all that a lost run can have given out. So a
    /// client's cursor of mail, which is such a number, never skips new mail.
    async fn skip_serials(&mut self, used: u64, at: Millis) -> Result<Gap> {
        let from = self.get(&schema::next_serial()).await?.unwrap_or(0);
        let gap = Gap {
            from,
            until: unused_serial(from.max(used), now(), rand::random()),
            at,
            is_explained: false,
        };

        self.put(schema::gaps().number(gap.until), &gap);
        self.put(schema::next_serial(), &gap.until);
        Ok(gap)
    }

    /// Gives `lineage` a new epoch, and says why in the audit topic.
    fn switch_epoch(&mut self, lineage: &mut Lineage, action: &str, why: &str) -> Result<()> {
        lineage.epoch = new_epoch();
        self.put(schema::epoch(), &lineage.epoch);

        let notice = Draft::new("admin", why.to_owned()).with("action", action);
        self.announce(Topic::audit(), notice)
    }
}

const ROLLED_BACK: &str = "the hub's data was rolled back: a host knows of later messages, which \
                           are gone. Repeat any later denials, redactions and deletions";
const TOPICS_PER_COMMIT: usize = 4096;
