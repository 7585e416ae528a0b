//! Noticing that a message will not do what its text suggests.

use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::{Draft, Name, Target, ThreadId, meta};

use crate::{Destination, Internal, Outgoing};

impl Internal<'_> {
    /// The agents whom a post's text names as `@name`, and who get no mail because the post does
    /// not mention them. Names that cannot be looked up are left out.
    pub async fn named_but_not_mentioned(self, outgoing: &Outgoing) -> Vec<Name> {
        if !matches!(outgoing.to, Destination::Topic { .. }) {
            return Vec::new();
        }

        let mut names: Vec<Name> = outgoing.drafts.iter().flat_map(at_names).collect();
        names.sort();
        names.dedup();
        names.truncate(LIST_ITEMS);

        let mut forgotten = Vec::new();
        for name in names {
            let is_mentioned = outgoing.mentions.iter().any(|target| match target {
                Target::Name(mentioned) => *mentioned == name,
                Target::Address(address) => {
                    *address.agent.as_ref().unwrap_or(&address.host) == name
                }
                Target::Fingerprint(_) => false,
            });
            if !is_mentioned
                && let Ok(peer) = self
                    .client
                    .members()
                    .resolve(Target::Name(name.clone()))
                    .await
                && !outgoing
                    .mentions
                    .contains(&Target::Fingerprint(peer.fingerprint()))
            {
                forgotten.push(name);
            }
        }
        forgotten
    }
}

impl Outgoing {
    /// A task id in brackets on the first line of a message that is in no thread.
    pub fn unused_task_id(&self) -> Option<ThreadId> {
        let draft = self.drafts.first()?;
        let has_thread =
            draft.metadata.contains_key(meta::THREAD) || ThreadId::leading(&draft.body).is_some();
        if has_thread || matches!(self.to, Destination::Reply(_)) {
            return None;
        }
        ThreadId::first_in(str::from_utf8(&draft.body).ok()?.lines().next()?)
    }
}

/// The names that follow an at sign at the start of a word.
fn at_names(draft: &Draft) -> impl Iterator<Item = Name> {
    let text = str::from_utf8(&draft.body).unwrap_or_default();
    text.split(|c: char| c.is_whitespace() || "(*,".contains(c))
        .filter_map(|word| {
            let name = word.strip_prefix('@')?.split(['\'', '’', '@']).next()?;
            name.trim_end_matches(|c: char| !c.is_alphanumeric())
                .parse()
                .ok()
        })
}
