use termlink_client::{Code, Result};
use termlink_hub::DataDir;
use termlink_hub::store::migrate;

use super::{check, data_dir, store};
use crate::context::Context;
use crate::ui::output::{note, warn};
use crate::ui::render::counted;

/// Move this home's stopped hub into an empty PostgreSQL schema: all of it, or nothing
///
/// Its key, offsets and signatures stay as they are, so hosts connect as before. The old log stays
/// on the disk, but no longer starts.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    store: store::Flags,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let database = self.store.database()?.ok_or_else(|| {
            Code::Invalid
                .error("no database is named")
                .hint("Add `--store postgres://USER@HOST/NAME`.")
        })?;
        let data = DataDir::lock(&data_dir(&cx.home))?;
        note(format_args!(
            "Checking the log, then copying it to {database}."
        ));
        let progress = |copied| {
            note(format_args!(
                "{} copied, expired ones too",
                counted(copied, "message")
            ))
        };
        let contents = migrate(&data, &database, progress).await?;
        check::damaged_files(&contents).into_iter().for_each(warn);
        cx.out.result(&contents, || {
            format!(
                "moved {}; now run `termlink hub start --store URL`",
                check::in_words(&contents)
            )
        })
    }
}
