use std::time::Duration;

use serde::Serialize;
use termlink_client::api::{OpenInvite, WithdrawInvite};
use termlink_client::{Endpoint, Invite, InviteKind, Result, Whose};

use crate::app::output::{note, warn};
use crate::app::render::{counted, table, time};
use crate::commands::context::Context;

/// Make an invite with which another host joins
///
/// The invite is one word that holds the hub's key, its addresses and a secret. Pass it on
/// privately.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink hub invite --ttl 1h",
    "termlink hub invite --mine",
    "termlink hub invite --ephemeral --ttl 90d",
].join("\n"))]
pub(crate) struct Args {
    /// How long it lasts
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = crate::app::input::duration)]
    ttl: Duration,
    /// How many hosts may join with it; with --ephemeral the default is 1000
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        default_value_if("ephemeral", "true", "1000")
    )]
    uses: u32,
    /// Make those hosts admins
    #[arg(long)]
    admin: bool,
    /// For your own machines: they share your notes, names and jobs, and this host reads their agents' work
    #[arg(long)]
    mine: bool,
    /// For CI runners: each host gets a unique name, and retires by itself once it has been away
    #[arg(long, conflicts_with = "admin")]
    ephemeral: bool,
    /// How long an ephemeral host may be away
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = crate::app::input::duration, requires = "ephemeral", conflicts_with_all = ["admin", "list", "revoke"])]
    retire_after: Duration,
    /// List the open invites instead
    #[arg(long, conflicts_with_all = ["ttl", "uses", "admin", "mine", "ephemeral", "revoke"])]
    list: bool,
    /// End the open invite with this id instead
    #[arg(long, value_name = "ID", conflicts_with_all = ["ttl", "uses", "admin", "mine", "ephemeral"])]
    revoke: Option<String>,
}

#[derive(Serialize)]
struct Made {
    invite: Invite,
    #[serde(flatten)]
    terms: OpenInvite,
}

#[derive(Serialize)]
struct Open {
    invites: Vec<OpenInvite>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        if self.mine {
            cx.require_person("invite a host as its user's own")?;
        }
        let client = cx.connect_to_manage().await?;
        if let Some(invite) = self.revoke.clone() {
            client.call(WithdrawInvite { invite }).await?;
        }
        if self.list || self.revoke.is_some() {
            let open = Open {
                invites: client.members().open_invites().await?,
            };
            return cx.out.result(&open, || open.text());
        }

        let kind = if self.ephemeral {
            InviteKind::Ephemeral {
                retire_after: self.retire_after,
            }
        } else if self.admin {
            InviteKind::Admin
        } else {
            InviteKind::Member
        };
        let whose = if self.mine {
            Whose::Mine
        } else {
            Whose::Theirs
        };
        let (invite, terms) = client
            .members()
            .invite(kind, whose, self.ttl, self.uses)
            .await?;
        if invite.endpoints.iter().all(Endpoint::is_loopback) {
            warn(
                "the hub is only on loopback, so this invite works only on its machine or through a \
                 tunnel (`join --url`). For other machines, start it with `--listen 0.0.0.0:9100`.",
            );
        }

        let made = Made { invite, terms };
        cx.out.result(&made, || made.invite.to_string())?;
        if !cx.out.json {
            let hosts = counted(made.terms.uses, "host");
            let until = time(made.terms.expires);
            note(format_args!(
                "Good for {hosts} until {until}. There, run `termlink join INVITE`."
            ));
            if self.ephemeral {
                let id = &made.terms.id;
                note(format_args!(
                    "To let its hosts give jobs to your agents, run `termlink trust --invite {id} jobs`."
                ));
            } else if self.mine {
                note("A host that joins with it is one of yours, so give it to no one else.");
            } else {
                note(
                    "It is for another person. For a machine of your own, make one with `--mine`.",
                );
            }
        }
        Ok(())
    }
}

impl Open {
    fn text(&self) -> String {
        if self.invites.is_empty() {
            return "No invite is open.".to_owned();
        }
        table(
            ["OPEN INVITE", "FOR", "UNTIL", "FROM"],
            self.invites.iter().map(row),
        )
    }
}

fn row(invite: &OpenInvite) -> [String; 4] {
    let hosts = counted(
        invite.uses,
        if invite.admin { "admin host" } else { "host" },
    );
    [
        invite.id.clone(),
        hosts,
        time(invite.expires),
        invite.invited_by.to_string(),
    ]
}
