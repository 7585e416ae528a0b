use serde::Serialize;
use termlink_client::api::{Member, Ownership, Standing};
use termlink_client::{Address, Fingerprint, Millis, Name, Result};

use crate::app::render::{joined, table, time};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the hosts, their agents, who invited them and who owns them
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub members")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct MembersResult {
    members: Vec<Host>,
}

#[derive(Serialize)]
struct Host {
    host: Name,
    #[serde(flatten)]
    entry: Entry,
    admin: bool,
    invited_by: Option<Address>,
    owner: Option<Address>,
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
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect_to_manage().await?;
        let (all, ownerships) =
            tokio::try_join!(client.members().list(), client.persons().ownerships())?;
        let is_host = |member: &&Member| {
            let address = &member.identity.address;
            address.agent.is_none() && *address != Address::hub()
        };

        let members = all
            .iter()
            .filter(is_host)
            .map(|host| Host::of(host, &all, &ownerships))
            .collect();
        let report = MembersResult { members };
        let header = [
            "MEMBER",
            "FINGERPRINT",
            "ROLE",
            "JOINED",
            "INVITED BY",
            "OWNER",
        ];
        cx.out.result(&report, || {
            table(header, report.members.iter().flat_map(Host::rows))
        })
    }
}

impl Host {
    fn of(host: &Member, all: &[Member], ownerships: &[Ownership]) -> Self {
        let id = host.identity.fingerprint();
        let ownership = ownerships.iter().find(|ownership| ownership.host() == id);
        let is_its_agent = |member: &&Member| {
            member.identity.address.agent.is_some() && member.identity.host() == id
        };
        Self {
            host: host.identity.address.host.clone(),
            entry: Entry::of(host),
            admin: host.identity.admin,
            invited_by: host.invited_by.clone(),
            owner: ownership.map(|ownership| ownership.owner.clone()),
            agents: all.iter().filter(is_its_agent).map(Entry::of).collect(),
        }
    }

    /// Its own row, and below it one for each of its agents.
    fn rows(&self) -> Vec<[String; 6]> {
        let role = if self.admin { "admin" } else { "host" };
        let mut rows = vec![self.entry.row("", role, [&self.invited_by, &self.owner])];
        rows.extend(
            self.agents
                .iter()
                .map(|agent| agent.row("  ", "agent", [&None, &None])),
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

    fn row(&self, indent: &str, role: &str, related: [&Option<Address>; 2]) -> [String; 6] {
        let [inviter, owner] = related.map(joined);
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
            owner,
        ]
    }
}
