use serde::Serialize;
use termlink_client::{Address, Code, Error, Membership, Millis, Queued, Result};

use crate::app::command_hints::COMMANDS;
use crate::app::observer::Stderr;
use crate::app::output::warn;
use crate::app::render::{counted, table, time};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Show the messages that `--queue` has left on this host. None of them is delivered
///
/// The next command that reaches the hub, or a live session, sends them in order. One that the hub
/// refuses stays here with the reason until it is retried or dropped, and its sender gets mail that
/// says so.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink outbox",
    "termlink outbox flush",
].join("\n"))]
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
    /// Send refused entries again, in their old order
    Retry {
        /// An entry's id [default: all that the hub refused]
        id: Option<String>,
    },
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

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        match self.action {
            Some(Action::Flush | Action::Retry { .. }) => {
                Traits::DEFAULT.ignoring(&[GlobalOption::As])
            }
            _ => Traits::DEFAULT.ignoring(&[GlobalOption::As, GlobalOption::Timeout]),
        }
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => list(cx, &hub),
            Action::Flush => flush(cx, &hub).await,
            Action::Retry { id } => {
                retry_entries(&hub, id.as_deref()).await?;
                flush(cx, &hub).await
            }
            Action::Drop { id, refused, all } => {
                let is_chosen = |entry: &Queued| {
                    all || (refused && entry.refused.is_some()) || id.as_ref() == Some(&entry.id)
                };
                let dropped = drop_entries(&hub, is_chosen).await?;
                if id.is_some() && dropped == 0 {
                    return Err(no_such_entry());
                }

                let text = || format!("dropped {}", counted(dropped, "message"));
                cx.out.result(&Dropped { dropped }, text)
            }
        }
    }
}

fn list(cx: &Context<'_>, hub: &Membership) -> Result<()> {
    let mut listing = Listing {
        entries: Vec::new(),
    };
    for queued in hub.outbox().entries()? {
        listing.entries.push(Entry::new(hub, queued?));
    }

    cx.out.result(&listing, || {
        if listing.entries.is_empty() {
            return "The outbox is empty.".to_owned();
        }
        let header = ["ID", "QUEUED", "FROM", "TO", "MESSAGE", "STATE"];
        table(header, listing.entries.iter().map(Entry::row))
    })
}

async fn flush(cx: &Context<'_>, hub: &Membership) -> Result<()> {
    hub.connect()
        .await?
        .internal()
        .flush_outbox(&Stderr)
        .await?;
    list(cx, hub)
}

/// Lets the refused entry `id` wait again, or with `None` all of them.
async fn retry_entries(hub: &Membership, id: Option<&str>) -> Result<()> {
    let outbox = hub.outbox();
    let mut is_found = false;
    for entry in outbox.entries()? {
        let entry = entry?;
        if id.is_some_and(|id| id != entry.id) {
            continue;
        }

        is_found = true;
        if entry.refused.is_some() {
            outbox.retry(&entry).await?;
        }
    }

    if id.is_some() && !is_found {
        return Err(no_such_entry());
    }
    Ok(())
}

fn no_such_entry() -> Error {
    Code::NotFound
        .error("the outbox has no such entry; it may have been delivered")
        .hint("`termlink outbox` lists the ids.")
}

/// Returns how many entries were dropped.
async fn drop_entries(hub: &Membership, is_chosen: impl Fn(&Queued) -> bool) -> Result<usize> {
    let outbox = hub.outbox();
    let mut dropped = 0;
    for entry in outbox.entries()? {
        let entry = entry?;
        if !is_chosen(&entry) {
            continue;
        }
        let Some(removed) = outbox.remove(&entry).await? else {
            continue;
        };

        dropped += 1;
        if removed.was_sent() {
            warn(format_args!(
                "{} was sent once with no answer, so the hub may have it",
                removed.id
            ));
        }
    }
    Ok(dropped)
}

#[derive(Serialize)]
struct Dropped {
    dropped: usize,
}

#[derive(Serialize)]
struct Listing {
    entries: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    id: String,
    sender: Address,
    target: String,
    queued_at: Millis,
    state: &'static str,
    error: Option<Error>,
    /// The text of the entry's first message.
    payload: String,
    count: usize,
}

impl Entry {
    fn new(hub: &Membership, queued: Queued) -> Self {
        let state = if queued.was_sent() {
            "unconfirmed"
        } else if queued.refused.is_some() {
            "refused"
        } else {
            "waiting"
        };

        let drafts = &queued.outgoing.drafts;
        let payload = match drafts.first() {
            Some(draft) => String::from_utf8_lossy(&draft.body).into_owned(),
            None => String::new(),
        };

        Self {
            id: queued.id,
            sender: hub.address(queued.agent.as_ref()),
            target: queued.outgoing.to.to_string(),
            queued_at: queued.queued_at,
            state,
            error: queued.refused.map(|error| COMMANDS.word(error)),
            payload,
            count: drafts.len(),
        }
    }

    fn row(&self) -> [String; 6] {
        let state = match &self.error {
            Some(error) => format!("{}: {error}", self.state),
            None => self.state.to_owned(),
        };
        [
            self.id.clone(),
            time(self.queued_at),
            self.sender.to_string(),
            self.target.clone(),
            self.payload.chars().take(PREVIEW_CHARS).collect(),
            state,
        ]
    }
}

const PREVIEW_CHARS: usize = 30;
