//! Who is online. A session is one or more held connections, on any hub of a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::model::session::{Place, Session};
use termlink_protocol::api::{Activity, Anchor};
use termlink_protocol::limits::RETURN_GRACE;
use termlink_protocol::{Fingerprint, Millis, Name, Result};
use tokio::time::{Instant, timeout_at};

use crate::model::schema;
use crate::store::Watch;
use crate::{Hub, now};

impl Hub {
    /// What an agent is doing; none if it is offline.
    pub(crate) async fn activity(&self, agent: Fingerprint) -> Result<Option<Activity>> {
        let session = self.get(&schema::sessions().at(agent)).await?;
        Ok(session
            .filter(|session| !session.seats.is_empty())
            .map(|session| session.activity))
    }

    /// What an agent's present connections say about how mail reaches it.
    pub(crate) async fn reach(&self, agent: Fingerprint) -> Result<BTreeSet<Name>> {
        let Some(session) = self.get(&schema::sessions().at(agent)).await? else {
            return Ok(BTreeSet::new());
        };
        let present = session
            .reach
            .into_iter()
            .filter(|(seat, _)| session.seats.contains(seat));
        Ok(present.map(|(_, capability)| capability).collect())
    }

    pub(crate) async fn is_online(&self, agent: Fingerprint) -> Result<bool> {
        Ok(self.activity(agent).await?.is_some())
    }

    pub(crate) async fn online(&self) -> Result<BTreeSet<Fingerprint>> {
        let sessions = self.entries(schema::sessions()).await?.into_iter();
        sessions
            .filter(|(_, session)| !session.seats.is_empty())
            .map(|(agent, _)| agent.parse())
            .collect()
    }

    pub(crate) async fn report(&self, agent: Fingerprint, activity: Activity) -> Result<()> {
        loop {
            let mut change = self.transaction();
            let session = change.get(&schema::sessions().at(agent)).await?;
            let Some(session) =
                session.filter(|it| it.activity != activity && !it.seats.is_empty())
            else {
                return Ok(());
            };
            change.put(
                schema::sessions().at(agent),
                &Session {
                    activity,
                    ..session
                },
            );
            if change.commit().await? {
                return Ok(());
            }
        }
    }

    /// For how long an agent has had no session, while it could have connected to this hub.
    pub(crate) async fn absence(&self, agent: Fingerprint) -> Result<Duration> {
        let gone = match self.get(&schema::sessions().at(agent)).await? {
            Some(session) if session.seats.is_empty() => now().saturating_sub(session.left),
            Some(_) => 0,
            None => Millis::MAX,
        };
        Ok(Duration::from_millis(gone).min(self.node.term().since.elapsed()))
    }

    /// Whether an agent is offline, and not merely yet to reconnect to a hub that has just started.
    pub(crate) async fn is_surely_offline(&self, agent: Fingerprint) -> Result<bool> {
        let session = self.get(&schema::sessions().at(agent)).await?;
        Ok(session.map_or_else(
            || self.node.term().since.elapsed() > RETURN_GRACE,
            |it| it.seats.is_empty(),
        ))
    }

    /// Waits for as long as an offline agent may just be reconnecting, and says whether it is online.
    pub(crate) async fn await_return(&self, agent: Fingerprint) -> Result<bool> {
        let mut watch = self.watch_session(agent);
        let deadline = Instant::now() + RETURN_GRACE.saturating_sub(self.absence(agent).await?);
        while !self.is_online(agent).await? {
            if timeout_at(deadline, watch.changed()).await.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn watch_session(&self, agent: Fingerprint) -> Watch {
        self.store.watch(&[schema::sessions().at(agent).as_str()])
    }

    pub(crate) async fn vacate(&self, agent: Fingerprint, seat: Place) -> Result<()> {
        loop {
            let mut change = self.transaction();
            let Some(mut session) = change.get(&schema::sessions().at(agent)).await? else {
                return Ok(());
            };
            // The session may have been taken over, and is then no longer this seat's to end.
            if !session.seats.remove(&seat) {
                return Ok(());
            }
            session.left = now();
            change.put(schema::sessions().at(agent), &session);
            if change.commit().await? {
                let mut change = self.transaction();
                change.put(schema::last_seen(agent), &session.left);
                return change.commit().await.map(drop);
            }
        }
    }
}

/// One connection's share of a session, which it gives up when it is dropped.
pub(crate) struct Seat {
    hub: Arc<Hub>,
    agent: Fingerprint,
    place: Place,
    /// Whether another connection already held the session.
    pub(crate) shared: bool,
}

impl Seat {
    /// Begins or joins the agent's session; or else gives the other anchor that holds it.
    pub(crate) async fn take(
        hub: &Arc<Hub>,
        agent: Fingerprint,
        mine: &Anchor,
        take_over: bool,
        own_reach: &[Name],
    ) -> Result<Result<Self, Anchor>> {
        // Made first, so that it is given up even if this is dropped in mid-commit.
        let mut seat = Self {
            hub: hub.clone(),
            agent,
            place: (hub.node.term().id, rand::random()),
            shared: false,
        };
        loop {
            let mut change = hub.transaction();
            let held = change
                .get(&schema::sessions().at(agent))
                .await?
                .filter(|it| !it.seats.is_empty());
            seat.shared = held.is_some();
            let (activity, mut seats, mut reach) = match held {
                Some(held) if held.anchor == *mine => (held.activity, held.seats, held.reach),
                Some(held) if take_over => (held.activity, BTreeSet::new(), Vec::new()),
                Some(held) => return Ok(Err(held.anchor)),
                None => Default::default(),
            };
            seats.insert(seat.place);
            reach.retain(|(place, _)| seats.contains(place));
            reach.extend(
                own_reach
                    .iter()
                    .map(|capability| (seat.place, capability.clone())),
            );
            change.put(
                schema::sessions().at(agent),
                &Session {
                    anchor: mine.clone(),
                    activity,
                    seats,
                    left: 0,
                    reach,
                },
            );
            if change.commit().await? {
                return Ok(Ok(seat));
            }
        }
    }

    pub(crate) async fn give_up(self) -> Result<()> {
        self.hub.vacate(self.agent, self.place).await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (hub, agent, place) = (self.hub.clone(), self.agent, self.place);
        // If this fails, the term ends, and its seats are freed with it.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.hub.node.leaving.spawn_on(
                async move {
                    hub.vacate(agent, place)
                        .await
                        .inspect_err(|error| hub.node.fail(error))
                },
                &runtime,
            );
        }
    }
}
