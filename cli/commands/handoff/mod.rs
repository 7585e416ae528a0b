//! `termlink handoff …`

mod delete;
mod find;
mod list;
mod pickup;
mod prune;
mod restore;
mod save;
mod share;
mod unshare;
mod view;

use termlink_client::notes::{Missing, Note, Notebook, Scope, Slug};
use termlink_client::{Client, Code, Error, Result};

use crate::app::command_hints::LINK_HOSTS;
use crate::app::handoff::Checkout;
use crate::app::render::shell_word;
use crate::commands::context::Context;

commands! {
    Save => save,
    List => list,
    Match => find,
    Pickup => pickup,
    Restore => restore,
    Share => share,
    Unshare => unshare,
    Delete => delete,
    Prune => prune,
    /// Another way to write `handoff match`
    #[command(subcommand, hide = true)]
    Exec => exec,
}

mod exec {
    use super::find;

    commands! {
        Match => find,
    }
}

#[derive(Debug, clap::Args)]
struct NoteArgs {
    /// The note's name, with or without `.md`
    #[arg(value_parser = parse_slug)]
    slug: Slug,
    /// Its branch [default: the current one]
    #[arg(long)]
    branch: Option<String>,
}

impl NoteArgs {
    /// Makes a change to the note, given its branch. If there is no such note, the error says what to try.
    async fn change(
        &self,
        cx: &Context<'_>,
        change: impl AsyncFnOnce(&Notebook, &str, &Slug) -> Result<Note>,
    ) -> Result<Note> {
        let checkout = Checkout::here()?;
        let branch = checkout.branch(self.branch.as_deref())?;

        let (_, notes) = open(cx, &checkout).await?;
        match change(&notes, &branch, &self.slug).await {
            Err(error) => Err(with_hint(error, &notes, &branch, &self.slug, None).await),
            changed => changed,
        }
    }
}

fn parse_slug(text: &str) -> Result<Slug> {
    text.parse().map_err(|error: Error| {
        let hint = format!("{} {BRANCH_HINT}", error.hint);
        error.hint(hint)
    })
}

#[derive(Debug, clap::Args)]
struct ScopeArgs {
    /// This branch's notes [default: the current one's]
    #[arg(long, conflicts_with = "all")]
    branch: Option<String>,
    /// Those of every branch, here or elsewhere
    #[arg(long)]
    all: bool,
    /// Those of branches that were deleted in this clone too
    #[arg(long)]
    include_deleted: bool,
}

impl ScopeArgs {
    fn resolve(&self, checkout: &Checkout) -> Result<Scope> {
        let mut scope = if self.all {
            Scope::all_branches()
        } else {
            Scope::branch(checkout.branch(self.branch.as_deref())?)
        };
        scope.deleted_branches = self.include_deleted;
        Ok(scope)
    }
}

/// Connects to the hub, and opens the notes of the checkout's repository.
async fn open(cx: &Context<'_>, checkout: &Checkout) -> Result<(Client, Notebook)> {
    let repository = checkout.repository()?;
    let client = if cx.only_reads {
        cx.reader().await?.of_shared_data()
    } else {
        cx.connect().await?
    };
    let notes = Notebook::open(&client, &repository).await?;
    Ok((client, notes))
}

/// Names the flag or the command that helps when a note was not found.
async fn with_hint(
    error: Error,
    notes: &Notebook,
    branch: &str,
    slug: &Slug,
    version: Option<usize>,
) -> Error {
    if error.code != Code::NotFound {
        return error;
    }
    let Ok(missing) = notes.why_missing(branch, slug, version).await else {
        return error;
    };

    let hint = match missing {
        Some(Missing::NeverSaved { other_branch, .. }) => match other_branch {
            Some(other) => {
                let word = shell_word(&other);
                format!("There is one on {other}: add `--branch {word}`.")
            }
            None => format!(
                "`termlink handoff list --all` shows this repository's notes. {OTHER_HOSTS} {LINK_HOSTS}"
            ),
        },
        Some(Missing::Deleted { latest, .. } | Missing::NoSuchVersion { latest, .. }) => {
            format!("`--version` takes 1 to {latest}.")
        }
        // The version exists, but its text has been erased.
        None => "Try another `--version`.".to_owned(),
        Some(_) => return error,
    };
    error.hint(hint)
}

/// For a user who finds no note, and may have saved it on a host that is not linked to this one.
const OTHER_HOSTS: &str = "A note is only for its person's hosts.";

/// For a user who wrote `branch/slug`.
const BRANCH_HINT: &str = "A branch goes in `--branch`.";
