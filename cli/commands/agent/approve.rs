use serde_json::json;
use termlink_client::job::approval::RequestId;
use termlink_client::protocol::dialog::Reply;
use termlink_client::{Code, Result, Target};
use termlink_host::text::escape_terminal;

use crate::app::dialogs::{self, DialogView};
use crate::app::output::note;
use crate::commands::confirm::person_says_yes;
use crate::commands::context::Context;

/// Allow the one thing that a session of yours asks to do, from any of your hosts
///
/// At a terminal it shows the request and asks you. Anywhere else it shows the request and exits 7,
/// unless --request names it. It says "approved" once the session has the answer.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink agent approve coder")]
pub(crate) struct Args {
    #[command(flatten)]
    dialog: DialogArg,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.dialog.answer(cx, Reply::Allow).await
    }
}

/// What `agent approve`, `agent deny` and `agent answer` share.
#[derive(Debug, clap::Args)]
pub(super) struct DialogArg {
    /// The agent that waits
    agent: Target,
    /// The request's id, as `status --json` and a notification give it
    #[arg(long, value_name = "REQUEST")]
    request: Option<RequestId>,
}

impl DialogArg {
    pub(super) async fn answer(self, cx: &Context<'_>, reply: Reply) -> Result<()> {
        cx.require_person("answer an agent's dialog")?;
        let client = cx.connect().await?;
        let dialog = dialogs::open_at(&client, self.agent).await?;
        let view = DialogView::new(&dialog);
        let (prompt, verb) = match reply {
            Reply::Allow => ("Approve it?", "approved"),
            Reply::Deny(_) => ("Deny it?", "denied"),
            Reply::Text(_) => ("Is your answer for this question?", "answered"),
        };

        let is_known = match self.request {
            Some(named) => named == view.request,
            None => client.shown().contains(&dialog.message).await?,
        };
        if !is_known && view.answerable {
            if !cx.out.json {
                note(view.text());
            }
            if !person_says_yes(cx, &client, prompt)? {
                cx.out.attach(&json!({ "dialog": view }));
                return Err(Code::Conflict
                    .error(format!("your answer does not name what {} asks: {}", view.agent, view.title))
                    .hint(format!("Nothing was answered. If your answer fits this, give it again with `--request {}`.", view.request)));
            }
        }

        client.dialogs().answer(&dialog, &reply).await?;
        cx.out.result(&json!({ "answered": view }), || {
            format!("{verb}: {}", escape_terminal(&view.title))
        })
    }
}
