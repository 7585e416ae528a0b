//! User units of systemd.

use std::path::PathBuf;

use termlink_client::{Name, Result};

use super::{Definition, Manager, home_dir, run};
use crate::variables;

pub(super) struct Systemd;

impl Manager for Systemd {
    fn unit(&self, name: &Name) -> String {
        format!("termlink-{name}.service")
    }

    fn path(&self, name: &Name) -> Result<PathBuf> {
        let config = match variables::get("XDG_CONFIG_HOME") {
            Some(dir) => dir.into(),
            None => home_dir()?.join(".config"),
        };
        Ok(config.join("systemd/user").join(self.unit(name)))
    }

    fn render(&self, name: &Name, definition: &Definition) -> String {
        let command = command_line(&definition.command);
        // This setting takes no quotes. The slash keeps a last space or backslash in the path.
        let directory = format!("{}/", definition.directory.replace('%', "%%"));
        let mut environment = String::new();
        for (variable, value) in &definition.environment {
            environment += &format!("Environment={}\n", quoted(&format!("{variable}={value}")));
        }

        // The colon keeps systemd from expanding variables in the arguments. Without `OOMPolicy`,
        // it stops a whole worker when the kernel kills one job's program for its memory.
        format!(
            "[Unit]\n\
             Description=termlink {name}\n\
             StartLimitIntervalSec=0\n\
             \n\
             [Service]\n\
             Type=exec\n\
             ExecStart=:{command}\n\
             WorkingDirectory={directory}\n\
             {environment}\
             Restart=on-failure\n\
             RestartSec=5\n\
             RestartPreventExitStatus={WRONG_SETTING}\n\
             KillMode=mixed\n\
             OOMPolicy=continue\n\
             SyslogIdentifier=termlink\n\
             \n\
             [Install]\n\
             WantedBy=default.target\n"
        )
    }

    fn start(&self, name: &Name) -> Result<()> {
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", &self.unit(name)])?;
        systemctl(&["restart", &self.unit(name)]).map(drop)
    }

    fn stop(&self, name: &Name) -> Result<()> {
        systemctl(&["disable", "--now", &self.unit(name)]).map(drop)
    }

    fn state(&self, name: &Name) -> Option<String> {
        systemctl(&["show", "--value", "--property=SubState", &self.unit(name)]).ok()
    }

    fn status_for_no_restart(&self) -> u8 {
        WRONG_SETTING
    }

    fn log_command(&self, name: &Name, _: &Definition) -> String {
        format!("journalctl --user -u {}", self.unit(name))
    }

    fn advice_for_boot(&self) -> Option<&'static str> {
        let user = rustix::process::getuid().as_raw().to_string();
        let lingers = run(
            "loginctl",
            &["show-user", "--value", "--property=Linger", &user],
        );
        let advice = "It runs only while you are logged in. To have it start at boot, run \
                      `loginctl enable-linger`.";
        (lingers.as_deref() != Ok("yes")).then_some(advice)
    }
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    run("systemctl", &[&["--user"], arguments].concat())
}

/// The value of `ExecStart`.
fn command_line(command: &[String]) -> String {
    // systemd refuses a program whose path has one of these, however it is quoted. An argument may
    // have them, so a shell then takes the path as one, and replaces itself with the program.
    let mut words = Vec::new();
    if command[0].contains(['"', '\'', '\\', '*', '?', '[']) {
        words.extend(["/bin/sh", "-c", r#"exec "$0" "$@""#].map(quoted));
    }

    words.extend(command.iter().map(|word| quoted(word)));
    words.join(" ")
}

/// One word of a unit's setting, with no character left that systemd would interpret.
fn quoted(text: &str) -> String {
    let mut word = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => word.extend(['\\', character]),
            '%' => word.push_str("%%"),
            _ if character.is_ascii_control() => word += &format!("\\x{:02x}", character as u8),
            _ => word.push(character),
        }
    }
    word + "\""
}

/// termlink's exit status for a wrong flag, which no restart mends.
const WRONG_SETTING: u8 = 2;
