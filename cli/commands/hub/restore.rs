use std::path::PathBuf;

use termlink_client::{Fingerprint, Result};
use termlink_hub::maintenance;

use super::last_start::LastStart;
use super::{check, data_dir};
use crate::context::Context;
use crate::ui::output::warn;

/// Make a backup this home's hub. Hosts connect to it as before
///
/// Its epoch changes, so that clients say so, and its invites and tokens are void. A hub's data that
/// is already here is moved aside, not deleted.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What `hub backup` made
    dir: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let membership_dir = |hub: Fingerprint| cx.home.path().join("hubs").join(hub.to_string());
        let last_start = LastStart::load(&cx.home);
        let restored = maintenance::restore(&self.dir, &data_dir(&cx.home), membership_dir).await?;

        // The settings are this machine's, and so outlast the data that they were moved aside with.
        if let Ok(Some(last_start)) = last_start {
            last_start.save(&cx.home);
        }

        if let Some(aside) = &restored.moved_aside {
            warn(format_args!(
                "the hub's earlier data is now in {}",
                aside.display()
            ));
        }
        warn(
            "all that happened after the backup is undone: repeat every later revocation, \
             denial and redaction, and invite later hosts again",
        );

        cx.out.result(&restored.contents, || {
            let contents = check::in_words(&restored.contents);
            format!("restored {contents}; now run `termlink hub start`")
        })
    }
}
