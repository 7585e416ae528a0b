//! The command line and prompt for one turn, and what its output says. A peer's text goes to
//! stdin only: no argument holds any of it, not even a file's name.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;
use termlink_client::job::{Job, Step};
use tokio::process::Command;

use super::policy::Permit;
use crate::attachments::Opened;
use crate::harness::Harness;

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

/// What a program's output comes to.
pub(super) struct Said {
    pub(super) text: String,
    pub(super) session: Option<String>,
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
        let (mut prompt, images) = (prompt(inputs)?, images(inputs, files)?);
        let words = match (self.harness, &self.resume) {
            (Some(harness), _) => {
                prompt = format!(
                    "Job {} from {}.\n\n{prompt}\n{HOW_TO_REPORT}\n",
                    job.id, job.requester
                );
                if harness == Harness::Gemini {
                    // Gemini reads `@path` as a file to include, which only termlink may ask for.
                    prompt = prompt.replace('@', "\\@");
                    images.iter().for_each(|image| {
                        _ = writeln!(prompt, "@{}", image.display().to_string().replace(' ', "\\ "))
                    });
                }
                let session = if first {
                    None
                } else {
                    Some(session.ok_or("its harness left no session to resume")?)
                };
                self.preset(harness, session, &images, files.is_dir().then_some(files), &permit.dir)
            }
            _ if first => self.words.clone(),
            (None, Some(line)) => ["sh", "-c", line].map(OsString::from).into(),
            (None, None) => return Err("it is start-only, and takes no follow-ups".to_owned()),
        };
        let mut command = Command::new(program_path(&words[0]));
        command.args(&words[1..]).current_dir(&permit.dir).env("PWD", &permit.dir);
        Ok((command, prompt))
    }

    /// Headless, and with the harness's own permission checks as its user has set them.
    fn preset(
        &self,
        harness: Harness,
        session: Option<&str>,
        images: &[PathBuf],
        files: Option<&Path>,
        dir: &Path,
    ) -> Vec<OsString> {
        let (start, resume, folder): (&[&str], _, _) = match harness {
            Harness::Claude => {
                (&["claude", "-p", "--output-format", "json"], "--resume", Some("--add-dir"))
            }
            Harness::Codex if crate::sys::git::ask(dir, &["rev-parse", "--git-dir"]).is_none() => {
                (&["codex", "exec", "--json", "--skip-git-repo-check"], "resume", None)
            }
            Harness::Codex => (&["codex", "exec", "--json"], "resume", None),
            Harness::Gemini => {
                (&["gemini", "--output-format", "json"], "--resume", Some("--include-directories"))
            }
            Harness::Pi => (&["pi", "-p", "--mode", "json"], "--session", None),
        };
        let mut words: Vec<OsString> =
            start.iter().map(Into::into).chain(self.words.clone()).collect();
        words.extend(session.into_iter().flat_map(|id| [resume.into(), id.into()]));
        words.extend(
            folder.zip(files).into_iter().flat_map(|(flag, files)| [flag.into(), files.into()]),
        );
        match harness {
            Harness::Codex => words.extend(
                images
                    .iter()
                    .flat_map(|image| ["-i".into(), image.into()])
                    .chain(["--".into(), "-".into()]),
            ),
            Harness::Pi => {
                words.extend(images.iter().map(|image| format!("@{}", image.display()).into()))
            }
            Harness::Claude | Harness::Gemini => {}
        }
        words
    }

    pub(super) fn read(&self, stdout: &str) -> Said {
        let Some(harness) = self.harness else {
            return Said { text: stdout.to_owned(), session: None };
        };
        // One document, perhaps over many lines, or one on each line.
        let whole = stdout.find('{').and_then(|start| serde_json::from_str(&stdout[start..]).ok());
        let events: Vec<Value> = whole.map_or_else(
            || stdout.lines().flat_map(serde_json::from_str).collect(),
            |one| vec![one],
        );
        let answer = |event: &Value| match harness {
            Harness::Claude => text(&event["result"]),
            Harness::Gemini => text(&event["response"]).or(text(&event["error"]["message"])),
            Harness::Codex if event["item"]["type"] == "agent_message" => {
                text(&event["item"]["text"])
            }
            Harness::Codex => text(&event["error"]["message"]),
            Harness::Pi => {
                let parts = event["message"]["content"].as_array().filter(|_| {
                    event["type"] == "message_end" && event["message"]["role"] == "assistant"
                });
                Some(parts?.iter().filter_map(|part| text(&part["text"])).collect())
            }
        };
        let id = |event: &Value| match harness {
            Harness::Claude | Harness::Gemini => text(&event["session_id"]),
            Harness::Codex => text(&event["thread_id"]),
            Harness::Pi => text(&event["id"]).filter(|_| event["type"] == "session"),
        };
        // It will be an argument, so it must be no more than an id.
        let plain = |id: &String| {
            !id.starts_with('-')
                && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        Said {
            text: events.iter().rev().find_map(answer).unwrap_or_else(|| stdout.to_owned()),
            session: events.iter().find_map(id).filter(plain),
        }
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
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
    for Opened { message, attachments } in inputs {
        parts.push(match Step::of(&message.msg_type) {
            Some(Step::Brief) => format!("{}\n", message.text()),
            Some(Step::Respond) => format!("## Answer\n{}\n", message.text()),
            _ => format!("## Follow-up\n{}\n", message.text()),
        });
        let paths =
            attachments.iter().map(|file| Some(format!("- {}\n", file.path.as_ref()?.display())));
        let list: String =
            paths.collect::<Option<_>>().ok_or("an attachment could not be fetched")?;
        parts.extend((!list.is_empty()).then(|| format!("## Attachments\n{list}")));
    }
    Ok(parts.join("\n"))
}

/// The attached images, under names that owe nothing to the sender.
fn images(inputs: &[Opened], files: &Path) -> Result<Vec<PathBuf>, String> {
    let mut images = Vec::new();
    for path in inputs.iter().flat_map(|input| &input.attachments).flat_map(|file| &file.path) {
        let Some(kind) = IMAGES
            .iter()
            .find(|kind| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(kind)))
        else {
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
