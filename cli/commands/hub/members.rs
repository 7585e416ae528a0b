use serde::Serialize;
use termlink_client::api::{ListMembers, Member, Standing};
use termlink_client::{Address, Fingerprint, Millis, Name, Result};

use crate::context::Context;
use crate::ui::render::{table, time};

/// List the hosts, their agents, and who invited them
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Report {
    members: Vec<Host>,
}

#[derive(Serialize)]
struct Host {
    host: Name,
    #[serde(flatten)]
    entry: Entry,
    admin: bool,
    invited_by: Option<Address>,
    agents: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    address: Address,
    sender_id: Fingerprint,
    state: Standing,
    joined: Millis,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let all = cx.connect_to_manage().await?.call(ListMembers {}).await?;
        let (hosts, agents): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|member| member.identity.address.agent.is_none());
        let hosts = hosts
            .into_iter()
            .filter(|host| host.identity.address != Address::hub())
            .map(|host| {
                let id = host.identity.fingerprint();
                Host {
                    host: host.identity.address.host.clone(),
                    entry: Entry::of(host),
                    admin: host.identity.admin,
                    invited_by: host.invited_by.clone(),
                    agents: agents
                        .iter()
                        .copied()
                        .filter(|agent| agent.identity.host() == id)
                        .map(Entry::of)
                        .collect(),
                }
            });
        let report = Report {
            members: hosts.collect(),
        };
        let rows = report.members.iter().flat_map(|host| {
            let inviter = host
                .invited_by
                .as_ref()
                .map(Address::to_string)
                .unwrap_or_default();
            let first = host
                .entry
                .row("", if host.admin { "admin" } else { "host" }, inviter);
            std::iter::once(first).chain(
                host.agents
                    .iter()
                    .map(|agent| agent.row("  ", "agent", String::new())),
            )
        });
        cx.out.result(&report, || {
            table(
                ["MEMBER", "FINGERPRINT", "ROLE", "JOINED", "INVITED BY"],
                rows,
            )
        })
    }
}

impl Entry {
    fn of(member: &Member) -> Self {
        let (address, sender_id) = (
            member.identity.address.clone(),
            member.identity.fingerprint(),
        );
        Self {
            address,
            sender_id,
            state: member.standing,
            joined: member.joined,
        }
    }

    fn row(&self, indent: &str, role: &str, inviter: String) -> [String; 5] {
        let role = if self.state == Standing::Active {
            role
        } else {
            "revoked"
        };
        [
            format!("{indent}{}", self.address),
            self.sender_id.to_string(),
            role.to_owned(),
            time(self.joined),
            inviter,
        ]
    }
}
