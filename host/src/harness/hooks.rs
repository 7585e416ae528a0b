//! What passes between a harness and its hooks.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use termlink_client::protocol::dialog::Reply;
use termlink_client::protocol::json;

use super::Harness;
use super::dialog::{answers_to, denial};

/// The points in an agent's life that hooks are told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// A session begins, with a context that knows nothing of earlier notices.
    Start,
    /// The model gets a new context, perhaps in the middle of a turn, as after a compaction.
    NewContext,
    /// A person starts a turn.
    Prompt,
    /// Something other than a person starts a turn.
    Wake,
    /// A tool call has ended.
    Tool,
    /// A subagent starts whose events look like the main agent's.
    SubagentStart,
    /// That subagent has ended.
    SubagentEnd,
    /// The turn is about to end, and a hook may extend it.
    Stop,
    /// No turn runs and the model cannot be told anything, as after Esc or an API error.
    Idle,
    /// The session is over for good.
    End,
}

/// The JSON that a hook gets on stdin.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct HookEvent {
    /// Copilot CLI's requests for permission spell this and the tool's fields in another way.
    #[serde(alias = "hookName")]
    pub(crate) hook_event_name: String,
    pub(crate) session_id: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) transcript_path: Option<PathBuf>,
    /// Only a subagent's events have it.
    pub(crate) agent_id: Option<String>,
    /// Why a session starts.
    pub(crate) source: Option<String>,
    /// Why a session ends.
    pub(crate) reason: Option<String>,
    pub(crate) prompt: Option<String>,
    pub(crate) permission_mode: Option<String>,
    /// Copilot CLI and VS Code send this to Claude Code's hooks, and Claude Code does not.
    pub(crate) timestamp: Option<IgnoredAny>,
    /// Cursor sends this to Claude Code's hooks.
    pub(crate) cursor_version: Option<IgnoredAny>,
    #[serde(alias = "toolName")]
    pub(crate) tool_name: Option<String>,
    #[serde(alias = "toolInput", deserialize_with = "json::deserialize_folded")]
    pub(crate) tool_input: Value,
    /// The model's last words in the turn that ends.
    #[serde(alias = "prompt_response")]
    pub(crate) last_assistant_message: Option<String>,
    /// Why the turn has failed.
    #[serde(deserialize_with = "json::deserialize_folded")]
    error: Value,
    pub(crate) notification_type: Option<String>,
    /// A notification's text.
    pub(crate) message: Option<String>,
    /// What a notification is about.
    #[serde(deserialize_with = "json::deserialize_folded")]
    pub(crate) details: Value,
}

impl HookEvent {
    /// The error with which the turn has ended, with what the harness has shown for it.
    pub(crate) fn failure(&self) -> Option<String> {
        let error = self.error.as_str()?;
        Some(match &self.last_assistant_message {
            Some(shown) => format!("{shown} ({error})"),
            None => error.to_owned(),
        })
    }

    /// The tool of termlink's that is called, without what the harness puts before its name.
    pub(crate) fn termlink_tool(&self) -> Option<&str> {
        let tool = self.tool_name.as_deref()?;
        TOOL_PREFIXES
            .iter()
            .find_map(|prefix| tool.strip_prefix(prefix))
    }

    /// The file in the `argument` of a call to one of `tools`.
    pub(super) fn file_in(&self, tools: &[&str], argument: &str) -> Vec<PathBuf> {
        Vec::from_iter(self.text_in(tools, argument).map(PathBuf::from))
    }

    /// The files that the patch in the `argument` of a call to one of `tools` names.
    pub(super) fn files_in_patch(&self, tools: &[&str], argument: &str) -> Vec<PathBuf> {
        files_named_by(self.text_in(tools, argument).unwrap_or_default())
    }

    fn text_in(&self, tools: &[&str], argument: &str) -> Option<&str> {
        let is_of_tool = tools.contains(&self.tool_name.as_deref()?);
        self.tool_input[argument].as_str().filter(|_| is_of_tool)
    }

    /// The meaning of an event that starts a session.
    pub(super) fn session_start(&self) -> Moment {
        if self.source.as_deref() == Some("compact") {
            Moment::NewContext
        } else {
            Moment::Start
        }
    }

    /// The meaning of an event that brings a prompt.
    pub(super) fn prompt_submitted(&self) -> Moment {
        let is_notice = self
            .prompt
            .as_ref()
            .is_some_and(|text| text.contains(NOTICE_MARK));
        if is_notice {
            Moment::Wake
        } else {
            Moment::Prompt
        }
    }

    /// The meaning of an event that ends a session. The agent goes on if another session follows.
    pub(super) fn session_end(&self, reasons_to_go_on: &[&str]) -> Option<Moment> {
        let reason = self.reason.as_deref().unwrap_or_default();
        (!reasons_to_go_on.contains(&reason)).then_some(Moment::End)
    }
}

/// The files that a patch in the `apply_patch` format names.
pub(super) fn files_named_by(patch: &str) -> Vec<PathBuf> {
    patch
        .lines()
        .filter_map(|line| {
            PATCH_HEADERS
                .iter()
                .find_map(|header| line.strip_prefix(header))
        })
        .take(PATCH_FILES)
        .map(|file| PathBuf::from(file.trim()))
        .collect()
}

/// The JSON that a hook prints. A harness may refuse any key that it does not know.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum HookOutput {
    Context {
        hook_specific_output: AddedContext,
    },
    Ask {
        hook_specific_output: PermissionDecision,
    },
    Continue {
        decision: &'static str,
        reason: String,
    },
    Permission {
        hook_specific_output: Value,
    },
    /// A form that only one harness takes.
    Own(Value),
}

impl HookOutput {
    /// Adds `text` to what the model reads next.
    pub(super) fn context(event: &HookEvent, text: String) -> Self {
        let hook_event_name = event.hook_event_name.clone();
        Self::Context {
            hook_specific_output: AddedContext {
                hook_event_name,
                additional_context: text,
            },
        }
    }

    /// Has the harness ask its user before the tool call, and show `reason`.
    pub(super) fn ask_user(event: &HookEvent, reason: &'static str) -> Self {
        Self::Ask {
            hook_specific_output: PermissionDecision {
                hook_event_name: event.hook_event_name.clone(),
                permission_decision: "ask",
                permission_decision_reason: reason,
            },
        }
    }

    /// Answers the dialog that `event` announces.
    pub(super) fn permission(event: &HookEvent, reply: &Reply) -> Self {
        let decision = match reply {
            Reply::Allow => json!({"behavior": "allow"}),
            Reply::Deny(reason) => json!({"behavior": "deny", "message": denial(reason)}),
            Reply::Text(text) => {
                let questions = &event.tool_input["questions"];
                let answers = std::collections::BTreeMap::from_iter(answers_to(questions, text));
                json!({"behavior": "allow", "updatedInput": {"questions": questions, "answers": answers}})
            }
        };
        Self::Permission {
            hook_specific_output: json!({"hookEventName": PERMISSION_REQUEST, "decision": decision}),
        }
    }

    /// Keeps the turn from ending, with `text` as the next prompt.
    pub(super) fn continue_turn(text: String) -> Self {
        Self::Continue {
            decision: "block",
            reason: text,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddedContext {
    hook_event_name: String,
    additional_context: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionDecision {
    hook_event_name: String,
    permission_decision: &'static str,
    permission_decision_reason: &'static str,
}

/// One session of a harness, and where the harness keeps its records of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    pub(crate) harness: Harness,
    /// The harness's process.
    pub(crate) pid: u32,
    /// Whether that process is only a window, and a shared server runs the session.
    pub(crate) is_in_server: bool,
    /// The directory that it works in, which may have been deleted.
    pub(crate) dir: PathBuf,
    /// The harness's own id for the session, once a hook or a tool call has told it.
    pub(crate) id: Option<String>,
    pub(crate) transcript: Option<PathBuf>,
    pub(crate) config_dir: PathBuf,
}

impl Conversation {
    pub(super) fn latest_records(&self) -> Vec<Value> {
        let transcript = self.transcript.as_deref();
        transcript.map(latest_records).unwrap_or_default()
    }
}

/// The last records of a transcript that has one JSON value on each line, newest first.
pub(super) fn latest_records(transcript: &Path) -> Vec<Value> {
    let tail = tail_of(transcript).unwrap_or_default();
    tail.rsplit(|&byte| byte == b'\n')
        .flat_map(serde_json::from_slice)
        .collect()
}

fn tail_of(transcript: &Path) -> std::io::Result<Vec<u8>> {
    let mut file = File::open(transcript)?;
    let start = file.metadata()?.len().saturating_sub(TRANSCRIPT_TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;

    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    Ok(tail)
}

pub(super) const PERMISSION_REQUEST: &str = "PermissionRequest";

/// Starts every notice, so that a hook can tell one from a person's prompt.
pub(crate) const NOTICE_MARK: &str = "[termlink]";
const TOOL_PREFIXES: [&str; 3] = ["mcp__termlink__", "termlink_", "termlink/"];
/// How the `apply_patch` format, which several harnesses use, names a file.
const PATCH_HEADERS: [&str; 4] = [
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];
/// The most files of one patch that are noted as edited.
const PATCH_FILES: usize = 1024;
/// Enough for the few records with which a turn ends.
const TRANSCRIPT_TAIL_BYTES: u64 = 32 << 10;
