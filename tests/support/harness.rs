//! A stand-in for a harness: one long-lived process that runs the hooks which `setup` wrote.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Background, Host};

pub(crate) struct Harness {
    pub(crate) process: Background,
    dir: PathBuf,
    settings: Value,
    pub(crate) session: String,
}

impl Harness {
    /// Sets `kind` up in `dir`, and starts it there without any event yet.
    pub(crate) fn start(host: &Host, kind: &str, dir: &str, session: &str) -> Self {
        let dir = host.dir(dir);
        super::Run::of(
            host.command(&format!("setup {kind}")).current_dir(&dir),
            b"",
        )
        .ok();
        let file = dir.join(format!(
            ".{kind}/{}.json",
            if kind == "codex" { "hooks" } else { "settings" }
        ));
        let script = host.write(
            &format!("bin/{kind}-loop"),
            r#"while read -r line; do sh -c "$line" </dev/null; echo "status $?"; done"#,
        );
        let mut command = host.program("sh");
        // A test machine may be too busy for a hook's usual budget.
        command
            .arg(script)
            .current_dir(&dir)
            .env("TERMLINK_TIMEOUT", "60");
        command.env(
            "PATH",
            format!("{}:{}", host.dir("work/bin").display(), host.path()),
        );
        let settings = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        Self {
            process: Background::of(&mut command),
            dir,
            settings,
            session: session.to_owned(),
        }
    }

    /// What a shell command prints, if it succeeds.
    #[track_caller]
    pub(crate) fn shell(&mut self, line: &str) -> String {
        self.process.type_line(line);
        let (printed, status) = self.outcome();
        assert_eq!(status, 0, "{line}: {}", self.process.stderr());
        printed
    }

    pub(crate) fn outcome(&self) -> (String, i32) {
        let mut printed = String::new();
        loop {
            let line = self.process.line();
            match line.strip_prefix("status ") {
                Some(status) => return (printed, status.parse().unwrap()),
                None => printed.push_str(&line),
            }
        }
    }

    /// The answer of the event's hook; null if it has none.
    #[track_caller]
    pub(crate) fn event(&mut self, name: &str, fields: Value) -> Value {
        let line = self.hook_line(name, 0, fields);
        let printed = self.shell(&line);
        if printed.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&printed).unwrap()
        }
    }

    /// The command of the event's hook number `index`, with its input.
    pub(crate) fn hook_line(&self, name: &str, index: usize, mut fields: Value) -> String {
        for (key, value) in [
            ("hook_event_name", json!(name)),
            ("session_id", json!(self.session)),
            ("cwd", json!(self.dir)),
        ] {
            if fields[key].is_null() {
                fields[key] = value;
            }
        }
        let command = super::text(&self.settings["hooks"][name][index]["hooks"][0]["command"]);
        format!(
            "printf %s {} | {command}",
            shlex::try_quote(&fields.to_string()).unwrap()
        )
    }

    /// Who its shell commands act as.
    pub(crate) fn name(&mut self) -> String {
        super::text(
            &serde_json::from_str::<Value>(&self.shell("cd / && termlink whoami --json")).unwrap()
                ["display_name"],
        )
    }
}
