use serde::Serialize;
use termlink_client::{Address, Fingerprint, Result, Target};

use crate::commands::context::Context;
use crate::commands::owner::explain_unknown_host;

/// Give the handoff notes of a lost host to the host that replaces it
///
/// This is for a person who has lost the key of their only host. Revoke that host first. The audit
/// topic records who was given its notes.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub recover-notes 9c1e5d7a40b3f268 --to @laptop")]
pub(crate) struct Args {
    /// The fingerprint of the revoked host, which `hub revoke` and `hub members` show
    #[arg(value_name = "FINGERPRINT")]
    lost: Fingerprint,
    /// The same person's new host
    #[arg(long, value_name = "@HOST")]
    to: Target,
}

#[derive(Serialize)]
struct RecoveryResult {
    from: Fingerprint,
    to: Address,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        cx.require_person("give one person's notes to another host")?;
        let client = cx.connect_to_manage().await?;
        let heir = client.persons().recover_notes(self.lost, self.to).await;

        let result = RecoveryResult {
            from: self.lost,
            to: heir.map_err(explain_unknown_host)?.address,
        };
        cx.out.result(&result, || {
            format!("{} has the notes of {}.", result.to, result.from)
        })
    }
}
