//! Launch agents of macOS.

use std::path::PathBuf;

use termlink_client::{Name, Result};

use super::{Definition, Manager, home_dir, run};

pub(super) struct Launchd;

impl Manager for Launchd {
    fn unit(&self, name: &Name) -> String {
        format!("termlink.{name}")
    }

    fn path(&self, name: &Name) -> Result<PathBuf> {
        Ok(home_dir()?.join(format!("Library/LaunchAgents/{}.plist", self.unit(name))))
    }

    fn render(&self, name: &Name, definition: &Definition) -> String {
        let label = string(&self.unit(name));
        let command: String = definition.command.iter().map(|word| string(word)).collect();
        let directory = string(&definition.directory);
        let log = string(&definition.log);
        let mut environment = String::new();
        for (variable, value) in &definition.environment {
            environment += &format!("<key>{}</key>{}", escaped(variable), string(value));
        }

        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key>{label}
  <key>ProgramArguments</key><array>{command}</array>
  <key>WorkingDirectory</key>{directory}
  <key>EnvironmentVariables</key><dict>{environment}</dict>
  <key>StandardOutPath</key>{log}
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict>
</plist>
"#
        )
    }

    fn start(&self, name: &Name) -> Result<()> {
        self.stop(name)?;
        let path = self.path(name)?;
        run(
            "launchctl",
            &["bootstrap", &domain(), &path.to_string_lossy()],
        )
        .map(drop)
    }

    fn stop(&self, name: &Name) -> Result<()> {
        if self.state(name).is_some() {
            run("launchctl", &["bootout", &self.target(name)])?;
        }
        Ok(())
    }

    fn state(&self, name: &Name) -> Option<String> {
        let description = run("launchctl", &["print", &self.target(name)]).ok()?;
        let state = description
            .lines()
            .find_map(|line| line.trim().strip_prefix("state = "));
        state.map(String::from)
    }

    fn log_command(&self, _: &Name, definition: &Definition) -> String {
        format!("tail -f '{}'", definition.log)
    }

    fn advice_for_boot(&self) -> Option<&'static str> {
        Some("It starts when you log in, and ends when you log out.")
    }
}

impl Launchd {
    fn target(&self, name: &Name) -> String {
        format!("{}/{}", domain(), self.unit(name))
    }
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", escaped(text))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_stays_text_in_the_property_list() {
        let definition = Definition {
            command: vec!["termlink".into(), "a && b </string>".into()],
            directory: "/".into(),
            environment: [("A".into(), "<".into())].into(),
            log: "/log".into(),
        };
        let list = Launchd.render(&"w".parse().unwrap(), &definition);
        assert!(list.contains("<string>a &amp;&amp; b &lt;/string&gt;</string></array>"));
        assert!(list.contains("<key>A</key><string>&lt;</string>"));
    }
}
