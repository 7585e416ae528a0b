use serde::Serialize;
use termlink_client::{Address, Code, Fingerprint, Result, Target};

use crate::commands::context::Context;

/// End a host's or an agent's key, at once and for good
///
/// A host takes its agents, tokens and open invites with it. Old messages still verify. The last
/// admin cannot be revoked.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub revoke laptop")]
pub(crate) struct Args {
    /// HOST, NAME@HOST or a fingerprint
    target: Target,
}

#[derive(Serialize)]
struct RevokeResult {
    revoked: Address,
    sender_id: Fingerprint,
    #[serde(skip)]
    is_persons_host: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let target = match self.target {
            Target::Name(host) => Target::Address(Address::person(host)),
            other => other,
        };

        let client = cx.connect_to_manage().await?;
        let revoked = client
            .members()
            .revoke(target)
            .await
            .map_err(|error| match error.code {
                Code::UnknownPeer => error.hint(
                    "Name a HOST, or an agent as NAME@HOST; `termlink hub members` lists them.",
                ),
                _ => error,
            })?;

        // The key is revoked, whatever becomes of this question.
        let is_persons_host = revoked.address.agent.is_none()
            && client.persons().is_ephemeral(revoked.host()).await != Ok(true);
        let report = RevokeResult {
            sender_id: revoked.fingerprint(),
            revoked: revoked.address,
            is_persons_host,
        };
        cx.out.result(&report, || report.text())
    }
}

impl RevokeResult {
    fn text(&self) -> String {
        let (revoked, sender_id) = (&self.revoked, self.sender_id);
        let mut text = format!("{revoked} ({sender_id}) is revoked");
        if self.is_persons_host {
            text += &format!(
                "\nIf that was its person's only host, let a new one join, and give it their handoff \
                 notes: `termlink hub recover-notes {sender_id} --to @HOST`."
            );
        }
        text
    }
}
