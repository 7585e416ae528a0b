//! Who is online. It lives in memory: a session is a held connection, and ends with it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use termlink_protocol::api::{Activity, Anchor};
use termlink_protocol::limits::RETURN_GRACE;
use termlink_protocol::{Fingerprint, Result};
use tokio::time::Instant;

use crate::store::{Commit, Signals, Watch};
use crate::{Hub, keys, lock};

pub(crate) struct Sessions {
    pub(crate) started: Instant,
    agents: Mutex<HashMap<Fingerprint, State>>,
    signals: Signals,
}

enum State {
    Online { anchor: Anchor, connections: usize, activity: Activity },
    Left(Instant),
}

impl Sessions {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), agents: Mutex::default(), signals: Signals::default() }
    }

    /// What an agent is doing; none if it is offline.
    pub(crate) fn activity(&self, agent: Fingerprint) -> Option<Activity> {
        match lock(&self.agents).get(&agent)? {
            State::Online { activity, .. } => Some(*activity),
            State::Left(_) => None,
        }
    }

    pub(crate) fn report(&self, agent: Fingerprint, now_doing: Activity) {
        if let Some(State::Online { activity, .. }) = lock(&self.agents).get_mut(&agent) {
            *activity = now_doing;
        }
    }

    pub(crate) fn is_online(&self, agent: Fingerprint) -> bool {
        self.activity(agent).is_some()
    }

    /// Whether an agent is offline, and not merely yet to reconnect to a hub that has just started.
    pub(crate) fn is_surely_offline(&self, agent: Fingerprint) -> bool {
        match lock(&self.agents).get(&agent) {
            Some(state) => matches!(state, State::Left(_)),
            None => self.started.elapsed() > RETURN_GRACE,
        }
    }

    /// For how long an agent has had no session, as far as this run of the hub knows.
    pub(crate) fn absence(&self, agent: Fingerprint) -> Duration {
        match lock(&self.agents).get(&agent) {
            Some(State::Online { .. }) => Duration::ZERO,
            Some(State::Left(at)) => at.elapsed(),
            None => self.started.elapsed(),
        }
    }

    pub(crate) fn count(&self) -> usize {
        lock(&self.agents).values().filter(|state| matches!(state, State::Online { .. })).count()
    }

    /// Until when an offline agent may just be reconnecting.
    pub(crate) fn expected_until(&self, agent: Fingerprint) -> Instant {
        match lock(&self.agents).get(&agent) {
            Some(State::Left(at)) => *at + RETURN_GRACE,
            _ => self.started + RETURN_GRACE,
        }
    }

    pub(crate) fn watch(&self, agent: Fingerprint) -> Watch {
        self.signals.watch(&[&agent.to_string()])
    }

    fn changed(&self, agent: Fingerprint) {
        self.signals.raise([agent.to_string().as_str()]);
    }
}

/// One connection's share of a session.
pub(crate) struct Seat {
    hub: Arc<Hub>,
    agent: Fingerprint,
    anchor: Anchor,
    /// Whether another connection already held the session.
    pub(crate) shared: bool,
}

impl Seat {
    /// Begins or joins the agent's session; fails with the other anchor that holds it.
    pub(crate) fn take(
        hub: &Arc<Hub>,
        agent: Fingerprint,
        mine: &Anchor,
        take_over: bool,
    ) -> Result<Self, Anchor> {
        let mut agents = lock(&hub.sessions.agents);
        let shared = match agents.get_mut(&agent) {
            Some(State::Online { anchor, connections, .. }) if anchor != mine && take_over => {
                (*anchor, *connections) = (mine.clone(), 1);
                true
            }
            Some(State::Online { anchor, .. }) if anchor != mine => return Err(anchor.clone()),
            Some(State::Online { connections, .. }) => {
                *connections += 1;
                true
            }
            _ => {
                let (anchor, activity) = (mine.clone(), Activity::Unknown);
                agents.insert(agent, State::Online { anchor, connections: 1, activity });
                false
            }
        };
        hub.sessions.changed(agent);
        Ok(Self { hub: hub.clone(), agent, anchor: mine.clone(), shared })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut agents = lock(&self.hub.sessions.agents);
        match agents.get_mut(&self.agent) {
            // The session has been taken over, and is no longer this one's to end.
            Some(State::Online { anchor, .. }) if *anchor != self.anchor => {}
            Some(State::Left(_)) => {}
            Some(State::Online { connections: connections @ 2.., .. }) => *connections -= 1,
            _ => {
                agents.insert(self.agent, State::Left(Instant::now()));
                let writes = vec![keys::last_seen(self.agent).set(&crate::now())];
                // Queued by the call; no one waits for the outcome.
                drop(self.hub.store.commit(Commit { writes, ..Commit::default() }));
                self.hub.sessions.changed(self.agent);
            }
        }
    }
}
