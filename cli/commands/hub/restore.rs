use std::path::PathBuf;

use serde::Serialize;
use termlink_client::job::JobId;
use termlink_client::{Fingerprint, Membership, Result};
use termlink_hub::maintenance::{self, Contents, KeptUndone};

use super::last_start::LastStart;
use super::{check, data_dir};
use crate::app::output::{note, warn};
use crate::app::render::{counted, joined};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Make a backup this home's hub. Hosts connect to it as before
///
/// It supersedes the hub that was backed up, whose invites and tokens are void. A hub's data that is
/// already here is moved aside, and what was revoked, redacted, deleted or canceled in it stays so.
/// No job of the backup starts unasked.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub restore /backups/hub-monday")]
pub(crate) struct Args {
    /// What `hub backup` made
    dir: PathBuf,
}

#[derive(Serialize)]
struct RestoreSummary {
    #[serde(flatten)]
    contents: Contents,
    kept_undone: Option<KeptUndone>,
    stopped_jobs: Vec<JobId>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let membership_dir = |hub: Fingerprint| cx.home.path().join("hubs").join(hub.to_string());
        let last_start = LastStart::load(&cx.home);
        let mut had_joined = false;
        let host_dir = |hub| {
            had_joined = Membership::has_joined(&membership_dir(hub));
            membership_dir(hub)
        };
        let restored = maintenance::restore(&self.dir, &data_dir(&cx.home), host_dir).await?;
        if !had_joined {
            let dir = membership_dir(restored.contents.fingerprint);
            Membership::note_own_restore(&dir, restored.mark)?;
        }

        // The settings are this machine's, and so outlast the data that they were moved aside with.
        if let Ok(Some(last_start)) = last_start {
            last_start.save(&cx.home);
        }

        if let Some(aside) = &restored.moved_aside {
            warn(format_args!(
                "the hub's earlier data is now in {}",
                aside.display()
            ));
        }
        match restored.kept_undone {
            Some(kept) => tell_what_stays_undone(kept),
            None => warn(
                "no earlier data of this hub is here. Each admin's host repeats its revocations \
                 when it connects; repeat any later denials, redactions and deletions yourself",
            ),
        }
        for job in &restored.stopped_jobs {
            warn(format_args!(
                "job {job} was waiting to start, and has failed; `termlink job retry` starts it anew"
            ));
        }

        let summary = RestoreSummary {
            contents: restored.contents,
            kept_undone: restored.kept_undone,
            stopped_jobs: restored.stopped_jobs,
        };
        cx.out.result(&summary, || {
            let contents = check::in_words(&summary.contents);
            format!("restored {contents}; now run `termlink hub start`")
        })
    }
}

fn tell_what_stays_undone(kept: KeptUndone) {
    let kinds = [
        (kept.revocations, "revocation"),
        (kept.denials, "denial"),
        (kept.dropped_owners, "dropped owner"),
        (kept.redactions, "redaction"),
        (kept.deletions, "deletion"),
        (kept.cancellations, "cancellation"),
    ];
    let repeated = kinds.into_iter().filter(|&(count, _)| count > 0);
    let repeated: Vec<_> = repeated.map(|(count, kind)| counted(count, kind)).collect();

    if !repeated.is_empty() {
        note(format_args!(
            "Repeated from the earlier data: {}. To get a deleted thing back, move hub/ out of the \
             home and restore again.",
            joined(repeated)
        ));
    }
}
