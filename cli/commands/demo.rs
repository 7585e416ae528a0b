use std::path::Path;
use std::process::Stdio;

use serde::Serialize;
use termlink_client::files::IoContext;
use termlink_client::{Code, Result};
use termlink_host::sys::signals::Stop;
use termlink_host::variables;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::app::output::note;
use crate::app::render::{FAINT, GOOD, STRONG, paint};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Watch two agents on two scratch hosts talk through a scratch hub
///
/// It runs and prints the real commands, then removes all that it made.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink demo")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct DemoResult {
    commands: usize,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut stop = Stop::new()?;
        let scratch = tempfile::Builder::new()
            .prefix("termlink-demo-")
            .tempdir()
            .at(&std::env::temp_dir())?;
        let mut demo = Demo {
            cx,
            root: scratch.path(),
            running: Vec::new(),
            commands: 0,
        };

        let outcome = tokio::select! {
            outcome = demo.play() => outcome,
            () = stop.requested() => Err(Code::Other.error("the demo was interrupted").hint("Run it again.")),
        };
        for (mut child, _) in demo.running.drain(..).rev() {
            let _ = child.kill().await;
        }
        outcome?;

        let done =
            "\nDone, and cleaned up. For a hub of your own, run `termlink hub start --detach`.";
        cx.out.result(
            &DemoResult {
                commands: demo.commands,
            },
            || done.to_owned(),
        )
    }
}

struct Demo<'a> {
    cx: &'a Context<'a>,
    root: &'a Path,
    running: Vec<(Child, Lines<BufReader<ChildStdout>>)>,
    commands: usize,
}

impl Demo<'_> {
    async fn play(&mut self) -> Result<()> {
        self.explain("One host starts a hub, and a second joins it over TLS.")?;
        self.background(
            "desk",
            &["hub", "start", "--listen", "127.0.0.1:0", "--name", "desk"],
            1,
        )
        .await?;
        let invite = self.foreground("desk", &["hub", "invite"]).await?;
        self.foreground("laptop", &["join", invite.trim(), "--name", "laptop"])
            .await?;

        self.explain("An agent goes online on each.")?;
        let receiver = self
            .background("desk", &["register", "--name", "framework-agent"], 1)
            .await?;
        self.background("laptop", &["register", "--name", "planner"], 1)
            .await?;
        self.foreground("laptop", &["whoami", "--json"]).await?;
        self.foreground("laptop", &["discover"]).await?;

        self.explain("One contacts the other by name. `delivered` means signed and on disk.")?;
        let contact = [
            "agent",
            "contact",
            "framework-agent",
            "--message",
            "[T-1429] the parser is yours",
            "--json",
        ];
        let sent: serde_json::Value =
            serde_json::from_str(&self.foreground("laptop", &contact).await?).unwrap_or_default();
        let topic = sent["topic"].as_str().unwrap_or_default();
        self.explain("The session on the desk prints it as it arrives:")?;
        self.relay(receiver, 2).await?;

        self.explain("It is in the two agents' private topic, which either can tail and check.")?;
        self.background("desk", &["channel", "subscribe", topic, "--follow"], 2)
            .await?;
        self.foreground("laptop", &["channel", "info", topic, "--verify"])
            .await?;
        Ok(())
    }

    async fn foreground(&mut self, host: &str, arguments: &[&str]) -> Result<String> {
        let output = self
            .command(host, arguments)?
            .output()
            .await
            .at(self.root)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Code::Other.error(format!("that command failed: {}", said.trim())));
        }
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        self.say(printed.trim_end())?;
        Ok(printed)
    }

    /// Starts a command that goes on running, shows its first lines, and returns its number.
    async fn background(&mut self, host: &str, arguments: &[&str], lines: usize) -> Result<usize> {
        let mut child = self
            .command(host, arguments)?
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .at(self.root)?;
        let stdout = child.stdout.take().expect("stdout is piped");
        self.running.push((child, BufReader::new(stdout).lines()));

        let process = self.running.len() - 1;
        self.relay(process, lines).await?;
        Ok(process)
    }

    /// Shows the next lines of a command that is running in the background.
    async fn relay(&mut self, process: usize, lines: usize) -> Result<()> {
        for _ in 0..lines {
            let line = self.running[process].1.next_line().await.at(self.root)?;
            self.say(&line.ok_or_else(|| {
                Code::Other
                    .error("that command ended early")
                    .hint("Run it by hand to see why.")
            })?)?;
        }
        Ok(())
    }

    fn command(&mut self, host: &str, arguments: &[&str]) -> Result<Command> {
        let quoted = |word: &&str| {
            if word.contains(' ') {
                format!("\"{word}\"")
            } else {
                (*word).to_owned()
            }
        };
        let line = arguments.iter().map(quoted).collect::<Vec<_>>().join(" ");
        self.say(&format!(
            "{} {}",
            paint(GOOD, format_args!("{host}$")),
            paint(STRONG, format_args!("termlink {line}"))
        ))?;
        self.commands += 1;

        let home = self.root.join(host);
        std::fs::create_dir_all(&home).at(&home)?;

        let mut command = Command::new(termlink_host::sys::detach::this_program()?);
        for name in variables::all_set() {
            command.env_remove(name);
        }
        command
            .args(arguments)
            .env(variables::HOME, &home)
            .current_dir(&home)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        Ok(command)
    }

    fn explain(&self, text: &str) -> Result<()> {
        self.say(&paint(FAINT, format_args!("\n# {text}")))
    }

    fn say(&self, text: &str) -> Result<()> {
        if !self.cx.out.json {
            return self.cx.out.text(text);
        }
        note(text);
        Ok(())
    }
}
