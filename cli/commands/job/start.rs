use std::path::PathBuf;
use std::time::Duration;

use termlink_client::job::{Brief, OnLimit, Usd};
use termlink_client::{JobRef, JobTarget, NewJob, Result, ThreadId};

use super::launch::Launch;
use crate::app::attachments::Attach;
use crate::app::body::{Body, free_text};
use crate::app::command_hints::COMMANDS;
use crate::app::connection::connect_to_send;
use crate::app::input::duration;
use crate::app::jobs;
use crate::app::jobs::code::CodeSource;
use crate::commands::context::Context;

/// Delegate work to an agent on any host. It always ends in an outcome
///
/// The text is the task. From a file or stdin, it may be Markdown with the sections Task, Context,
/// Constraints and Success criteria. In a repository, the job runs on your code as it is now, with
/// your uncommitted changes, in a worktree of its own.
#[derive(Debug, clap::Args)]
#[command(mut_arg("message", |flag| flag.visible_alias("task")))]
#[command(mut_arg("file", |flag| flag.visible_alias("brief")))]
#[command(after_help = [
    "termlink job start builder 'Fix the header.' --success 'No overlap at 320px.' --attach shot.png",
    "termlink job start tag:rust --file brief.md",
    "termlink job start tag:review 'Review the parser.' --all --wait",
    "termlink job start reviewer 'Review the change.' --after 9c1f",
].join("\n"))]
pub(crate) struct Args {
    /// An agent, mention://agent-target/AGENT, tag:T for the first with that tag to accept, or all
    #[arg(value_parser = jobs::parse_target)]
    target: JobTarget,
    #[command(flatten)]
    body: Body,
    /// What the owner needs to know
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    context: Option<String>,
    /// What it must and must not do
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    constraints: Option<String>,
    /// How to tell that it is done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    success: Option<String>,
    /// The task's thread
    #[arg(long, value_name = "TASK")]
    thread: Option<ThreadId>,
    #[command(flatten)]
    attach: Attach,
    /// Send this branch, tag or commit alone, and not your checkout as it is
    #[arg(long, value_name = "REF", conflicts_with_all = ["no_code", "cwd"])]
    from: Option<String>,
    /// Start once this job has completed, with its report and its code; may be repeated
    #[arg(long, value_name = "ID", value_parser = jobs::parse_id)]
    after: Vec<JobRef>,
    /// Have a worker run it in place in this directory of its host, with none of your code
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// How long the owner may be offline before the job fails [default: 24h; 5m once its session has ended, or with --reoffer]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<Duration>,
    /// How long it waits to be taken before it fails, not counting a busy worker's queue [default: 10m; 24h with --allow-offline]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    accept_within: Option<Duration>,
    /// If the owner is gone or its worker is stopped, offer it again
    #[arg(long)]
    reoffer: bool,
    /// End the job once it has cost this many US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<Usd>,
    /// At a usage limit: wait for the reset, pass the job to another worker with its tag, or fail
    #[arg(long, value_name = "wait|pass|fail", default_value = "wait")]
    on_limit: OnLimit,
    #[command(flatten)]
    launch: Launch,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut job = self.new_job()?;
        let hub = cx.hub()?;
        let agent = cx.sender(&hub)?;
        let hub = cx.for_author(hub, agent.as_ref())?;
        let client = connect_to_send(&hub, agent).await?;
        job.after = jobs::find_each(&client, &self.after).await?;
        let source = CodeSource::Checkout {
            dir: job.origin.clone().unwrap_or_default(),
            only: self.from,
        };
        let order = self.launch.order(job, source);
        let outcome = order.start(&client, &COMMANDS).await;
        self.launch.finish(cx, &client, outcome).await
    }

    fn new_job(&self) -> Result<NewJob> {
        let mut job = jobs::new_job(self.target.clone(), self.read_brief()?)?;
        job.thread.clone_from(&self.thread);
        job.cwd.clone_from(&self.cwd);
        job.files.clone_from(&self.attach.files);

        let terms = &mut job.terms;
        terms.lease = self.lease;
        terms.accept_within = self.accept_within;
        terms.max_cost = self.max_cost;
        terms.on_limit = self.on_limit;
        terms.reoffer = self.reoffer;
        Ok(job)
    }

    fn read_brief(&self) -> Result<Brief> {
        let text = self.body.text()?;
        let mut brief = if self.body.is_argument() {
            Brief {
                task: text,
                ..Brief::default()
            }
        } else {
            text.parse()?
        };

        for (section, given) in [
            (&mut brief.context, &self.context),
            (&mut brief.constraints, &self.constraints),
            (&mut brief.success, &self.success),
        ] {
            if let Some(given) = given {
                *section = format!("{section}\n{given}")
                    .trim_start_matches('\n')
                    .to_owned();
            }
        }
        Ok(brief)
    }
}
