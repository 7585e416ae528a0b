//! Deciding which code goes with a job, and to whom.

use std::path::PathBuf;

use termlink_client::api::{Discover, Presence};
use termlink_client::job::capability;
use termlink_client::job::code::{JobCode, Snapshot};
use termlink_client::{Client, Code, Detail, JobTarget, NewJob, Result};
use termlink_host::code::{Packed, pack};

/// Where a job's code comes from.
#[derive(Clone, Default)]
pub(crate) enum CodeSource {
    /// What the job has already, as one that is retried does. That may be nothing.
    #[default]
    Kept,
    /// The job runs on whatever its owner has.
    Nothing,
    /// The checkout around this directory as it is, or else only the commit that is named.
    Checkout { dir: PathBuf, only: Option<String> },
}

/// What the requester has asked for.
#[derive(Clone, Default)]
pub(crate) struct CodeOrder {
    pub(crate) source: CodeSource,
    /// Whether work that is not pushed may go to another person.
    pub(crate) with_changes: bool,
}

impl CodeOrder {
    /// For a job that goes once more to those who have had its code already.
    pub(crate) fn as_before() -> Self {
        Self {
            source: CodeSource::Kept,
            with_changes: true,
        }
    }
}

/// The code for the jobs of one order. Its files last as long as this value.
#[derive(Default)]
pub(super) struct CodePlan {
    code: Option<JobCode>,
    bundle: Option<PathBuf>,
    /// The agents that have the project.
    takers: Vec<Presence>,
    /// Whether a job for a tag gets the code.
    is_for_tag: bool,
    /// Whether the requester has code, whoever gets it.
    has_project: bool,
    _packed: Option<Packed>,
}

impl CodePlan {
    /// Packs the code, if any of `members` can take it. Without `members`, the job's own target counts.
    ///
    /// It fails before anything is sent if the code cannot or must not go.
    pub(super) async fn new(
        client: &Client,
        order: &CodeOrder,
        job: &NewJob,
        members: Option<&[Presence]>,
    ) -> Result<Self> {
        let earlier_project = project_of_predecessors(client, job).await?;
        let project = match &order.source {
            _ if job.cwd.is_some() => None,
            CodeSource::Nothing => None,
            CodeSource::Kept => job
                .code
                .as_ref()
                .map(|code| code.project.clone())
                .or(earlier_project.clone()),
            CodeSource::Checkout { .. } => earlier_project.clone().or(job.repository.clone()),
        };
        let Some(project) = project else {
            if let CodeSource::Checkout { only: Some(_), .. } = order.source {
                return Err(Code::Invalid.error("a job can start from a commit only in a repository, and with no directory of its own"));
            }
            // Its owner may still read the code of the jobs before it.
            if let Some(project) = earlier_project.filter(|_| !order.with_changes) {
                let readers = recipients(client, job, members, &project).await?;
                if let Some(other) = readers.iter().find(|agent| !agent.mine) {
                    return Err(unpushed_to(&other.address.to_string()));
                }
            }
            return Ok(Self::default());
        };

        let recipients = recipients(client, job, members, &project).await?;
        require_new_enough(client, &recipients).await?;
        let is_tag = members.is_none() && matches!(job.target, JobTarget::Tag(_));
        let takers: Vec<_> = recipients
            .iter()
            .filter(|agent| agent.has_project)
            .cloned()
            .collect();
        // Whoever comes online later is offered the job only if it has the project.
        let is_for_tag = is_tag && (!takers.is_empty() || recipients.is_empty());

        if let CodeSource::Checkout {
            only: Some(name), ..
        } = &order.source
            && !is_for_tag
            && let Some(agent) = recipients.iter().find(|agent| !agent.has_project)
        {
            return Err(Code::Invalid
                .error(format!(
                    "{} has no clone of this repository, and so cannot run the job on {name}",
                    agent.address
                ))
                .hint("Nothing was sent. Choose an agent that has a clone, or name no commit."));
        }

        let require_consent = |readers: &[Presence]| {
            let other = readers.iter().find(|agent| !agent.mine);
            let other =
                other
                    .map(|agent| agent.address.to_string())
                    .or((is_for_tag && job.terms.everyone)
                        .then(|| "an agent with that tag".to_owned()));
            match other.filter(|_| !order.with_changes) {
                Some(other) => Err(unpushed_to(&other)),
                None => Ok(()),
            }
        };
        // What an earlier job has made is not pushed, and the owner of this one reads it even with no clone.
        if earlier_project.is_some() {
            require_consent(&recipients)?;
        }

        let mut plan = Self {
            takers,
            is_for_tag,
            has_project: true,
            ..Self::default()
        };
        if plan.takers.is_empty() && !is_for_tag {
            let names_a_ref = job
                .code
                .as_ref()
                .is_some_and(|code| code.reference.is_some());
            if names_a_ref {
                return Err(Code::NotFound
                    .error(format!(
                        "no agent that the job is for has the project {project:?}"
                    ))
                    .hint("List the agents to see their projects."));
            }
            return Ok(plan);
        }

        plan.code = job.code.clone();
        plan.bundle = job.bundle.clone();
        let starts_from_predecessor = earlier_project.is_some() && job.after.len() == 1;
        if let CodeSource::Checkout { dir, only } = &order.source
            && (only.is_some() || !starts_from_predecessor)
            && job.repository.as_ref() == Some(&project)
        {
            plan._packed = pack(client.membership(), dir, only.as_deref()).await?;
            let Some(packed) = &plan._packed else {
                return Ok(Self::default());
            };
            plan.bundle = packed.bundle.clone();
            plan.code = Some(JobCode {
                project,
                snapshot: Some(packed.snapshot.clone()),
                reference: None,
            });
        } else if plan.code.is_none() {
            plan.code = Some(JobCode {
                project,
                snapshot: None,
                reference: None,
            });
        }

        if plan.bundle.is_some() {
            require_consent(&plan.takers)?;
        }
        Ok(plan)
    }

    /// Gives a job the code, if it is for an agent that can take it.
    pub(super) fn apply(&self, job: &mut NewJob, member: Option<&Presence>) {
        let gets_code = match member {
            Some(member) => self
                .takers
                .iter()
                .any(|taker| taker.address == member.address),
            None => self.is_for_tag || !self.takers.is_empty(),
        };
        job.code = self.code.clone().filter(|_| gets_code);
        job.bundle = self.bundle.clone().filter(|_| gets_code);
    }

    /// What has gone with `job`, for its requester to read.
    pub(super) fn describe(&self, job: &NewJob) -> String {
        match &job.code {
            Some(JobCode { snapshot: Some(snapshot), .. }) => self.describe_snapshot(snapshot),
            Some(JobCode { reference: Some(name), .. }) => format!("{name}, as its owner finds it"),
            Some(_) => "that of the job before it".to_owned(),
            None if self.has_project => "none, since its owner has no clone of this repository; it runs on whatever is there".to_owned(),
            None => "none; it runs on whatever its owner has".to_owned(),
        }
    }

    fn describe_snapshot(&self, snapshot: &Snapshot) -> String {
        let base = snapshot.base();
        match self.bundle.as_ref().and_then(|path| path.metadata().ok()) {
            Some(file) => format!(
                "{base}; what is not pushed went along, in {} bytes",
                file.len()
            ),
            None => format!("{base}, which is pushed"),
        }
    }
}

fn unpushed_to(other: &str) -> termlink_client::Error {
    Code::Invalid
        .error(format!(
            "the job would send work that is not pushed to {other}, which is another person's"
        ))
        .detail(Detail::UnpushedToOthers)
}

/// The project of the first of the jobs before `job` that has code.
async fn project_of_predecessors(client: &Client, job: &NewJob) -> Result<Option<String>> {
    for &id in &job.after {
        let history = client.jobs().history(id).await?;
        if let Some(brief) = history.turns.first()
            && let Some(code) = JobCode::of(&brief.message.metadata)?
        {
            return Ok(Some(code.project));
        }
    }
    Ok(None)
}

/// The agents that may get the job, each with whether it has `project`.
async fn recipients(
    client: &Client,
    job: &NewJob,
    members: Option<&[Presence]>,
    project: &str,
) -> Result<Vec<Presence>> {
    let mut filter = Discover {
        all: true,
        project: Some(project.to_owned()),
        ..Discover::default()
    };
    let mut addresses: Option<Vec<_>> =
        members.map(|all| all.iter().map(|agent| agent.address.clone()).collect());
    match &job.target {
        JobTarget::Tag(tag) => filter.tag = Some(tag.clone()),
        JobTarget::Agent(target) if members.is_none() => {
            let address = client.members().resolve(target.clone()).await?.address;
            filter.name.clone_from(&address.agent);
            addresses = Some(vec![address]);
        }
        JobTarget::Agent(_) => {}
    }

    let mut agents = client.members().discover(filter).await?;
    agents.retain(|agent| {
        agent
            .fingerprint
            .is_some_and(|id| id != client.identity().fingerprint())
    });
    agents.retain(|agent| match &addresses {
        Some(addresses) => addresses.contains(&agent.address),
        None => {
            let is_meant = agent.in_groups || job.terms.everyone;
            is_meant
                && agent.can(capability::JOB)
                && (agent.online || job.terms.waive.allow_offline)
        }
    });
    Ok(agents)
}

/// An older agent does not say which clones it has, and would run the job on its own code.
async fn require_new_enough(client: &Client, agents: &[Presence]) -> Result<()> {
    let silent: Vec<_> = agents.iter().filter(|agent| !agent.has_project).collect();
    let ids: Vec<_> = silent
        .iter()
        .filter_map(|agent| agent.fingerprint)
        .collect();
    let versions = client.internal().versions(&ids).await?;

    for (agent, id) in silent.iter().zip(ids) {
        if let Some(found) = versions
            .get(&id)
            .filter(|found| termlink_client::internal::is_older(&found.version, TAKES_CODE_SINCE))
        {
            return Err(Code::Invalid
                .error(format!(
                    "{} runs termlink {}, which would do the job on other code than yours",
                    agent.address, found.version
                ))
                .detail(Detail::TakesNoCode));
        }
    }
    Ok(())
}

const TAKES_CODE_SINCE: &str = "0.2.0";
