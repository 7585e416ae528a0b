//! `termlink owner …`

mod clear;
mod set;
mod show;

use serde::Serialize;
use termlink_client::{Address, Client, Result};

use crate::commands::context::Context;

commands! {
    Set => set,
    Clear => clear,
    Show => show,
}

/// Prints who owns this host.
fn print(cx: &Context<'_>, client: &Client, owner: Option<Address>) -> Result<()> {
    let host = &client.identity().address.host;
    let text = match &owner {
        Some(owner) => describe(owner),
        None => format!("@{host} has no owner."),
    };
    cx.out.result(&OwnerView { owner }, || text)
}

/// What having an owner means for this host.
pub(super) fn describe(owner: &Address) -> String {
    format!(
        "{owner} owns this host, and so can read its agents' conversations and answer their jobs' \
         questions. `termlink owner clear` ends that."
    )
}

#[derive(Serialize)]
struct OwnerView {
    owner: Option<Address>,
}
