//! The checks of what an upgrade has left to do.

use std::collections::BTreeSet;

use termlink_client::api::{Discover, Standing, Status};
use termlink_client::internal::is_older;
use termlink_client::{Client, Home, Result};
use termlink_host::agent::sessions;
use termlink_host::code::outside_worktrees;
use termlink_host::harness::Harness;
use termlink_host::setup::Installer;

use super::Finding;
use crate::app::render::joined;
use crate::commands::service;
use crate::mcp::ALL_TOOLS;

/// Names the hub, hosts and sessions that run an older termlink than the hub or this program does.
pub(super) async fn programs(client: &Client) -> Result<Finding> {
    let (status, members, online) = tokio::try_join!(
        client.call(Status {}),
        client.members().list(),
        client.members().discover(Discover::default()),
    )?;

    // A session goes on with the version that it was started with, whatever its host has by now.
    let mut running = Vec::new();
    for member in members {
        if member.identity.address.agent.is_none() && member.standing == Standing::Active {
            running.push((member.identity.fingerprint(), member.identity.address));
        }
    }
    for agent in online {
        running.extend(agent.fingerprint.map(|id| (id, agent.address)));
    }
    let ids: Vec<_> = running.iter().map(|(id, _)| *id).collect();
    let versions = client.internal().versions(&ids).await?;

    let mut outdated = Vec::new();
    if is_older(&status.version, VERSION) {
        outdated.push(format!("the hub runs {}", status.version));
    }
    for (id, address) in &running {
        if let Some(found) = versions.get(id).filter(|found| found.is_outdated) {
            outdated.push(format!("{address} runs {}", found.version));
        }
    }

    if outdated.is_empty() {
        let detail = format!("none runs a termlink older than {}", status.version);
        return Ok((detail, None));
    }
    let advice = "Upgrade termlink there, the hub first. Then restart each agent and worker.";
    Ok((joined(outdated), Some(advice)))
}

/// Names the services that an older termlink has installed. A home with no service has no finding.
pub(super) fn services(home: &Home) -> Result<Option<Finding>> {
    let all = service::installed(home)?;
    if all.is_empty() {
        return Ok(None);
    }

    let mut outdated = Vec::new();
    for service in &all {
        let version = service.version.as_deref();
        if version.is_none_or(|version| is_older(version, VERSION)) {
            outdated.push(&service.name);
        }
    }
    if outdated.is_empty() {
        return Ok(Some(("their files are up to date".to_owned(), None)));
    }

    let detail = format!("installed by an older termlink: {}", joined(outdated));
    let advice = "Run `termlink service install` again for each, in its directory. \
                  `termlink service list` shows their commands.";
    Ok(Some((detail, Some(advice))))
}

/// Names the other projects of this host's agents and workers whose hooks cannot work, if there are any.
pub(super) async fn other_projects(home: &Home, client: &Client) -> Result<Option<Finding>> {
    let everyone = Discover {
        all: true,
        ..Discover::default()
    };
    let mut agents = client.members().discover(everyone).await?;
    agents.retain(|agent| agent.address.host == client.identity().address.host);

    let dirs = agents.iter().filter_map(|agent| agent.cwd.as_deref());
    let mut projects = BTreeSet::from_iter(dirs.map(|dir| outside_worktrees(dir.as_ref())));
    projects.remove(sessions::working_directory()?.as_path());

    let mut outdated = BTreeSet::new();
    for harness in Harness::all() {
        let installer = Installer::for_project(home, harness, ALL_TOOLS)?;
        for dir in &projects {
            if installer.clone().in_directory(dir).check().is_err() {
                outdated.insert(dir.display().to_string());
            }
        }
    }

    let detail = format!("the hooks need mending in {}", joined(&outdated));
    let advice = "Run `termlink doctor` in each, which says how.";
    Ok((!outdated.is_empty()).then_some((detail, Some(advice))))
}

/// Names the open invites whose ephemeral hosts cannot be trusted with jobs, if there are any.
pub(super) async fn invites(client: &Client) -> Result<Option<Finding>> {
    if !client.identity().admin {
        return Ok(None);
    }
    let mut invites = client.members().open_invites().await?;
    invites.retain(|invite| invite.lacks_key);

    let ids = joined(invites.iter().map(|invite| &invite.id));
    let detail = format!("the ephemeral hosts of these can give your agents no jobs: {ids}");
    let advice = "If they should, give them a new `termlink hub invite --ephemeral`, and trust that. \
        `termlink hub invite --revoke ID` ends an old one.";
    Ok((!invites.is_empty()).then_some((detail, Some(advice))))
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
