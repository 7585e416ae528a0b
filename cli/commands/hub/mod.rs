//! `termlink hub …`

mod backup;
mod check;
mod default;
mod invite;
mod last_start;
mod limits;
mod list;
mod members;
mod migrate;
mod recover_notes;
mod restart;
mod restore;
mod revoke;
mod set_url;
mod settings;
mod start;
mod status;
mod stop;
mod store;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::{Fingerprint, Home, Result, files};

commands! {
    Start => start,
    Status => status,
    Stop => stop,
    Restart => restart,
    Invite => invite,
    Members => members,
    Revoke => revoke,
    RecoverNotes => recover_notes,
    Check => check,
    Backup => backup,
    Restore => restore,
    Migrate => migrate,
    List => list,
    Default => default,
    SetUrl => set_url,
}

/// What a hub that runs in this home leaves for `status` and `stop`.
#[derive(Serialize, Deserialize)]
struct Running {
    process: Anchor,
    fingerprint: Fingerprint,
}

impl Running {
    fn path(home: &Home) -> PathBuf {
        data_dir(home).join("running.json")
    }

    fn find(home: &Home) -> Result<Option<Self>> {
        Ok(files::read_json(&Self::path(home))?
            .filter(|hub: &Self| termlink_host::sys::process::is_alive(&hub.process)))
    }
}

fn data_dir(home: &Home) -> PathBuf {
    home.path().join("hub")
}

/// Where a hub that runs in the background logs.
fn log_file(home: &Home) -> PathBuf {
    data_dir(home).join("hub.log")
}
