//! A job's deadlines and limits, and how its brief states them.

use std::time::Duration;

use termlink_protocol::api::StepJob;
use termlink_protocol::job::{OnLimit, Usd, meta};
use termlink_protocol::{Draft, Metadata, Result};

use crate::millis;

/// How a job is to be started.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JobTerms {
    /// How long the job's owner may be offline before it loses the job.
    ///
    /// By default that is a day for an owner whose link is silent. It is five minutes if the
    /// owner's session has ended, or if the job may be offered again.
    pub lease: Option<Duration>,
    /// How long the job waits to be accepted before it fails. By default that is ten minutes, or a
    /// day if its target may be offline.
    pub accept_within: Option<Duration>,
    /// Whether the job is offered again, instead of failing, when its owner is gone.
    pub reoffer: bool,
    /// Whether a job for a tag is offered to other people's agents too.
    pub everyone: bool,
    /// The cost past which the job is ended.
    pub max_cost: Option<Usd>,
    /// What the job does when its agent reaches a usage limit.
    pub on_limit: OnLimit,
    /// Which of the hub's refusals to waive.
    pub waive: StepJob,
}

impl JobTerms {
    /// The terms in a brief's metadata.
    pub fn signed_in(brief: &Metadata) -> Result<Self> {
        let duration = |key| Some(Duration::from_millis(brief.get(key)?.parse().ok()?));
        let is_set = |key| brief.get(key).is_some_and(|value| value == "true");

        Ok(Self {
            lease: duration(meta::LEASE).filter(|_| !brief.contains_key(meta::LEASE_ONCE_ENDED)),
            accept_within: duration(meta::ACCEPT_WITHIN).filter(|&wait| wait != SHORT_OFFER),
            reoffer: is_set(meta::REOFFER),
            everyone: is_set(meta::EVERYONE),
            max_cost: brief
                .get(meta::MAX_COST)
                .map(|text| text.parse())
                .transpose()?,
            on_limit: OnLimit::of(brief)?,
            waive: StepJob::default(),
        })
    }

    /// How long an owner whose link is silent keeps the job.
    pub fn silent_lease(&self) -> Duration {
        self.lease
            .unwrap_or(if self.reoffer { SHORT_LEASE } else { DAY })
    }

    /// Adds the terms to a brief.
    pub(super) fn sign(&self, brief: Draft) -> Draft {
        let usual_offer = if self.waive.allow_offline {
            DAY
        } else {
            SHORT_OFFER
        };
        let mut brief = brief
            .with(meta::REOFFER, self.reoffer)
            .with(meta::EVERYONE, self.everyone)
            .with(meta::LEASE, millis(self.silent_lease()))
            .with(
                meta::ACCEPT_WITHIN,
                millis(self.accept_within.unwrap_or(usual_offer)),
            )
            .with(meta::ON_LIMIT, self.on_limit);

        if self.lease.is_none() {
            brief = brief.with(meta::LEASE_ONCE_ENDED, millis(SHORT_LEASE));
        }
        if let Some(cost) = self.max_cost {
            brief = brief.with(meta::MAX_COST, f64::from(cost));
        }
        brief
    }
}

const SHORT_LEASE: Duration = Duration::from_secs(300);

const SHORT_OFFER: Duration = Duration::from_secs(600);

const DAY: Duration = Duration::from_secs(86_400);
