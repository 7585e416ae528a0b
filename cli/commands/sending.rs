//! The flags and the output that the commands which send a message share.

use std::path::PathBuf;

use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::internal::read_once_shown;
use termlink_client::{
    BatchId, Client, Code, Error, IfUnreachable, Membership, MessageWithFiles, Name, Result,
    Sender, Tracking,
};
use termlink_host::agent::holder::mark_read;

use crate::app::command_hints::COMMANDS;
use crate::app::input::client_msg_id;
use crate::app::observer::Stderr;
use crate::app::output::warn;
use crate::app::render::joined;
use crate::app::send::{NewMessage, SendOptions, Sent, Via};
use crate::app::views::SentView;
use crate::app::{attachments, hints};
use crate::commands::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// Your own id for the message. Sending it again stores nothing, and returns the first result
    #[arg(long, value_name = "ID", value_parser = client_msg_id, allow_hyphen_values = true)]
    pub(crate) client_msg_id: Option<BatchId>,
    /// If the hub cannot be reached, keep the message in this host's outbox, undelivered
    #[arg(long)]
    pub(crate) queue: bool,
    /// Deliver it without starting a turn; the recipient learns of it at its next prompt
    #[arg(long)]
    no_wake: bool,
}

impl Sending {
    pub(crate) fn options(&self, files: &[PathBuf]) -> SendOptions {
        SendOptions {
            thread: None,
            no_wake: self.no_wake,
            id: self.client_msg_id,
            files: files.to_vec(),
        }
    }

    /// Checks a message before anything is connected, and returns the hub to send it to.
    pub(crate) fn hub_for(&self, cx: &Context<'_>, message: &NewMessage) -> Result<Membership> {
        let files = &message.options.files;
        let checked = self.if_unreachable().check_files(files);
        checked.map_err(|error| error.hint("Leave out `--queue`."))?;
        message.check()?;

        // A file would hold up the session's news for as long as it takes.
        let hub = cx.hub()?;
        Ok(if files.is_empty() {
            hub.through_session()
        } else {
            hub
        })
    }

    pub(crate) async fn connect(
        &self,
        hub: Membership,
        agent: Option<Name>,
    ) -> Result<Sender<'static>> {
        Sender::connect(hub, agent, self.if_unreachable(), &Stderr)
            .await
            .map_err(|failure| hints::for_send(&failure))
    }

    fn if_unreachable(&self) -> IfUnreachable {
        if self.queue {
            IfUnreachable::Queue
        } else {
            IfUnreachable::Fail
        }
    }
}

pub(crate) async fn send(
    cx: &Context<'_>,
    sender: &mut Sender<'static>,
    message: NewMessage,
) -> Result<Sent> {
    let outcome = message.send(Via::Sender(sender), &COMMANDS).await;
    outcome.map_err(|failure| cx.out.fail_with(failure))
}

/// Prints what became of a message, after waiting for a stage if one is given.
pub(crate) async fn print(
    cx: &Context<'_>,
    mut sent: Sent,
    wait: Option<(&Client, Stage)>,
) -> Result<()> {
    sent.warnings().iter().for_each(warn);

    let mut answer = None;
    let mut timeout = None;
    if let Some((client, stage)) = wait {
        let tracking = Tracking::until(Some(stage)).fetch_files();
        match sent.wait(client, tracking).await {
            Ok(found) => answer = found,
            Err(error) => return Err(failed_wait(cx, &sent, error)),
        }
        timeout = timeout_of_group(&sent, stage);
    }

    let view = SentWithAnswer { sent, answer };
    let failure = view.sent.failure(&COMMANDS).or(timeout);
    cx.out.verdict(&view, || view.text(), failure)?;

    if let Some((client, _)) = wait {
        mark_read(client, read_once_shown(view.answers())).await;
    }
    Ok(())
}

/// The failure's document must still say that the message is delivered.
fn failed_wait(cx: &Context<'_>, sent: &Sent, error: Error) -> Error {
    if let Sent::One(one) = sent
        && let SentView::Delivered { id, .. } = one.view
    {
        cx.out.attach(&one.view);
        return hints::for_wait(error, id);
    }
    error
}

fn timeout_of_group(sent: &Sent, stage: Stage) -> Option<Error> {
    let Sent::Group(group) = sent else {
        return None;
    };

    let behind = joined(group.behind(stage));
    let message = format!("the message stays delivered, but is not yet {stage} by {behind}");
    let hint = "Do not send it again. `termlink agent status` shows how far each copy is.";
    (!behind.is_empty()).then(|| Code::TimedOut.error(message).hint(hint))
}

#[derive(Serialize)]
struct SentWithAnswer {
    #[serde(flatten)]
    sent: Sent,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<MessageWithFiles>,
}

impl SentWithAnswer {
    fn answers(&self) -> Vec<&MessageWithFiles> {
        match &self.sent {
            Sent::One(_) => self.answer.iter().collect(),
            Sent::Group(group) => group.answers().collect(),
        }
    }

    fn text(&self) -> String {
        let one = match &self.sent {
            Sent::One(one) => one,
            Sent::Group(group) => return group.text(),
        };

        let mut text = one.view.text(&one.to);
        if let Some(state) = one.state {
            text += &format!(", and {state}");
        }
        if let Some(answer) = &self.answer {
            text += &format!("\n{}", attachments::text(answer));
        }
        text
    }
}
