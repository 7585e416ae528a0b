//! The connection through which every request goes. Each subject adds a handle of its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::join;
use termlink_protocol::frame::HubLimits;
use termlink_protocol::limits::OPEN_REQUESTS;
use termlink_protocol::{
    Address, Code, Endpoint, Error, Fingerprint, Identity, Millis, Name, PublicKey, Result,
    SecretKey,
};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::home::marks;
use crate::send::batching::WaitList;
use crate::transport::connection::Connection;
use crate::transport::driver::Driver;
use crate::transport::epoch::AsOf;
use crate::{Membership, Timeout, now};

/// A connection to a hub as one identity. Clones share it, and it closes with the last of them.
///
/// [`Membership::connect_as`] makes one.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) inner: Arc<Inner>,
    pub(crate) timeout: Timeout,
    /// Set in a handle whose requests take their ids and offsets from an earlier point in history.
    pub(crate) as_of: Option<AsOf>,
}

/// What the clones of a client share.
#[derive(Debug)]
pub(crate) struct Inner {
    pub(crate) driver: Arc<Driver>,
    pub(crate) key: SecretKey,
    /// The identities whose certificates have been checked.
    pub(crate) authors: Mutex<HashMap<PublicKey, Identity>>,
    /// The addresses of the recipients that have been looked up.
    pub(crate) recipients: Mutex<HashMap<Fingerprint, Address>>,
    /// One permit for each request that may be unanswered.
    pub(crate) open_requests: Arc<Semaphore>,
    pub(crate) posts: Arc<WaitList>,
    membership: Membership,
    identity: Identity,
    /// How many milliseconds the hub's clock is ahead of ours.
    clock_skew: i64,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Drop for Inner {
    fn drop(&mut self) {
        marks::save(&self.membership, &self.driver);
    }
}

impl Client {
    pub(crate) async fn connect(membership: &Membership, agent: Option<&Name>) -> Result<Self> {
        let (key, connection) = membership.connect_enrolled(agent).await?;
        let identity = expected_identity(&connection, membership, agent)?;
        let clock_skew = connection.greeting.time as i64 - now() as i64;

        let driver = Arc::new(Driver::new(&connection));
        let epoch = driver.epoch();
        membership.report_news().await;
        membership.repeat_revocations(&epoch).await;

        let redial = {
            let membership = membership.clone();
            let agent = agent.cloned();
            let key = key.clone();
            let driver = driver.clone();
            move || {
                let mark = driver.latest_mark();
                membership.clone().redial(agent.clone(), key.clone(), mark)
            }
        };
        let driving = driver.clone().run(connection, redial);
        let marking = marks::follow(membership.clone(), driver.clone());
        let posts = Arc::new(WaitList::default());
        let tasks = [
            tokio::spawn(join(driving, marking).map(drop)),
            tokio::spawn(posts.clone().send_all()),
        ]
        .map(AbortOnDropHandle::new);

        let inner = Inner {
            driver,
            key,
            authors: Mutex::new(HashMap::from([(identity.key, identity.clone())])),
            recipients: Mutex::default(),
            // The hub also counts requests that are being withdrawn, so half its limit is used.
            open_requests: Arc::new(Semaphore::new(OPEN_REQUESTS / 2)),
            posts,
            membership: membership.clone(),
            identity,
            clock_skew,
            _tasks: tasks,
        };
        Ok(Self {
            inner: Arc::new(inner),
            timeout: membership.timeout,
            as_of: None,
        })
    }

    /// Who this client is.
    pub fn identity(&self) -> &Identity {
        &self.inner.identity
    }

    /// The hub that this client is connected to.
    pub fn membership(&self) -> &Membership {
        &self.inner.membership
    }

    /// The address at which this client last reached the hub.
    pub fn endpoint(&self) -> Endpoint {
        self.inner.driver.state.borrow().endpoint.clone()
    }

    /// The time by the hub's clock, for comparing with the times that the hub gives.
    pub fn hub_time(&self) -> Millis {
        now().saturating_add_signed(self.inner.clock_skew)
    }

    /// The limits that the hub's operator has set.
    pub(crate) fn hub_limits(&self) -> HubLimits {
        self.inner.driver.state.borrow().greeting.limits
    }

    /// A handle on the same connection with another timeout.
    #[must_use]
    pub fn with_timeout(&self, timeout: Timeout) -> Self {
        Self {
            timeout,
            ..self.clone()
        }
    }

    pub(crate) fn hub_key(&self) -> PublicKey {
        self.membership().profile.hub
    }
}

impl Client {
    /// What only the `termlink` program needs. It may change in any release.
    #[doc(hidden)]
    pub fn internal(&self) -> Internal<'_> {
        Internal { client: self }
    }
}

/// The handle from [`Client::internal`].
#[derive(Clone, Copy, Debug)]
pub struct Internal<'a> {
    pub(crate) client: &'a Client,
}

impl Internal<'_> {
    /// The forward proxy through which this client last reached the hub, and the variable that
    /// named it, as text for a person. It holds no credentials.
    pub fn proxy(self) -> Option<String> {
        self.client.inner.driver.state.borrow().proxy.clone()
    }

    /// Why this client has no connection to the hub at this moment; none if it has one.
    pub fn problem(self) -> Option<Error> {
        let state = self.client.inner.driver.state.borrow();
        state.ended.clone().or_else(|| state.down.clone())
    }
}

/// The identity in the hub's greeting, which must be the one that was asked for.
fn expected_identity(
    connection: &Connection,
    membership: &Membership,
    agent: Option<&Name>,
) -> Result<Identity> {
    let Some(identity) = &connection.greeting.identity else {
        return Err(Code::NotEnrolled.error("this host's key is not enrolled on the hub"));
    };

    if identity.address != membership.address(agent) {
        let path = membership.key_path(agent);
        let message = format!(
            "the key in {} is enrolled as {}",
            path.display(),
            identity.address
        );
        return Err(Code::Conflict
            .error(message)
            .hint("Each agent needs a key of its own."));
    }
    Ok(identity.clone())
}
