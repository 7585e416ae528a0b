//! Going online, and finding who is.

use std::time::Duration;

use termlink_protocol::api::{Discover, HubStatus, Member, Presence, Register, Standing};
use termlink_protocol::job::capability;
use termlink_protocol::limits::{self, LIST_ITEMS, NAME_BYTES, TEXT_BYTES};
use termlink_protocol::{Code, Result};
use tokio::time::{Instant, timeout_at};

use super::Caller;
use crate::model::schema;
use crate::service::presence::Seat;
use crate::{Hub, lock, now};

/// How long a new anchor waits for the connection of one that has just died to close.
const HANDOVER: Duration = Duration::from_secs(1);

impl Caller {
    pub(super) async fn register(&self, mut profile: Register) -> Result<()> {
        let (hub, me) = (&self.hub, self.me.fingerprint());
        if self.me.address.agent.is_none() {
            return Err(Code::Invalid.error("a person is always reachable, and has no session"));
        }
        limits::check(
            "tags",
            profile.tags.len().max(profile.capabilities.len()),
            LIST_ITEMS,
        )?;
        limits::check("bytes in the directory", profile.cwd.len(), TEXT_BYTES)?;
        limits::check(
            "bytes in the anchor",
            profile.anchor.started.len(),
            NAME_BYTES,
        )?;

        // How mail reaches the agent is true of this connection alone, so the profile does not keep it.
        let reach: Vec<_> = profile
            .capabilities
            .extract_if(.., |name| capability::is_about_reach(name))
            .collect();
        let (mut watch, deadline) = (hub.watch_session(me), Instant::now() + HANDOVER);
        let seat = loop {
            let holder =
                match Seat::take(hub, me, &profile.anchor, profile.take_over, &reach).await? {
                    Ok(seat) => break seat,
                    Err(holder) => holder,
                };
            timeout_at(deadline, watch.changed()).await.map_err(|_| {
                Code::Conflict
                    .error(format!(
                        "{} is already online, in process {}",
                        self.me.address, holder.pid
                    ))
                    .hint("Use another name, or end that process. A lost one lapses within 30 s.")
            })?;
        };
        let mut change = hub.transaction();
        if seat.shared
            && let Some(first) = hub.get(&schema::profile(me)).await?
        {
            // A harness that a worker runs shares its session, and must not make it seem more than a worker.
            profile.capabilities = first.capabilities;
            profile.tags.extend(first.tags);
            profile.tags.sort();
            profile.tags.dedup();
        }
        change.put(schema::profile(me), &profile);
        change.put(schema::last_seen(me), &now());
        change.commit().await?;
        *lock(&self.seat) = Some(seat);
        Ok(())
    }

    pub(super) async fn unregister(&self) -> Result<()> {
        let seat = lock(&self.seat).take();
        match seat {
            Some(seat) => seat.give_up().await,
            None => Ok(()),
        }
    }
}

impl Hub {
    pub(super) async fn status(&self) -> Result<HubStatus> {
        let (mut endpoints, nodes) = (
            self.options.advertised.clone(),
            self.list(schema::nodes()).await?,
        );
        for other in nodes.iter().flat_map(|node| &node.endpoints) {
            endpoints.extend((!endpoints.contains(other)).then(|| other.clone()));
        }
        Ok(HubStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime: self.node.started.elapsed().as_millis() as u64,
            endpoints,
            online: self.online().await?.len(),
        })
    }

    pub(super) async fn discover(
        &self,
        Discover { name, tag, all }: Discover,
    ) -> Result<Vec<Presence>> {
        let (mut found, online) = (Vec::new(), self.online().await?);
        for member in self
            .roster(&name.map(|name| format!("{name}@")).unwrap_or_default())
            .await?
        {
            let wanted = all || online.contains(&member.identity.fingerprint());
            if wanted && member.identity.address.agent.is_some() {
                found.push(self.presence(&member).await?);
            }
        }
        found.retain(|agent| tag.as_ref().is_none_or(|tag| agent.tags.contains(tag)));
        Ok(found)
    }

    pub(super) async fn presence(&self, member: &Member) -> Result<Presence> {
        let id = member.identity.fingerprint();
        let activity = self.activity(id).await?;
        let profile = self.get(&schema::profile(id)).await?;
        let (tags, mut capabilities, cwd) = profile
            .map(|profile| (profile.tags, profile.capabilities, Some(profile.cwd)))
            .unwrap_or_default();
        capabilities.extend(self.reach(id).await?);
        Ok(Presence {
            address: member.identity.address.clone(),
            fingerprint: (member.standing == Standing::Active).then_some(id),
            online: activity.is_some(),
            last_seen: if activity.is_some() {
                Some(now())
            } else {
                self.get(&schema::last_seen(id)).await?
            },
            activity: activity.unwrap_or_default(),
            tags,
            capabilities,
            cwd,
        })
    }
}
