//! Running a command as a service of the user, under systemd or launchd.

mod launchd;
pub mod startup;
mod systemd;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use termlink_client::{Code, Name, Result};

/// What a service runs.
pub struct Definition {
    /// The program, and then its arguments.
    pub command: Vec<String>,
    /// Its working directory.
    pub directory: String,
    /// The variables that it is started with.
    pub environment: BTreeMap<String, String>,
    /// Where its output goes, if the manager keeps no log itself.
    pub log: String,
}

/// A service manager. Each method takes the name that the user gave the service.
pub trait Manager {
    /// What the manager calls the service.
    fn unit(&self, name: &Name) -> String;

    /// Where the file that defines the service belongs.
    fn path(&self, name: &Name) -> Result<PathBuf>;

    /// The content of that file.
    fn render(&self, name: &Name, definition: &Definition) -> String;

    /// Starts the service from its file, or starts it again, and has it start with each login.
    fn start(&self, name: &Name) -> Result<()>;

    /// Stops the service, and keeps it from starting again.
    fn stop(&self, name: &Name) -> Result<()>;

    /// The manager's word for how the service is, if it answers.
    fn state(&self, name: &Name) -> Option<String>;

    /// The exit status with which a service that has a wrong setting is not started again.
    fn status_for_no_restart(&self) -> u8;

    /// The command that shows the service's output.
    fn log_command(&self, name: &Name, definition: &Definition) -> String;

    /// What the user must still do for services to run without a login, if anything.
    fn advice_for_boot(&self) -> Option<&'static str>;
}

/// This system's service manager: launchd on macOS, and otherwise systemd.
pub fn manager() -> &'static dyn Manager {
    if cfg!(target_os = "macos") {
        &launchd::Launchd
    } else {
        &systemd::Systemd
    }
}

/// Runs one of a manager's commands, and returns its output.
fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let failed = |cause: &dyn std::fmt::Display| {
        Code::Other.error(format!(
            "`{program} {}` failed: {cause}",
            arguments.join(" ")
        ))
    };

    let output = Command::new(program).args(arguments).output();
    let output = output.map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn home_dir() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| {
        Code::Invalid
            .error("there is no home directory")
            .hint("Set HOME.")
    })
}
