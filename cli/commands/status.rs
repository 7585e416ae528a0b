use serde::Serialize;
use termlink_client::api::Discover;
use termlink_client::job::approval::RequestId;
use termlink_client::job::{Job, JobId, State, Usage};
use termlink_client::{Address, MessageId, Millis, Result};
use termlink_host::text::{counted, joined, preview};

use crate::app::agents::AgentsView;
use crate::app::attention::Kind;
use crate::app::needs::{About, LISTED_MAIL, Need, Needs, jobs_since};
use crate::app::render::{STRONG, ago, paint, table};
use crate::app::since::Since;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// See what is going on: what needs you, what each of your agents is doing, and your jobs with their cost
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink status",
    "termlink status --since yesterday",
].join("\n"))]
pub(crate) struct Args {
    /// Also sum up the jobs that have ended since then, such as 12h or yesterday
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.reader().await?.of_own_data()?;
        let now = client.hub_time();
        let start = now.saturating_sub(
            self.since
                .map_or(FAILURES_SHOWN_FOR, |since| since.age(&client)),
        );
        let (mut jobs, mut agents) = tokio::try_join!(
            jobs_since(&client, start),
            client.members().discover(Discover::default())
        )?;
        agents.retain(|agent| agent.mine);
        agents.sort_by_key(|agent| !agent.is_waiting);

        let mut needs = Needs::among(&client, jobs.clone(), &agents, LISTED_MAIL).await?;
        needs.items.sort_by_key(|need| std::cmp::Reverse(need.kind));
        jobs.retain(|job| job.state.is_active() || self.since.is_some());
        jobs.sort_by_key(|job| !job.state.is_active());

        let agents = AgentsView::new(&client, &agents).await?;
        let status = Status {
            needs_you: needs.items.iter().map(NeedView::new).collect(),
            more_mail: needs.more,
            agents: &agents.sessions,
            usage: jobs.iter().map(|job| job.usage).sum(),
            jobs: &jobs,
        };
        cx.out.result(&status, || {
            let doings = section(
                "Agents",
                ["AGENT", "STATE", "FOR", "BRANCH", "LAST SAID"],
                agents.doings(now),
                "termlink discover",
            );
            [status.needs_text(now), doings, status.jobs_text()].join("\n\n")
        })
    }
}

#[derive(Serialize)]
struct Status<'a, Agent> {
    needs_you: Vec<NeedView>,
    /// Whether there is more unread mail than is listed.
    more_mail: bool,
    agents: &'a [Agent],
    jobs: &'a [Job],
    /// The sum for those jobs.
    usage: Usage,
}

impl<Agent> Status<'_, Agent> {
    fn needs_text(&self, now: Millis) -> String {
        let (mail, others): (Vec<_>, Vec<_>) = self
            .needs_you
            .iter()
            .partition(|need| need.kind == Kind::Mail);
        let mut rows = Vec::from_iter(others.iter().map(|need| {
            [
                need.kind.noun().to_owned(),
                ago(need.ts, now),
                need.from.to_string(),
                preview(&need.title, NEED_CHARS),
                need.next.clone(),
            ]
        }));
        if let Some(newest) = mail.first() {
            let count = format!(
                "{}{} unread",
                if self.more_mail { "over " } else { "" },
                mail.len()
            );
            rows.insert(
                rows.len().min(ROWS - 1),
                [
                    "mail".to_owned(),
                    ago(newest.ts, now),
                    newest.from.to_string(),
                    count,
                    "termlink inbox".to_owned(),
                ],
            );
        }
        section(
            "Needs you",
            [""; 5],
            rows.into_iter(),
            "termlink status --json",
        )
    }

    fn jobs_text(&self) -> String {
        let states = [
            State::InputRequired,
            State::Working,
            State::Submitted,
            State::Completed,
            State::Failed,
            State::Rejected,
            State::Canceled,
        ];
        let counts = Vec::from_iter(states.into_iter().filter_map(|state| {
            let count = self.jobs.iter().filter(|job| job.state == state).count();
            (count > 0).then(|| format!("{count} {state}"))
        }));
        let title = if counts.is_empty() {
            "Jobs".to_owned()
        } else {
            format!("Jobs: {}", joined(counts))
        };

        let mut text = section(
            &title,
            ["JOB", "STATE", "OWNER", "COST", "TASK"],
            self.jobs.iter().map(job_row),
            "termlink job list",
        );
        if !self.usage.is_unknown() {
            text += &format!(
                "\nUsed by {}: {}",
                counted(self.jobs.len(), "job"),
                self.usage
            );
        }
        text
    }
}

#[derive(Serialize)]
struct NeedView {
    kind: Kind,
    ts: Millis,
    from: Address,
    title: String,
    /// The command that shows it whole, or answers it.
    next: String,
    job: Option<JobId>,
    message: Option<MessageId>,
    request: Option<RequestId>,
    /// All that a dialog asks.
    details: Option<String>,
}

impl NeedView {
    fn new(need: &Need) -> Self {
        let view = |from: &Address, title: &str, next: String| Self {
            kind: need.kind,
            ts: need.ts,
            from: from.clone(),
            title: preview(title, LONGEST_TITLE),
            next,
            job: None,
            message: None,
            request: None,
            details: None,
        };

        match &need.about {
            About::Mail(message) => Self {
                message: Some(message.id),
                ..view(
                    &message.sender,
                    &message.text(),
                    "termlink inbox".to_owned(),
                )
            },
            About::Job(job) => {
                let job = &job.job;
                let blocker = job
                    .report
                    .as_ref()
                    .and_then(|report| report.blockers.first())
                    .unwrap_or(&job.task);
                let from = job.owner.as_ref().unwrap_or(&job.requester);
                let title = blocker
                    .trim_start_matches("CLARIFICATION_NEEDED:")
                    .trim_start_matches(&format!("{from}:"));
                Self {
                    job: Some(job.id),
                    request: job.request,
                    ..view(from, title, format!("termlink job get {}", job.id))
                }
            }
            About::Dialog(dialog) => {
                let (agent, request) = (&dialog.message.sender, &dialog.request);
                let next = match need.kind {
                    _ if request.options.is_empty() => format!("in the window of {agent}"),
                    Kind::Question => format!("termlink agent answer {agent} TEXT"),
                    _ => format!("termlink agent approve {agent}"),
                };
                Self {
                    request: Some(request.id),
                    details: Some(request.details.clone()),
                    ..view(agent, &request.title, next)
                }
            }
        }
    }
}

fn job_row(job: &Job) -> [String; 5] {
    let state = match (job.paused_until, job.away_since) {
        (_, Some(_)) => "owner away".to_owned(),
        (Some(_), _) => "at a limit".to_owned(),
        _ => job.state.to_string(),
    };
    let owner = job
        .owner
        .as_ref()
        .map_or(job.target.clone(), Address::to_string);
    let cost = job
        .usage
        .cost_usd
        .map_or("-".to_owned(), |cost| cost.to_string());
    [
        job.id.to_string(),
        state,
        owner,
        cost,
        preview(&job.task, TITLE_CHARS),
    ]
}

/// A heading with the first few rows, so that all sections fit on one screen.
fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    mut rows: impl Iterator<Item = [String; N]>,
    rest: &str,
) -> String {
    let title = paint(STRONG, title);
    let first = Vec::from_iter(rows.by_ref().take(ROWS));
    if first.is_empty() {
        return format!("{title}: none");
    }
    match rows.count() {
        0 => format!("{title}\n{}", table(header, first)),
        more => format!(
            "{title}\n{}\nand {more} more; see `{rest}`",
            table(header, first)
        ),
    }
}

const ROWS: usize = 8;

const TITLE_CHARS: usize = 36;
const NEED_CHARS: usize = 50;

const LONGEST_TITLE: usize = 200;

const FAILURES_SHOWN_FOR: Millis = 86_400_000;
