//! `termlink service …`

mod environment;
mod install;
mod list;
mod remove;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::{Home, Name};

commands! {
    Install => install,
    List => list,
    Remove => remove,
}

/// What the home keeps about a service that was installed from it.
#[derive(Serialize, Deserialize)]
struct Installed {
    name: Name,
    /// What the service manager calls it.
    unit: String,
    /// The file that defines it.
    path: PathBuf,
    arguments: Vec<String>,
}

fn services_dir(home: &Home) -> PathBuf {
    home.path().join("services")
}

fn record_path(home: &Home, name: &Name) -> PathBuf {
    services_dir(home).join(format!("{name}.json"))
}
