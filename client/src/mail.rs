//! Mail: the contacts and mentions that are addressed to this identity.

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::Arrivals;
use termlink_protocol::{Record, Result};

use crate::{Client, Subscription};

impl Client {
    /// The mail that arrives from now on. Seeing it here leaves it unread.
    pub async fn arrivals(&self) -> Result<Subscription> {
        let end = self.call(Arrivals { from: None }).await?;
        let pages = stream::try_unfold((self.clone(), end), |(client, from)| async move {
            let (next, attached) =
                client.exchange(Arrivals { from: Some(from) }, &[], true).await?;
            let messages = client.checked(Record::decode_all(attached)?, true).await?;
            Result::Ok(Some((stream::iter(messages).map(Ok), (client, next))))
        });
        Ok(Subscription(pages.try_flatten().boxed()))
    }
}
