use std::os::unix::fs::PermissionsExt;

use futures_util::future::OptionFuture;
use serde::Serialize;
use termlink_client::api::Discover;
use termlink_client::files::IoContext;
use termlink_client::{
    Client, Code, Destination, Draft, Error, Membership, Name, Outgoing, Result, Target,
};
use termlink_host::harness::Harness;
use termlink_host::setup::{Installer, outdated_version};

use crate::app::render::{counted, joined, table};
use crate::commands::context::Context;
use crate::commands::traits::Traits;
use crate::mcp::ALL_TOOLS;

mod person;
mod upgrade;

/// Check the way from here to the hub and back, and say how to mend what fails
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink doctor")]
pub(crate) struct Args {}

#[derive(Default, Serialize)]
struct Diagnosis {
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
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut report = Diagnosis::default();
        let caller = cx.hub().and_then(|hub| Ok((cx.caller(&hub)?.agent, hub)));
        // This comes first, so that the other checks are of the hub that is to go on.
        let addresses = match &caller {
            Ok((_, hub)) if hub.profile.endpoints.len() > 1 => Some(addresses(hub).await),
            _ => None,
        };
        let client = match &caller {
            Ok((agent, hub)) => cx.connect_as(hub, agent.clone()).await,
            Err(error) => Err(error.clone()),
        };
        report.connection(&client);
        if addresses.is_some() {
            report.add("addresses", addresses);
        }
        let client = client.ok();

        report.add(
            "session",
            OptionFuture::from(client.as_ref().map(session)).await,
        );
        let installed = installed_harnesses(cx);
        report.add("hooks", Some(hooks(&installed)));
        report.add("versions", versions(&installed).await);
        report.add(
            "hosts",
            OptionFuture::from(client.as_ref().map(upgrade::programs)).await,
        );
        report.add_if_found("services", upgrade::services(&cx.home));
        if let Some(client) = &client {
            let projects = upgrade::other_projects(&cx.home, client).await;
            report.add_if_found("projects", projects);
            report.add_if_found("invites", upgrade::invites(client).await);
        }
        report.add(
            "person",
            OptionFuture::from(client.as_ref().map(person::links)).await,
        );
        report.add(
            "notes",
            OptionFuture::from(client.as_ref().map(person::shared_notes)).await,
        );
        report.add("outbox", caller.as_ref().ok().map(|(_, hub)| outbox(hub)));
        report.add(
            "round trip",
            OptionFuture::from(client.as_ref().map(round_trip)).await,
        );

        let failed = report.checks.iter().find(|check| check.status == "failed");
        let failure = failed.map(|check| {
            Code::Other
                .error(format!(
                    "the check `{}` failed: {}",
                    check.name, check.detail
                ))
                .hint(check.fix.clone().unwrap_or_default())
        });
        cx.out.verdict(
            &report,
            || {
                table(
                    ["CHECK", "STATUS", "DETAIL"],
                    report.checks.iter().flat_map(Check::rows),
                )
            },
            failure,
        )
    }
}

impl Diagnosis {
    /// One connection proves three things in turn, and its error tells which one failed.
    fn connection(&mut self, client: &Result<Client>) {
        let passed = |detail: String| Some(Ok((detail, None)));
        let (hub, pin, enrolled) = match client {
            Ok(client) => {
                let membership = client.membership();
                let fingerprint = membership.profile.hub.fingerprint();
                let agent = client.identity().address.agent.as_ref();
                (
                    passed(format!(
                        "answers at {}, {}",
                        client.endpoint(),
                        route(client)
                    )),
                    passed(format!("it holds the key of hub {fingerprint}")),
                    Some(identity(membership, agent)),
                )
            }
            Err(error) => {
                let failed = Some(Err(error.clone()));
                match error.code {
                    Code::WrongHub => (passed("something answers".to_owned()), failed, None),
                    Code::NotJoined
                    | Code::NotFound
                    | Code::HubTooOld
                    | Code::HubUnreachable
                    | Code::NetworkDenied => (failed, None, None),
                    _ => (None, None, failed),
                }
            }
        };

        self.add("hub", hub);
        self.add("pin", pin);
        self.add("identity", enrolled);
    }

    fn add_if_found(&mut self, name: &'static str, outcome: Result<Option<Finding>>) {
        if let Some(outcome) = outcome.transpose() {
            self.add(name, Some(outcome));
        }
    }

    /// Adds a check, which has no outcome if it was skipped.
    fn add(&mut self, name: &'static str, outcome: Option<Result<Finding>>) {
        let (status, detail, fix) = match outcome {
            Some(Ok((detail, None))) => ("ok", detail, None),
            Some(Ok((detail, Some(advice)))) => ("note", detail, Some(advice.to_owned())),
            Some(Err(Error { message, hint, .. })) => ("failed", message, Some(hint)),
            None => ("skipped", String::new(), None),
        };
        self.checks.push(Check {
            name,
            status,
            detail,
            fix,
        });
    }
}

impl Check {
    fn rows(&self) -> impl Iterator<Item = [String; 3]> {
        let fix = self
            .fix
            .iter()
            .map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
        std::iter::once([
            self.name.to_owned(),
            self.status.to_owned(),
            self.detail.clone(),
        ])
        .chain(fix)
    }
}

fn route(client: &Client) -> String {
    match (
        client.endpoint().is_reverse_proxy(),
        client.internal().proxy(),
    ) {
        (false, None) => "directly".to_owned(),
        (true, None) => "through a tunnel".to_owned(),
        (false, Some(proxy)) => format!("through the proxy {proxy}"),
        (true, Some(proxy)) => format!("through a tunnel and the proxy {proxy}"),
    }
}

async fn addresses(hub: &Membership) -> Result<Finding> {
    match hub.compare_addresses(&hub.profile.endpoints).await?.pop() {
        Some(wrong_hub) => Err(wrong_hub),
        None => Ok(("all that answer are of one hub".to_owned(), None)),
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
        format!(
            "{} ({}) is enrolled",
            hub.address(agent),
            hub.key(agent)?.public().fingerprint()
        ),
        None,
    ))
}

async fn session(client: &Client) -> Result<Finding> {
    let me = &client.identity().address;
    let Some(name) = &me.agent else {
        return Ok((
            "this is the person at the host, who needs none".to_owned(),
            None,
        ));
    };
    let online = client
        .members()
        .discover(Discover {
            name: Some(name.clone()),
            ..Discover::default()
        })
        .await?;
    if online.iter().any(|agent| agent.address == *me) {
        return Ok((format!("{me} is online"), None));
    }
    Err(Code::Other
        .error(format!("{me} is offline, so contacts to it are refused"))
        .hint(format!(
            "Run `termlink register --name {name} --detach`, or start its harness again."
        )))
}

/// The harnesses that are set up here, each with whether that is for all projects.
type Installations = Result<Vec<(Harness, bool)>>;

fn installed_harnesses(cx: &Context<'_>) -> Installations {
    let mut found = Vec::new();
    let (mut causes, mut fixes) = (Vec::new(), Vec::new());

    for harness in Harness::all() {
        let project = Installer::for_project(&cx.home, harness, ALL_TOOLS)?;
        let global = Installer::global(&cx.home, harness, ALL_TOOLS)?;

        for (installer, is_global) in [(project, false), (global, true)] {
            match installer.check() {
                Ok(true) => found.push((harness, is_global)),
                Ok(false) => {}
                Err(problem) => {
                    causes.push(problem.message);
                    fixes.push(problem.hint);
                }
            }
        }
    }

    if !causes.is_empty() {
        return Err(Code::Other.error(causes.join("; ")).hint(fixes.join(" ")));
    }
    Ok(found)
}

fn hooks(installed: &Installations) -> Result<Finding> {
    let installed = installed.clone()?;
    if installed.is_empty() {
        let advice = "Run `termlink setup HARNESS`, so that agents hear of mail.";
        return Ok(("no harness is set up here".to_owned(), Some(advice)));
    }

    let names = installed.iter().map(|(harness, global)| {
        if *global {
            format!("{harness} (global)")
        } else {
            harness.to_string()
        }
    });
    Ok((format!("set up for {}", joined(names)), None))
}

async fn versions(installed: &Installations) -> Option<Result<Finding>> {
    let mut harnesses: Vec<_> = installed
        .iter()
        .flatten()
        .map(|(harness, _)| *harness)
        .collect();
    harnesses.dedup();
    if harnesses.is_empty() {
        return None;
    }

    let mut outdated = Vec::new();
    for harness in harnesses {
        if let Some(version) = outdated_version(harness).await {
            let oldest = harness.adapter().oldest_version();
            outdated.push(format!("{harness} {version} is older than {oldest}"));
        }
    }
    if outdated.is_empty() {
        return Some(Ok((
            "every installed harness has a supported version".to_owned(),
            None,
        )));
    }
    let advice = "Upgrade it. termlink is not tested with that version, and mail may not reach it.";
    Some(Ok((joined(outdated), Some(advice))))
}

fn outbox(hub: &Membership) -> Result<Finding> {
    match hub.outbox().entries()?.count() {
        0 => Ok(("empty".to_owned(), None)),
        count => Err(Code::Other
            .error(format!("it holds {} that the hub has not confirmed", counted(count, "message")))
            .hint("`termlink outbox` shows why. `outbox flush` sends those that wait, `outbox retry` those that were refused, and `outbox drop` gives them up.")),
    }
}

async fn round_trip(client: &Client) -> Result<Finding> {
    let began = std::time::Instant::now();
    let body = format!("doctor {:016x}", rand::random::<u64>());
    let to = Destination::Peer {
        target: Target::Fingerprint(client.identity().fingerprint()),
        allow_offline: true,
    };
    let sent = client
        .send(&Outgoing::new(
            to,
            vec![Draft::new(Draft::PROBE, body.clone())],
        ))
        .await?;
    if client.messages().get(sent.id()).await?.text() != body {
        return Err(Code::Damaged.error("the hub gave back another message than it was given"));
    }
    Ok((
        format!(
            "signed, stored, read back and verified in {} ms",
            began.elapsed().as_millis()
        ),
        None,
    ))
}
