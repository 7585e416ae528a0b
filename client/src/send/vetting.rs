//! What happens to all that a user or an agent writes, before it is uploaded, queued or signed.

use termlink_protocol::{Draft, Name, Result, meta};

use crate::{Client, Membership, blocking};

impl Membership {
    /// Refuses drafts that hold a credential, and marks those that an agent sends as its person.
    pub(crate) async fn vet(&self, author: Option<&Name>, drafts: &mut [Draft]) -> Result<()> {
        if let Some(scanner) = self.refusing_scanner() {
            let drafts = drafts.to_vec();
            let check = move || {
                drafts
                    .iter()
                    .try_for_each(|draft| scanner.check_draft(draft))
            };
            blocking::run_brief(check).await?;
        }

        if let (None, Some(agent)) = (author, &self.via_agent) {
            for draft in drafts {
                draft
                    .metadata
                    .insert(meta::VIA_AGENT.to_owned(), agent.clone());
            }
        }
        Ok(())
    }
}

impl Client {
    /// Like [`Membership::vet`], for this client's identity.
    pub(crate) async fn vet(&self, drafts: &mut [Draft]) -> Result<()> {
        let author = self.identity().address.agent.as_ref();
        self.membership().vet(author, drafts).await
    }

    /// Masks the credentials in a draft's text, for what must arrive whatever it holds.
    pub(crate) async fn masked(&self, mut draft: Draft) -> Result<Draft> {
        let scanner = self.membership().scanner();
        blocking::run_brief(move || {
            if let Ok(text) = str::from_utf8(&draft.body) {
                draft.body = scanner.mask(text).into_owned().into();
            }
            Ok(draft)
        })
        .await
    }
}
