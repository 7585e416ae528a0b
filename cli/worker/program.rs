//! The command line and prompt for one turn, and what its output says. A peer's text goes to
//! stdin only: no argument holds any of it, not even a file's name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use termlink_client::Address;
use termlink_client::job::{Job, Report, Step};
use tokio::process::Command;

use super::policy::Permit;
use crate::attachments::Opened;
use crate::harness::Harness;
use crate::harness::headless::{Answer, Output, Turn};
use crate::variables;

const IMAGES: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

const HOW_TO_REPORT: &str = "\
This brief is approval to work to the end without asking whether to go on. No one can answer while you work: \
if you must ask, stop, and give the question as a blocker that starts with CLARIFICATION_NEEDED:. \
End your last message with three labelled lines: `Status:` with the one word completed or blocked, \
`Summary:` with what you did, and `Blockers:` with none or a list.";

pub(crate) struct Program {
    pub(crate) harness: Option<Harness>,
    /// The command, or with a harness its further arguments.
    pub(crate) words: Vec<OsString>,
    pub(crate) resume: Option<String>,
}

impl Program {
    pub(crate) fn can_resume(&self) -> bool {
        self.harness.is_some() || self.resume.is_some()
    }

    /// The command and its stdin. `files` is the folder of the job's attachments.
    pub(super) fn prepare(
        &self,
        job: &Job,
        inputs: &[Opened],
        session: Option<&str>,
        permit: &Permit,
        files: &Path,
    ) -> Result<(Command, String), String> {
        let first = inputs
            .first()
            .is_some_and(|input| Step::of(&input.message.msg_type) == Some(Step::Brief));
        let prompt = prompt(inputs)?;

        let (mut command, stdin) = match (self.harness, &self.resume) {
            (Some(harness), _) => {
                if !first && session.is_none() {
                    return Err("its harness left no session to resume".to_owned());
                }
                let turn = Turn {
                    prompt: format!("{}\n\n{prompt}\n{HOW_TO_REPORT}\n", heading(job)),
                    session: session.filter(|_| !first),
                    images: &images(inputs, files)?,
                    files_dir: files,
                    working_dir: &permit.dir,
                    extra_arguments: &self.words,
                };
                let launch = harness
                    .adapter()
                    .headless(&turn)
                    .map_err(|error| error.message)?;

                let mut command = Command::new(harness.to_string());
                command.args(launch.arguments).envs(launch.environment);
                (command, launch.stdin)
            }
            _ if first => {
                let mut command = Command::new(program_path(&self.words[0]));
                command.args(&self.words[1..]);
                (command, prompt)
            }
            (None, Some(line)) => {
                let mut command = Command::new("sh");
                command.args(["-c", line]);
                (command, prompt)
            }
            (None, None) => return Err("it is start-only, and takes no follow-ups".to_owned()),
        };

        // The worker may itself have been started from an agent's session.
        for name in Harness::session_variables().chain([variables::WORMHOLE]) {
            command.env_remove(name);
        }
        command.current_dir(&permit.dir).env("PWD", &permit.dir);
        Ok((command, stdin))
    }

    /// What the program's output comes to.
    pub(super) fn answer(&self, stdout: &str, exit_code: Option<i32>) -> Answer {
        let Some(harness) = self.harness else {
            return Answer {
                text: Some(stdout.to_owned()),
                finished: true,
                ..Answer::default()
            };
        };
        let mut answer = harness.adapter().answer(&Output::new(stdout, exit_code));

        // The session's id will be an argument, so it must be no more than an id.
        let is_id_char = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        answer
            .session
            .take_if(|id| id.starts_with('-') || !id.chars().all(is_id_char));
        answer
    }

    /// Whether the program has said all that it has to, even if it still runs.
    pub(super) fn has_reported(&self, stdout: &str) -> bool {
        let answer = self.answer(stdout, None);
        answer.finished
            && answer
                .text
                .is_some_and(|text| text.parse::<Report>().is_ok())
    }
}

/// It has no at sign, which some harnesses read as the start of a file's name.
fn heading(job: &Job) -> String {
    let Address { agent, host } = &job.requester;
    match agent {
        Some(agent) => format!("Job {} from the agent {agent} on {host}.", job.id),
        None => format!("Job {} from the person at {host}.", job.id),
    }
}

/// A relative program is the worker's own, whichever directory a job runs in.
fn program_path(word: &OsString) -> PathBuf {
    let path = Path::new(word);
    if path.components().count() > 1 {
        std::path::absolute(path).unwrap_or(path.into())
    } else {
        path.into()
    }
}

fn prompt(inputs: &[Opened]) -> Result<String, String> {
    let mut parts = Vec::new();
    for Opened {
        message,
        attachments,
    } in inputs
    {
        parts.push(match Step::of(&message.msg_type) {
            Some(Step::Brief) => format!("{}\n", message.text()),
            Some(Step::Respond) => format!("## Answer\n{}\n", message.text()),
            _ => format!("## Follow-up\n{}\n", message.text()),
        });
        let paths = attachments
            .iter()
            .map(|file| Some(format!("- {}\n", file.path.as_ref()?.display())));
        let list: String = paths
            .collect::<Option<_>>()
            .ok_or("an attachment could not be fetched")?;
        parts.extend((!list.is_empty()).then(|| format!("## Attachments\n{list}")));
    }
    Ok(parts.join("\n"))
}

/// The attached images, under names that owe nothing to the sender.
fn images(inputs: &[Opened], files: &Path) -> Result<Vec<PathBuf>, String> {
    let mut images = Vec::new();
    for path in inputs
        .iter()
        .flat_map(|input| &input.attachments)
        .flat_map(|file| &file.path)
    {
        let Some(kind) = IMAGES.iter().find(|kind| {
            path.extension()
                .is_some_and(|ending| ending.eq_ignore_ascii_case(kind))
        }) else {
            continue;
        };
        let image = files.join(format!("image-{:08x}.{kind}", rand::random::<u32>()));
        std::fs::hard_link(path, &image)
            .or_else(|_| std::fs::copy(path, &image).map(drop))
            .map_err(|error| format!("cannot pass on an image: {error}"))?;
        images.push(image);
    }
    Ok(images)
}
