use std::path::PathBuf;

use termlink_client::Result;
use termlink_client::files::IoContext;

use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Write a man page for each command
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink man ~/.local/share/man/man1")]
pub(crate) struct Args {
    /// Where to put them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let dir = &self.dir;
        std::fs::create_dir_all(dir).at(dir)?;
        clap_mangen::generate_to(crate::commands::help::command(), dir).at(dir)?;

        cx.out
            .result(&serde_json::json!({ "dir": dir.to_string_lossy() }), || {
                format!("wrote the man pages to {}", dir.display())
            })
    }
}
