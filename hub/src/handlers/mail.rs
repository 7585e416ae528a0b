//! Mail: a view of the log by recipient.

use termlink_protocol::api::Arrivals;
use termlink_protocol::{Record, Result};

use super::Caller;
use crate::access::Need;
use crate::keys;

impl Caller {
    pub(super) async fn arrivals(&self, Arrivals { from }: Arrivals) -> Result<(u64, Vec<Record>)> {
        let mail = || keys::mail(self.me.fingerprint());
        let Some(mut from) = from else {
            let last = self.hub.numbered(mail().last(1)).await?.pop();
            return Ok((last.map_or(0, |(serial, _)| serial + 1), Vec::new()));
        };
        let mut watch = self.hub.store.watch(&[mail().as_str()]);
        loop {
            let Some((serial, letter)) =
                self.hub.numbered(mail().numbered(from..u64::MAX).first(1)).await?.pop()
            else {
                watch.changed().await;
                continue;
            };
            from = serial + 1;
            if self.hub.topic(&letter.topic).await?.0.allows(&self.me, Need::Read) {
                let record = self.hub.record(&letter.topic, letter.offset).await?;
                return Ok((from, vec![record.only(|offset| offset == letter.offset)]));
            }
        }
    }
}

impl crate::Hub {
    pub(super) async fn unread(&self, recipient: termlink_protocol::Fingerprint) -> Result<u64> {
        Ok(self.list(keys::mail(recipient)).await?.len() as u64)
    }
}
