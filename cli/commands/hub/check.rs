use std::path::{Path, PathBuf};

use termlink_client::{Code, Result};
use termlink_hub::maintenance::{self, Contents};

use super::{backup, data_dir};
use crate::context::Context;
use crate::ui::output::warn;
use crate::ui::render::{counted, joined, shell_word};

/// Check every checksum, signature and chain in a hub's log, and its attachments. It changes nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A hub's directory or a backup [default: this home's hub, which may be running]
    dir: Option<PathBuf>,
    /// Copy all that is readable into this new directory, for `hub restore`
    #[arg(long, value_name = "DIR")]
    salvage: Option<PathBuf>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let dir = self.dir.unwrap_or_else(|| data_dir(&cx.home));
        let Some(to) = self.salvage else {
            let contents = maintenance::check(&dir)?;
            let failure = damaged_files(&contents).map(|what| {
                Code::Damaged
                    .error(what)
                    .hint("Copy blobs/ back from a backup. The messages are sound.")
            });
            return cx.out.verdict(
                &contents,
                || format!("the log is sound: {}", in_words(&contents)),
                failure,
            );
        };
        let salvage = async |to: &Path| maintenance::salvage(&dir, to).await;
        let saved = backup::make(cx, &to, salvage, |saved| &saved.contents).await?;
        saved.damage.iter().for_each(warn);
        saved.lost.iter().for_each(|gap| {
            warn(format_args!(
                "lost offsets {} to {} of {}",
                gap.from,
                gap.until - 1,
                gap.topic
            ))
        });
        if !saved.kept_forever.is_empty() {
            warn(format_args!(
                "set the retention of these again: {}",
                joined(&saved.kept_forever)
            ));
        }
        if !saved.damage.is_empty() {
            warn("a topic's last messages, a revocation or a denial may be lost with no sign");
        }
        cx.out.result(&saved, || {
            let to = shell_word(&to.to_string_lossy());
            format!(
                "salvaged {}; `termlink hub restore {to}` puts them in place",
                in_words(&saved.contents)
            )
        })
    }
}

pub(super) fn in_words(contents: &Contents) -> String {
    format!(
        "{} in {} of hub {}",
        counted(contents.messages, "message"),
        counted(contents.topics, "topic"),
        contents.fingerprint
    )
}

pub(super) fn damaged_files(contents: &Contents) -> Option<String> {
    let hashes = &contents.damaged_files;
    (!hashes.is_empty()).then(|| {
        format!(
            "the attachments with these hashes are not whole: {}",
            joined(hashes)
        )
    })
}
