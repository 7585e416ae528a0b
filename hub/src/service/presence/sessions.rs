//! Going online, and finding who is.

use std::time::Duration;

use termlink_protocol::api::{
    Discover, Member, PageAgents, Paged, Presence, Register, SessionDetails, Standing,
};
use termlink_protocol::job::capability;
use termlink_protocol::limits::{self, LIST_ITEMS, NAME_BYTES, TEXT_BYTES};
use termlink_protocol::{Address, Code, Identity, Name, Result};
use tokio::time::{Instant, timeout_at};

use super::registrations::{Attempt, Registration};
use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::paging::all_pages;
use crate::util::{lock, now};

impl Principal {
    /// Puts the agent online for as long as this connection lasts, and stores its profile.
    pub(crate) async fn register(&self, mut profile: Register) -> Result<()> {
        let me = self.identity.fingerprint();
        if self.identity.address.agent.is_none() {
            return Err(Code::Invalid.error("a person is always reachable, and has no session"));
        }
        check_sizes(&profile)?;

        // How mail reaches the agent is true of this connection alone, so the profile does not keep it.
        let reach: Vec<_> = profile
            .capabilities
            .extract_if(.., |name| capability::is_about_reach(name))
            .collect();
        let registration = self.join_session(&profile, &reach).await?;

        // A harness that a worker runs shares the worker's session. It must not make the worker
        // seem able to do more, so the first capabilities stay.
        if let Some(first) = self.hub.get(&schema::profile(me)).await?
            && (registration.was_online || profile.shares && first.anchor == profile.anchor)
        {
            profile.capabilities = first.capabilities;
            if first.anchor == profile.anchor && !first.projects.is_empty() {
                profile.projects = first.projects;
            }
            profile.tags.extend(first.tags);
            profile.tags.sort();
            profile.tags.dedup();
        }

        let mut tx = self.hub.transaction();
        tx.put(schema::profile(me), &profile);
        tx.put(schema::last_seen(me), &now());
        if let Some(version) = self.version.get() {
            tx.put(schema::version(me), version);
        }
        tx.commit().await?;
        self.hub.jobs.note_arrival(&profile.tags);

        *lock(&self.registration) = Some(registration);
        Ok(())
    }

    pub(crate) async fn unregister(&self) -> Result<()> {
        let registration = lock(&self.registration).take();
        match registration {
            Some(registration) => registration.end().await,
            None => Ok(()),
        }
    }

    /// Notes that this connection ends because its link is silent. Its agent may well come back.
    pub(crate) fn note_silence(&self) {
        if let Some(registration) = lock(&self.registration).as_mut() {
            registration.has_fallen_silent = true;
        }
    }

    /// Registers this connection. If another process holds the session, waits a moment for it to go.
    async fn join_session(&self, profile: &Register, reach: &[Name]) -> Result<Registration> {
        let me = self.identity.fingerprint();
        let mut watch = self.hub.watch_session(me);
        let deadline = Instant::now() + HANDOVER_WAIT;

        loop {
            let holder = match Registration::attempt(&self.hub, me, profile, reach).await? {
                Attempt::Registered(registration) => return Ok(registration),
                Attempt::HeldBy(holder) => holder,
            };

            if timeout_at(deadline, self.memory.wait_for(&mut watch))
                .await
                .is_err()
            {
                let address = &self.identity.address;
                return Err(Code::Conflict
                    .error(format!(
                        "{address} is already online, in process {}",
                        holder.pid
                    ))
                    .hint(
                        "Use another name, or end that process. A lost one lapses within 30 s.",
                    ));
            }
        }
    }
}

impl Principal {
    /// The agents that match `filter`, by address.
    pub(crate) async fn discover(&self, filter: Discover) -> Result<Vec<Presence>> {
        let mut found = all_pages(|after| self.matching_agents(&filter, after)).await?;
        found.sort_by_cached_key(|agent| agent.address.to_string());
        Ok(found)
    }

    pub(crate) async fn page_agents(&self, request: PageAgents) -> Result<Paged<Presence>> {
        self.matching_agents(&request.filter, request.after).await
    }

    /// Whether this member may know where an agent works: as its own person, or as its host's owner.
    pub(crate) async fn sees_details_of(&self, agent: &Identity) -> Result<bool> {
        let link = self.hub.get(&schema::owners().at(agent.host())).await?;
        Ok(
            link.is_some_and(|link| link.owner_id == self.identity.fingerprint())
                || self.hub.are_one_person(&self.identity, agent).await?,
        )
    }

    async fn matching_agents(
        &self,
        filter: &Discover,
        after: Option<String>,
    ) -> Result<Paged<Presence>> {
        let hub = &self.hub;
        let page = match &filter.name {
            Some(name) => hub.roster_page(&format!("{name}@"), after).await?,
            None if filter.all => hub.roster_page("", after).await?,
            None => hub.online_page(after).await?,
        };
        let my_top = hub.top_of(self.identity.host()).await?;
        let top_of_groups = hub.person_of_groups(&self.identity).await?;

        let mut found = Vec::new();
        for member in page.items {
            if member.identity.address.agent.is_none() || member.standing == Standing::Retired {
                continue;
            }

            let top = hub.top_of(member.identity.host()).await?;
            let mut agent = hub.presence(&member).await?;
            agent.person = hub.member(top).await?.identity.address;
            agent.mine = top == my_top;
            agent.in_groups = top == top_of_groups;
            agent.has_project = filter
                .project
                .iter()
                .any(|asked| agent.projects.iter().any(|one| one.is(asked)));
            if !agent.mine && !self.sees_details_of(&member.identity).await? {
                agent.cwd = None;
                agent.details = SessionDetails::default();
                agent.projects.clear();
            }
            let has_tag = filter
                .tag
                .as_ref()
                .is_none_or(|tag| agent.tags.contains(tag));
            if has_tag && (filter.all || agent.online) {
                found.push(agent);
            }
        }
        Ok(Paged::new(found, page.next))
    }
}

impl Hub {
    /// A page of the agents that are online.
    async fn online_page(&self, after: Option<String>) -> Result<Paged<Member>> {
        let page = self.page_of(schema::sessions(), after.as_deref()).await?;

        let mut online = Vec::new();
        for (agent, session) in page.items {
            if session.is_online() {
                online.push(self.member(agent.parse()?).await?);
            }
        }
        Ok(Paged::new(online, page.next))
    }

    /// An agent with its latest session, before it is known who asks.
    pub(crate) async fn presence(&self, member: &Member) -> Result<Presence> {
        let id = member.identity.fingerprint();
        let session = self
            .session(id)
            .await?
            .filter(|session| session.is_online());
        let (activity, details) = session
            .map(|session| (session.activity, session.details))
            .unzip();
        let details = details.unwrap_or_default();
        let last_seen = match activity {
            Some(_) => Some(now()),
            None => self.get(&schema::last_seen(id)).await?,
        };

        let mut presence = Presence {
            address: member.identity.address.clone(),
            fingerprint: (member.standing == Standing::Active).then_some(id),
            online: activity.is_some(),
            last_seen,
            activity: activity.unwrap_or_default(),
            tags: Vec::new(),
            capabilities: Vec::new(),
            cwd: None,
            person: Address::person(member.identity.address.host.clone()),
            mine: false,
            in_groups: false,
            projects: Vec::new(),
            has_project: false,
            is_waiting: details.waiting_for.is_some(),
            details,
        };
        if let Some(profile) = self.get(&schema::profile(id)).await? {
            presence.tags = profile.tags;
            presence.capabilities = profile.capabilities;
            presence.cwd = Some(profile.cwd);
            presence.projects = profile.projects;
        }
        presence.capabilities.extend(self.reach(id).await?);
        Ok(presence)
    }
}

fn check_sizes(profile: &Register) -> Result<()> {
    let longest_list = profile.tags.len().max(profile.capabilities.len());
    limits::check("tags", longest_list, LIST_ITEMS)?;
    let names = profile
        .projects
        .iter()
        .flat_map(|project| project.ids.iter().chain([&project.name]));
    limits::check(
        "bytes in the projects",
        names.map(|name| name.len() + 1).sum(),
        8 * TEXT_BYTES,
    )?;
    limits::check("bytes in the directory", profile.cwd.len(), TEXT_BYTES)?;
    limits::check(
        "bytes in the anchor",
        profile.anchor.started.len(),
        NAME_BYTES,
    )
}

/// How long a new process waits for the connection of one that has just died to close.
const HANDOVER_WAIT: Duration = Duration::from_secs(1);
