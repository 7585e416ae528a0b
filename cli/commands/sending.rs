//! The flags and the output that the commands which send a message share.

use std::path::PathBuf;
use std::slice;

use termlink_client::{
    BatchId, Client, Code, Destination, Draft, Error, IfUnreachable, Membership, Name, Outgoing,
    Result, SendError, Sender, Sent,
};

use crate::ui::hints;
use crate::ui::observer::Stderr;
use crate::ui::output::{Output, warn};
use crate::ui::views::{RetryView, SentView};

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// Your own id for the message. Sending it again stores nothing, and returns the first result
    #[arg(long, value_name = "ID", value_parser = parse_id, allow_hyphen_values = true)]
    pub(crate) client_msg_id: Option<BatchId>,
    /// If the hub cannot be reached, keep the message in this host's outbox, undelivered
    #[arg(long)]
    pub(crate) queue: bool,
    /// Deliver it without starting a turn; the recipient learns of it at its next prompt
    #[arg(long)]
    no_wake: bool,
}

impl Sending {
    /// Checks a message before anything is connected or stored.
    pub(crate) fn outgoing(&self, to: Destination, mut draft: Draft) -> Result<Outgoing> {
        if self.no_wake {
            draft = draft.no_wake();
        }

        let mut outgoing = Outgoing::new(to, vec![draft.ready()?]);
        if let Some(id) = self.client_msg_id {
            outgoing.id = id;
        }
        Ok(outgoing)
    }

    /// Refuses files for a message that may be queued, before anything is connected.
    pub(crate) fn check_files(&self, files: &[PathBuf]) -> Result<()> {
        let checked = self.if_unreachable().check_files(files);
        checked.map_err(|error| error.hint("Leave out `--queue`."))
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

/// The connection with which to look up a group's members. They cannot be looked up later.
pub(crate) fn client_for_group(sender: &Sender<'_>) -> Result<Client> {
    sender.client().cloned().ok_or_else(|| {
        Code::HubUnreachable
            .error("the hub cannot be reached, and a message for a group cannot be queued")
            .hint("Nothing was sent. Try again later, or queue it for each agent by name.")
    })
}

/// Sends one message, and warns if it will not do what its text suggests.
pub(crate) async fn send(
    out: &Output,
    sender: &mut Sender<'_>,
    outgoing: Outgoing,
    files: &[PathBuf],
) -> Result<SentView> {
    let sent = view(out, sender.send(outgoing.clone(), files).await);
    let sent = sent.map_err(|error| match &outgoing.to {
        Destination::Peer { target, .. } => hints::for_at_sign(error, slice::from_ref(target), ""),
        _ => hints::for_at_sign(error, &outgoing.mentions, "--mention "),
    })?;

    if let Some(client) = sender.client() {
        hints::about_text(client, &outgoing)
            .await
            .iter()
            .for_each(warn);
    }
    Ok(sent)
}

/// The view of what became of a message. A failure's JSON document gets the id for a safe retry.
pub(crate) fn view(out: &Output, outcome: Result<Sent, SendError>) -> Result<SentView> {
    match outcome {
        Ok(Sent::Delivered(delivery)) => Ok(SentView::delivered(delivery)),
        Ok(Sent::Queued { id, reason }) => Ok(SentView::queued(id, reason)),
        Ok(other) => Err(Code::Other.error(format!("the message is not delivered: {other:?}"))),
        Err(failure) => Err(report_failure(out, &failure)),
    }
}

pub(crate) fn print(out: &Output, sent: &SentView, to: &Destination) -> Result<()> {
    if let Some(warning) = sent.warning() {
        warn(warning);
    }
    out.result(sent, || sent.text(to))
}

fn report_failure(out: &Output, failure: &SendError) -> Error {
    if let Some(retry) = failure.retry() {
        out.attach(&RetryView { retry });
    }
    hints::for_send(failure)
}

fn parse_id(text: &str) -> Result<BatchId> {
    // An unset shell variable would otherwise give all messages one id.
    if text.is_empty() {
        return Err(Code::Invalid
            .error("the id is empty")
            .hint("Give each message an id of its own."));
    }
    Ok(BatchId::named(text))
}
