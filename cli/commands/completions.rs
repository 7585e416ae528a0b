use clap::CommandFactory;
use clap_complete::Shell;
use termlink_client::Result;

use crate::Cli;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print a shell's completions
///
/// For bash, add `source <(termlink completions bash)` to ~/.bashrc.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink completions bash > termlink.bash")]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "termlink", &mut script);
        let script = String::from_utf8_lossy(&script);
        cx.out.result(&serde_json::json!({ "script": script }), || {
            script.trim_end().to_owned()
        })
    }
}
