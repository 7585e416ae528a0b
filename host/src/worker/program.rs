//! The command and the prompt for one turn, and what the program's output says.
//!
//! A peer's text goes to stdin only. No argument holds any of it, not even a file's name.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use termlink_client::job::{Job, Step};
use termlink_client::{Address, MessageWithFiles, Relation};
use tokio::process::Command;

use super::acp;
use super::policy::Permit;
use crate::harness::Harness;
use crate::harness::headless::{Answer, Output, Turn};
use crate::{report, variables};

/// What a worker runs for its jobs.
pub struct Program {
    /// The harness to run headless, if it is not a plain command.
    pub harness: Option<Harness>,
    /// Whether the command speaks the Agent Client Protocol.
    pub speaks_acp: bool,
    /// The command and its arguments. With a harness, these are the harness's extra arguments.
    pub arguments: Vec<OsString>,
    /// The shell command for a follow-up.
    pub resume: Option<String>,
    /// Whether a plain command is told how to report. A harness always is.
    pub explains_report: bool,
}

impl Program {
    /// Whether it takes follow-ups.
    pub fn can_resume(&self) -> bool {
        self.is_agent() || self.resume.is_some()
    }

    /// Whether it is a model with sessions, and not a plain command.
    fn is_agent(&self) -> bool {
        self.harness.is_some() || self.speaks_acp
    }

    /// Builds the command for one turn. An error is the reason to give the requester.
    pub(super) fn prepare(
        &self,
        job: &Job,
        inputs: &[MessageWithFiles],
        background: &str,
        session: Option<&str>,
        permit: &Permit,
        files_dir: &Path,
    ) -> Result<Invocation, String> {
        // A session that gets a background is a new one.
        let is_first_turn = !background.is_empty()
            || inputs
                .first()
                .is_some_and(|input| Step::of(&input.message.msg_type) == Some(Step::Brief));
        let request = Request {
            text: prompt(inputs)? + background,
            files: files(inputs),
            images: if self.harness.is_some() {
                images(inputs, files_dir)?
            } else {
                Vec::new()
            },
            is_first_turn,
        };
        self.invoke(job, request, session, permit, files_dir)
    }

    /// Builds the command that asks for the report which the last run has left out, or left in `doubt`.
    pub(super) fn prepare_reminder(
        &self,
        job: &Job,
        doubt: Option<&str>,
        session: Option<&str>,
        permit: &Permit,
        files_dir: &Path,
    ) -> Result<Invocation, String> {
        let mut text = match doubt {
            Some(doubt) => {
                format!("## Follow-up\nYour report leaves doubt: {doubt}\n{REPORT_AGAIN}\n")
            }
            None => REMINDER.to_owned(),
        };
        if !self.is_agent() && !self.explains_report {
            text += &format!("\n{HOW_TO_REPORT}\n");
        }

        let request = Request {
            text,
            files: Vec::new(),
            images: Vec::new(),
            is_first_turn: false,
        };
        self.invoke(job, request, session, permit, files_dir)
    }

    /// Builds the command that goes on with a run which a usage limit has ended.
    pub(super) fn prepare_continuation(
        &self,
        job: &Job,
        session: Option<&str>,
        permit: &Permit,
        files_dir: &Path,
    ) -> Result<Invocation, String> {
        let request = Request {
            text: CONTINUATION.to_owned(),
            files: Vec::new(),
            images: Vec::new(),
            is_first_turn: false,
        };
        self.invoke(job, request, session, permit, files_dir)
    }

    fn invoke(
        &self,
        job: &Job,
        request: Request,
        session: Option<&str>,
        permit: &Permit,
        files_dir: &Path,
    ) -> Result<Invocation, String> {
        let mut prompt = request.text;
        if self.is_agent() || self.explains_report {
            prompt += &format!("\n{HOW_TO_REPORT}\n");
        }

        let session = session.filter(|_| !request.is_first_turn && self.is_agent());
        if session.is_none() && !request.is_first_turn && self.is_agent() {
            return Err("its harness left no session to resume".to_owned());
        }
        if self.is_agent() {
            let place = if permit.uses_worktree {
                IN_WORKTREE
            } else {
                ""
            };
            prompt = format!("{}{place}\n\n{prompt}", heading(job, permit.relation));
        }

        let mut invocation = if let Some(harness) = self.harness {
            let turn = Turn {
                prompt,
                session,
                images: &request.images,
                files_dir,
                working_dir: &permit.dir,
                extra_arguments: &self.arguments,
            };
            Invocation::of_harness(harness, &turn)?
        } else {
            let command = if request.is_first_turn || self.speaks_acp {
                self.start_command()
            } else {
                self.resume_command()?
            };
            Invocation {
                command,
                stdin: prompt,
                acp: self.speaks_acp.then(|| acp::Turn {
                    session: session.map(String::from),
                    files: request.files,
                    files_dir: files_dir.to_owned(),
                    working_dir: permit.dir.clone(),
                }),
                _prompt_file: None,
            }
        };

        // The worker may itself have been started from an agent's session.
        let command = &mut invocation.command;
        for name in Harness::session_variables().chain([variables::WORMHOLE]) {
            command.env_remove(name);
        }
        for name in crate::sys::git::LOCATING_VARIABLES {
            command.env_remove(name);
        }
        command.current_dir(&permit.dir).env("PWD", &permit.dir);
        Ok(invocation)
    }

    /// Reads the program's answer from its output.
    pub(super) fn answer(&self, stdout: &str, exit_code: Option<i32>) -> Answer {
        let Some(harness) = self.harness else {
            return Answer {
                text: Some(stdout.to_owned()),
                finished: true,
                ..Answer::default()
            };
        };
        let output = Output::new(stdout, exit_code);
        let mut answer = harness.adapter().answer(&output);
        answer.has_broken_event = output.has_broken_event;

        // The session's id will be an argument, so it must be no more than an id.
        let is_id_char = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        answer
            .session
            .take_if(|id| id.starts_with('-') || !id.chars().all(is_id_char));
        answer
    }

    /// Whether the program has printed its whole report, even if it still runs.
    pub(super) fn has_reported(&self, stdout: &str) -> bool {
        let answer = self.answer(stdout, None);
        let is_whole = |text: String| report::read(&text).is_ok_and(|reading| reading.is_whole);
        answer.finished && answer.text.is_some_and(is_whole)
    }

    /// The command that starts a program that is not a harness.
    fn start_command(&self) -> Command {
        let mut command = Command::new(program_path(&self.arguments[0]));
        command.args(&self.arguments[1..]);
        command
    }

    /// The command that gives a plain command a follow-up.
    fn resume_command(&self) -> Result<Command, String> {
        let Some(resume) = &self.resume else {
            return Err("it is start-only, and takes no follow-ups".to_owned());
        };
        let mut command = Command::new("sh");
        command.args(["-c", resume]);
        Ok(command)
    }
}

/// What one run of the program is asked.
struct Request {
    text: String,
    files: Vec<PathBuf>,
    images: Vec<PathBuf>,
    is_first_turn: bool,
}

/// A command that is ready to run, and what to write to its stdin.
pub(super) struct Invocation {
    pub(super) command: Command,
    pub(super) stdin: String,
    /// For an agent that speaks the Agent Client Protocol, which gets `stdin` as its prompt.
    pub(super) acp: Option<acp::Turn>,
    /// Kept until the program has ended.
    _prompt_file: Option<TempPath>,
}

impl Invocation {
    fn of_harness(harness: Harness, turn: &Turn<'_>) -> Result<Self, String> {
        let launch = harness
            .adapter()
            .headless(turn)
            .map_err(|error| error.message)?;

        let mut command = Command::new(harness.to_string());
        command.args(launch.arguments).envs(launch.environment);
        Ok(Self {
            command,
            stdin: launch.stdin,
            acp: None,
            _prompt_file: launch.prompt_file,
        })
    }
}

/// The prompt's first line. It has no at sign, which some harnesses read as naming a file.
fn heading(job: &Job, relation: Relation) -> String {
    let Address { agent, host } = &job.requester;
    let requester = match agent {
        Some(agent) => format!("the agent {agent} on {host}"),
        None => format!("the person at {host}"),
    };
    let standing = match relation {
        Relation::YourUser => "That is your user.",
        Relation::YourAgent => "It was sent by one of your user's agents.",
        Relation::Other => "That is not your user, but someone whom your user lets give you jobs.",
    };
    format!("Job {} from {requester}. {standing}", job.id)
}

/// Resolves a relative path from the worker's directory, and not from the job's.
fn program_path(program: &OsStr) -> PathBuf {
    let path = Path::new(program);
    if path.components().count() > 1 {
        std::path::absolute(path).unwrap_or(path.into())
    } else {
        path.into()
    }
}

fn prompt(inputs: &[MessageWithFiles]) -> Result<String, String> {
    let mut sections = Vec::new();
    for input in inputs {
        let heading = match Step::of(&input.message.msg_type) {
            Some(Step::Brief) => "",
            Some(Step::Respond) => "## Answer\n",
            _ => "## Follow-up\n",
        };
        sections.push(format!("{heading}{}\n", input.message.text()));

        if !input.attachments.is_empty() {
            sections.push(attachments_section(input)?);
        }
    }
    Ok(sections.join("\n"))
}

fn attachments_section(input: &MessageWithFiles) -> Result<String, String> {
    let mut section = "## Attachments\n".to_owned();
    for attachment in &input.attachments {
        if let Some(error) = &attachment.error {
            return Err(format!("an attachment could not be fetched: {error}"));
        }
        if let Some(path) = &attachment.path {
            section += &format!("- {}\n", path.display());
        }
    }
    Ok(section)
}

fn files(inputs: &[MessageWithFiles]) -> Vec<PathBuf> {
    let attachments = inputs.iter().flat_map(|input| &input.attachments);
    attachments.filter_map(|file| file.path.clone()).collect()
}

/// Gives each attached image a second, random name, because the names become arguments.
fn images(inputs: &[MessageWithFiles], files_dir: &Path) -> Result<Vec<PathBuf>, String> {
    let mut images = Vec::new();
    for attachment in inputs.iter().flat_map(|input| &input.attachments) {
        let Some(path) = &attachment.path else {
            continue;
        };
        let Some(extension) = image_extension(path) else {
            continue;
        };

        let image = files_dir.join(format!("image-{:08x}.{extension}", rand::random::<u32>()));
        if fs::hard_link(path, &image).is_err() {
            fs::copy(path, &image).map_err(|error| format!("cannot pass on an image: {error}"))?;
        }
        images.push(image);
    }
    Ok(images)
}

fn image_extension(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    IMAGE_EXTENSIONS
        .into_iter()
        .find(|known| extension.eq_ignore_ascii_case(known))
}

const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

const IN_WORKTREE: &str = " You work in a git worktree of your own. What you change there goes back with your report, committed or not.";

const CONTINUATION: &str = "## Follow-up\nA usage limit stopped you, and it has been reset. Go on with the job from where you were.\n";

const REMINDER: &str =
    "## Follow-up\nYou ended without a report. Do no more work, and report now on what you did.\n";

const REPORT_AGAIN: &str =
    "Do no more work. Report again in a few lines, and say plainly whether the task is done.";

const HOW_TO_REPORT: &str = "\
This brief is approval to work to the end without asking whether to go on. No one can answer while you work: \
if you must ask, stop, and give the question as a blocker that starts with CLARIFICATION_NEEDED:. \
If you were given a tool or a schema for structured output, report in that. \
Otherwise end your last message with three labelled lines: `Status:` with the one word completed or blocked, \
`Summary:` with what you did, and `Blockers:` with none or a list.";
