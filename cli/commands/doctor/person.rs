//! The checks of what is this person's own, and what others can see.

use termlink_client::api::NoteEvent;
use termlink_client::{Address, Client, MessageId, Result};

use super::Finding;
use crate::app::render::{counted, joined};
use crate::commands::owner::OwnerView;

pub(super) async fn links(client: &Client) -> Result<Finding> {
    let view = OwnerView::new(client).await?;
    if let Some(owner) = view.awaited_owner() {
        let advice =
            "If both hosts are yours, run `termlink owner accept` with this host's name there.";
        return Ok((format!("{owner} has not accepted this host"), Some(advice)));
    }
    if !view.pending.is_empty() {
        let advice = "Run `termlink owner accept @HOST` for each that is yours, and `termlink owner drop @HOST` for any other.";
        return Ok((
            format!("waiting to be accepted: {}", joined(&view.pending)),
            Some(advice),
        ));
    }
    let mut detail = format!("your hosts are {}", joined(&view.hosts));
    // Only its person knows whether a host that stands alone should.
    if view.hosts.len() == 1 && !view.is_ephemeral && has_other_hosts(client).await? {
        detail +=
            "; all others count as other people's, unless you link them with `termlink owner set`";
    }
    Ok((detail, None))
}

async fn has_other_hosts(client: &Client) -> Result<bool> {
    let members = client.members().list().await?;
    Ok(members.iter().any(|member| {
        let address = &member.identity.address;
        address.host != client.identity().address.host && *address != Address::hub()
    }))
}

/// Counts this person's notes that every member can read, though no one has chosen to share them.
pub(super) async fn shared_notes(client: &Client) -> Result<Finding> {
    let my_hosts = client.persons().my_hosts().await?;
    let mut count = 0;

    for topic in client.topics().list("handoff:").await? {
        if topic.name.note_space().is_some() {
            continue;
        }
        let entries = client.internal().notes_in(topic.name.clone()).await?;
        for offset in entries.iter().filter_map(|entry| entry.offset) {
            let note = client
                .messages()
                .get(MessageId::new(&topic.name, offset))
                .await?;
            let is_mine = my_hosts
                .iter()
                .any(|host| host.address.host == note.sender.host);
            count += usize::from(is_mine && !note.metadata.contains_key(NoteEvent::SPACE));
        }
    }

    if count == 0 {
        return Ok((
            "others can read only those that you have shared".to_owned(),
            None,
        ));
    }
    let advice = "In each repository, `termlink handoff list --all` marks them, and `termlink handoff unshare SLUG` keeps one to your own hosts.";
    Ok((
        format!(
            "shared with every member, since they are from before notes were private: {}",
            counted(count, "note")
        ),
        Some(advice),
    ))
}
