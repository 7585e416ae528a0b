//! The harness processes that must not act as the agent that their environment names.

use std::path::PathBuf;

use termlink_client::api::Anchor;
use termlink_client::protocol::Hash;
use termlink_client::{Code, Detail, Home, Membership, Name, Result, files};

use super::{sessions, windows};

/// Why a process may not act as the agent whose name it has.
#[derive(Clone, Copy, Debug)]
pub enum Exclusion {
    /// It has given its name to a successor through a wormhole, and has yet to quit.
    Departed,
    /// It was given a name that another session already had.
    Refused,
}

impl Exclusion {
    /// Excludes a process, and says whether that is news.
    pub fn record(self, hub: &Membership, process: &Anchor) -> Result<bool> {
        files::create(&self.marker(hub, process), b"")
    }

    pub(super) fn applies(self, hub: &Membership, process: &Anchor) -> bool {
        self.marker(hub, process).exists()
    }

    fn marker(self, hub: &Membership, process: &Anchor) -> PathBuf {
        let kind = match self {
            Self::Departed => "departed",
            Self::Refused => "refused",
        };
        let started = Hash::of(&[process.started.as_bytes()]);
        hub.dir()
            .join(format!("locks/{kind}-{}-{started:.8}", process.pid))
    }
}

/// Fails if this command runs in an excluded harness, and another session has the inbox of `name`.
pub fn check_inbox_owner(home: &Home, hub: &Membership, name: &Name) -> Result<()> {
    let mut holders = sessions::live(hub)?;
    holders.retain(|session| session.name == *name);
    let Some(holder) = holders.first() else {
        return Ok(());
    };

    for process in windows::lineage(home) {
        let anchor = &process.anchor;
        if holders.iter().any(|session| session.belongs_to(anchor)) {
            break;
        }
        if Exclusion::Refused.applies(hub, anchor) || Exclusion::Departed.applies(hub, anchor) {
            return Err(Code::Conflict
                .error(format!(
                    "the inbox of {name} belongs to another session, in process {}",
                    holder.anchor.pid
                ))
                .detail(Detail::OthersInbox {
                    agent: name.clone(),
                }));
        }
    }
    Ok(())
}
