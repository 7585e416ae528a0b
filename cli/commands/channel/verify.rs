use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Serialize;
use termlink_client::protocol::PublicKey;
use termlink_client::protocol::export::Seal;
use termlink_client::{Code, Millis, Result, Topic, verify_export};

use crate::app::input;
use crate::app::render::{counted, time};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Check an export, with no running hub
///
/// It finds any changed, removed, reordered or added message and a cut at either end, and names
/// the first bad offset (exit 1).
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel verify builds.jsonl")]
pub(crate) struct Args {
    /// What `channel export` printed; `-` is stdin
    file: PathBuf,
    /// The hub's key, as `hub status` shows it [default: that of any joined hub]
    #[arg(long, value_name = "KEY")]
    hub_key: Option<PublicKey>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS.ignoring(GlobalOption::ALL)
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let seal = self.check_export(cx)?;
        if !self.trusts(cx, seal.hub)? {
            let message = format!(
                "the export is sealed by hub {}, whose key is not one that you trust",
                seal.hub.fingerprint()
            );
            return Err(Code::Damaged.error(message).hint(
                "Anyone can seal a file. Pass `--hub-key` with the key that a member's \
                 `termlink hub status` shows.",
            ));
        }

        let report = VerifyResult {
            topic: seal.topic,
            count: seal.end.next.saturating_sub(seal.start.offset),
            hub_key: seal.hub,
            exported_at: seal.time,
        };
        cx.out.result(&report, || report.text())
    }

    fn check_export(&self, cx: &Context<'_>) -> Result<Seal> {
        let unreadable = |error| input::unreadable(&self.file, &error);
        let mut export = BufReader::new(input::open(&self.file)?);
        input::not_utf16(export.fill_buf().map_err(unreadable)?)?;

        match verify_export(export).map_err(unreadable)? {
            Ok(seal) => Ok(seal),
            Err(violation) => {
                cx.out.attach(&violation);
                Err(violation.error())
            }
        }
    }

    fn trusts(&self, cx: &Context<'_>, hub: PublicKey) -> Result<bool> {
        if let Some(key) = self.hub_key {
            return Ok(key == hub);
        }

        let joined = cx.home.hubs()?;
        Ok(joined.iter().any(|joined| joined.profile.hub == hub))
    }
}

#[derive(Serialize)]
struct VerifyResult {
    topic: Topic,
    count: u64,
    hub_key: PublicKey,
    exported_at: Millis,
}

impl VerifyResult {
    fn text(&self) -> String {
        format!(
            "verified: {}, all of {} as hub {} had it at {}",
            counted(self.count, "message"),
            self.topic,
            self.hub_key.fingerprint(),
            time(self.exported_at)
        )
    }
}
