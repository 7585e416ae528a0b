use std::path::PathBuf;

use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Result, now};
use termlink_hub::maintenance;

use super::backup::{OWN_HOST, copy_tree};
use super::{Running, check, data_dir};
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
        if Running::find(&cx.home)?.is_some() {
            return Err(Code::Conflict
                .error("a hub is running in this home")
                .hint("First run `termlink hub stop`."));
        }
        files::make_dir(cx.home.path())?;
        let (staged, data) = (
            tempfile::tempdir_in(cx.home.path()).at(cx.home.path())?,
            data_dir(&cx.home),
        );
        let ready = staged.path().join("hub");
        let contents = maintenance::copy(&self.dir, &ready)?;
        maintenance::begin_new_epoch(&ready).await?;
        let own = cx
            .home
            .path()
            .join("hubs")
            .join(contents.fingerprint.to_string());
        if !own.exists() {
            copy_tree(&self.dir.join(OWN_HOST), &own)?;
        }
        if data.exists() {
            let aside = data.with_extension(format!("before-restore-{}", now()));
            files::rename(&data, &aside)?;
            warn(format_args!(
                "the hub's earlier data is now in {}",
                aside.display()
            ));
        }
        files::rename(&ready, &data)?;
        warn(
            "all that happened after the backup is undone: repeat every later revocation, denial and redaction, and invite later hosts again",
        );
        cx.out.result(&contents, || {
            format!(
                "restored {}; now run `termlink hub start`",
                check::in_words(&contents)
            )
        })
    }
}
