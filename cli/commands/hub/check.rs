use std::path::PathBuf;

use termlink_client::Result;
use termlink_hub::maintenance::{self, Contents};

use super::data_dir;
use crate::context::Context;
use crate::render::counted;

/// Check every checksum, signature and chain in a hub's log. It changes nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A hub's directory or a backup [default: this home's hub, which may be running]
    dir: Option<PathBuf>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let contents = maintenance::check(&self.dir.unwrap_or_else(|| data_dir(&cx.home)))?;
        cx.out.result(&contents, || format!("sound: {}", in_words(&contents)))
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
