//! What the help adds to each command's own text: groups, examples, and where a guess leads.

use clap::{Command, CommandFactory};

use crate::Cli;
use crate::app::render::{STRONG, paint};

/// The command line with its whole help.
pub(crate) fn command() -> Command {
    let root = with_examples(Cli::command(), "termlink");
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{}\n{}\n{{options}}\n\n\
         `termlink COMMAND --help` shows a command's flags, with examples.",
        grouped_commands(&root),
        paint(STRONG.underline(), "Global options:")
    );
    root.help_template(template)
}

/// The examples that `command` lists as its `after_help`. One that has two names has examples of
/// each, so only those are kept in which it is typed as `path`.
pub(crate) fn examples_of(command: &Command, path: &str) -> Vec<String> {
    let with_arguments = format!("{path} ");
    let is_of_command = |line: &&str| {
        let typed = line.rsplit(" | ").next().unwrap_or(line);
        typed == path || typed.starts_with(&with_arguments)
    };

    let all = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    all.lines()
        .filter(is_of_command)
        .map(str::to_owned)
        .collect()
}

/// What to run in place of a command that does not exist, if people often guess that word.
pub(crate) fn meant_by(guess: &str) -> Option<&'static str> {
    let guess = guess.to_lowercase();
    let (_, advice) = GUESSES
        .iter()
        .find(|(words, _)| words.contains(&guess.as_str()))?;
    Some(advice)
}

fn with_examples(command: Command, path: &str) -> Command {
    if command.is_subcommand_required_set() {
        return command.mut_subcommands(|below| {
            let path = format!("{path} {}", below.get_name());
            with_examples(below, &path)
        });
    }

    let examples = examples_of(&command, path).join("\n  ");
    command.after_help(format!(
        "{}\n  {examples}",
        paint(STRONG.underline(), "Examples:")
    ))
}

fn grouped_commands(root: &Command) -> String {
    let mut text = String::new();
    for (title, names) in GROUPS {
        text += &format!(
            "\n{}\n",
            paint(STRONG.underline(), format_args!("{title}:"))
        );

        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let name = paint(STRONG, format_args!("{:<12}", command.get_name()));
            let about = command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            let first_sentence = about.split(". ").next().unwrap_or_default();
            text += &format!("  {name} {first_sentence}\n");
        }
    }
    text
}

#[rustfmt::skip]
const GROUPS: &[(&str, &[&str])] = &[
    ("Every day", &["status", "inbox", "send", "reply", "discover", "log", "search", "console", "notify"]),
    ("Work together", &["agent", "channel", "job", "claim", "handoff", "wormhole"]),
    ("Put agents online", &["setup", "register", "unregister", "worker", "gateway", "service", "mcp", "hook", "skill"]),
    ("Run or join a hub", &["demo", "hub", "join", "leave", "owner", "trust", "identity"]),
    ("When something is wrong", &["doctor", "whoami", "outbox"]),
    ("Other", &["bench", "completions", "man"]),
];

#[rustfmt::skip]
const GUESSES: &[(&[&str], &str)] = &[
    (&["info", "ping", "health"],
        "`termlink hub status` shows the hub, `termlink agent status` what became of your messages, \
         and `termlink doctor` checks everything."),
    (&["list", "ls", "agents", "peers", "sessions", "who", "ps"],
        "`termlink discover` lists the agents, `termlink channel list` the topics, and \
         `termlink job list` the jobs."),
    (&["contact", "dm", "message", "msg", "tell", "ask"],
        "`termlink send AGENT TEXT` sends a message, and `--wait answer` waits for the answer."),
    (&["read", "mail", "messages", "unread", "receive", "listen"], "`termlink inbox` prints your mail."),
    (&["post", "publish", "broadcast", "emit"], "`termlink channel post TOPIC TEXT` posts to a topic."),
    (&["subscribe", "tail", "watch", "follow"], "`termlink channel subscribe TOPIC --follow` follows a topic."),
    (&["topics", "channels"], "`termlink channel list` lists the topics."),
    (&["thread", "threads"], "`termlink agent thread` lists the threads, and prints the one that you name."),
    (&["jobs", "tasks"], "`termlink job list` lists the jobs."),
    (&["delegate", "dispatch", "spawn", "run", "exec"], "`termlink job start AGENT TEXT` delegates work."),
    (&["start", "serve", "server", "init", "up"], "`termlink hub start --detach` starts a hub."),
    (&["stop", "down"], "`termlink hub stop` stops the hub."),
    (&["restart"], "`termlink hub restart` restarts the hub."),
    (&["invite"], "`termlink hub invite` makes an invite."),
    (&["login", "connect"], "`termlink join INVITE` joins a hub."),
    (&["install", "vendor"], "`termlink setup HARNESS` sets a harness up."),
    (&["pickup", "save", "notes"], "`termlink handoff` saves and picks up notes."),
    (&["job status", "job show", "job info"], "`termlink job get ID` shows a job, and `termlink job list` all."),
    (&["handoff show", "handoff get", "handoff read"], "`termlink handoff pickup SLUG` prints a note."),
    (&["logs", "history", "timeline"], "`termlink log` prints the latest messages, and `termlink job logs ID` a job's output."),
    (&["lock", "reserve", "claims"], "`termlink claim take PATH` claims a file, and `termlink claim list` shows the claims."),
    (&["version"], "`termlink --version` prints the version."),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let root = crate::Cli::command();
        let shown = root
            .get_subcommands()
            .filter(|command| !command.is_hide_set());
        let mut names: Vec<_> = shown.map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS
            .iter()
            .flat_map(|(_, names)| names.iter().copied())
            .collect();

        names.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(names, grouped);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        check_examples(&crate::Cli::command(), "termlink");
    }

    fn check_examples(command: &Command, path: &str) {
        if command.is_subcommand_required_set() {
            for below in command
                .get_subcommands()
                .filter(|below| !below.is_hide_set())
            {
                check_examples(below, &format!("{path} {}", below.get_name()));
            }
            return;
        }

        let examples = examples_of(command, path);
        assert!(!examples.is_empty(), "{path} has no example");
        for example in examples {
            let line = example
                .rsplit(" | ")
                .next()
                .unwrap()
                .split(" > ")
                .next()
                .unwrap();
            let parsed = crate::Cli::command().try_get_matches_from(shlex::split(line).unwrap());
            assert_eq!(
                parsed.err().map(|error| error.to_string()),
                None,
                "{example}"
            );
        }
    }
}
