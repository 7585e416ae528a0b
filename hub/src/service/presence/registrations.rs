//! Who is online. A session is held by one or more connections, on any hub of a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use termlink_protocol::api::SessionDetails;
use termlink_protocol::api::{Activity, Anchor, Register};
use termlink_protocol::limits::RETURN_GRACE;
use termlink_protocol::{Code, Fingerprint, Millis, Name, Result};
use tokio::time::{Instant, timeout_at};

use crate::Hub;
use crate::model::schema;
use crate::model::session::{RegistrationId, Session};
use crate::service::limits::memory::Account;
use crate::store::Watch;
use crate::util::now;

impl Hub {
    /// Waits for as long as an offline agent may just be reconnecting. Returns whether it is online.
    pub(crate) async fn await_return(&self, agent: Fingerprint, memory: &Account) -> Result<bool> {
        let mut watch = self.watch_session(agent);
        let deadline = Instant::now() + RETURN_GRACE.saturating_sub(self.absence(agent).await?);

        while !self.is_online(agent).await? {
            if timeout_at(deadline, memory.wait_for(&mut watch))
                .await
                .is_err()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What an agent is doing, or `None` if it is offline.
    pub(crate) async fn activity(&self, agent: Fingerprint) -> Result<Option<Activity>> {
        let session = self.session(agent).await?;
        Ok(session
            .filter(Session::is_online)
            .map(|session| session.activity))
    }

    /// Records what an agent is doing, if it is online.
    pub(crate) async fn set_activity(
        &self,
        agent: Fingerprint,
        activity: Activity,
        details: Option<&SessionDetails>,
    ) -> Result<()> {
        self.transact(async |tx| {
            let key = schema::sessions().at(agent);
            let Some(mut session) = tx.get(&key).await? else {
                return Ok(());
            };
            let details = details.unwrap_or(&session.details).clone();
            if !session.is_online() || (session.activity == activity && session.details == details)
            {
                return Ok(());
            }
            session.details = details;

            session.activity = activity;
            tx.put(key, &session);
            Ok(())
        })
        .await
    }

    /// What an agent's present connections say about how mail reaches it.
    pub(crate) async fn reach(&self, agent: Fingerprint) -> Result<BTreeSet<Name>> {
        let session = self.session(agent).await?;
        Ok(session
            .map(|session| session.present_reach())
            .unwrap_or_default())
    }

    pub(crate) async fn is_online(&self, agent: Fingerprint) -> Result<bool> {
        Ok(self.activity(agent).await?.is_some())
    }

    pub(crate) async fn online_agents(&self) -> Result<BTreeSet<Fingerprint>> {
        let mut online = BTreeSet::new();
        for (agent, session) in self.entries(schema::sessions()).await? {
            if session.is_online() {
                online.insert(agent.parse()?);
            }
        }
        Ok(online)
    }

    /// For how long an agent has been offline while it could have connected to this hub.
    pub(crate) async fn absence(&self, agent: Fingerprint) -> Result<Duration> {
        let offline_for = match self.session(agent).await? {
            Some(session) if session.is_online() => 0,
            Some(session) => now().saturating_sub(session.left),
            None => Millis::MAX,
        };
        Ok(Duration::from_millis(offline_for).min(self.node.term_age()))
    }

    /// Whether an agent is offline because its session has ended, and not because its link is silent.
    pub(crate) async fn has_ended(&self, agent: Fingerprint) -> Result<bool> {
        let session = self.session(agent).await?;
        Ok(session.is_some_and(|session| !session.is_online() && session.was_closed))
    }

    /// Whether an agent is offline, and not merely yet to reconnect to a hub that has just started.
    pub(crate) async fn is_surely_offline(&self, agent: Fingerprint) -> Result<bool> {
        match self.session(agent).await? {
            Some(session) => Ok(!session.is_online()),
            None => Ok(self.node.term_age() > RETURN_GRACE),
        }
    }

    pub(crate) fn watch_session(&self, agent: Fingerprint) -> Watch {
        self.store.watch(&[schema::sessions().at(agent).as_str()])
    }

    /// Takes one connection out of an agent's session.
    pub(crate) async fn end_registration(
        &self,
        agent: Fingerprint,
        id: RegistrationId,
        was_closed: bool,
    ) -> Result<()> {
        let left = self
            .transact(async |tx| {
                let key = schema::sessions().at(agent);
                let Some(mut session) = tx.get(&key).await? else {
                    return Ok(None);
                };
                // Another process may have taken the session over.
                if !session.registrations.remove(&id) {
                    return Ok(None);
                }

                session.left = now();
                session.was_closed = was_closed;
                tx.put(key, &session);
                Ok(Some(session.left))
            })
            .await?;
        let Some(left) = left else {
            return Ok(());
        };

        // A session is a live key, which may not share a commit with a durable one.
        let mut tx = self.transaction();
        tx.put(schema::last_seen(agent), &left);
        tx.commit().await?;
        Ok(())
    }

    pub(crate) async fn session(&self, agent: Fingerprint) -> Result<Option<Session>> {
        self.get(&schema::sessions().at(agent)).await
    }
}

/// One connection's share of a session. Dropping it ends that share.
pub(crate) struct Registration {
    hub: Arc<Hub>,
    agent: Fingerprint,
    id: RegistrationId,
    /// Whether the agent was online already.
    pub(crate) was_online: bool,
    pub(super) has_fallen_silent: bool,
}

/// What came of an attempt to register.
pub(crate) enum Attempt {
    Registered(Registration),
    /// The session belongs to this other process.
    HeldBy(Anchor),
}

impl Registration {
    /// Begins the agent's session, joins it, or takes it over if the request says so.
    pub(crate) async fn attempt(
        hub: &Arc<Hub>,
        agent: Fingerprint,
        request: &Register,
        reach: &[Name],
    ) -> Result<Attempt> {
        let registration = Self {
            hub: hub.clone(),
            agent,
            id: (hub.node.term_id(), rand::random()),
            was_online: false,
            has_fallen_silent: false,
        };

        // A queued commit is stored even if the connection ends meanwhile. A task of its own keeps
        // the registration until then, so that dropping it finds what it has to clear up.
        tokio::spawn(registration.store(request.clone(), reach.to_vec()))
            .await
            .map_err(|error| Code::Other.error(error.to_string()))?
    }

    async fn store(mut self, request: Register, reach: Vec<Name>) -> Result<Attempt> {
        loop {
            let key = schema::sessions().at(self.agent);
            let mut tx = self.hub.transaction();
            let current = tx.get(&key).await?.filter(Session::is_online);
            self.was_online = current.is_some();

            let mut session = match current {
                Some(current) if current.anchor == request.anchor => current,
                Some(current) if request.take_over => {
                    Session::new(request.anchor.clone(), current.activity)
                }
                Some(current) => return Ok(Attempt::HeldBy(current.anchor)),
                None => Session::new(request.anchor.clone(), Activity::default()),
            };
            session.register(self.id, &reach);

            tx.put(key, &session);
            if tx.commit().await? {
                return Ok(Attempt::Registered(self));
            }
        }
    }

    /// Ends the registration, and unlike a drop returns only when that is stored.
    pub(crate) async fn end(self) -> Result<()> {
        self.hub.end_registration(self.agent, self.id, true).await
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };

        let hub = self.hub.clone();
        let agent = self.agent;
        let id = self.id;
        let was_closed = !self.has_fallen_silent;
        let unregister = async move {
            if let Err(error) = hub.end_registration(agent, id, was_closed).await {
                // All the registrations of a term end with it, so this one is not left behind.
                hub.node.end_term_on_outage(&error);
            }
        };
        self.hub.node.unregistering.spawn_on(unregister, &runtime);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::mail::tests::lab::Lab;

    #[tokio::test]
    async fn an_agent_that_is_cut_off_while_it_registers_does_not_stay_online() {
        let lab = Lab::new().await;
        let agent = lab.bob.identity.fingerprint();
        let anchor = Anchor {
            pid: 1,
            started: "now".to_owned(),
        };
        let request = Register::new(anchor, "/");

        let delayed = lab.delay_next_commit();
        let commit = tokio::select! {
            _ = Registration::attempt(&lab.hub, agent, &request, &[]) => panic!("it did not wait"),
            commit = delayed => commit.unwrap(),
        };

        // Any clearing up that has begun is over before the commit is stored.
        lab.hub.node.unregistering.close();
        lab.hub.node.unregistering.wait().await;
        commit.await;

        let mut watch = lab.hub.watch_session(agent);
        let offline = async {
            while lab.hub.is_online(agent).await.unwrap() {
                watch.changed().await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(30), offline).await;
        assert!(outcome.is_ok(), "the agent stays online");
    }
}
