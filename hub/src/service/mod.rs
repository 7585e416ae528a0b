//! What the hub does for each request: a request goes in, and a typed response comes out.
//!
//! Each folder extends two types with the methods for one noun. A [`Principal`] has one method for
//! each request, which checks what that member may do. The [`Hub`] has the look-ups and steps that
//! need no such check. Nothing here knows how a request arrives or how its response is encoded.

pub(crate) mod cluster;
pub(crate) mod expiry;
pub(crate) mod history;
pub(crate) mod jobs;
pub(crate) mod limits;
mod mail;
mod members;
pub(crate) mod metrics;
mod notes;
mod paging;
mod presence;
mod search;
mod setup;
pub(crate) mod topics;
pub(crate) mod transaction;

use std::sync::{Arc, Mutex, OnceLock};

use termlink_protocol::{Code, Detail, Identity, Record, Result};

use self::limits::memory::Account;
use self::limits::quota::HostQuota;
use self::presence::registrations::Registration;
use crate::Hub;

/// The authenticated member who makes the requests of one connection.
pub(crate) struct Principal {
    pub(crate) hub: Arc<Hub>,
    pub(crate) identity: Identity,
    /// What this connection holds of the memory budget.
    pub(crate) memory: Account,
    quota: Arc<HostQuota>,
    /// Set while this connection keeps the member online.
    registration: Mutex<Option<Registration>>,
    /// The version of termlink that the client runs.
    version: OnceLock<String>,
}

impl Principal {
    pub(crate) fn new(hub: Arc<Hub>, identity: Identity) -> Self {
        Self {
            memory: hub.open_account(identity.host()),
            quota: hub.host_quota(identity.host()),
            hub,
            identity,
            registration: Mutex::default(),
            version: OnceLock::new(),
        }
    }

    /// Fails if the member is an agent.
    fn require_person(&self, action: &str) -> Result<()> {
        let address = &self.identity.address;
        if address.agent.is_none() {
            return Ok(());
        }
        Err(Code::Forbidden
            .error(format!(
                "{address} is an agent, and only a host's person may {action}"
            ))
            .detail(Detail::NeedsPerson {
                host: address.host.clone(),
            }))
    }

    fn require_admin(&self, action: &str) -> Result<()> {
        if self.identity.admin {
            return Ok(());
        }

        let address = &self.identity.address;
        Err(Code::Forbidden
            .error(format!(
                "only an admin may {action}, and {address} is not one"
            ))
            .detail(Detail::NeedsAdmin))
    }
}

impl Drop for Principal {
    fn drop(&mut self) {
        self.quota.note_disconnect();
    }
}

/// A response that comes with stored records.
pub(crate) struct WithRecords<T> {
    pub(crate) response: T,
    pub(crate) records: Vec<Record>,
}

impl<T> WithRecords<T> {
    fn new(response: T, records: Vec<Record>) -> Self {
        Self { response, records }
    }
}
