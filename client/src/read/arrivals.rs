//! The stream of an identity's new mail, which goes on across a restore.

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::Arrivals;
use termlink_protocol::{Error, Message, Record, Result};

use super::subscription::Subscription;
use crate::request::Wait;
use crate::transport::epoch::AsOf;
use crate::{Client, Mailbox};

impl Mailbox<'_> {
    /// The mail that arrives from now on. Seeing it here leaves it unread.
    ///
    /// The stream outlasts a broken link, and ends after an error. Dropping it loses no mail.
    ///
    /// ```no_run
    /// # use futures_util::TryStreamExt;
    /// # use termlink_client::{Client, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mut arrivals = client.mail().arrivals().await?;
    /// while let Some(message) = arrivals.try_next().await? {
    ///     println!("mail from {}", message.sender);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn arrivals(self) -> Result<Subscription> {
        let end = self
            .client
            .exchange(Arrivals { from: None }, &[], Wait::ForAnswer)
            .await?;
        let cursor = MailCursor {
            client: self.client.clone(),
            from: end.reply,
            as_of: end.as_of,
        };

        let pages = stream::try_unfold(cursor, |mut cursor| async move {
            let page = stream::iter(cursor.next_page().await?).map(Ok);
            Ok::<_, Error>(Some((page, cursor)))
        });
        Ok(Subscription {
            messages: pages.try_flatten().boxed(),
            missed: Default::default(),
        })
    }
}

struct MailCursor {
    client: Client,
    from: u64,
    as_of: AsOf,
}

impl MailCursor {
    async fn next_page(&mut self) -> Result<Vec<Message>> {
        let request = Arrivals {
            from: Some(self.from),
        };
        let client = self.client.as_of(self.as_of.clone());
        let page = client.exchange(request, &[], Wait::ForEvent).await?;
        self.from = page.reply;
        self.as_of = page.as_of;

        let records = Record::decode_all(page.payload)?;
        let mut messages = self.client.verify_records(records, Wait::ForEvent).await?;
        // The stream outlasts a broken link, and mail that has no relation counts as another person's.
        let _ = self.client.persons().relate(&mut messages).await;
        Ok(messages)
    }
}
