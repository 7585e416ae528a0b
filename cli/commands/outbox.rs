use serde::Serialize;
use termlink_client::{Address, Code, Error, Membership, Millis, Queued, Result};

use crate::context::Context;
use crate::ui::output::warn;
use crate::ui::render::{counted, table, time};

/// Show the messages that `--queue` has left on this host. None of them is delivered
///
/// The next command that reaches the hub, or a live session, sends them in order. One that the hub
/// refuses stays here with the reason, until it is dropped.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the entries, oldest first; the default
    List,
    /// Send the waiting entries now
    Flush,
    /// Give entries up
    #[group(required = true, multiple = false)]
    Drop {
        /// An entry's id
        id: Option<String>,
        /// All that the hub refused
        #[arg(long)]
        refused: bool,
        /// All of them
        #[arg(long)]
        all: bool,
    },
}

#[derive(Serialize)]
struct Listing {
    entries: Vec<Entry>,
}

#[derive(Serialize)]
struct Dropped {
    dropped: usize,
}

#[derive(Serialize)]
struct Entry {
    id: String,
    sender: Address,
    target: String,
    queued_at: Millis,
    state: &'static str,
    error: Option<Error>,
    /// The text of its first message.
    payload: String,
    count: usize,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => {}
            Action::Flush => crate::connection::flush(&hub.connect().await?).await?,
            Action::Drop { id, refused, all } => {
                let dropped = drop_entries(&hub, |entry| {
                    all || (refused && entry.refused.is_some()) || id.as_ref() == Some(&entry.id)
                })
                .await?;
                if id.is_some() && dropped == 0 {
                    return Err(Code::NotFound
                        .error("the outbox has no such entry; it may have been delivered")
                        .hint("`termlink outbox` lists the ids."));
                }
                return cx.out.result(&Dropped { dropped }, || {
                    format!("dropped {}", counted(dropped, "message"))
                });
            }
        }
        let entries = hub
            .outbox()
            .entries()?
            .map(|entry| Ok(Entry::of(&hub, entry?)));
        let listing = Listing {
            entries: entries.collect::<Result<_>>()?,
        };
        cx.out
            .result(&listing, || match listing.entries.is_empty() {
                true => "The outbox is empty.".to_owned(),
                false => table(
                    ["ID", "QUEUED", "FROM", "TO", "MESSAGE", "STATE"],
                    listing.entries.iter().map(Entry::row),
                ),
            })
    }
}

async fn drop_entries(hub: &Membership, chosen: impl Fn(&Queued) -> bool) -> Result<usize> {
    let (outbox, mut dropped) = (hub.outbox(), 0);
    for entry in outbox.entries()? {
        let entry = entry?;
        if chosen(&entry)
            && let Some(gone) = outbox.remove(&entry).await?
        {
            if gone.was_sent() {
                warn(format_args!(
                    "{} was sent once with no answer, so the hub may have it",
                    gone.id
                ));
            }
            dropped += 1;
        }
    }
    Ok(dropped)
}

impl Entry {
    fn of(hub: &Membership, entry: Queued) -> Self {
        let state = match (&entry.refused, entry.was_sent()) {
            (_, true) => "unconfirmed",
            (Some(_), false) => "refused",
            (None, false) => "waiting",
        };
        let Queued {
            id,
            agent,
            outgoing,
            queued_at,
            refused: error,
            ..
        } = entry;
        let payload = outgoing
            .drafts
            .first()
            .map(|draft| String::from_utf8_lossy(&draft.body).into_owned())
            .unwrap_or_default();
        let (sender, target) = (hub.address(agent.as_ref()), outgoing.to.to_string());
        Self {
            id,
            sender,
            target,
            queued_at,
            state,
            error,
            payload,
            count: outgoing.drafts.len(),
        }
    }

    fn row(&self) -> [String; 6] {
        let state = self.error.as_ref().map_or(self.state.to_owned(), |error| {
            format!("{}: {error}", self.state)
        });
        let start = self.payload.chars().take(30).collect();
        [
            self.id.clone(),
            time(self.queued_at),
            self.sender.to_string(),
            self.target.clone(),
            start,
            state,
        ]
    }
}
