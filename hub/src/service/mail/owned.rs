//! One inbox from several mailboxes: a person's also holds the mail to the hosts that they own.
//!
//! There is no second copy of that mail, so whichever of the two reads it has read it for both.

use std::collections::BTreeMap;

use termlink_protocol::api::Inbox;
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{Fingerprint, Identity, Result, Topic};

use super::unread::Selection;
use crate::model::mailbox::MessageRef;
use crate::model::schema;
use crate::service::Principal;
use crate::store::Watch;

impl Principal {
    /// This member, and the hosts whose mail also reaches its inbox.
    pub(super) async fn mailbox_owners(&self) -> Result<Vec<Identity>> {
        let mut owners = self.hub.hosts_below(&self.identity).await?;
        owners.push(self.identity.clone());
        Ok(owners)
    }

    /// The [owners](Self::mailbox_owners), with a watch on their mail and on who they are.
    pub(super) async fn watch_mail(&self) -> Result<(Vec<Identity>, Watch)> {
        let mut owners = vec![self.identity.clone()];
        loop {
            let mailboxes = owners.iter().map(|owner| schema::mail(owner.fingerprint()));
            let mut keys: Vec<_> = mailboxes.map(|mail| mail.as_str().to_owned()).collect();
            if self.identity.address.agent.is_none() {
                keys.push(schema::owners().as_str().to_owned());
            }
            let watch = self
                .hub
                .store
                .watch(&Vec::from_iter(keys.iter().map(String::as_str)));

            let current = self.mailbox_owners().await?;
            if current == owners {
                return Ok((owners, watch));
            }
            owners = current;
        }
    }

    /// Whether a message in the mailbox of `owner` belongs in this member's inbox. What it has
    /// itself sent to one of its hosts does not.
    pub(super) fn is_for_me(&self, owner: Fingerprint, message: &MessageRef) -> bool {
        let me = self.identity.fingerprint();
        owner == me || message.author != me
    }

    /// The next entries of all those mailboxes, by serial number. One that is not to be shown is `None`.
    pub(super) async fn next_mail(
        &self,
        owners: &[Identity],
        request: &Inbox,
        from: u64,
        count: usize,
    ) -> Result<BTreeMap<u64, Option<MessageRef>>> {
        let mut merged = BTreeMap::new();
        for owner in owners {
            for (serial, message) in self.hub.next_mail(owner, request, from, count).await? {
                // This member's own mailbox comes last, and so has the last word.
                merged.insert(
                    serial,
                    message.filter(|it| self.is_for_me(owner.fingerprint(), it)),
                );
            }
        }
        Ok(merged.into_iter().take(count).collect())
    }

    /// How many of this member's private messages to `host` are unread.
    pub(super) async fn count_own_mail_to(&self, host: &Identity) -> Result<u64> {
        let topic = Topic::direct(self.identity.fingerprint(), host.fingerprint());
        let mut selection = Selection {
            topic: Some(&topic),
            ..Selection::unread(LISTED_MESSAGES)
        };
        let mut count = 0;
        loop {
            let unread = self.hub.oldest_unread(host, selection).await?;
            let Some(last) = unread.keys().next_back() else {
                return Ok(count);
            };
            count += unread.len() as u64;
            selection.from = last + 1;
        }
    }
}
