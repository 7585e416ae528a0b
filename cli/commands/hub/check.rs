use std::path::{Path, PathBuf};

use termlink_client::{Code, Result};
use termlink_hub::maintenance::{self, Contents, Salvaged};

use super::backup::host_files;
use super::data_dir;
use crate::app::output::warn;
use crate::app::render::{counted, joined, shell_word};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Check every checksum, signature and chain in a hub's log, and its attachments. It changes nothing
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub check")]
pub(crate) struct Args {
    /// A hub's directory or a backup [default: this home's hub, which may be running]
    dir: Option<PathBuf>,
    /// Copy all that is readable into this new directory, for `hub restore`
    #[arg(long, value_name = "DIR")]
    salvage: Option<PathBuf>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let dir = self.dir.unwrap_or_else(|| data_dir(&cx.home));
        match &self.salvage {
            Some(to) => salvage(cx, &dir, to).await,
            None => check(cx, &dir),
        }
    }
}

fn check(cx: &Context<'_>, dir: &Path) -> Result<()> {
    let contents = maintenance::check(dir)?;

    let failure = damaged_files(&contents).map(|damage| {
        Code::Damaged
            .error(damage)
            .hint("Copy blobs/ back from a backup. The messages are sound.")
    });
    let text = || format!("the log is sound: {}", in_words(&contents));
    cx.out.verdict(&contents, text, failure)
}

async fn salvage(cx: &Context<'_>, dir: &Path, to: &Path) -> Result<()> {
    let salvaged = maintenance::salvage_to_backup(dir, to, |hub| host_files(&cx.home, hub)).await?;

    warn_of_losses(&salvaged);
    cx.out.result(&salvaged, || {
        let contents = in_words(&salvaged.contents);
        let to = shell_word(&to.to_string_lossy());
        format!("salvaged {contents}; `termlink hub restore {to}` puts them in place")
    })
}

fn warn_of_losses(salvaged: &Salvaged) {
    if let Some(damage) = damaged_files(&salvaged.contents) {
        warn(damage);
    }
    for damage in &salvaged.damage {
        warn(damage);
    }
    for gap in &salvaged.lost {
        let last = gap.until - 1;
        warn(format_args!(
            "lost offsets {} to {last} of {}",
            gap.from, gap.topic
        ));
    }

    if !salvaged.kept_forever.is_empty() {
        let topics = joined(&salvaged.kept_forever);
        warn(format_args!("set the retention of these again: {topics}"));
    }
    if !salvaged.damage.is_empty() {
        warn(
            "a topic's last messages, a revocation or a denial may also be missing; this check cannot tell",
        );
    }
}

/// What a directory holds, as in "3 messages in 2 topics of hub FINGERPRINT".
pub(super) fn in_words(contents: &Contents) -> String {
    format!(
        "{} in {} of hub {}",
        counted(contents.messages, "message"),
        counted(contents.topics, "topic"),
        contents.fingerprint
    )
}

/// A sentence that names the damaged attachments, if there are any.
pub(super) fn damaged_files(contents: &Contents) -> Option<String> {
    if contents.damaged_files.is_empty() {
        return None;
    }

    let hashes = joined(&contents.damaged_files);
    Some(format!(
        "the attachments with these hashes are not whole: {hashes}"
    ))
}
