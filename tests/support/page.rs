//! Runs the commands in a page of the manual, and checks them against the output that it shows.
//!
//! In a `console` block, `desk$ COMMAND` runs on the scratch host `desk`, and must succeed. The
//! lines below it must be printed, in that order and among any others. `…` stands for any text, and
//! an id or an invite for whichever one the command prints. A command that ends in `&` goes on
//! running, and `NAME=$(COMMAND)` sets a variable for all hosts.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use regex_lite::{Captures, Regex};

use super::{Background, Host, Run, free_port};

pub(crate) struct Page {
    steps: VecDeque<Step>,
    running: Vec<Background>,
    shells: BTreeMap<String, Shell>,
    variables: BTreeMap<String, String>,
    /// What the page's ids, invites and addresses really are.
    real_values: BTreeMap<String, String>,
}

struct Step {
    host: String,
    command: String,
    output: Vec<String>,
}

struct Shell {
    host: Host,
    directory: PathBuf,
}

impl Page {
    /// Reads a page by its path in `docs/`.
    pub(crate) fn open(path: &str) -> Self {
        let path = format!("{}/docs/{path}", env!("CARGO_MANIFEST_DIR"));
        let steps = parse(&std::fs::read_to_string(path).unwrap());
        assert!(!steps.is_empty());

        let ports = PORTS.map(|port| (format!(":{port}"), free_port()));
        let mut real_values = BTreeMap::from([("0.0.0.0".to_owned(), "127.0.0.1".to_owned())]);
        for (shown, real) in ports {
            real_values.insert(shown.replace(':', "--port "), format!("--port {real}"));
            real_values.insert(shown, format!(":{real}"));
        }
        Self {
            steps,
            running: Vec::new(),
            shells: BTreeMap::new(),
            variables: BTreeMap::new(),
            real_values,
        }
    }

    /// Has the commands use `real` where the page says `shown`.
    pub(crate) fn replace(&mut self, shown: &str, real: &str) {
        let real = self.with_real_values(real);
        self.real_values.insert(shown.to_owned(), real);
    }

    pub(crate) fn host(&mut self, name: &str) -> &mut Host {
        &mut self.shell(name).host
    }

    /// Runs lines that are written like a page's, to make what the page takes for granted.
    pub(crate) fn given(&mut self, lines: &[&str]) {
        for step in parse(&format!("```console\n{}\n```", lines.join("\n"))) {
            self.run(&step);
        }
    }

    /// Starts a hub on `desk`, and has `others` join it.
    pub(crate) fn given_a_hub(&mut self, others: &[&str]) {
        self.given(&["desk$ termlink hub start --listen 127.0.0.1:9100 --name desk --detach"]);
        for name in others {
            self.given(&[
                "desk$ INVITE=$(termlink hub invite --mine)",
                &format!("{name}$ termlink join $INVITE --name {name}"),
            ]);
        }
    }

    /// Runs the steps before the next command that starts with `start`.
    pub(crate) fn run_until(&mut self, start: &str) {
        while !self.steps[0].command.starts_with(start) {
            let step = self.steps.pop_front().unwrap();
            self.run(&step);
        }
    }

    /// Takes the next command, for the test to run in its own way.
    pub(crate) fn take_command(&mut self) -> String {
        self.steps.pop_front().unwrap().command
    }

    pub(crate) fn run_to_the_end(&mut self) {
        while let Some(step) = self.steps.pop_front() {
            self.run(&step);
        }
    }

    fn run(&mut self, step: &Step) {
        let line = self.with_real_values(&step.command);
        let variables = self.variables.clone();
        let shell = self.shell(&step.host);
        let mut bash = shell.host.program("bash");
        bash.current_dir(&shell.directory).envs(variables).arg("-c");

        if let Some(line) = line.strip_suffix('&') {
            let process = Background::of(bash.arg(format!("exec {line}")));
            for shown in &step.output {
                while !self.matches(shown, &process.line()) {}
            }
            self.running.push(process);
        } else if line.starts_with("cd ") {
            shell.directory = Run::of(bash.arg(line + "; pwd"), b"").ok().trim().into();
        } else if let Some((name, _)) = line.split_once("=$(") {
            let value = Run::of(bash.arg(format!("{line} && echo ${name}")), b"").ok();
            self.variables.insert(name.into(), value.trim().into());
        } else {
            let printed = Run::of(bash.arg(format!("exec 2>&1; {line}")), b"").ok();
            let mut lines = printed.lines();
            for shown in &step.output {
                let is_printed = lines.any(|line| self.matches(shown, line));
                assert!(is_printed, "`{line}` printed no {shown:?}:\n{printed}");
            }
        }
    }

    /// Whether `printed` is the line that the page shows. If so, it learns the real ids from it.
    fn matches(&mut self, shown: &str, printed: &str) -> bool {
        let shown = regex_lite::escape(&self.with_real_values(shown));
        let mut examples = Vec::new();
        let pattern = Regex::new(EXAMPLE)
            .unwrap()
            .replace_all(&shown, |it: &Captures<'_>| {
                if self.real_values.values().any(|real| *real == it[0]) {
                    return it[0].to_owned();
                }
                examples.push(it[0].to_owned());
                r"\b([0-9a-z]{12,})\b".to_owned()
            });

        // The width of a table's columns depends on what is in them.
        let words: Vec<_> = pattern.split_whitespace().collect();
        let pattern = format!(r"^\s*{}\s*$", words.join(r"\s+").replace('…', ".*"));
        let Some(found) = Regex::new(&pattern).unwrap().captures(printed) else {
            return false;
        };
        for (example, real) in examples.iter().zip(found.iter().skip(1).flatten()) {
            self.replace(example, real.as_str());
        }
        true
    }

    fn with_real_values(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (shown, real) in &self.real_values {
            text = text.replace(shown, real);
        }
        text
    }

    fn shell(&mut self, name: &str) -> &mut Shell {
        self.shells.entry(name.to_owned()).or_insert_with(|| {
            let mut host = Host::new();
            // Commands find the home where they do for a user.
            host.environment = vec![("TERMLINK_HOME", String::new())];
            let directory = host.dir("home");
            Shell { host, directory }
        })
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        for shell in self.shells.values() {
            shell.host.run("hub stop");
        }
    }
}

fn parse(markdown: &str) -> VecDeque<Step> {
    let prompt = Regex::new(r"^([a-z]+)\$ (.*)").unwrap();
    let mut steps = VecDeque::new();

    for block in markdown.split("```console\n").skip(1) {
        let (block, _) = block.split_once("```").unwrap();
        for line in block.replace("\\\n", "").lines() {
            match prompt.captures(line) {
                Some(found) => steps.push_back(Step {
                    host: found[1].to_owned(),
                    command: found[2].to_owned(),
                    output: Vec::new(),
                }),
                None if matches!(line.trim(), "" | "…") => {}
                None => steps.back_mut().unwrap().output.push(line.to_owned()),
            }
        }
    }
    steps
}

/// The ports that the manual uses. A test gets free ones in their place.
const PORTS: [u16; 4] = [9100, 9101, 9180, 9200];
/// An id, a fingerprint or a shortened invite.
const EXAMPLE: &str = r"\b[0-9a-f]{12,16}\b|\btl1[0-9a-z]+…";
