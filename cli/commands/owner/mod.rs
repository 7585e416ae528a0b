//! `termlink owner …`

mod accept;
mod clear;
mod drop;
mod set;
mod show;

use serde::Serialize;
use termlink_client::{Address, Client, Code, Error, Result};

use super::context::Context;
use crate::app::render::joined;

commands! {
    Set => set,
    Accept => accept,
    Drop => drop,
    Clear => clear,
    Show => show,
}

/// Connects in order to change a link, which no agent may do.
async fn connect(cx: &Context<'_>) -> Result<Client> {
    cx.require_person("change which hosts are its user's")?;
    cx.connect_to_manage().await
}

pub(super) fn explain_unknown_host(error: Error) -> Error {
    if error.code != Code::UnknownPeer {
        return error;
    }
    error.hint("Nothing has changed. `termlink hub members` lists the hosts.")
}

/// Prints how this host is linked to others.
async fn print(cx: &Context<'_>, client: &Client) -> Result<()> {
    let view = OwnerView::new(client).await?;
    cx.out.result(&view, || view.text())
}

/// Prints what has become of another host, and which hosts are now this person's.
async fn print_change(cx: &Context<'_>, client: &Client, change: String) -> Result<()> {
    let view = OwnerView::new(client).await?;
    cx.out.result(&view, || view.text_after(change))
}

#[derive(Serialize)]
pub(super) struct OwnerView {
    #[serde(skip)]
    host: Address,
    #[serde(skip)]
    pub(super) is_ephemeral: bool,
    pub(super) owner: Option<Address>,
    /// All hosts of this host's person.
    pub(super) hosts: Vec<Address>,
    /// The hosts that wait for this one to accept them.
    pub(super) pending: Vec<Address>,
}

impl OwnerView {
    pub(super) async fn new(client: &Client) -> Result<Self> {
        let persons = client.persons();
        let me = client.identity();
        let (links, hosts, pending, is_ephemeral) = tokio::try_join!(
            persons.ownerships(),
            persons.my_hosts(),
            persons.pending(),
            persons.is_ephemeral(me.host())
        )?;
        let link = links.into_iter().find(|link| link.host() == me.host());

        Ok(Self {
            host: Address::person(me.address.host.clone()),
            is_ephemeral,
            owner: link.map(|link| link.owner),
            hosts: hosts.into_iter().map(|host| host.address).collect(),
            pending,
        })
    }

    /// The owner that this host has named, if that can accept it and has yet to.
    pub(super) fn awaited_owner(&self) -> Option<&Address> {
        self.owner
            .as_ref()
            .filter(|owner| !self.is_ephemeral && !self.hosts.contains(owner))
    }

    pub(super) fn text(&self) -> String {
        self.text_after(match &self.owner {
            Some(owner) => format!(
                "{owner} owns this host, and so can read its agents' conversations. `termlink owner clear` ends that."
            ),
            None => format!("{} has no owner.", self.host),
        })
    }

    fn text_after(&self, first_line: String) -> String {
        let host = &self.host;
        let mut lines = vec![first_line];

        if let Some(owner) = self.awaited_owner() {
            lines.push(format!(
                "The two act as one once {owner} runs `termlink owner accept {host}`."
            ));
        }
        if self.hosts.len() > 1 {
            lines.push(format!(
                "Your hosts share their notes, names and jobs: {}.",
                joined(&self.hosts)
            ));
        }
        for other in &self.pending {
            lines.push(format!("{other} has named this host as its owner. If it is yours, run `termlink owner accept {other}`."));
        }
        lines.join("\n")
    }
}
