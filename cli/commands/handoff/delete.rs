use termlink_client::Result;

use super::Which;
use crate::context::Context;
use crate::handoff::{self, Shelf};

/// Take a note off the lists. Its versions stay in the log, for `pickup --version`
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    note: Which,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let branch = handoff::branch(self.note.branch)?;
        let record = Shelf::open(cx)
            .await?
            .delete(&branch, &self.note.slug)
            .await?;
        cx.out.data(&record, || format!("deleted {}", record.key))
    }
}
