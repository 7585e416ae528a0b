//! `termlink handoff …`

mod delete;
mod find;
mod list;
mod pickup;
mod save;

use termlink_client::Result;

use crate::context::Context;
use crate::handoff::{self, Record, Shelf, Slug};

commands! {
    Save => save,
    List => list,
    Match => find,
    Pickup => pickup,
    Delete => delete,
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
struct Which {
    /// The note's name, with or without `.md`
    slug: Slug,
    /// Its branch [default: the current one]
    #[arg(long)]
    branch: Option<String>,
}

#[derive(Debug, clap::Args)]
struct Scope {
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

impl Scope {
    /// The shelf, the branch if it is one, and the notes in scope.
    async fn open(&self, cx: &Context<'_>) -> Result<(Shelf, Option<String>, Vec<Record>)> {
        let branch = (!self.all)
            .then(|| handoff::branch(self.branch.clone()))
            .transpose()?;
        let shelf = Shelf::open(cx).await?;
        let records = shelf
            .records(branch.as_deref(), self.include_deleted)
            .await?;
        Ok((shelf, branch, records))
    }
}
