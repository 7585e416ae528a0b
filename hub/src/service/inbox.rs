//! The recipient's side of mail: fetching it, and saying how far it has come.

use std::collections::BTreeMap;

use termlink_protocol::api::{Arrivals, CheckIn, Inbox, Listed, Mark, Member, News, Stage};
use termlink_protocol::limits::{self, LISTED_MESSAGES, WAKE_HOPS};
use termlink_protocol::{Code, Fingerprint, Identity, MessageId, Record, Result};

use super::Caller;
use crate::model::access::Need;
use crate::model::mailbox::{Mailbox, MessageRef, Wake};
use crate::model::schema;
use crate::{Hub, now};

impl Caller {
    pub(super) async fn arrivals(&self, Arrivals { from }: Arrivals) -> Result<(u64, Vec<Record>)> {
        let mail = || schema::mail(self.me.fingerprint());
        let Some(mut from) = from else {
            let last = self.hub.numbered(mail().last(1)).await?.pop();
            return Ok((last.map_or(0, |(serial, _)| serial + 1), Vec::new()));
        };
        let mut watch = self.hub.store.watch(&[mail().as_str()]);
        loop {
            let Some((serial, letter)) = self
                .hub
                .numbered(mail().numbered(from..u64::MAX).first(1))
                .await?
                .pop()
            else {
                watch.changed().await;
                continue;
            };
            from = serial + 1;
            let readable = self.hub.readable(&self.me, vec![letter]).await?;
            if !readable.is_empty() {
                return Ok((from, self.open(&readable, None).await?.1));
            }
        }
    }

    pub(super) async fn inbox(&self, inbox: Inbox) -> Result<(Listed, Vec<Record>)> {
        let (hub, me) = (&self.hub, self.me.fingerprint());
        let from = match inbox.after {
            Some(id) => {
                hub.get(&schema::recipients(id).at(me))
                    .await?
                    .ok_or_else(|| {
                        Code::NotFound
                            .error(format!("{id} is not in the inbox of {}", self.me.address))
                    })?
                    + 1
            }
            None => 0,
        };
        let since = inbox.since.map_or(0, |age| now().saturating_sub(age));
        let mut watch = hub.store.watch(&[schema::mail(me).as_str()]);
        loop {
            let mailbox = if inbox.all {
                Mailbox::default()
            } else {
                hub.mailbox(me).await?
            };
            let mut found = Vec::new();
            // In steps, so that a page of a long history does not load all of it.
            for range in mailbox.unread {
                let mut next = range.start.max(from);
                while found.len() <= LISTED_MESSAGES {
                    let mut step = hub
                        .numbered(
                            schema::mail(me)
                                .numbered(next..range.end)
                                .first(LISTED_MESSAGES + 1),
                        )
                        .await?;
                    let Some(&(last, _)) = step.last() else { break };
                    step.retain(|(_, letter)| letter.ts >= since);
                    found.extend(
                        hub.readable(
                            &self.me,
                            step.into_iter().map(|(_, letter)| letter).collect(),
                        )
                        .await?,
                    );
                    next = last + 1;
                }
            }
            if !found.is_empty() || !inbox.wait {
                return self.open(&found, inbox.limit).await;
            }
            watch.changed().await;
        }
    }

    pub(super) async fn check_in(&self, CheckIn { activity, prompted }: CheckIn) -> Result<News> {
        let (hub, me) = (&self.hub, self.me.fingerprint());
        if let Some(activity) = activity {
            hub.report(me, activity).await?;
        }
        while prompted && hub.mailbox(me).await?.woken.is_some() {
            let mut change = hub.transaction();
            let mailbox = change.get(&schema::mailbox(me)).await?.unwrap_or_default();
            change.put(
                schema::mailbox(me),
                &Mailbox {
                    woken: None,
                    ..mailbox
                },
            );
            change.commit().await?;
        }
        let (unread, mut fresh) = (hub.unread(&self.me).await?, Vec::new());
        for letter in &unread {
            let told = hub
                .get(&schema::stamps(letter.id()).at(me))
                .await?
                .is_some();
            if !told
                && fresh.len() < LISTED_MESSAGES
                && (prompted || hub.hops(letter).await? <= WAKE_HOPS)
            {
                fresh.push(letter.id());
            }
        }
        Ok(News {
            fresh,
            unread: unread.len() as u64,
            activity: hub.activity(me).await?.unwrap_or_default(),
        })
    }

    pub(super) async fn mark(&self, Mark { ids, stage }: Mark) -> Result<()> {
        limits::check("messages to mark", ids.len(), LISTED_MESSAGES)?;
        if !matches!(stage, Stage::Notified | Stage::Read) {
            return Err(Code::Invalid.error("mail can be marked only as notified or read"));
        }
        let (hub, me) = (&self.hub, self.me.fingerprint());
        let mut mine = Vec::new();
        for id in ids {
            if let Some(serial) = hub.get(&schema::recipients(id).at(me)).await? {
                mine.extend(
                    hub.get(&schema::mail(me).number(serial))
                        .await?
                        .map(|letter| (serial, letter)),
                );
            }
        }
        while !mine.is_empty() && !self.try_mark(&mine, stage).await? {}
        Ok(())
    }

    pub(super) async fn count_unread(&self, mut besides: Vec<MessageId>) -> Result<usize> {
        besides.sort();
        let unread = self.hub.unread(&self.me).await?;
        Ok(unread
            .iter()
            .filter(|letter| besides.binary_search(&letter.id()).is_err())
            .count())
    }

    pub(super) async fn list_unread(&self) -> Result<BTreeMap<Fingerprint, usize>> {
        let mut counts = BTreeMap::new();
        for Member { identity, .. } in self.hub.roster("").await? {
            if self.me.admin || identity.host() == self.me.fingerprint() || identity == self.me {
                counts.insert(
                    identity.fingerprint(),
                    self.hub.unread(&identity).await?.len(),
                );
            }
        }
        Ok(counts)
    }

    async fn try_mark(&self, mail: &[(u64, MessageRef)], stage: Stage) -> Result<bool> {
        let (hub, me, now) = (&self.hub, self.me.fingerprint(), now());
        let mut change = hub.transaction();
        let mut mailbox = change.get(&schema::mailbox(me)).await?.unwrap_or_default();
        let (mut hops, mut furthest) = (0, BTreeMap::new());
        for (serial, letter) in mail {
            let slot = schema::stamps(letter.id()).at(me);
            let mut stamps = change.get(&slot).await?.unwrap_or_default();
            if stage == Stage::Read {
                stamps.read.get_or_insert(now);
                mailbox.take(*serial);
                let offset = furthest.entry(&letter.topic).or_insert(0);
                *offset = letter.offset.max(*offset);
            } else if stamps.read.is_none() {
                stamps.notified.get_or_insert(now);
                // Held mail comes up only when a person prompts, and so starts no chain.
                hops = hops.max(
                    Some(hub.hops(letter).await?)
                        .filter(|&hops| hops <= WAKE_HOPS)
                        .unwrap_or(0),
                );
            }
            change.put(slot, &stamps);
        }
        for (topic, offset) in furthest
            .into_iter()
            .filter(|(topic, _)| topic.sides().is_some())
        {
            let before = change.get(&schema::furthest_mail(topic).at(me)).await?;
            change.put(
                schema::furthest_mail(topic).at(me),
                &offset.max(before.unwrap_or(0)),
            );
        }
        if hops > 0 {
            mailbox.woken = Some(Wake { hops, at: now });
        }
        for range in std::mem::take(&mut mailbox.unread) {
            if range.end == u64::MAX
                || !hub
                    .list(schema::mail(me).numbered(range.clone()).first(1))
                    .await?
                    .is_empty()
            {
                mailbox.unread.push(range);
            }
        }
        change.put(schema::mailbox(me), &mailbox);
        change.commit().await
    }
}

impl Hub {
    pub(super) async fn mailbox(&self, owner: Fingerprint) -> Result<Mailbox> {
        Ok(self.get(&schema::mailbox(owner)).await?.unwrap_or_default())
    }

    /// The unread mail that its recipient may still read, oldest first.
    pub(super) async fn unread(&self, recipient: &Identity) -> Result<Vec<MessageRef>> {
        let (id, mut letters) = (recipient.fingerprint(), Vec::new());
        for range in self.mailbox(id).await?.unread {
            letters.extend(self.list(schema::mail(id).numbered(range)).await?);
        }
        self.readable(recipient, letters).await
    }

    /// The letters that have not expired, in topics that `who` may read.
    pub(super) async fn readable(
        &self,
        who: &Identity,
        mut letters: Vec<MessageRef>,
    ) -> Result<Vec<MessageRef>> {
        let mut first_readable = BTreeMap::new();
        for MessageRef { topic, .. } in &letters {
            if !first_readable.contains_key(topic) {
                let first = match self.get(&schema::topic(topic)).await? {
                    Some(stored) if stored.allows(who, Need::Read) => {
                        self.floor(topic).await?.offset
                    }
                    _ => u64::MAX,
                };
                first_readable.insert(topic.clone(), first);
            }
        }
        letters.retain(|letter| letter.offset >= first_readable[&letter.topic]);
        Ok(letters)
    }

    /// How many wake-ups in a row it would make, if it woke its recipient.
    pub(super) async fn hops(&self, letter: &MessageRef) -> Result<u32> {
        Ok(self
            .get(&schema::hops(&letter.topic, letter.author, letter.batch))
            .await?
            .unwrap_or(1))
    }
}
