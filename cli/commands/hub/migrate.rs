use termlink_client::{Code, Result};
use termlink_hub::DataDir;
use termlink_hub::maintenance::migrate;

use super::{check, data_dir, store};
use crate::app::output::{note, warn};
use crate::app::render::counted;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Move this home's stopped hub into an empty PostgreSQL schema: all of it, or nothing
///
/// Its key, offsets and signatures stay as they are, so hosts connect as before. The old log stays
/// on the disk, but no longer starts.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub migrate --store postgres://termlink@db.example.org/termlink")]
pub(crate) struct Args {
    #[command(flatten)]
    store: store::Flags,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Some(database) = self.store.database()? else {
            return Err(Code::Invalid
                .error("no database is named")
                .hint("Add `--store postgres://USER@HOST/NAME`."));
        };
        let data = DataDir::lock(&data_dir(&cx.home))?;

        note(format_args!(
            "Checking the log, then copying it to {database}."
        ));
        let contents = migrate(&data, &database, show_progress).await?;

        if let Some(warning) = check::damaged_files(&contents) {
            warn(warning);
        }
        cx.out.result(&contents, || {
            let moved = check::in_words(&contents);
            format!("moved {moved}; now run `termlink hub start --store URL`")
        })
    }
}

fn show_progress(copied: u64) {
    let messages = counted(copied, "message");
    note(format_args!("{messages} copied, expired ones too"));
}
