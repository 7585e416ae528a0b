//! The stream of an identity's new mail, which goes on across a restore.

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::Arrivals;
use termlink_protocol::{Error, Message, Record, Result};

use super::subscription::Subscription;
use crate::Client;
use crate::transport::epoch::AsOf;

impl Client {
    /// The stream behind [`arrivals`](Self::arrivals).
    pub(crate) async fn follow_arrivals(&self) -> Result<Subscription> {
        let end = self.dated_exchange(Arrivals { from: None }, false).await?;
        let cursor = MailCursor {
            client: self.clone(),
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
        let page = client.dated_exchange(request, true).await?;
        self.from = page.reply;
        self.as_of = page.as_of;

        let records = Record::decode_all(page.payload)?;
        self.client.checked(records, true).await
    }
}
