//! Starting a job.

use std::path::PathBuf;
use std::str::FromStr;

use termlink_protocol::api::{AwaitReturn, Presence};
use termlink_protocol::job::code::{self, JobCode};
use termlink_protocol::job::{Assignee, Brief, Job, JobId, OnLimit, Step, capability, meta};
use termlink_protocol::{Code, Draft, Error, Message, Name, Result, Target, ThreadId};

use super::{JobTerms, SESSION_LINK};
use crate::send::groups::exact_target;
use crate::{CodeFile, Internal, Jobs, MessageWithFiles, Observer};

impl Jobs<'_> {
    /// Uploads a job's files and starts the job.
    ///
    /// With a [`JobContext`](crate::JobContext), the job is one level deeper than that one.
    ///
    /// For one agent, it fails with [`Code::UnknownPeer`] or [`Code::PeerOffline`]. After
    /// [`Code::OutcomeUnknown`], or if the future is dropped, look for the job under [`NewJob::id`]
    /// before trying again.
    ///
    /// ```no_run
    /// use termlink_client::NewJob;
    ///
    /// # async fn example(client: termlink_client::Client) -> termlink_client::Result<()> {
    /// let mut job = NewJob::new("tag:rust".parse()?, "Fix the failing test".parse()?);
    /// job.files.push("test.log".into());
    ///
    /// let started = client.jobs().start(&job, &()).await?;
    /// println!("job {} is {}", started.id, started.state);
    /// # Ok(()) }
    /// ```
    pub async fn start(self, new: &NewJob, observer: &dyn Observer) -> Result<Job> {
        if new.terms.on_limit == OnLimit::Pass && matches!(new.target, JobTarget::Agent(_)) {
            return Err(Code::Invalid
                .error("a job for one agent has no one to pass to at a usage limit")
                .hint("Start it for tag:T, with a tag that several workers have."));
        }

        let bundle = new.bundle.iter().filter(|_| new.code.is_some());
        let files: Vec<_> = new.files.iter().chain(bundle).cloned().collect();
        let mut brief = self
            .client
            .attachments()
            .attach(new.draft()?, &files, observer)
            .await?;
        let (id, terms) = (new.id, &new.terms);
        // Only a worker on this host has a use for the directory, and no other person may see it.
        let (assignee, shows_origin) = match &new.target {
            JobTarget::Tag(tag) => (Assignee::Tag(tag.clone()), !terms.everyone),
            JobTarget::Agent(target) => {
                let agent = self.client.members().resolve(target.clone()).await?;
                let is_here = agent.host() == self.client.identity().host();
                (Assignee::Key(agent.key), is_here)
            }
        };
        if let Some(origin) = new.origin.as_ref().filter(|_| shows_origin) {
            brief = brief.with(meta::ORIGIN, origin.display());
        }
        let brief = terms
            .sign(brief)
            .with(meta::DEPTH, self.client.membership().job_context.depth)
            .with(meta::TARGET, &assignee);

        let Assignee::Key(key) = assignee else {
            return self.send_step(id, Step::Brief, brief, terms.waive).await;
        };
        let peer = key.fingerprint();
        // A job that starts after others is no one's mail until the hub offers it.
        let brief = if new.after.is_empty() {
            brief.mention(peer)
        } else {
            brief
        };

        let sent = self
            .send_step(id, Step::Brief, brief.clone(), terms.waive)
            .await;

        // A peer that seems offline may only be reconnecting, as after a restart of the hub.
        let seems_offline = matches!(&sent, Err(error) if error.code == Code::PeerOffline);
        if seems_offline && self.client.call(AwaitReturn { peer }).await == Ok(true) {
            return self.send_step(id, Step::Brief, brief, terms.waive).await;
        }
        sent
    }

    /// The same job again, for the same agent or tag, with its files and its code fetched to this host.
    ///
    /// It gets a new id, and is not [started](Self::start) yet.
    pub async fn again(self, id: JobId, observer: &dyn Observer) -> Result<NewJob> {
        let history = self.history(id).await?;
        if history.job.state.is_active() {
            return Err(Code::Conflict
                .error(format!(
                    "job {id} is {}, and has not ended",
                    history.job.state
                ))
                .hint("Wait for it or cancel it, and then retry it."));
        }
        let (Some(brief), Some(first)) = (history.brief(), history.turns.first()) else {
            return Err(Code::NotFound
                .error(format!("the brief of job {id} was redacted"))
                .hint("Start a new job."));
        };

        let mut job = NewJob::like(&first.message, brief)?;
        job.downloaded_bundle = self
            .client
            .attachments()
            .download_code(&first.message, code::BUNDLE)
            .await?;
        job.bundle = job.downloaded_bundle.as_ref().map(|file| file.path.clone());
        let mut message = MessageWithFiles::new(first.message.clone());
        self.client
            .attachments()
            .fetch(&mut message, observer)
            .await?;
        for attachment in message.attachments {
            if let Some(error) = attachment.error {
                return Err(error.context(format!("a file of job {id}")));
            }
            job.files.extend(attachment.path);
        }
        Ok(job)
    }
}

impl Internal<'_> {
    /// Whether the agent at this address is known to take no follow-ups.
    pub async fn is_start_only(self, address: &str) -> bool {
        let Ok(address) = address.parse() else {
            return false;
        };
        // The job has started, so a failure here must not look like its failure.
        let agent = self
            .client
            .members()
            .agent(&address)
            .await
            .unwrap_or_default();

        agent.is_some_and(|agent| {
            !agent.capabilities.is_empty() && !agent.can(capability::FOLLOW_UP)
        })
    }
}

/// A job that is about to be started with [`Jobs::start`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewJob {
    /// The id that the job will have. [`new`](Self::new) chooses it at random.
    pub id: JobId,
    /// Who is to do the job.
    pub target: JobTarget,
    /// What the job asks for.
    pub brief: Brief,
    /// The job's thread. Without one, a prefix of the task such as `[T-7]` names the thread.
    pub thread: Option<ThreadId>,
    /// The directory in which a worker is to run the job, on the worker's host.
    pub cwd: Option<PathBuf>,
    /// The requester's own directory. Without a `cwd`, a worker on the same host prefers it.
    /// It is left out of a job for an agent on another host, and of one for everyone with a tag.
    pub origin: Option<PathBuf>,
    /// The id of the requester's repository, by which a worker chooses among its roots.
    pub repository: Option<String>,
    /// The files to attach to the brief.
    pub files: Vec<PathBuf>,
    /// The code that the job is to run on.
    pub code: Option<JobCode>,
    /// The git bundle that goes with that code, in a file named [`code::BUNDLE`].
    pub bundle: Option<PathBuf>,
    /// Keeps that file, if it is an earlier job's.
    downloaded_bundle: Option<CodeFile>,
    /// If set, a worker runs nothing headless. It opens an interactive agent of this name instead.
    pub session: Option<Name>,
    /// The jobs that must complete first.
    pub after: Vec<JobId>,
    /// The job's deadlines, and which of the hub's refusals to waive.
    pub terms: JobTerms,
}

impl NewJob {
    /// A job with a new id and the default terms.
    pub fn new(target: JobTarget, brief: Brief) -> Self {
        Self {
            id: random_id(),
            target,
            brief,
            thread: None,
            cwd: None,
            origin: None,
            repository: None,
            files: Vec::new(),
            code: None,
            bundle: None,
            downloaded_bundle: None,
            after: Vec::new(),
            session: None,
            terms: JobTerms::default(),
        }
    }

    /// A copy of this job for one agent, with an id of its own.
    #[must_use]
    pub fn copy_for(&self, agent: &Presence) -> Self {
        Self {
            id: random_id(),
            target: JobTarget::Agent(exact_target(agent)),
            ..self.clone()
        }
    }

    /// A job with the target, the place and the terms that are signed in an earlier brief.
    fn like(earlier: &Message, brief: Brief) -> Result<Self> {
        let signed = |key| earlier.metadata.get(key);

        let target = match signed(meta::TARGET).map_or("", String::as_str).parse()? {
            Assignee::Key(key) => JobTarget::Agent(Target::Fingerprint(key.fingerprint())),
            Assignee::Tag(tag) => JobTarget::Tag(tag),
        };

        let mut job = Self::new(target, brief);
        job.thread = earlier.thread().map(str::parse).transpose()?;
        job.cwd = signed(meta::CWD).map(PathBuf::from);
        job.origin = signed(meta::ORIGIN).map(PathBuf::from);
        job.repository = signed(meta::REPOSITORY).cloned();
        job.session = signed(meta::SESSION).map(|name| name.parse()).transpose()?;
        job.code = JobCode::of(&earlier.metadata)?;
        job.after = JobId::awaited_by(&earlier.metadata)?;

        job.terms = JobTerms::signed_in(&earlier.metadata)?;
        Ok(job)
    }

    fn draft(&self) -> Result<Draft> {
        // The whole brief starts with a heading, so only the bare task shows a prefix.
        let mut draft = Draft::note(self.brief.task.clone());
        if let Some(thread) = &self.thread {
            draft = draft.thread(thread);
        }
        let mut draft = draft.ready()?;
        draft.body = self.brief.to_string().into();

        if let Some(cwd) = &self.cwd {
            draft = draft.with(meta::CWD, cwd.display());
        }
        if let Some(repository) = &self.repository {
            draft = draft.with(meta::REPOSITORY, repository);
        }
        if let Some(code) = &self.code {
            draft = draft.with(code::CODE, serde_json::json!(code));
        }
        if let Some(name) = &self.session {
            draft = draft.with(meta::SESSION, name);
        }
        if !self.after.is_empty() {
            let ids: Vec<_> = self.after.iter().map(JobId::to_string).collect();
            draft = draft.with(meta::AFTER, ids.join(","));
        }
        Ok(draft)
    }
}

/// Who is to do a job.
#[derive(Clone, Debug)]
pub enum JobTarget {
    /// Exactly this agent.
    Agent(Target),
    /// The first agent with this tag to accept.
    Tag(Name),
}

impl FromStr for JobTarget {
    type Err = Error;

    /// Takes an agent, `tag:T` or `mention://agent-target/AGENT`.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase().replace("%40", "@");
        if let Some(job) = text.strip_prefix(SESSION_LINK) {
            return Err(Code::Invalid
                .error("an agent-session link refers to a job that exists, not to an agent")
                .hint(format!("Read job {job}, or send it a follow-up.")));
        }

        let text = text.strip_prefix(TARGET_LINK).unwrap_or(&text);
        match text.strip_prefix("tag:") {
            Some(tag) => Ok(Self::Tag(tag.parse()?)),
            None => Ok(Self::Agent(text.parse()?)),
        }
    }
}

fn random_id() -> JobId {
    JobId(rand::random())
}

/// The start of a link to an agent. The agent's name follows it.
const TARGET_LINK: &str = "mention://agent-target/";
