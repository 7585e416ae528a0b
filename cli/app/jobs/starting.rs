//! Starting a job, from any front end: its steps, its warnings and its result.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use termlink_client::api::{Discover, Presence};
use termlink_client::internal::{Group, Reach, Recipient};
use termlink_client::job::{Assignee, Job, JobId, capability, meta};
use termlink_client::protocol::Hash;
use termlink_client::{Address, BatchId, Client, Code, Error, JobTarget, NewJob, Result, now};

use super::code::{CodeOrder, CodePlan};
use crate::app::front_end::{Failure, FrontEnd};
use crate::app::needs;
use crate::app::observer::Stderr;
use crate::app::render::counted;

pub(crate) struct JobOrder {
    pub(crate) job: NewJob,
    pub(crate) code: CodeOrder,
    /// Whether every agent with the tag gets a job, and not only the first to accept.
    pub(crate) for_all: bool,
    /// The requester's own id. A repeat under it starts nothing, and returns the first result.
    pub(crate) id: Option<BatchId>,
}

impl JobOrder {
    /// Starts the job. A group's result may still hold a [failure](Launched::failure).
    pub(crate) async fn start(
        self,
        client: &Client,
        front_end: &FrontEnd,
    ) -> Result<Launched, Failure> {
        let flushed = client.internal().flush_before_sending(&Stderr).await;
        flushed.map_err(|failure| front_end.send_failure(failure))?;

        let starter = Starter {
            client,
            front_end,
            id: self
                .id
                .unwrap_or_else(|| BatchId::new(now(), rand::random())),
            may_be_repeat: self.id.is_some(),
        };
        if let Some(group) = self.group()? {
            return Ok(Launched::Group(
                starter.start_each(&group, &self.job, &self.code).await?,
            ));
        }

        let others = others_left_out(client, &self.job).await?;
        let warnings = Vec::from_iter(front_end.others_left_out(others));
        let plan = CodePlan::new(client, &self.code, &self.job, None).await?;
        match starter.start(self.job, &plan, None).await {
            Ok(started) => Ok(Launched::One(Box::new(Started {
                others,
                warnings,
                ..started
            }))),
            Err(error) if error.code == Code::OutcomeUnknown => {
                let retry =
                    json!({ "client_msg_id": starter.id, "sender": client.identity().address });
                Err(Failure::new(error, &json!({ "retry": retry })))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Starts the job in the name of `requester`, as a new try of the job `earlier`. Once it has
    /// started, `person` is no longer shown that job's failure.
    pub(crate) async fn start_as_retry(
        self,
        earlier: JobId,
        person: &Client,
        requester: &Client,
        front_end: &FrontEnd,
    ) -> Result<Launched, Failure> {
        let launched = self.start(requester, front_end).await?;
        if launched.failure().is_none() {
            // The new job has started, whatever becomes of this.
            let _ = needs::dismiss(person, earlier).await;
        }
        Ok(launched)
    }

    /// The group in which each agent gets a job of its own, if the target means one.
    fn group(&self) -> Result<Option<Group>> {
        let recipient = match &self.job.target {
            JobTarget::Tag(tag) => return Ok(self.for_all.then(|| Group::Tag(tag.clone()))),
            JobTarget::Agent(target) => target.to_string().parse()?,
        };

        match recipient {
            Recipient::Group(group) => Ok(Some(group)),
            Recipient::One(agent) if self.for_all => Err(Code::Invalid
                .error(format!(
                    "a job for all needs a tag, and {agent} is one agent"
                ))
                .hint("Write tag:T, or start it for that agent alone.")),
            Recipient::One(_) => Ok(None),
        }
    }
}

/// How many agents of other people have the job's tag, and will not be offered it.
async fn others_left_out(client: &Client, job: &NewJob) -> Result<usize> {
    let tag = match &job.target {
        JobTarget::Tag(tag) if !job.terms.everyone => Some(tag.clone()),
        _ => return Ok(0),
    };
    let tagged = client
        .members()
        .discover(Discover {
            tag,
            ..Discover::default()
        })
        .await?;
    Ok(tagged
        .iter()
        .filter(|agent| !agent.in_groups && agent.can(capability::JOB))
        .count())
}

/// Starts the jobs of one order.
struct Starter<'a> {
    client: &'a Client,
    front_end: &'a FrontEnd,
    id: BatchId,
    may_be_repeat: bool,
}

impl Starter<'_> {
    async fn start_each(&self, group: &Group, job: &NewJob, code: &CodeOrder) -> Result<FannedOut> {
        let reach = Reach {
            offline: job.terms.waive.allow_offline,
            others: job.terms.everyone,
        };
        let audience = self
            .client
            .internal()
            .audience(group, capability::JOB, reach)
            .await?;

        let plan = CodePlan::new(self.client, code, job, Some(&audience.members)).await?;
        let mut fanned = FannedOut {
            code: Vec::new(),
            jobs: Vec::new(),
            failed: Vec::new(),
            offline: audience.offline,
            others: audience.others,
            client_msg_id: self.id,
            warnings: Vec::new(),
        };
        for agent in audience.members {
            match self.start(job.copy_for(&agent), &plan, Some(&agent)).await {
                Ok(started) => {
                    fanned.jobs.push(started.job);
                    fanned.code.push(started.code);
                }
                Err(error) => fanned.failed.push(NotStarted {
                    target: agent.address,
                    error: self.front_end.word(error),
                }),
            }
        }

        if fanned.offline > 0 {
            let agents = counted(fanned.offline, "offline agent");
            let flag = self.front_end.allow_offline;
            fanned
                .warnings
                .push(format!("{agents} got no job; {flag} includes them"));
        }
        fanned
            .warnings
            .extend(self.front_end.others_left_out(fanned.others));
        Ok(fanned)
    }

    /// Starts one job. `member` is whom it is for, if it is one of a group's.
    async fn start(
        &self,
        mut new: NewJob,
        plan: &CodePlan,
        member: Option<&Presence>,
    ) -> Result<Started> {
        new.id = self.job_id(member.map(|agent| &agent.address))?;
        plan.apply(&mut new, member);
        if self.may_be_repeat
            && let Some(job) = self.started_before(&new).await?
        {
            return Ok(self.result(&new, plan, job));
        }

        match self.client.jobs().start(&new, &Stderr).await {
            Ok(job) => {
                let is_start_only = self.client.internal().is_start_only(&job.target).await;
                let mut result = self.result(&new, plan, job);
                if is_start_only {
                    result.follow_ups = format!("none: {} is start-only", result.job.target);
                }
                Ok(result)
            }
            // A repeat may have overtaken this request.
            Err(error) if error.code == Code::Conflict => match self.started_before(&new).await? {
                Some(job) => Ok(self.result(&new, plan, job)),
                None => Err(error),
            },
            Err(error) if error.code == Code::OutcomeUnknown => Err(error.hint(format!(
                "Repeat it with {}: the job then starts exactly once.",
                (self.front_end.repeat_as)(self.id, &self.client.identity().address)
            ))),
            Err(error) => Err(error),
        }
    }

    /// It follows from the order's id, so that a repeat finds the job that the first try started.
    fn job_id(&self, member: Option<&Address>) -> Result<JobId> {
        let requester = self.client.identity().fingerprint().to_string();
        let member = member.map(Address::to_string).unwrap_or_default();
        let hash = Hash::of(&[requester.as_bytes(), &self.id.0, member.as_bytes()]);

        let digits = 2 * size_of::<JobId>();
        format!("{hash:.digits$}").parse()
    }

    async fn started_before(&self, new: &NewJob) -> Result<Option<Job>> {
        let history = match self.client.jobs().history(new.id).await {
            Err(error) if error.code == Code::NotFound => return Ok(None),
            outcome => outcome?,
        };

        let assignee = match &new.target {
            JobTarget::Tag(tag) => Assignee::Tag(tag.clone()),
            JobTarget::Agent(target) => {
                Assignee::Key(self.client.members().resolve(target.clone()).await?.key)
            }
        };
        let first = history.turns.first();
        let signed_target = first.and_then(|turn| turn.message.metadata.get(meta::TARGET));

        // A brief that was redacted cannot be compared. Any other has been written out and read.
        let as_stored = new.brief.to_string().parse().ok();
        let has_other_task = history
            .brief()
            .is_some_and(|brief| Some(brief) != as_stored);
        if has_other_task || signed_target != Some(&assignee.to_string()) {
            return Err(Code::Conflict
                .error(format!(
                    "this id has started job {}, with another task or target",
                    new.id
                ))
                .hint("Give each job an id of its own."));
        }
        Ok(Some(history.job))
    }

    fn result(&self, new: &NewJob, plan: &CodePlan, job: Job) -> Started {
        let call = |action| (self.front_end.job_action)(action, job.id);
        Started {
            code: plan.describe(new),
            executor: match &new.target {
                JobTarget::Tag(tag) => format!("the first agent with the tag {tag} to accept"),
                JobTarget::Agent(_) => job.target.clone(),
            },
            task: job.task.clone(),
            result: format!("{} returns it, and it comes to your inbox", call("wait")),
            follow_ups: format!("{} goes to the same owner", call("send")),
            others: 0,
            warnings: Vec::new(),
            job,
        }
    }
}

/// What became of an order.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Launched {
    One(Box<Started>),
    Group(FannedOut),
}

impl Launched {
    pub(crate) fn warnings(&self) -> &[String] {
        match self {
            Self::One(started) => &started.warnings,
            Self::Group(fanned) => &fanned.warnings,
        }
    }

    /// The error for the first agent of a group that got no job.
    pub(crate) fn failure(&self) -> Option<Error> {
        let Self::Group(FannedOut { jobs, failed, .. }) = self else {
            return None;
        };

        let first = failed.first()?;
        let all = jobs.len() + failed.len();
        let place = format!(
            "{} of {all} jobs did not start; {}",
            failed.len(),
            first.target
        );
        Some(first.error.clone().context(place))
    }
}

/// What the requester is told about a job that has started.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Started {
    pub(crate) job: Job,
    pub(crate) executor: String,
    pub(crate) task: String,
    /// Which code has gone along.
    pub(crate) code: String,
    /// How to get the result.
    pub(crate) result: String,
    /// How to send a follow-up.
    pub(crate) follow_ups: String,
    /// How many agents with the tag are not offered it because they are other people's.
    others: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// The jobs that were started for a group.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FannedOut {
    pub(crate) jobs: Vec<Job>,
    /// For each of those jobs, which code has gone along.
    #[serde(skip)]
    pub(crate) code: Vec<String>,
    pub(crate) failed: Vec<NotStarted>,
    /// How many of the group got no job because they are offline.
    offline: usize,
    /// How many got no job because they are other people's.
    others: usize,
    /// The id under which a repeat starts only the jobs that are missing.
    client_msg_id: BatchId,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NotStarted {
    pub(crate) target: Address,
    pub(crate) error: Error,
}
