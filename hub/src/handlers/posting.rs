//! Taking in a batch.

use bytes::Bytes;
use termlink_protocol::api::{Delivered, Post, Standing};
use termlink_protocol::{Batch, Code, Draft, Fingerprint, Part, Result, Verified, span};

use super::Caller;
use crate::access::{Need, TopicRecord};
use crate::store::Commit;
use crate::{keys, now};

impl Caller {
    /// Checks and queues a batch. The future is ready once it is on disk.
    pub(super) async fn post(
        &self,
        post: Post,
        attached: Bytes,
    ) -> Result<impl Future<Output = Result<Delivered>> + use<>> {
        let batch = self.verified(attached)?;
        let (topic, stored) = self.hub.topic(&batch.topic).await?;
        let refusal = self.check_post(&post, &batch, &topic).await.err();
        // Two first contacts that race write the same record.
        let writes = if stored { Vec::new() } else { vec![keys::topic(&topic.name).set(&topic)] };
        let outcome = self.hub.store.commit(Commit {
            batch: Some(batch),
            refusal,
            writes,
            expect: Vec::new(),
        });
        Ok(async { outcome.await?.delivered() })
    }

    pub(super) fn verified(&self, attached: Bytes) -> Result<Verified> {
        let batch = Batch::from_bytes(attached)?;
        if batch.author != self.me.key {
            let (author, me) = (batch.author.fingerprint(), self.me.fingerprint());
            let message = format!("the batch names {author} as its sender, but you are {me}");
            return Err(Code::BadSignature.error(message));
        }
        Verified::new(batch, &self.hub.key)
    }

    async fn check_post(&self, post: &Post, batch: &Batch, topic: &TopicRecord) -> Result<()> {
        topic.require(&self.me, Need::Write)?;
        if batch.parts.iter().any(|part| part.is(Draft::REDACTION)) {
            return Err(Code::Invalid
                .error("the type `redaction` is reserved")
                .hint("Use `termlink channel redact`, or another type."));
        }
        for mentioned in batch.parts.iter().flat_map(Part::mentions) {
            self.check_peer(mentioned, false).await?;
            let peer = self.hub.known(mentioned).await?.identity;
            topic.require(&peer, Need::Read).map_err(|error| error.context("cannot mention"))?;
        }
        match topic.name.other_side(self.me.fingerprint()) {
            Some(peer) => self.check_peer(peer, post.if_online).await,
            None => Ok(()),
        }
    }

    /// Refuses a message that its addressee could never read, or is not there for.
    async fn check_peer(&self, id: Fingerprint, must_be_online: bool) -> Result<()> {
        let peer = self.hub.known(id).await?;
        let address = &peer.identity.address;
        if peer.identity.key == self.hub.key {
            return Err(
                Code::Invalid.error(format!("{address} is the hub itself, which reads no mail"))
            );
        }
        if peer.standing != Standing::Active {
            let message = format!(
                "{address} has no valid identity_fingerprint: its key {id} is no longer enrolled"
            );
            return Err(Code::PeerRevoked.error(message).hint(peer.cure()));
        }
        if !must_be_online || address.agent.is_none() || self.hub.sessions.is_online(id) {
            return Ok(());
        }
        let seen = match self.hub.presence(&peer).await?.last_seen {
            Some(seen) => format!("last seen {} ago", span(now().saturating_sub(seen))),
            None => "never seen online".to_owned(),
        };
        Err(Code::PeerOffline.error(format!("{address} is offline, {seen}")))
    }
}
