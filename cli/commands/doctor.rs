use std::os::unix::fs::PermissionsExt;

use clap::ValueEnum;
use serde::Serialize;
use termlink_client::api::Discover;
use termlink_client::files::IoContext;
use termlink_client::{
    Client, Code, Destination, Draft, Error, Membership, Name, Outgoing, Result,
};

use crate::connection::connect;
use crate::context::Context;
use crate::harness::Harness;
use crate::harness::install::Installer;
use crate::ui::render::{counted, joined, table};

/// Check the way from here to the hub and back, and say how to mend what fails
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    /// `ok`, `note`, `failed` or `skipped`.
    status: &'static str,
    detail: String,
    fix: Option<String>,
}

/// What a check that did not fail found, with advice if something could be better.
type Finding = (String, Option<&'static str>);

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut report = Report::default();
        let caller = cx.hub().and_then(|hub| Ok((cx.caller(&hub)?.agent, hub)));
        let client = match &caller {
            Ok((agent, hub)) => connect(hub, agent.clone()).await,
            Err(error) => Err(error.clone()),
        };
        report.connection(&client);
        let client = client.ok();
        report.add(
            "session",
            if let Some(client) = &client { Some(session(client).await) } else { None },
        );
        report.add("hooks", Some(hooks(cx)));
        report.add("outbox", caller.as_ref().ok().map(|(_, hub)| outbox(hub)));
        report.add(
            "round trip",
            if let Some(client) = &client { Some(round_trip(client).await) } else { None },
        );

        let failed = report.checks.iter().find(|check| check.status == "failed");
        let failure = failed.map(|check| {
            Code::Other
                .error(format!("the check `{}` failed: {}", check.name, check.detail))
                .hint(check.fix.clone().unwrap_or_default())
        });
        cx.out.verdict(
            &report,
            || table(["CHECK", "STATUS", "DETAIL"], report.checks.iter().flat_map(Check::rows)),
            failure,
        )
    }
}

impl Report {
    /// One connection proves three things in turn, and its error tells which one failed.
    fn connection(&mut self, client: &Result<Client>) {
        let passed = |detail: String| Some(Ok((detail, None)));
        let outcomes = match client {
            Ok(client) => [
                passed(format!("answers at {}", client.endpoint())),
                passed(format!(
                    "it holds the key of hub {}",
                    client.membership().profile.hub.fingerprint()
                )),
                Some(identity(client.membership(), client.identity().address.agent.as_ref())),
            ],
            Err(error) => match (error.code, Some(Err(error.clone()))) {
                (Code::WrongHub, failed) => [passed("something answers".to_owned()), failed, None],
                (
                    Code::NotJoined | Code::NotFound | Code::HubUnreachable | Code::NetworkDenied,
                    failed,
                ) => [failed, None, None],
                (_, failed) => [None, None, failed],
            },
        };
        ["hub", "pin", "identity"]
            .into_iter()
            .zip(outcomes)
            .for_each(|(name, outcome)| self.add(name, outcome));
    }

    fn add(&mut self, name: &'static str, outcome: Option<Result<Finding>>) {
        let (status, detail, fix) = match outcome {
            Some(Ok((detail, None))) => ("ok", detail, None),
            Some(Ok((detail, Some(advice)))) => ("note", detail, Some(advice.to_owned())),
            Some(Err(Error { message, hint, .. })) => ("failed", message, Some(hint)),
            None => ("skipped", String::new(), None),
        };
        self.checks.push(Check { name, status, detail, fix });
    }
}

impl Check {
    fn rows(&self) -> impl Iterator<Item = [String; 3]> {
        let fix = self.fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
        std::iter::once([self.name.to_owned(), self.status.to_owned(), self.detail.clone()])
            .chain(fix)
    }
}

fn identity(hub: &Membership, agent: Option<&Name>) -> Result<Finding> {
    for path in [hub.key_path(None), hub.key_path(agent)] {
        if path.metadata().at(&path)?.permissions().mode() & 0o077 != 0 {
            let path = path.display();
            return Err(Code::Other
                .error(format!("others may read {path}"))
                .hint(format!("Run `chmod 600 {path}`.")));
        }
    }
    Ok((
        format!("{} ({}) is enrolled", hub.address(agent), hub.key(agent)?.public().fingerprint()),
        None,
    ))
}

async fn session(client: &Client) -> Result<Finding> {
    let me = &client.identity().address;
    let Some(name) = &me.agent else {
        return Ok(("this is the person at the host, who needs none".to_owned(), None));
    };
    let online =
        client.discover(Discover { name: Some(name.clone()), ..Discover::default() }).await?;
    if online.iter().any(|agent| agent.address == *me) {
        return Ok((format!("{me} is online"), None));
    }
    Err(Code::Other.error(format!("{me} is offline, so contacts to it are refused")).hint(format!(
        "Run `termlink register --name {name} --detach`, or start its harness again."
    )))
}

fn hooks(cx: &Context<'_>) -> Result<Finding> {
    let mut found = Vec::new();
    for (&harness, global) in
        Harness::value_variants().iter().flat_map(|harness| [(harness, false), (harness, true)])
    {
        if Installer::new(cx, harness, global)?.check()? {
            found.push(format!("{harness}{}", if global { " (global)" } else { "" }));
        }
    }
    Ok(match found.is_empty() {
        true => (
            "no harness is set up here".to_owned(),
            Some("Run `termlink setup HARNESS`, so that agents hear of mail."),
        ),
        false => (format!("set up for {}", joined(found)), None),
    })
}

fn outbox(hub: &Membership) -> Result<Finding> {
    match hub.outbox().entries()?.count() {
        0 => Ok(("empty".to_owned(), None)),
        count => Err(Code::Other
            .error(format!("it holds {} that the hub has not confirmed", counted(count, "message")))
            .hint("`termlink outbox` shows why; `outbox flush` sends them, and `outbox drop` gives them up.")),
    }
}

async fn round_trip(client: &Client) -> Result<Finding> {
    let (began, body) =
        (std::time::Instant::now(), format!("doctor {:016x}", rand::random::<u64>()));
    let to = Destination::Peer {
        target: termlink_client::Target::Fingerprint(client.identity().fingerprint()),
        allow_offline: true,
    };
    let sent =
        client.send(&Outgoing::new(to, vec![Draft::new(Draft::PROBE, body.clone())])).await?;
    if client.message(sent.id()).await?.text() != body {
        return Err(Code::Damaged.error("the hub gave back another message than it was given"));
    }
    Ok((
        format!("signed, stored, read back and verified in {} ms", began.elapsed().as_millis()),
        None,
    ))
}
