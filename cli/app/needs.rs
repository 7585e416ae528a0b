//! What waits for the person: approvals, questions, agents that are stuck, failures and mail.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::api::{Inbox, Presence, Stage};
use termlink_client::job::{Job, JobId, State, approval};
use termlink_client::{
    Address, Client, Dialog, JobFilter, Message, Messages, Millis, Result, files,
};

use super::attention::Kind;
use super::dialogs;
use super::jobs::asks_a_question;
use super::jobs::view::JobView;

pub(crate) struct Needs {
    /// Newest first.
    pub(crate) items: Vec<Need>,
    /// Whether there is more unread mail than is listed.
    pub(crate) more: bool,
    /// The unread requests of jobs that no longer seem to wait.
    pub(crate) outdated: Vec<Message>,
}

pub(crate) struct Need {
    pub(crate) kind: Kind,
    pub(crate) ts: Millis,
    pub(crate) about: About,
}

pub(crate) enum About {
    Job(Box<JobView>),
    Dialog(Box<Dialog>),
    Mail(Box<Message>),
}

impl Needs {
    /// What waits among these jobs and agents, and the newest `most_mail` messages in the inbox.
    pub(crate) async fn among(
        client: &Client,
        jobs: Vec<Job>,
        agents: &[Presence],
        most_mail: usize,
    ) -> Result<Self> {
        let mut items = needy_jobs(client, jobs).await?;
        for dialog in dialogs::all_open(client, agents).await? {
            items.push(Need {
                kind: dialog.kind.into(),
                ts: dialog.message.ts,
                about: About::Dialog(Box::new(dialog)),
            });
        }

        let mail = newest_mail(client, most_mail).await?;
        let mut outdated = Vec::new();
        for message in mail.messages {
            let job = JobId::of(&message.topic);
            if items
                .iter()
                .any(|need| matches!(&need.about, About::Job(view) if Some(view.job.id) == job))
            {
                continue;
            }
            if job.is_some() && (message.msg_type == approval::REQUEST || asks_a_question(&message))
            {
                outdated.push(message);
            } else {
                items.push(Need {
                    kind: Kind::Mail,
                    ts: message.ts,
                    about: About::Mail(Box::new(message)),
                });
            }
        }

        // Of the mail that came at one moment, the last comes first too.
        items.reverse();
        items.sort_by_key(|need| std::cmp::Reverse(need.ts));
        Ok(Self {
            items,
            more: mail.more,
            outdated,
        })
    }
}

/// The inbox is read from its oldest message on.
async fn newest_mail(client: &Client, count: usize) -> Result<Messages> {
    let mut newest = Messages {
        messages: Vec::new(),
        more: false,
    };
    let mut request = Inbox::default();
    loop {
        let page = client.mail().page(request.clone()).await?;
        request.after = page.messages.last().map(|message| message.id);
        newest.messages.extend(page.messages);

        let excess = newest.messages.len().saturating_sub(count);
        newest.messages.drain(..excess);
        newest.more |= excess > 0;
        if !page.more || request.after.is_none() {
            return Ok(newest);
        }
    }
}

async fn needy_jobs(client: &Client, jobs: Vec<Job>) -> Result<Vec<Need>> {
    let dismissed = Dismissed::load(client)?;
    let mut items = Vec::new();
    for job in jobs {
        let has_failed = matches!(job.state, State::Failed | State::Rejected);
        let is_news = is_recent(client, job.updated) && !dismissed.covers(&job);
        if job.state != State::InputRequired && !(has_failed && is_news) {
            continue;
        }

        let view = JobView::new(client, job).await?;
        let kind = match view.approval {
            Some(_) => Kind::Approval,
            None if has_failed => Kind::Failure,
            None => Kind::Question,
        };
        items.push(Need {
            kind,
            ts: view.job.updated,
            about: About::Job(Box::new(view)),
        });
    }
    Ok(items)
}

/// The jobs that concern the person, and that are active or have changed since `start`.
pub(crate) async fn jobs_since(client: &Client, start: Millis) -> Result<Vec<Job>> {
    let mut jobs = client.jobs().changed_since(JobFilter::All, start).await?;
    let concern = Concern::among(client, &jobs).await?;
    jobs.retain(|job| concern.includes(job));
    Ok(jobs)
}

/// Whether a job that the person may read also concerns them.
pub(crate) async fn concerns_person(client: &Client, job: &Job) -> Result<bool> {
    let concern = Concern::among(client, std::slice::from_ref(job)).await?;
    Ok(concern.includes(job))
}

/// Anyone can make a job that is rejected, so such a job concerns only its requester's person.
struct Concern {
    /// The person's hosts, and those that wait to be accepted. They are looked up only if needed.
    own_hosts: Vec<Address>,
}

impl Concern {
    async fn among(client: &Client, jobs: &[Job]) -> Result<Self> {
        let mut own_hosts = Vec::new();
        if jobs.iter().any(|job| job.state == State::Rejected) {
            let persons = client.persons();
            let (linked, pending) = tokio::try_join!(persons.my_hosts(), persons.pending())?;
            own_hosts.extend(linked.into_iter().map(|host| host.address).chain(pending));
        }
        Ok(Self { own_hosts })
    }

    fn includes(&self, job: &Job) -> bool {
        let is_requester = |own: &Address| own.host == job.requester.host;
        job.state != State::Rejected || self.own_hosts.iter().any(is_requester)
    }
}

/// Takes a job that has failed off the list, and marks its messages as read.
pub(crate) async fn dismiss(client: &Client, id: JobId) -> Result<()> {
    let history = client.jobs().history(id).await?;
    let ids: Vec<_> = history.turns.iter().map(|turn| turn.message.id).collect();
    client.mail().mark(&ids, Stage::Read).await?;

    let mut dismissed = Dismissed::load(client)?;
    dismissed.0.retain(|_, updated| is_recent(client, *updated));
    dismissed.0.insert(id, history.job.updated);
    files::write_json(&Dismissed::path(client), &dismissed)
}

/// The failures that the person has dealt with, each with the time at which its job failed.
#[derive(Default, Serialize, Deserialize)]
struct Dismissed(BTreeMap<JobId, Millis>);

impl Dismissed {
    fn load(client: &Client) -> Result<Self> {
        Ok(files::read_json(&Self::path(client))?.unwrap_or_default())
    }

    fn covers(&self, job: &Job) -> bool {
        self.0.get(&job.id) == Some(&job.updated)
    }

    fn path(client: &Client) -> PathBuf {
        let me = client.identity().fingerprint();
        client
            .membership()
            .dir()
            .join(format!("console/dismissed-{me}.json"))
    }
}

fn is_recent(client: &Client, time: Millis) -> bool {
    client.hub_time().saturating_sub(time) < FAILURES_SHOWN_FOR
}

pub(crate) const FAILURES_SHOWN_FOR: Millis = 7 * 86_400_000;

/// How much mail is listed unless more is asked for.
pub(crate) const LISTED_MAIL: usize = 100;
