use serde_json::json;
use termlink_client::notes::Slug;
use termlink_client::{Name, Result, Target};
use termlink_host::text::escape_terminal;

use crate::app::body::free_text;
use crate::app::command_hints::COMMANDS;
use crate::app::connection::connect_to_send;
use crate::app::jobs::opening::{AgentCode, AgentOrder};
use crate::app::output::note;
use crate::commands::context::Context;

/// Open an interactive agent on a worker's host, in a tmux window that you can attach to
///
/// The worker opens its own harness, under its --allow and its --root. In a repository, the agent
/// works on your code as it is now, in a worktree. It gets the text as mail from you.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink agent start builder 'Carry on with the parser.' --name parser",
    "termlink agent start builder --note parser",
].join("\n"))]
pub(crate) struct Args {
    /// A worker that runs with --harness
    worker: Target,
    /// What the agent is to do
    #[arg(value_parser = free_text)]
    text: Option<String>,
    /// The new agent's name [default: the worker's, with four digits]
    #[arg(long)]
    name: Option<Name>,
    /// Carry on the work of this handoff note, with its code in place of yours
    #[arg(long, value_name = "SLUG")]
    note: Option<Slug>,
    /// Let work that is not pushed go to another person's worker
    #[arg(long)]
    with_changes: bool,
    /// Send no code: the agent works in the worker's own checkout
    #[arg(long, conflicts_with = "with_changes")]
    no_code: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let sender = cx.sender(&hub)?;
        let client = connect_to_send(&cx.for_author(hub, sender.as_ref())?, sender).await?;

        let order = AgentOrder {
            worker: self.worker,
            name: self.name,
            text: self.text,
            code: AgentCode::FromHere {
                note: self.note,
                with_changes: self.with_changes,
                no_code: self.no_code,
            },
            id: None,
        };
        let opening = order
            .start(&client, &COMMANDS)
            .await
            .map_err(|failure| cx.out.fail_with(failure))?;
        cx.out.attach(&json!({ "job": opening.started.job }));

        if !cx.out.json {
            note(format_args!(
                "job {} opens the agent, which can take a minute",
                opening.started.job.id
            ));
        }
        let opened = opening.finish(&client).await?;
        cx.out.result(&opened, || {
            format!(
                "{}\ncode: {}",
                escape_terminal(&opened.summary),
                escape_terminal(&opened.code)
            )
        })
    }
}
