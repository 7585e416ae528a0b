//! Giving hosts marks of how far the history has come, and learning from those that they present.

use termlink_protocol::api::{HistoryMark, HistoryStatus};
use termlink_protocol::{Code, Error, Millis, Result};

use crate::Hub;
use crate::model::history::{Place, Verdict};
use crate::model::schema;
use crate::util::now;

impl Hub {
    /// Where the history stands now.
    pub(crate) async fn history_mark(&self) -> Result<HistoryMark> {
        Ok(self.mark_at(self.stored_serial().await?, 0))
    }

    /// Acts on what a host's marks show: that the hub's data was rolled back, or that another hub has
    /// replaced this one. It fails in the second case, and for a host of another copy of the hub.
    pub async fn check_marks(&self, marks: &[HistoryMark]) -> Result<HistoryStatus> {
        let ((), mut serial) = tokio::try_join!(self.reload_lineage(), self.stored_serial())?;

        let mut has_kept_all = !marks.is_empty();
        let mut latest_start = 0;
        for mark in marks {
            // No member may stop the hub, or begin an epoch, on its own word.
            if !mark.is_made_by(&self.secret) {
                has_kept_all = false;
                continue;
            }

            let place = self.place_of(mark, serial).await?;
            let lineage = self.lineage();
            let verdict = if lineage.is_outrun_by(mark, serial) {
                Verdict::Replaced
            } else {
                lineage.judge(mark, place, now())
            };
            match verdict {
                Verdict::Kept if mark.restored_at == lineage.restored_at => {
                    latest_start = latest_start.max(mark.started_at);
                }
                Verdict::Kept | Verdict::Lost => {}
                Verdict::OtherCopy => return Err(of_other_copy()),
                Verdict::Replaced => self.stop_as_replaced(mark).await,
                Verdict::RolledBack => {
                    // Boxed, so that a usual handshake does not carry this large future.
                    Box::pin(self.begin_after_rollback(mark)).await?;
                    serial = self.stored_serial().await?;
                }
            }
            has_kept_all &= verdict == Verdict::Kept && !self.was_salvaged_since(mark).await?;
        }

        self.require_not_replaced()?;
        Ok(HistoryStatus {
            mark: self.mark_at(serial, latest_start),
            has_kept_all,
            rolled_back_at: self.lineage().rolled_back_at,
        })
    }

    /// Where `mark` lies in this history, which stands at `serial`.
    pub(super) async fn place_of(&self, mark: &HistoryMark, serial: u64) -> Result<Place> {
        if mark.serial > serial {
            return Ok(Place::PastEnd);
        }
        if mark.serial == serial {
            return Ok(Place::Stored);
        }

        let later_gaps = schema::gaps().numbered(mark.serial + 1..u64::MAX);
        Ok(match self.list(later_gaps.first(1)).await?.pop() {
            Some(gap) if gap.from < mark.serial => Place::InGap(gap),
            _ => Place::Stored,
        })
    }

    pub(super) async fn stored_serial(&self) -> Result<u64> {
        Ok(self.get(&schema::next_serial()).await?.unwrap_or(0))
    }

    /// `other_start` is that of a run whose data this hub holds. If it is later than the hub's own, it
    /// is a copy's, and the mark tells that copy that this hub is still there.
    fn mark_at(&self, serial: u64, other_start: Millis) -> HistoryMark {
        let lineage = self.history.lineage.borrow();
        let started_at = lineage.started_at.max(other_start);
        HistoryMark::new(
            &self.secret,
            lineage.restored_at,
            started_at,
            lineage.reached(serial),
        )
    }

    /// A salvage loses messages from the middle, which no serial number shows.
    async fn was_salvaged_since(&self, mark: &HistoryMark) -> Result<bool> {
        let was_restored_since = mark.restored_at < self.lineage().restored_at;
        Ok(was_restored_since && self.get(&schema::salvaged()).await?.is_some())
    }

    /// Ends all connections, and refuses new ones until a restore.
    async fn stop_as_replaced(&self, mark: &HistoryMark) {
        // This comes first, so that even a hub with a full disk stops.
        self.history
            .lineage
            .send_modify(|lineage| lineage.replaced_by = Some(*mark));
        if let Err(replaced) = self.require_not_replaced() {
            tracing::error!("{replaced}. {}", replaced.hint);
        }

        if let Err(error) = self.record_replacement(mark).await {
            tracing::error!("the hub will forget at its next start that it was replaced: {error}");
        }
    }

    async fn record_replacement(&self, mark: &HistoryMark) -> Result<()> {
        loop {
            let mut tx = self.transaction();
            let mut lineage = tx.lineage().await?;
            lineage.replaced_by = Some(*mark);
            if tx.commit_with_lineage(lineage).await? {
                return Ok(());
            }
        }
    }
}

fn of_other_copy() -> Error {
    Code::WrongHub
        .error(
            "this host has used another copy of the hub, and this one lacks what that has stored",
        )
        .hint(
            "Use that copy's address. If this one is to go on instead, back it up and restore it. \
             A home that was made to test a backup can be deleted.",
        )
}
