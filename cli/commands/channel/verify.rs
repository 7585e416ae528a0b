use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Serialize;
use termlink_client::protocol::PublicKey;
use termlink_client::protocol::export::Seal;
use termlink_client::{Code, Millis, Result, Topic, verify_export};

use crate::context::Context;
use crate::ui::input;
use crate::ui::render::{counted, time};

/// Check an export, with no running hub
///
/// It finds any changed, removed, reordered or added message and a cut at either end, and names
/// the first bad offset (exit 1).
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What `channel export` printed; `-` is stdin
    file: PathBuf,
    /// The hub's key, as `hub status` shows it [default: that of any joined hub]
    #[arg(long, value_name = "KEY")]
    hub_key: Option<PublicKey>,
}

#[derive(Serialize)]
struct Report {
    topic: Topic,
    count: u64,
    hub_key: PublicKey,
    exported_at: Millis,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let unreadable = |error| input::unreadable(&self.file, &error);
        let mut export = BufReader::new(input::open(&self.file)?);
        input::not_utf16(export.fill_buf().map_err(unreadable)?)?;
        let Seal {
            hub,
            topic,
            start,
            end,
            time: exported_at,
            ..
        } = verify_export(export)
            .map_err(unreadable)?
            .map_err(|violation| {
                cx.out.attach(&violation);
                violation.error()
            })?;
        let trusted = match self.hub_key {
            Some(key) => key == hub,
            None => cx
                .home
                .hubs()?
                .iter()
                .any(|joined| joined.profile.hub == hub),
        };
        if !trusted {
            return Err(Code::Damaged
                .error(format!("the export is sealed by hub {}, whose key is not one that you trust", hub.fingerprint()))
                .hint("Anyone can seal a file. Pass `--hub-key` with the key that a member's `termlink hub status` shows."));
        }
        let report = Report {
            topic,
            count: end.next.saturating_sub(start.offset),
            hub_key: hub,
            exported_at,
        };
        cx.out.result(&report, || {
            let (count, hub) = (counted(report.count, "message"), hub.fingerprint());
            format!(
                "verified: {count}, all of {} as hub {hub} had it at {}",
                report.topic,
                time(exported_at)
            )
        })
    }
}
