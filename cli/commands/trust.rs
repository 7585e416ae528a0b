use serde::Serialize;
use termlink_client::api::Identify;
use termlink_client::protocol::trust::{Level, Subject};
use termlink_client::{Address, Client, Code, Result};

use super::context::Context;
use super::owner::explain_unknown_host;
use crate::app::output::note;
use crate::app::render::table;

/// Say what another person may send to your agents: none, mail or jobs
///
/// Anyone may send mail until you say otherwise. The level holds for all of that person's hosts and
/// agents, and on all of your hosts. A worker takes jobs only from those whom its --allow names.
#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
#[command(group = clap::ArgGroup::new("whom").required(true).args(["host", "invite", "list"]))]
#[command(after_help = [
    "termlink trust @sam jobs",
    "termlink trust @sam none",
    "termlink trust --invite 5d1c0e7a92b4 jobs",
    "termlink trust --list",
].join("\n"))]
pub(crate) struct Args {
    /// Any host of that person
    #[arg(value_name = "@HOST")]
    host: Option<termlink_client::Target>,
    /// none, mail or jobs
    #[arg(required_unless_present = "list", value_parser = level)]
    level: Option<Level>,
    /// For the ephemeral hosts of the invite with this id instead
    #[arg(long, value_name = "ID")]
    invite: Option<String>,
    /// List those whose level is not the default
    #[arg(long, conflicts_with = "level")]
    list: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Some(level) = self.level else {
            return list(cx, &cx.connect_to_manage().await?).await;
        };

        cx.require_person("change whom its user trusts")?;
        let client = cx.connect_to_manage().await?;
        let mut view = TrustView {
            host: None,
            invite: self.invite,
            level,
        };
        if let Some(host) = self.host {
            let trusted = client.persons().trust(host, level).await;
            view.host = Some(trusted.map_err(explain_unknown_host)?.address);
        } else if let Some(id) = &view.invite {
            client.persons().trust_invite(id, level).await?;
        }

        let allowed = match level {
            Level::None => "nothing to you or your agents",
            Level::Mail => "messages to your agents, but no jobs",
            Level::Jobs => "messages and jobs to your agents",
        };
        if level == Level::Jobs && !cx.out.json {
            note("To give them a worker too, name them in its `--allow`.");
        }
        cx.out
            .result(&view, || format!("{} may send {allowed}.", view.whom()))
    }
}

async fn list(cx: &Context<'_>, client: &Client) -> Result<()> {
    let mut trust = Vec::new();
    for entry in client.persons().trusts().await? {
        let mut view = TrustView {
            host: None,
            invite: None,
            level: entry.level,
        };
        match entry.subject {
            Subject::Host(key) => {
                let fingerprint = key.fingerprint();
                view.host = Some(client.call(Identify { fingerprint }).await?.address);
            }
            Subject::Invite { id, .. } => view.invite = Some(id),
        }
        trust.push(view);
    }

    cx.out.result(&TrustList { trust: &trust }, || {
        if trust.is_empty() {
            return "Everyone else may send messages to your agents, but no jobs.".to_owned();
        }
        table(
            ["WHO", "LEVEL"],
            trust
                .iter()
                .map(|view| [view.whom(), view.level.to_string()]),
        )
    })
}

#[derive(Serialize)]
struct TrustList<'a> {
    trust: &'a [TrustView],
}

#[derive(Serialize)]
struct TrustView {
    host: Option<Address>,
    invite: Option<String>,
    level: Level,
}

impl TrustView {
    fn whom(&self) -> String {
        match &self.host {
            Some(host) => host.to_string(),
            None => format!("invite {}", self.invite.as_deref().unwrap_or_default()),
        }
    }
}

/// A host that is given alone lands in the level's place.
fn level(text: &str) -> Result<Level> {
    if text.starts_with('@') {
        let message = format!("add a level after the host, as in `termlink trust {text} jobs`");
        return Err(Code::Invalid.error(message));
    }
    text.parse()
}
