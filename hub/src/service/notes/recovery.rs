//! Giving notes back to a person who has lost the key of their last host.
//!
//! No key is left that could sign for that person, so an admin vouches for the new host.

use termlink_protocol::api::{RecoverNotes, Standing};
use termlink_protocol::{Code, Detail, Error, Identity, Result};

use crate::model::schema;
use crate::service::Principal;

impl Principal {
    pub(crate) async fn recover_notes(&self, request: RecoverNotes) -> Result<()> {
        self.require_admin("recover notes")?;
        let RecoverNotes { from, to } = request;

        let lost = self.hub.member(from).await?;
        if lost.identity.address.agent.is_some() || lost.standing != Standing::Revoked {
            let message = format!("{} ({from}) is not a revoked host", lost.identity.address);
            return Err(Code::Conflict
                .error(message)
                .detail(Detail::NeedsRevokedHost));
        }
        let heir = self.hub.require_recipient(to).await?.identity;
        if heir.address.agent.is_some() || self.hub.is_ephemeral(to).await? {
            let message = format!("{} is not a person's own host", heir.address);
            return Err(Code::Invalid.error(message).detail(Detail::NeedsHost));
        }

        self.hub
            .transact(async |tx| {
                let top = tx.top_of(to).await?;
                let mut person = tx
                    .get(&schema::persons().at(top))
                    .await?
                    .unwrap_or_default();
                let mut estate = tx
                    .get(&schema::persons().at(from))
                    .await?
                    .unwrap_or_default();

                if person.spaces(top).contains(&estate.spaces(from)[0]) {
                    return Ok(());
                }
                if !estate.has_lost_notes {
                    return Err(not_lost(&lost.identity));
                }

                person.inherit_notes(from, &estate);
                estate.has_lost_notes = false;
                tx.put(schema::persons().at(top), &person);
                tx.put(schema::persons().at(from), &estate);

                let details = format!(
                    "gave the notes of {} ({from}) to {} ({to})",
                    lost.identity.address, heir.address
                );
                tx.audit(&self.identity, "notes", details)
            })
            .await
    }
}

fn not_lost(host: &Identity) -> Error {
    Code::Conflict
        .error(format!(
            "the notes of {} already belong to another host",
            host.address
        ))
        .hint("Link the new host to that one, so that the two share their notes.")
}
