//! The revocations that an admin has made from this host. The host repeats them in each new epoch
//! of the hub, since a backup may be older than they are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_protocol::api::RepeatRevocations;
use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::{Code, Identity, Result};

use crate::{Membership, blocking, files};

impl Membership {
    /// The members that were revoked from this host. It blocks on the disk.
    #[doc(hidden)]
    pub fn revoked_members(&self) -> Result<Vec<Identity>> {
        let all = self.revocations()?.into_iter();
        Ok(all.map(|revocation| revocation.member).collect())
    }

    /// Remembers that the hub has confirmed a revocation in `epoch`. It blocks on the disk.
    pub(crate) fn note_revocation(&self, member: Identity, epoch: String) -> Result<()> {
        self.save_revocations(vec![Revocation { member, epoch }])
    }

    /// Repeats the revocations that are not known to hold in `epoch`. After a failure, the next
    /// connection tries again.
    pub(crate) async fn repeat_revocations(&self, epoch: &str) {
        match self.try_to_repeat_revocations(epoch).await {
            // The host itself may have been revoked since, or no longer be an admin.
            Err(error) if !matches!(error.code, Code::Forbidden | Code::Revoked) => {
                tracing::warn!("cannot repeat this host's revocations after a restore: {error}");
            }
            _ => {}
        }
    }

    async fn try_to_repeat_revocations(&self, epoch: &str) -> Result<()> {
        let hub = self.clone();
        let mut due = blocking::run_brief(move || hub.revocations()).await?;
        due.retain(|revocation| revocation.epoch != epoch);

        for some in due.chunks(LIST_ITEMS) {
            let deadline = self.timeout.deadline();
            let connection = self.dial(&self.load_key(None).await?, deadline).await?;

            let mut repeated = some.to_vec();
            let mut members = Vec::new();
            for revocation in &mut repeated {
                revocation.epoch.clone_from(&connection.greeting.epoch);
                members.push(revocation.member.clone());
            }

            let request = RepeatRevocations { members };
            for member in connection.call_once(request, deadline).await? {
                tracing::warn!("a restore had brought back {member}, who is now revoked again");
            }
            let hub = self.clone();
            blocking::run(move || hub.save_revocations(repeated)).await?;
        }
        Ok(())
    }

    fn revocations(&self) -> Result<Vec<Revocation>> {
        Ok(files::read_json(&self.revocations_path())?.unwrap_or_default())
    }

    /// Adds these, each in the place of any earlier one for its member.
    fn save_revocations(&self, new: Vec<Revocation>) -> Result<()> {
        let path = self.revocations_path();
        let dir = path.parent().unwrap_or(&path);
        files::make_dir(dir)?;
        let _lock = files::lock_dir(dir)?;

        let mut all = self.revocations()?;
        all.retain(|old| new.iter().all(|new| new.member.key != old.member.key));
        all.extend(new);
        files::write_json(&path, &all)
    }

    /// The file has a directory of its own, which is what gets locked.
    fn revocations_path(&self) -> PathBuf {
        self.dir.join("revocations/members.json")
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Revocation {
    member: Identity,
    /// The last epoch in which the hub has confirmed it.
    epoch: String,
}
