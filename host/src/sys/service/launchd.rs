//! Launch agents of macOS.

use std::path::{Path, PathBuf};
use std::time::Duration;

use termlink_client::{Code, Name, Result};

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
        property_list(&self.unit(name), definition, Launchctl::real().session())
    }

    fn start(&self, name: &Name) -> Result<()> {
        Launchctl::real().load(&self.unit(name), &self.path(name)?)
    }

    fn stop(&self, name: &Name) -> Result<()> {
        Launchctl::real().unload(&self.unit(name))
    }

    fn state(&self, name: &Name) -> Option<String> {
        Launchctl::real().state(&self.unit(name))
    }

    /// launchd restarts after every status but 0, and cannot be told of an exception.
    fn status_for_no_restart(&self) -> u8 {
        0
    }

    fn log_command(&self, _: &Name, definition: &Definition) -> String {
        let log = shlex::try_quote(&definition.log).unwrap_or_default();
        format!("tail -f {log}")
    }

    fn advice_for_boot(&self) -> Option<&'static str> {
        Some(match Launchctl::real().session() {
            Session::Aqua => "It starts when you log in, and ends when you log out.",
            Session::Background => {
                "You are not logged in at this Mac's screen, so it runs without your keychain. \
                 After a reboot, it does not start before you log in."
            }
        })
    }
}

/// The kinds of session that an agent can run in. Each is a domain of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Session {
    /// Exists while the user is logged in at the screen, and has the keychain.
    Aqua,
    /// Exists also for a user who has come in by SSH.
    Background,
}

impl Session {
    const ALL: [Self; 2] = [Self::Aqua, Self::Background];

    fn name(self) -> &'static str {
        match self {
            Self::Aqua => "Aqua",
            Self::Background => "Background",
        }
    }

    fn domain(self) -> String {
        let user = rustix::process::getuid().as_raw();
        match self {
            Self::Aqua => format!("gui/{user}"),
            Self::Background => format!("user/{user}"),
        }
    }

    fn target(self, label: &str) -> String {
        format!("{}/{label}", self.domain())
    }
}

/// The `launchctl` program, or in tests a stand-in.
struct Launchctl<'a> {
    run: &'a dyn Fn(&[&str]) -> Result<String>,
    /// How long to wait before asking again.
    pause: Duration,
}

impl Launchctl<'_> {
    fn real() -> Self {
        Self {
            run: &|arguments| run("launchctl", arguments),
            pause: PAUSE,
        }
    }

    fn session(&self) -> Session {
        match (self.run)(&["print", &Session::Aqua.domain()]) {
            Ok(_) => Session::Aqua,
            Err(_) => Session::Background,
        }
    }

    fn load(&self, label: &str, file: &Path) -> Result<()> {
        self.unload(label)?;

        // A label that was once disabled stays so, and cannot be loaded.
        let session = self.session();
        (self.run)(&["enable", &session.target(label)])?;

        // launchd may refuse a label for some seconds after it has stopped listing it.
        let bootstrap = ["bootstrap", &session.domain(), &file.to_string_lossy()];
        self.retry(BOOTSTRAP_TIME, || (self.run)(&bootstrap).map(drop))
    }

    /// Unloads an agent from whichever session has it, and waits until it is gone.
    fn unload(&self, label: &str) -> Result<()> {
        for session in Session::ALL {
            let target = session.target(label);
            let is_loaded = || (self.run)(&["print", &target]).is_ok();
            if !is_loaded() {
                continue;
            }

            // `bootout` does not wait for the process, and may fail only to say that.
            let booted_out = (self.run)(&["bootout", &target]);
            self.retry(EXIT_TIME + BOOTSTRAP_TIME, || {
                if is_loaded() {
                    booted_out.clone()?;
                    return Err(Code::TimedOut.error(format!("{target} is still stopping")));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn state(&self, label: &str) -> Option<String> {
        let describe = |session: Session| (self.run)(&["print", &session.target(label)]).ok();
        let description = Session::ALL.into_iter().find_map(describe)?;
        let state = description
            .lines()
            .find_map(|line| line.trim().strip_prefix("state = "));
        state.map(String::from)
    }

    fn retry(&self, limit: Duration, attempt: impl Fn() -> Result<()>) -> Result<()> {
        for _ in 0..limit.as_millis() / PAUSE.as_millis() {
            if attempt().is_ok() {
                return Ok(());
            }
            std::thread::sleep(self.pause);
        }
        attempt()
    }
}

fn property_list(label: &str, definition: &Definition, session: Session) -> String {
    let label = string(label);
    let command: String = definition.command.iter().map(|word| string(word)).collect();
    let directory = string(&definition.directory);
    let log = string(&definition.log);
    let mut environment = String::new();
    for (variable, value) in &definition.environment {
        environment += &format!("<key>{}</key>{}", escaped(variable), string(value));
    }

    // With both kinds of session, a login at the screen would start a second copy. Any other
    // `ProcessType` throttles the processor and the disk, also for a job's builds.
    let session = string(session.name());
    let exit_seconds = EXIT_TIME.as_secs();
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
  <key>LimitLoadToSessionType</key>{session}
  <key>ProcessType</key><string>Interactive</string>
  <key>ExitTimeOut</key><integer>{exit_seconds}</integer>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict>
</plist>
"#
    )
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", escaped(text))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// How long a service has between SIGTERM and SIGKILL. systemd gives as much.
const EXIT_TIME: Duration = Duration::from_secs(90);
const BOOTSTRAP_TIME: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(250);

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn an_argument_stays_text_in_the_property_list() {
        let list = list_for(Session::Aqua);
        assert!(list.contains("<string>a &amp;&amp; b &lt;/string&gt;</string></array>"));
        assert!(list.contains("<key>A</key><string>&lt;</string>"));
    }

    #[test]
    fn an_agent_is_not_throttled_and_names_its_session() {
        let list = list_for(Session::Background);
        assert!(list.contains("<key>ProcessType</key><string>Interactive</string>"));
        assert!(list.contains("<key>LimitLoadToSessionType</key><string>Background</string>"));
    }

    #[test]
    fn an_agent_is_loaded_again_although_the_old_one_is_slow_to_go() {
        let mac = Mac {
            has_screen: true,
            loaded: Some(Session::Aqua),
            ..Mac::default()
        };
        assert_eq!(mac.load(), Ok(Session::Aqua));
    }

    #[test]
    fn a_mac_that_is_reached_only_by_ssh_gets_a_background_agent() {
        assert_eq!(Mac::default().load(), Ok(Session::Background));
    }

    #[test]
    fn a_background_agent_is_replaced_from_the_screen() {
        let mac = Mac {
            has_screen: true,
            loaded: Some(Session::Background),
            ..Mac::default()
        };
        assert_eq!(mac.load(), Ok(Session::Aqua));
    }

    #[test]
    fn a_disabled_label_is_loaded() {
        let mac = Mac {
            is_disabled: true,
            ..Mac::default()
        };
        assert_eq!(mac.load(), Ok(Session::Background));
    }

    #[test]
    fn a_refusal_that_lasts_is_an_error() {
        let mac = Mac {
            busy_for: u32::MAX,
            ..Mac::default()
        };
        assert!(mac.load().is_err());
    }

    fn list_for(session: Session) -> String {
        let definition = Definition {
            command: vec!["termlink".into(), "a && b </string>".into()],
            directory: "/".into(),
            environment: [("A".into(), "<".into())].into(),
            log: "/log".into(),
        };
        property_list("w", &definition, session)
    }

    /// Answers as launchd does about the agent `w`.
    #[derive(Default)]
    struct Mac {
        has_screen: bool,
        is_disabled: bool,
        loaded: Option<Session>,
        /// For how many more calls an agent that was booted out is listed.
        stopping_for: Option<u32>,
        /// For how many more calls `bootstrap` is refused.
        busy_for: u32,
    }

    impl Mac {
        /// The session that the agent ends up in.
        fn load(self) -> Result<Session> {
            let mac = RefCell::new(self);
            let launchctl = Launchctl {
                run: &|arguments| {
                    if mac.borrow_mut().accepts(arguments) {
                        return Ok(String::new());
                    }
                    Err(Code::Other.error("5: Input/output error"))
                },
                pause: Duration::ZERO,
            };
            launchctl.load("w", Path::new("w.plist"))?;

            let mac = mac.borrow();
            assert_eq!(mac.stopping_for, None);
            Ok(mac.loaded.unwrap())
        }

        fn accepts(&mut self, arguments: &[&str]) -> bool {
            self.busy_for = self.busy_for.saturating_sub(1);
            if self.stopping_for == Some(0) {
                self.loaded = None;
                self.busy_for = 20;
            }
            self.stopping_for = self.stopping_for.and_then(|calls| calls.checked_sub(1));

            let session = if arguments[1].starts_with("gui/") {
                Session::Aqua
            } else {
                Session::Background
            };
            if session == Session::Aqua && !self.has_screen {
                return false;
            }

            match arguments[0] {
                "print" => return !arguments[1].ends_with("/w") || self.loaded == Some(session),
                "enable" => self.is_disabled = false,
                "bootout" => self.stopping_for = Some(100),
                "bootstrap" if self.loaded.is_none() && self.busy_for == 0 && !self.is_disabled => {
                    self.loaded = Some(session);
                }
                _ => return false,
            }
            true
        }
    }
}
