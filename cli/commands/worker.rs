use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use termlink_client::api::{DescribeWorker, Register};
use termlink_client::job::capability;
use termlink_client::{Code, Name, Result, Target, Timeout};
use termlink_host::agent::serving::serve_commands;
use termlink_host::agent::sessions::LocalSession;
use termlink_host::harness::Harness;
use termlink_host::sys::process::Process;
use termlink_host::sys::signals::Stop;
use termlink_host::worker::{Limits, Policy, Program, Worker};

use super::harness_flags::harness_parser;
use super::register::Online;
use crate::app::connection::wait_for_hub;
use crate::app::input::duration;
use crate::app::output::note;
use crate::app::render::joined;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Start agents on this host from your others: run a command for each of their jobs
///
/// The command gets the brief on stdin and TERMLINK_JOB in its environment. It reports with
/// `termlink job report`, or by ending its output with Status, Summary and Blockers.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink worker --name helper --allow @desk --approver @desk --acp -- opencode acp",
    "termlink worker --name builder --allow @laptop --harness codex",
    "termlink worker --name reviewer --allow @laptop --harness claude --worktree",
    "termlink worker --name tester --allow @laptop --explain-report -- ./my-agent",
].join("\n"))]
pub(crate) struct Args {
    /// The worker's name on this host
    #[arg(long)]
    name: Name,
    /// An agent that may use it, or @HOST for a host and its agents; may be repeated [default: your own hosts]
    #[arg(long, value_name = "AGENT")]
    allow: Vec<Target>,
    /// A directory that it may work under; may be repeated [default: this one]
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    /// A tag whose jobs it takes; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<Name>,
    /// Run this harness headless. What follows `--` is then added to its arguments
    #[arg(long, required_unless_present = "command", value_parser = harness_parser())]
    harness: Option<Harness>,
    /// COMMAND is an agent that speaks the Agent Client Protocol, such as `opencode acp`
    #[arg(long, conflicts_with_all = ["harness", "resume", "explain_report"])]
    acp: bool,
    /// Who may approve what such an agent, or Claude Code, asks to do; may be repeated [default: no one, so all is denied]
    #[arg(long = "approver", value_name = "@HOST")]
    approvers: Vec<Target>,
    /// How long a request waits for approval before it is denied
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration, requires = "approvers")]
    approval_timeout: Duration,
    /// The shell command for a follow-up; without it, COMMAND is start-only
    #[arg(long, value_name = "COMMAND", conflicts_with = "harness")]
    resume: Option<String>,
    /// Add to COMMAND's input how to end with a report, as a harness is told
    #[arg(long, conflicts_with = "harness")]
    explain_report: bool,
    /// Also give a job that brings no code a git worktree and a branch of its own
    #[arg(long)]
    worktree: bool,
    /// How many jobs run at once, also in one directory [default: 2, and one at a time in a directory]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_jobs: Option<u16>,
    /// How long one turn may run
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    max_time: Duration,
    /// How much one turn may print
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20)]
    max_output: u64,
    /// How many workers may stand in one chain of delegation
    #[arg(long, value_name = "N", default_value_t = 3)]
    max_depth: u32,
    /// The command to run for each job
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.until_stopped()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.require_way_to_ask()?;

        let hub = cx.hub()?;
        cx.require_identity(&hub, &self.name)?;
        let mut stop = Stop::new()?;

        // Commands that run in the worker's directory must not act as the worker.
        let anchor = Process::anchor_of(std::process::id())?;
        let mut local = LocalSession::here(self.name.clone(), anchor)?;
        local.owns_cwd = false;
        let _claim = local.claim(&hub)?;

        let client = tokio::select! {
            connected = wait_for_hub(&hub, Some(self.name.clone())) => connected?,
            () = stop.requested() => return Ok(()),
        };
        let dir = hub.dir().join("workers").join(self.name.as_str());
        let mut policy = Policy::new(
            &client,
            &dir,
            &self.allow,
            &self.roots,
            self.tags.clone(),
            self.max_depth,
        )
        .await?;
        policy.uses_worktrees = self.worktree;
        policy
            .set_approvers(&client, &dir, &self.approvers, self.approval_timeout)
            .await?;

        let program = Program {
            harness: self.harness,
            speaks_acp: self.acp,
            arguments: self.command,
            resume: self.resume,
            explains_report: self.explain_report,
        };
        let max_jobs = self.max_jobs.unwrap_or(2);
        let limits = Limits {
            jobs: max_jobs.into(),
            shares_directories: self.max_jobs.is_some(),
            time: self.max_time,
            output_bytes: self.max_output,
        };

        let roots = policy.roots.iter().map(|root| root.display().to_string());
        let description =
            DescribeWorker::new(local.anchor.clone(), roots.collect(), max_jobs.into());
        client.call(description).await?;

        let registration = Register {
            tags: self.tags,
            capabilities: capabilities(&program)?,
            projects: policy.projects(),
            ..Register::new(local.anchor.clone(), local.cwd)
        };
        let mut session = client.register(registration).await?;
        Online::new(&client, self.name.clone(), &local.anchor).announce(cx)?;
        if !cx.out.json && !self.allow.is_empty() {
            note(format_args!(
                "It takes jobs only from {}.",
                joined(&self.allow)
            ));
        }
        tokio::spawn(serve_commands(client.clone()));

        // `--timeout` limits only the worker's start.
        let client = client.with_timeout(Timeout::default());
        let worker = Worker::new(self.name, client, dir, policy, program, limits);
        let ended = async {
            tokio::select! {
                () = stop.requested() => Ok(()),
                error = session.lost() => Err(error),
            }
        };
        worker.serve(ended).await
    }

    fn require_way_to_ask(&self) -> Result<()> {
        if self.approvers.is_empty() || self.acp {
            return Ok(());
        }
        let Some(added) = self
            .harness
            .and_then(|harness| harness.adapter().asking_arguments(""))
        else {
            return Err(Code::Invalid
                .error("`--approver` needs `--acp` or `--harness claude`: no other program can ask for approval")
                .hint("Run the agent by its ACP command, such as `--acp -- opencode acp`."));
        };

        let flag_of = |word: &str| word.split('=').next().unwrap_or_default().to_owned();
        let given = Vec::from_iter(
            self.command
                .iter()
                .map(|word| flag_of(&word.to_string_lossy())),
        );
        match added
            .iter()
            .map(|word| flag_of(word))
            .find(|flag| given.contains(flag))
        {
            Some(flag) => Err(Code::Invalid
                .error(format!(
                    "`--approver` passes its own `{flag}` to the harness"
                ))
                .hint("Put your settings in the harness's own file instead.")),
            None => Ok(()),
        }
    }
}

fn capabilities(program: &Program) -> Result<Vec<Name>> {
    let mut capabilities = vec![capability::JOB.parse()?];
    if program.can_resume() {
        capabilities.push(capability::FOLLOW_UP.parse()?);
    }
    Ok(capabilities)
}
