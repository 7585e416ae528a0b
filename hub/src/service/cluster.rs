//! This hub among those that share its store. Each hub is a node: it writes a heartbeat, and it
//! evicts the nodes whose heartbeat has stopped. A hub on the embedded store is a cluster of one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use termlink_protocol::api::HubStatus;
use termlink_protocol::{Code, Endpoint, Error, Result};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::Hub;
use crate::model::heartbeat::Heartbeat;
use crate::model::schema;
use crate::util::lock;

impl Hub {
    pub(crate) async fn status(&self) -> Result<HubStatus> {
        Ok(HubStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime: self.node.started.elapsed().as_millis() as u64,
            endpoints: Endpoint::without_proxies(&self.addresses().await?),
            online: self.online_agents().await?.len(),
        })
    }

    /// The addresses that the hubs of the cluster advertise, with this hub's first.
    pub(crate) async fn addresses(&self) -> Result<Vec<Endpoint>> {
        let mut addresses = self.options.advertised.clone();
        for heartbeat in self.list(schema::nodes()).await? {
            for address in heartbeat.endpoints {
                if !addresses.contains(&address) {
                    addresses.push(address);
                }
            }
        }
        Ok(addresses)
    }

    /// Fails while the hub could not serve a client.
    pub(crate) async fn require_ready(&self) -> Result<()> {
        self.require_not_replaced()?;
        if self.node.term().announced {
            return Ok(());
        }

        // If the store is still out of reach, its own error names the cause.
        self.store.get(schema::epoch().as_str()).await?;
        Err(Code::HubUnreachable.error("the hub is just reconnecting to its database"))
    }

    /// Fails while the hub could not take a post, always with the code `HubUnreachable`.
    pub(crate) async fn require_writable(&self) -> Result<()> {
        let writable = self
            .require_ready()
            .await
            .and_then(|()| self.store.writable());
        writable.map_err(|mut error| {
            error.code = Code::HubUnreachable;
            error
        })
    }

    /// Writes one heartbeat, and clears up after the nodes that have died.
    pub(crate) async fn beat(&self) -> Result<()> {
        let term = self.node.term();
        let key = schema::nodes().at(term.id);

        let mut tx = self.transaction();
        let previous = tx.get(&key).await?;
        if previous.is_none() && term.announced {
            tracing::warn!("the other hubs took this one for dead; its clients will connect again");
            self.node.begin_new_term();
            return Ok(());
        }

        let heartbeat = Heartbeat {
            count: previous.map_or(0, |previous| previous.count + 1),
            endpoints: self.options.advertised.clone(),
        };
        tx.put(key, &heartbeat);
        tx.commit().await?;
        self.node.mark_announced(term);

        let a_node_has_gone = self.evict_dead_nodes(term).await?;
        if a_node_has_gone || !term.announced {
            self.end_orphaned_registrations().await?;
        }
        Ok(())
    }

    /// Takes this node off the list, once the sessions of its connections have ended.
    pub(crate) async fn leave_cluster(&self) -> Result<()> {
        self.node.unregistering.close();
        self.node.unregistering.wait().await;

        let mut tx = self.transaction();
        tx.delete(schema::nodes().at(self.node.term().id));
        tx.commit().await?;
        Ok(())
    }

    /// Returns whether a node has gone since the last beat, by eviction or by leaving.
    async fn evict_dead_nodes(&self, term: Term) -> Result<bool> {
        let before = lock(&self.node.sightings).clone();
        let mut sightings = HashMap::new();
        let mut evicted = false;

        for (id, heartbeat) in self.entries(schema::nodes()).await? {
            let missed = match before.get(&id) {
                Some(last) if last.heartbeat == heartbeat => last.missed + 1,
                _ => 0,
            };
            if missed >= MISSED_BEATS && id != term.id.to_string() {
                evicted |= self.evict(&id, &heartbeat).await?;
            }
            sightings.insert(id, Sighting { heartbeat, missed });
        }

        let vanished = before.keys().any(|id| !sightings.contains_key(id));
        *lock(&self.node.sightings) = sightings;
        Ok(evicted || vanished)
    }

    /// Takes a node off the list. Returns false if it has beaten since `last`, or is gone already.
    async fn evict(&self, id: &str, last: &Heartbeat) -> Result<bool> {
        let key = schema::nodes().at(id);
        let mut tx = self.transaction();
        if tx.get(&key).await?.as_ref() != Some(last) {
            return Ok(false);
        }

        tx.delete(key);
        tx.commit().await?;
        Ok(true)
    }

    /// Ends the registrations that were made on nodes which are no longer listed.
    async fn end_orphaned_registrations(&self) -> Result<()> {
        // A node is listed before it registers anyone. Reading the sessions first therefore never
        // takes a new node's registration for an orphan.
        let sessions = self.entries(schema::sessions()).await?;
        let nodes = self.entries(schema::nodes()).await?;
        let living: BTreeSet<u64> = nodes.iter().filter_map(|(id, _)| id.parse().ok()).collect();

        for (agent, session) in sessions {
            for registration in session.registrations {
                let (term_id, _) = registration;
                if !living.contains(&term_id) {
                    self.end_registration(agent.parse()?, registration, false)
                        .await?;
                }
            }
        }
        Ok(())
    }
}

/// What this hub remembers about its place in the cluster.
pub(crate) struct Node {
    started: Instant,
    term: watch::Sender<Term>,
    /// What the last beat saw of each listed node, by id.
    sightings: Mutex<HashMap<String, Sighting>>,
    /// The tasks that end the registrations of closed connections.
    pub(super) unregistering: TaskTracker,
}

impl Node {
    pub(crate) fn new() -> Self {
        Self {
            started: Instant::now(),
            term: watch::Sender::new(Term::new()),
            sightings: Mutex::default(),
            unregistering: TaskTracker::new(),
        }
    }

    /// Ends the term, if `error` says that the store is out of reach.
    pub(crate) fn end_term_on_outage(&self, error: &Error) {
        if error.code == Code::HubUnreachable {
            self.begin_new_term();
        }
    }

    /// Whether the last beat saw another hub on the same store.
    pub(super) fn has_peers(&self) -> bool {
        lock(&self.sightings).len() > 1
    }

    pub(super) fn term_id(&self) -> u64 {
        self.term().id
    }

    /// For how long clients have been able to connect without a break.
    pub(super) fn term_age(&self) -> Duration {
        self.term().since.elapsed()
    }

    /// Returns when the present term is over, with the error for its connections.
    pub(super) fn term_ended(&self) -> impl Future<Output = Error> + use<> {
        let mut terms = self.term.subscribe();
        let id = self.term_id();

        async move {
            let _ = terms.wait_for(|term| term.id != id).await;
            Code::HubUnreachable.error("the hub was out of touch with its database")
        }
    }

    fn term(&self) -> Term {
        *self.term.borrow()
    }

    fn begin_new_term(&self) {
        self.term.send_replace(Term::new());
    }

    /// Notes that the store lists `term`, unless a new term has begun meanwhile.
    fn mark_announced(&self, term: Term) {
        self.term.send_if_modified(|current| {
            if current.id != term.id || current.announced {
                return false;
            }
            current.since = Instant::now();
            current.announced = true;
            true
        });
    }
}

/// A stretch of time in which the hub has been in touch with its store. All connections end with
/// the term, and the hub is then listed again under a new id.
#[derive(Clone, Copy)]
struct Term {
    id: u64,
    since: Instant,
    /// Whether the store lists this term. Until then, the hub takes no connection.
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

#[derive(Clone)]
struct Sighting {
    heartbeat: Heartbeat,
    /// For how many of this hub's beats that heartbeat has stayed the same.
    missed: u32,
}

/// A node is dead once this hub has beaten so often without it. No clocks are compared.
const MISSED_BEATS: u32 = 4;
