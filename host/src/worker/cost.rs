//! Telling the hub what a job has used, and keeping the job within its limit on cost.

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use termlink_client::api::PutJobUsage;
use termlink_client::job::{Job, Usage, Usd};
use termlink_client::{Millis, is_transient};
use tokio::time::{sleep, timeout};

use super::ledger::Ledger;
use super::policy::Permit;
use super::progress::Progress;
use super::{RETRY_DELAY, Worker};

impl Worker {
    /// Refuses a job with a limit on its cost, unless the program says what it costs.
    pub(super) fn require_known_cost(&self, permit: &Permit) -> Result<(), String> {
        match permit.terms.max_cost {
            Some(limit) if self.budget_arguments(limit).is_none() => Err(format!(
                "{} cannot know what its program costs, and so cannot keep the limit of {limit}",
                self.client.identity().address
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn budget_arguments(&self, budget: Usd) -> Option<Vec<String>> {
        self.program.harness?.adapter().budget_arguments(budget)
    }

    /// Records and sends what a run uses as it goes, so that a crash loses none of it.
    pub(super) async fn keep_counting(
        &self,
        job: &Job,
        progress: &Progress,
        ledger: &Mutex<&mut Ledger>,
        before: (Usage, Usage),
    ) -> Infallible {
        let mut changes = progress.spent.subscribe();
        loop {
            let _ = changes.changed().await;
            let usage = {
                let mut ledger = ledger.lock().unwrap_or_else(PoisonError::into_inner);
                ledger.count(*changes.borrow(), before);
                let _ = ledger.save();
                ledger.usage()
            };
            // The end of the turn sends it again.
            let _ = timeout(RETRY_DELAY, self.send_usage(job, usage, None)).await;
            sleep(RETRY_DELAY).await;
        }
    }

    /// Tells the hub what this worker has used, as soon as the hub is there.
    pub(super) async fn send_usage(&self, job: &Job, usage: Usage, paused_until: Option<Millis>) {
        let sending = async {
            let request = || PutJobUsage {
                job: job.id,
                usage,
                paused_until,
            };
            while self
                .client
                .call(request())
                .await
                .is_err_and(|error| is_transient(&error))
            {
                sleep(RETRY_DELAY).await;
            }
        };
        let mut sending = std::pin::pin!(sending);
        if self
            .stopping
            .run_until_cancelled(&mut sending)
            .await
            .is_none()
        {
            let _ = timeout(RETRY_DELAY, sending).await;
        }
    }
}

/// What the job may still cost, if it has a limit. The error is the reason why it must end.
pub(super) fn budget(permit: &Permit, ledger: &Ledger) -> Result<Option<Usd>, String> {
    let spent = ledger.usage_of_all_owners().cost_usd.unwrap_or_default();
    let left = permit.terms.max_cost.map(|limit| {
        limit
            .left_after(spent)
            .ok_or_else(|| format!("the job has cost {spent}, and its limit is {limit}"))
    });
    left.transpose()
}

/// Returns, with the reason, once a run has used up `budget` or shows that it has no known cost.
pub(super) async fn overspent(
    progress: &Progress,
    budget: Option<Usd>,
    session_before: Usage,
) -> &'static str {
    let Some(budget) = budget else {
        return pending().await;
    };

    let mut reason = None;
    let mut changes = progress.spent.subscribe();
    let _ = changes
        .wait_for(|spent| {
            let used = spent.beyond(session_before);
            reason = match used.cost_usd {
                Some(cost) => (cost >= budget).then_some("the job reached its limit on cost"),
                None => (used.output_tokens > Some(0)).then_some(NO_PRICE),
            };
            reason.is_some()
        })
        .await;

    sleep(LAST_EVENTS).await;
    reason.unwrap_or_default()
}

const NO_PRICE: &str =
    "its harness knows no price for its model, so the limit on cost cannot be kept";

/// If the request that has passed the limit was the last, the harness gets this long to say so.
const LAST_EVENTS: Duration = Duration::from_millis(200);
