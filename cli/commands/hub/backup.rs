use std::path::PathBuf;

use termlink_client::{Fingerprint, Home, Result};
use termlink_hub::maintenance;

use super::{check, data_dir};
use crate::app::output::warn;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Copy this home's hub, running or not, into a new directory
///
/// The copy is checked, and holds all that was acknowledged before the command began. It holds the
/// hub's key and this host's too, so guard it as you do the hub.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub backup /backups/hub-monday")]
pub(crate) struct Args {
    /// Where to put it; it must not exist, or be empty
    dir: PathBuf,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let dir = data_dir(&cx.home);
        let contents = maintenance::backup(&dir, &self.dir, |hub| host_files(&cx.home, hub))?;

        if let Some(damage) = check::damaged_files(&contents) {
            warn(damage);
        }
        cx.out.result(&contents, || {
            format!(
                "backed up {} to {}",
                check::in_words(&contents),
                self.dir.display()
            )
        })
    }
}

/// The keys and the profile with which this home is a member of `hub`, if it is one.
pub(super) fn host_files(home: &Home, hub: Fingerprint) -> Vec<PathBuf> {
    let Ok(membership) = home.hub(Some(&hub.to_string())) else {
        return Vec::new();
    };

    let dir = membership.dir();
    vec![dir.join("keys"), dir.join("profile.json")]
}
