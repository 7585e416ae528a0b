//! `termlink service …`

mod environment;
mod install;
mod list;
mod remove;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::{Home, Name, Result, files};

commands! {
    Install => install,
    List => list,
    Remove => remove,
}

/// What the home keeps about a service that was installed from it.
#[derive(Serialize, Deserialize)]
pub(super) struct Installed {
    pub(super) name: Name,
    /// What the service manager calls it.
    unit: String,
    /// The file that defines it.
    path: PathBuf,
    arguments: Vec<String>,
    /// The version of termlink that wrote the file. Those before 0.2.0 did not say.
    pub(super) version: Option<String>,
}

/// The services that were installed from `home`.
pub(super) fn installed(home: &Home) -> Result<Vec<Installed>> {
    let mut services = Vec::new();
    for path in files::list(&services_dir(home))? {
        if path.extension() == Some("json".as_ref()) {
            services.extend(files::read_json::<Installed>(&path)?);
        }
    }
    Ok(services)
}

fn services_dir(home: &Home) -> PathBuf {
    home.path().join("services")
}

fn record_path(home: &Home, name: &Name) -> PathBuf {
    services_dir(home).join(format!("{name}.json"))
}
