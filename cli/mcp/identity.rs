//! Which agent a tool call is for, and keeping that agent online.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use termlink_client::api::{Anchor, Register};
use termlink_client::{Client, Code, Error, Membership, Name, Result, Timeout};
use termlink_host::agent::caller::Selection;
use termlink_host::agent::holder::{self, Exchange, Request};
use termlink_host::agent::instance::Instance;
use termlink_host::agent::names::{self, Assignment, Naming};
use termlink_host::agent::sessions::{Claim, LocalSession};
use termlink_host::harness::{Harness, Starter};
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::app::connection::connect;

/// The agents that one server acts as. There are several where a harness's windows share it.
pub(crate) struct Identities {
    selection: Selection,
    naming: Naming,
    starter: Instance,
    /// Whether the client has only found this server in the settings of a harness that it is not.
    /// It is then an agent of its own, and none before it calls a tool.
    is_borrowed: bool,
    online: Mutex<Online>,
    clients: Mutex<BTreeMap<Name, Client>>,
}

/// What keeps the agents online.
#[derive(Default)]
struct Online {
    /// The processes that have been put online.
    processes: Vec<Anchor>,
    /// For a harness, the connections to its holders, by their sockets, each with its process.
    holders: BTreeMap<PathBuf, (Anchor, Exchange)>,
    /// For any other client, the session that this process holds.
    own: Option<OwnSession>,
}

struct OwnSession {
    name: Name,
    anchor: Anchor,
    _claim: Claim,
    _task: AbortOnDropHandle<Error>,
}

impl Identities {
    pub(crate) fn new(selection: Selection, mut naming: Naming, mut starter: Instance) -> Self {
        let is_borrowed = starter.harness.is_some_and(|harness| {
            harness.adapter().recognize(&starter.process, None) != Starter::Harness
        });
        if is_borrowed {
            starter.harness = None;
            naming = Naming::default();
        }

        Self {
            selection,
            naming,
            starter,
            is_borrowed,
            online: Mutex::default(),
            clients: Mutex::default(),
        }
    }

    /// Puts each agent online as soon as that is possible, without waiting for a tool call.
    pub(super) async fn bring_online(&self) -> Infallible {
        if self.is_borrowed {
            return std::future::pending().await;
        }

        loop {
            self.online.lock().await.forget_killed_holders();
            for instance in self.starter.windows() {
                let is_new = !self
                    .online
                    .lock()
                    .await
                    .processes
                    .contains(&instance.process.anchor);

                // A server without a harness follows the name that any hooks choose later.
                if is_new || instance.harness.is_none() {
                    // A failure is told with each tool call, where the model can read it.
                    let _ = self.identify(&instance).await;
                }
            }
            tokio::time::sleep(RECHECK).await;
        }
    }

    /// A connection as the agent that makes a call in `session`.
    pub(super) async fn client(&self, session: Option<String>) -> Result<Client> {
        let instance = self
            .starter
            .clone()
            .in_session(&self.selection.home, session, false)?;
        let instance = instance.ok_or_else(|| {
            Code::NotFound
                .error("the window of this session has been closed, so its agent is offline")
                .hint("Resume the session.")
        })?;
        let (hub, name) = self.identify(&instance).await?;

        let mut clients = self.clients.lock().await;
        clients.retain(|_, client| client.internal().problem().is_none());
        if let Some(client) = clients.get(&name) {
            return Ok(client.clone());
        }
        let client = connect(&hub, Some(name.clone())).await?;
        clients.insert(name, client.clone());
        Ok(client)
    }

    /// Works out the agent afresh, since a hook may since have learned a resumed session's name.
    async fn identify(&self, instance: &Instance) -> Result<(Membership, Name)> {
        let mut online = self.online.lock().await;
        let assignment = names::assign(&self.selection, &self.naming, instance)
            .inspect_err(|_| online.own = None)?;
        let hub = assignment.hub.clone().with_timeout(Timeout::default());
        let name = assignment.name.clone();

        match instance.harness {
            Some(harness) => online.attach(assignment, instance, harness).await?,
            None => online.hold(assignment, instance).await?,
        }
        if !online.processes.contains(&instance.process.anchor) {
            online.processes.push(instance.process.anchor.clone());
        }
        Ok((hub, name))
    }
}

impl Online {
    /// The agent of a holder that was killed is put online again. One that was unregistered is not.
    fn forget_killed_holders(&mut self) {
        for (_, (process, _)) in self
            .holders
            .extract_if(.., |socket, _| holder::was_killed(socket))
        {
            self.processes.retain(|other| *other != process);
        }
    }

    /// Joins the holder that the harness's hooks also use, once it has tried the hub.
    async fn attach(
        &mut self,
        assignment: Assignment,
        instance: &Instance,
        harness: Harness,
    ) -> Result<()> {
        let socket = holder::ensure(assignment, instance)?;
        self.holders.retain(|socket, _| socket.exists());
        if self.holders.contains_key(&socket) {
            return Ok(());
        }

        let request = Request::Attach {
            contact: instance.contact(harness, None),
        };
        let mut exchange = holder::send(&socket, &request).await?;
        exchange.notice().await?;
        self.holders
            .insert(socket, (instance.process.anchor.clone(), exchange));
        Ok(())
    }

    /// Holds the session in this process, and returns once it has tried the hub.
    async fn hold(&mut self, assignment: Assignment, instance: &Instance) -> Result<()> {
        let Assignment {
            hub, name, anchor, ..
        } = &assignment;
        if self
            .own
            .as_ref()
            .is_some_and(|own| own.name == *name && own.anchor == *anchor)
        {
            return Ok(());
        }

        let hub = hub.clone();
        let mut local = LocalSession::here(name.clone(), anchor.clone())?;
        local.owns_cwd = false;
        let claim = local.claim(&hub)?;
        let tags = assignment.tags.clone();
        let shares = *anchor != instance.process.anchor;
        drop(assignment);

        let (tried, mut attempts) = watch::channel(());
        let profile = Register {
            projects: termlink_host::code::projects::around(local.cwd.as_ref()),
            shares,
            tags,
            ..Register::new(local.anchor.clone(), local.cwd)
        };
        let task = tokio::spawn(holder::keep_online(hub, local.name.clone(), profile, tried));
        self.own = Some(OwnSession {
            name: local.name,
            anchor: local.anchor,
            _claim: claim,
            _task: AbortOnDropHandle::new(task),
        });
        let _ = attempts.changed().await;
        Ok(())
    }
}

/// How often the server looks for an agent that is not online yet.
const RECHECK: Duration = Duration::from_secs(2);
