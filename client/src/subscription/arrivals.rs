//! The stream of an identity's new mail, which goes on across a restore.

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::Arrivals;
use termlink_protocol::{Code, Error, Message, Millis, Record, Result};

use super::Subscription;
use crate::Client;
use crate::transport::restore::AsOf;

impl Client {
    /// The stream behind [`arrivals`](Self::arrivals).
    pub(crate) async fn follow_arrivals(&self) -> Result<Subscription> {
        let started = self.hub_time();
        let end = self.dated_exchange(Arrivals { from: None }, false).await?;
        let cursor = MailCursor {
            client: self.clone(),
            from: end.reply,
            as_of: end.as_of,
            last_ts: started,
            replay_until: 0,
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
    /// When the last mail that was passed on had been stored.
    last_ts: Millis,
    /// Up to this cursor, mail that is no newer than `last_ts` is left out.
    replay_until: u64,
}

impl MailCursor {
    async fn next_page(&mut self) -> Result<Vec<Message>> {
        let request = Arrivals {
            from: Some(self.from),
        };
        let client = self.client.as_of(self.as_of.clone());
        let page = match client.dated_exchange(request, true).await {
            Err(error) if error.code == Code::Conflict => {
                self.start_replay().await?;
                return Ok(Vec::new());
            }
            outcome => outcome?,
        };
        self.from = page.reply;
        self.as_of = page.as_of;

        let records = Record::decode_all(page.payload)?;
        let mut messages = self.client.checked(records, true).await?;
        if self.from <= self.replay_until {
            messages.retain(|message| message.ts > self.last_ts);
        }
        if let Some(last) = messages.last() {
            self.last_ts = last.ts;
        }
        Ok(messages)
    }

    /// An older hub uses cursors again after a restore, so only the times say which mail is new.
    async fn start_replay(&mut self) -> Result<()> {
        let request = Arrivals { from: None };
        let end = self.client.dated_exchange(request, true).await?;

        self.from = 0;
        self.as_of = end.as_of;
        self.replay_until = end.reply;
        Ok(())
    }
}
