//! Getting, listing and watching jobs. Each costs only what the caller's own jobs do.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use termlink_protocol::api::{GetJob, JobChanges, JobPage, ListJobs, PageJobs, WatchJobs};
use termlink_protocol::job::approval::RequestId;
use termlink_protocol::job::code::{JobCode, JobResult};
use termlink_protocol::job::{Job, JobId, State};
use termlink_protocol::limits::{LISTED_MESSAGES, Limit, PAGE_BYTES, REPLY_BYTES};
use termlink_protocol::{Code, Error, Identity, Result};
use tokio::task::yield_now;

use crate::Hub;
use crate::model::access::Need;
use crate::model::job::{JobRecord, text};
use crate::model::schema::{self, Folder};
use crate::service::Principal;

impl Principal {
    /// A job. If the request names a time, waits until the job has changed after it.
    pub(crate) async fn get_job(&self, request: GetJob) -> Result<Job> {
        let id = request.job;
        let mut watch = self.hub.store.watch(&[schema::job(id).as_str()]);

        loop {
            let record = self.hub.job(id).await?;
            self.require_topic(&id.topic(), Need::Read).await?;
            if request.after.is_none_or(|after| record.job.updated > after) {
                return self.hub.show_job(record).await;
            }

            drop(record);
            self.memory.wait_for(&mut watch).await;
        }
    }

    pub(crate) async fn page_jobs(&self, request: PageJobs) -> Result<JobPage> {
        let scope = if request.active {
            Scope::Active
        } else {
            Scope::All
        };
        let limit = request
            .limit
            .unwrap_or(usize::MAX)
            .clamp(1, LISTED_MESSAGES);
        let entries = self
            .job_entries(scope, request.after.as_deref(), limit + 1)
            .await?;

        let mut jobs = Vec::new();
        let mut bytes = 0;
        for (index, (name, id)) in entries.iter().enumerate() {
            if let Some(record) = self.listed_job(*id, scope).await? {
                let job = self.hub.show_job(record).await?;
                bytes += json_bytes(&job);
                jobs.push(job);
            }

            let is_full = index + 1 == limit || bytes >= PAGE_BYTES;
            if is_full && index + 1 < entries.len() {
                return Ok(JobPage::new(jobs, Some(name.clone())));
            }
        }
        Ok(JobPage::new(jobs, None))
    }

    /// The member's jobs. If the request lists those that it knows, waits for one that differs.
    pub(crate) async fn list_jobs(&self, request: ListJobs) -> Result<Vec<Job>> {
        let scope = if request.active {
            Scope::Active
        } else {
            Scope::All
        };
        let known = request.known.map(HashSet::<_>::from_iter);
        let lists = self.job_lists(scope).await?;
        let mut watch = self
            .hub
            .store
            .watch(&Vec::from_iter(lists.iter().map(Folder::as_str)));

        loop {
            let mut records = self.whole_list(scope).await?;
            let Some(known) = &known else {
                return self.hub.show_jobs(records).await;
            };

            let is_news =
                |record: &JobRecord| !known.contains(&(record.job.id, record.job.updated));
            if records.iter().any(is_news) {
                // Workers and hooks wait in this way. They need only the states, and must go on.
                if report_bytes(&records) > REPLY_BYTES / 2 {
                    for record in &mut records {
                        record.outcome = None;
                    }
                }
                return self.hub.show_jobs(records).await;
            }

            drop(records);
            self.memory.wait_for(&mut watch).await;
        }
    }

    /// Waits for mail, and names the jobs that it is about.
    pub(crate) async fn watch_jobs(&self, request: WatchJobs) -> Result<JobChanges> {
        let hub = &self.hub;
        let mail = || schema::mail(self.identity.fingerprint());
        let mut watch = hub.store.watch(&[mail().as_str()]);

        // A position is good for one term, because the store may have been restored between two.
        let term = format!("{:x}-", hub.node.term_id());
        let serial = request
            .after
            .as_deref()
            .and_then(|after| after.strip_prefix(&term));
        let Some(from) = serial.and_then(|serial| serial.parse::<u64>().ok()) else {
            let last = hub.numbered_entries(mail().last(1)).await?.pop();
            let end = last.map_or(0, |(serial, _)| serial + 1);
            return Ok(JobChanges::new(None, format!("{term}{end}")));
        };

        loop {
            let next = mail().numbered(from..u64::MAX).first(LISTED_MESSAGES);
            let arrived = hub.numbered_entries(next).await?;
            if let Some((last, _)) = arrived.last() {
                let jobs = arrived
                    .iter()
                    .filter_map(|(_, message)| JobId::of(&message.topic));
                let next = format!("{term}{}", last + 1);
                return Ok(JobChanges::new(Some(jobs.collect()), next));
            }
            self.memory.wait_for(&mut watch).await;
        }
    }

    pub(crate) async fn find_jobs(&self, prefix: String) -> Result<Vec<JobId>> {
        if !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Code::Invalid.error("a job's id is hex digits"));
        }

        let mut found = Vec::new();
        let mut after = None;
        loop {
            let page = self
                .hub
                .page_of(schema::jobs().starting(&prefix), after.as_deref())
                .await?;
            for (_, record) in page.items {
                let topic = self.require_topic(&record.job.id.topic(), Need::See).await;
                found.extend(topic.ok().map(|_| record.job.id));
            }

            after = page.next;
            if after.is_none() || found.len() >= FOUND_JOBS {
                found.truncate(FOUND_JOBS);
                return Ok(found);
            }
        }
    }

    /// This member's own list of jobs. A person also has those of their other hosts.
    async fn job_lists(&self, scope: Scope) -> Result<Vec<Folder<JobId>>> {
        let list_of = if scope == Scope::Active {
            schema::active_jobs_of
        } else {
            schema::jobs_of
        };
        let me = &self.identity;
        let mut members = BTreeSet::from_iter(self.hub.self_and_owned(me).await?);
        if me.address.agent.is_none() {
            let person = self.hub.get_person(me.host()).await?;
            members.extend(person.hosts.iter().map(Identity::fingerprint));
        }
        Ok(members.into_iter().map(list_of).collect())
    }

    /// The newest entries of those lists that come before the place `after`, newest first.
    async fn job_entries(
        &self,
        scope: Scope,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, JobId)>> {
        let mut merged = BTreeMap::new();
        for list in self.job_lists(scope).await? {
            let mut list = list.last(limit);
            if let Some(after) = after {
                check_place(after)?;
                list.scan.keys.end = list.at(after).as_str().to_owned();
            }
            merged.extend(self.hub.entries(list).await?);
        }
        Ok(merged.into_iter().rev().take(limit).collect())
    }

    /// All the active jobs of this member, or its latest jobs, newest first.
    async fn whole_list(&self, scope: Scope) -> Result<Vec<JobRecord>> {
        let limit = if scope == Scope::Active {
            LIST_JOBS + 1
        } else {
            LISTED_MESSAGES
        };
        let ids = self.job_entries(scope, None, limit).await?;
        if ids.len() > LIST_JOBS {
            return Err(list_too_large());
        }

        let mut records = Vec::new();
        for (_, id) in ids {
            records.extend(self.listed_job(id, scope).await?);
        }
        Ok(records)
    }

    /// A job from one of this member's lists, unless it has left that list meanwhile.
    async fn listed_job(&self, id: JobId, scope: Scope) -> Result<Option<JobRecord>> {
        let Some(topic) = self.hub.get(&schema::topic(&id.topic())).await? else {
            return Ok(None);
        };
        if !self.hub.allows(&topic, &self.identity, Need::Read).await? {
            return Ok(None);
        }

        let record = self.hub.find_job(id).await?;
        Ok(record.filter(|record| scope == Scope::All || record.job.state.is_active()))
    }
}

/// Which of a member's jobs a list holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Active,
    All,
}

impl Hub {
    /// A job as a reply shows it, with the text of the messages that its record points to.
    pub(super) async fn show_job(&self, record: JobRecord) -> Result<Job> {
        let away_since = self.away_since(&record).await?;
        let mut job = Job {
            away_since,
            ..record.job
        };
        let brief = self.step_text(job.id, 0).await?;
        job.task = text::task(brief.as_ref().map(|brief| brief.text.as_str()));
        let code = brief.and_then(|brief| JobCode::of(&brief.metadata).ok()?);
        job.base = code.and_then(|code| Some(code.snapshot?.base()));

        let Some(outcome) = record.outcome else {
            return Ok(job);
        };
        if let Some(open) = &record.approval {
            job.request = Some(open.id);
        } else if job.state == State::InputRequired {
            let hash = self.message_hash(&job.id.topic(), outcome.offset).await?;
            job.request = hash.map(RequestId::of_question);
        }

        let message = self.step_text(job.id, outcome.offset).await?;
        if let Some(report) = &message
            && let Ok(Some(result)) = JobResult::of(&report.metadata)
        {
            job.changes = result.has_changes().then_some(result.changes);
            job.base = Some(result.base);
        }
        job.report = Some(match message {
            request if record.approval.is_some() => {
                text::approval(request.as_ref().map(|request| request.text.as_str()))
            }
            Some(reason) if job.state == State::Rejected => {
                let by = self.member(reason.author).await?.identity.address;
                text::rejection(&reason.text, &by)
            }
            Some(report) => text::report(Some(&report.text), job.state),
            None => text::report(None, job.state),
        });
        Ok(job)
    }

    /// Like [`show_job`](Self::show_job), for all the jobs of one reply.
    async fn show_jobs(&self, records: Vec<JobRecord>) -> Result<Vec<Job>> {
        if report_bytes(&records) > REPLY_BYTES {
            return Err(list_too_large());
        }

        let mut jobs = Vec::new();
        let mut bytes = 0;
        for record in records {
            let job = self.show_job(record).await?;
            bytes += json_bytes(&job);
            if bytes > REPLY_BYTES {
                return Err(list_too_large());
            }
            jobs.push(job);
            // Reads from the cache never wait, so a long list would keep other requests waiting.
            yield_now().await;
        }
        Ok(jobs)
    }
}

fn check_place(after: &str) -> Result<()> {
    if after.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    Err(Code::Invalid
        .error("`after` is not a place in this list")
        .hint("Give the `next` of the page before."))
}

fn report_bytes(records: &[JobRecord]) -> usize {
    let outcomes = records.iter().filter_map(|record| record.outcome);
    outcomes.map(|outcome| outcome.bytes).sum()
}

fn json_bytes(job: &Job) -> usize {
    serde_json::to_vec(job).map_or(0, |json| json.len())
}

fn list_too_large() -> Error {
    Limit::Reply.error(REPLY_BYTES, "the list of jobs is too large for one reply")
}

/// More jobs than this cannot fit in one reply, since each takes over 256 bytes.
const LIST_JOBS: usize = REPLY_BYTES / 256;
/// How many jobs a prefix finds at most, which is enough to show that it is ambiguous.
const FOUND_JOBS: usize = 4;
