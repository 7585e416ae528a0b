//! This hub among those that share its store: it shows that it lives, and clears up after the dead.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use crate::model::heartbeat::Heartbeat;
use termlink_protocol::{Code, Error, Result};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use crate::model::schema;
use crate::{Hub, lock};

const BEAT: Duration = Duration::from_secs(2);
/// A hub is dead once another has beaten so often without it. No clocks are compared.
const MISSED_BEATS: u32 = 4;

pub(crate) struct Node {
    pub(crate) started: Instant,
    term: watch::Sender<Term>,
    /// Each other hub's last pulse, and how many beats it has been the same.
    others: Mutex<HashMap<String, (Heartbeat, u32)>>,
    /// Seats that are being given up.
    pub(crate) leaving: TaskTracker,
}

/// A stretch of time in which the hub has been in touch with its store. All its connections end with it.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub(crate) id: u64,
    pub(crate) since: Instant,
    /// Whether the store lists it. Until then the hub takes no connection.
    announced: bool,
}

impl Term {
    fn new() -> Self {
        Self {
            id: rand::random(),
            since: Instant::now(),
            announced: false,
        }
    }
}

impl Node {
    pub(crate) fn new() -> Self {
        Self {
            started: Instant::now(),
            term: watch::Sender::new(Term::new()),
            others: Mutex::default(),
            leaving: TaskTracker::new(),
        }
    }

    pub(crate) fn term(&self) -> Term {
        *self.term.borrow()
    }

    /// Ends the term, if `error` says that the store is out of reach.
    pub(crate) fn fail(&self, error: &Error) {
        if error.code == Code::HubUnreachable {
            self.term.send_replace(Term::new());
        }
    }

    /// Returns when the present term is over.
    pub(crate) fn interruption(&self) -> impl Future<Output = Error> + use<> {
        let (mut terms, id) = (self.term.subscribe(), self.term().id);
        async move {
            let _ = terms.wait_for(|term| term.id != id).await;
            Code::HubUnreachable.error("the hub was out of touch with its database")
        }
    }
}

impl Hub {
    /// Never returns.
    pub(crate) async fn keep_beating(&self) {
        // The start and the end of an outage raise every signal, and nothing else raises this one.
        let mut outage = self.store.watch(&[schema::credentials().as_str()]);
        loop {
            tokio::select! { () = sleep(BEAT) => {}, () = outage.changed() => {} }
            if let Err(error) = self.beat().await {
                tracing::debug!("no heartbeat: {error}");
                self.node.fail(&error);
            }
        }
    }

    pub(crate) async fn beat(&self) -> Result<()> {
        let (mut change, term) = (self.transaction(), self.node.term());
        let before = change.get(&schema::nodes().at(term.id)).await?;
        if before.is_none() && term.announced {
            tracing::warn!("the other hubs took this one for dead; its clients will connect again");
            self.node.term.send_replace(Term::new());
            return Ok(());
        }
        let pulse = Heartbeat {
            count: before.map_or(0, |pulse| pulse.count + 1),
            endpoints: self.options.advertised.clone(),
        };
        change.put(schema::nodes().at(term.id), &pulse);
        change.commit().await?;
        self.node.term.send_if_modified(|now| {
            let first = now.id == term.id && !now.announced;
            if first {
                (now.since, now.announced) = (Instant::now(), true);
            }
            first
        });
        if self.bury_the_silent(term).await? || !term.announced {
            self.free_orphaned_seats().await?;
        }
        Ok(())
    }

    /// Fails while the hub could not serve a client.
    pub(crate) async fn ready(&self) -> Result<()> {
        if self.node.term().announced {
            return Ok(());
        }
        // The store knows the cause.
        self.store.get(schema::epoch().as_str()).await?;
        Err(Code::HubUnreachable.error("the hub is just reconnecting to its database"))
    }

    pub(crate) async fn leave(&self) -> Result<()> {
        self.node.leaving.close();
        self.node.leaving.wait().await;
        let mut change = self.transaction();
        change.delete(schema::nodes().at(self.node.term().id));
        change.commit().await.map(drop)
    }

    /// Says whether a hub has gone since the last beat.
    async fn bury_the_silent(&self, term: Term) -> Result<bool> {
        let (mut earlier, mut present) = (lock(&self.node.others).clone(), HashMap::new());
        for (id, pulse) in self.entries(schema::nodes()).await? {
            let missed = earlier
                .remove(&id)
                .filter(|(last, _)| *last == pulse)
                .map_or(0, |(_, missed)| missed + 1);
            let mut change = self.transaction();
            if missed >= MISSED_BEATS
                && id != term.id.to_string()
                && change.get(&schema::nodes().at(&id)).await?.as_ref() == Some(&pulse)
            {
                change.delete(schema::nodes().at(&id));
                change.commit().await?;
                earlier.insert(id.clone(), (pulse.clone(), missed));
            }
            present.insert(id, (pulse, missed));
        }
        *lock(&self.node.others) = present;
        Ok(!earlier.is_empty())
    }

    async fn free_orphaned_seats(&self) -> Result<()> {
        // Sessions first: a hub is listed before it gives out a seat.
        let sessions = self.entries(schema::sessions()).await?;
        let living: BTreeSet<_> = self
            .entries(schema::nodes())
            .await?
            .into_iter()
            .flat_map(|(id, _)| id.parse::<u64>())
            .collect();
        for (agent, session) in sessions {
            for seat in session
                .seats
                .into_iter()
                .filter(|(node, _)| !living.contains(node))
            {
                self.vacate(agent.parse()?, seat).await?;
            }
        }
        Ok(())
    }
}
