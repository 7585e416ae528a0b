use serde::Serialize;
use termlink_client::api::{Member, Standing};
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
        let all = cx.connect_to_manage().await?.members().await?;
        let is_host = |member: &&Member| {
            let address = &member.identity.address;
            address.agent.is_none() && *address != Address::hub()
        };

        let members = all
            .iter()
            .filter(is_host)
            .map(|host| Host::of(host, &all))
            .collect();
        let report = Report { members };
        let header = ["MEMBER", "FINGERPRINT", "ROLE", "JOINED", "INVITED BY"];
        cx.out.result(&report, || {
            table(header, report.members.iter().flat_map(Host::rows))
        })
    }
}

impl Host {
    fn of(host: &Member, all: &[Member]) -> Self {
        let is_its_agent = |member: &&Member| {
            member.identity.address.agent.is_some()
                && member.identity.host() == host.identity.fingerprint()
        };
        Self {
            host: host.identity.address.host.clone(),
            entry: Entry::of(host),
            admin: host.identity.admin,
            invited_by: host.invited_by.clone(),
            agents: all.iter().filter(is_its_agent).map(Entry::of).collect(),
        }
    }

    /// Its own row, and below it one for each of its agents.
    fn rows(&self) -> Vec<[String; 5]> {
        let role = if self.admin { "admin" } else { "host" };
        let inviter = self
            .invited_by
            .as_ref()
            .map(Address::to_string)
            .unwrap_or_default();

        let mut rows = vec![self.entry.row("", role, inviter)];
        rows.extend(
            self.agents
                .iter()
                .map(|agent| agent.row("  ", "agent", String::new())),
        );
        rows
    }
}

impl Entry {
    fn of(member: &Member) -> Self {
        Self {
            address: member.identity.address.clone(),
            sender_id: member.identity.fingerprint(),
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
