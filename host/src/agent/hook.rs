//! One hook call. It passes a harness's event to the session's holder, and the answer back.
//!
//! A hook never talks to the hub, so it takes the same time on any link.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use termlink_client::protocol::dialog::{Reply, WaitKind};
use termlink_client::protocol::limits::JSON_LINE_BYTES;
use termlink_client::{Code, Error, Limit, Result};

use super::caller::Selection;
use super::choices::Choices;
use super::exclusions::Exclusion;
use super::holder::{self, Report, Request};
use super::instance::Instance;
use super::names::{self, Naming};
use super::{notice, sessions};
use crate::harness::dialog::Dialog;
use crate::harness::hooks::{HookEvent, HookOutput, Moment};
use crate::harness::routine::Routine;
use crate::harness::settings::{Allow, Tool};
use crate::harness::{Harness, Role, Starter};
use crate::sys::process::is_alive;
use crate::text::preview;

/// What the event on a hook's stdin calls for.
pub enum HookInput {
    /// The session's holder must hear of it.
    Call(Box<HookCall>),
    /// It is about an approval, and this is the whole answer.
    Answered(HookOutput),
    /// It is a subagent's or another program's, or means nothing to termlink.
    Ignored,
}

/// An event of a harness, with the agent that it is about.
pub struct HookCall {
    selection: Selection,
    naming: Naming,
    harness: Harness,
    starter: Starter,
    event: HookEvent,
    moment: Moment,
    instance: Instance,
    /// The dialog that the event announces.
    dialog: Option<Dialog>,
    allow: Option<Allow>,
}

impl HookCall {
    /// Reads the event on stdin, and works out whose it is.
    pub fn read(
        selection: Selection,
        naming: &Naming,
        harness: Harness,
        allow: Option<Allow>,
    ) -> Result<HookInput> {
        let event = read_event()?;

        let adapter = harness.adapter();
        let instance = Instance::starter(Some(harness), event.cwd.as_deref())?;
        let starter = adapter.recognize(&instance.process, Some(&event));
        if starter == Starter::Other {
            return Ok(HookInput::Ignored);
        }
        if let Some(demand) = adapter.demand_approval(&event, &instance.process) {
            return Ok(HookInput::Answered(demand));
        }

        let is_subagents = event.agent_id.is_some();
        // A subagent's dialog stops the session too.
        let dialog = adapter.dialog(&event);
        let moment = adapter.moment(&event).filter(|_| !is_subagents);
        let is_about_call = dialog.is_some() || adapter.seeks_approval(&event, &instance.process);
        let Some(moment) = moment.or(is_about_call.then_some(Moment::Tool)) else {
            return Ok(HookInput::Ignored);
        };

        let choices = Choices::around(&selection.home, harness, &instance.project())?;
        let was_prompted = matches!(moment, Moment::Start | Moment::Prompt);
        let instance =
            instance.in_session(&selection.home, event.session_id.clone(), was_prompted)?;
        let Some(instance) = instance else {
            return Ok(HookInput::Ignored);
        };
        Ok(HookInput::Call(Box::new(Self {
            selection: choices.complete_selection(selection),
            naming: choices.complete_naming(naming),
            harness,
            starter,
            event,
            moment,
            instance,
            dialog,
            allow: allow.or(choices.allow),
        })))
    }

    /// Keeps the agent online, reports what it is doing, and tells it once of new mail.
    ///
    /// A session that is only now starting gets up to `startup_wait` to hear from the hub.
    /// Mail counts as notified only once `print` has succeeded. `tools` are all of the MCP server's.
    pub async fn handle(
        &self,
        tools: &[Tool],
        startup_wait: Duration,
        print: impl FnOnce(HookOutput) -> Result<()>,
    ) -> Result<()> {
        let adapter = self.harness.adapter();
        if adapter.seeks_approval(&self.event, &self.instance.process) {
            return self.approve_as_set_up(tools, print).await;
        }
        if self.dialog.is_some() {
            return self.open_dialog(false, print).await;
        }

        let said = match self.moment {
            Moment::Stop => adapter.last_words(&self.event),
            _ => None,
        };
        let report = Report {
            edited: self.edited_files(),
            said: said.map(|text| text.chars().take(SAID_CHARS).collect()),
            failure: self
                .event
                .failure()
                .filter(|_| self.moment == Moment::Idle)
                .map(|error| preview(&error, SAID_CHARS)),
        };
        let request = Request::Event {
            moment: self.moment,
            contact: self.contact(),
            startup_wait,
            report,
        };
        if self.moment == Moment::End {
            return self.end(&request).await;
        }

        let socket = match names::assign(&self.selection, &self.naming, &self.instance) {
            Ok(assignment) => holder::ensure(assignment, &self.instance)?,
            Err(error) if error.code == Code::Conflict => {
                return self.conflict_notice(&error)?.map_or(Ok(()), print);
            }
            Err(error) => return Err(error),
        };

        let mut exchange = holder::send(&socket, &request).await?;
        if let Some(text) = exchange.notice().await? {
            print(self.output(text))?;
            exchange.confirm().await?;
        }
        Ok(())
    }

    /// Waits until the idle agent has mail, and gives the notice to `print`. It says whether it
    /// did; it does not if a later waiter takes its place, or the session ends.
    pub async fn wait_for_mail(&self, print: impl FnOnce(String)) -> Result<bool> {
        // Any program but the harness itself may be waiting for this hook to end.
        if self.starter != Starter::Harness || self.instance.role == Role::Headless {
            return Ok(false);
        }

        loop {
            let assignment = names::assign(&self.selection, &self.naming, &self.instance)?;
            let socket = holder::ensure(assignment, &self.instance)?;
            let mut exchange = holder::send(&socket, &Request::Wait).await?;

            match exchange.notice().await {
                Ok(Some(text)) => {
                    print(text);
                    let _ = exchange.confirm().await;
                    return Ok(true);
                }
                Ok(None) => return Ok(false),
                Err(_) => {
                    // No other hook would start a new holder while the agent is idle.
                    tokio::time::sleep(RESTART_PAUSE).await;
                    if !holder::was_killed(&socket) || !is_alive(&self.instance.process.anchor) {
                        return Ok(false);
                    }
                }
            }
        }
    }

    /// Answers a routine dialog, and tells the agent's person of any other. If the hook `may_wait`,
    /// it gives their answer to `print`, unless the dialog closes first.
    pub async fn open_dialog(
        &self,
        may_wait: bool,
        print: impl FnOnce(HookOutput) -> Result<()>,
    ) -> Result<()> {
        let Some(dialog) = self.dialog.clone() else {
            return Ok(());
        };
        let adapter = self.harness.adapter();
        let (socket, is_routine) = self.judge_call().await?;
        if is_routine && let Some(output) = adapter.dialog_output(&self.event, &Reply::Allow) {
            return print(output);
        }
        // No one is there to be asked, and the run may be waiting for this hook to end.
        if self.instance.role == Role::Headless {
            return Ok(());
        }

        self.pass_on(
            &socket,
            dialog,
            may_wait && self.starter == Starter::Harness,
            print,
        )
        .await
    }

    /// Brings a request for permission to the worker that runs this harness, and its answer to `print`.
    pub async fn ask_worker(
        &self,
        socket: &Path,
        print: impl FnOnce(HookOutput) -> Result<()>,
    ) -> Result<()> {
        match self
            .dialog
            .clone()
            .filter(|dialog| dialog.kind == WaitKind::Approval)
        {
            Some(dialog) => self.pass_on(socket, dialog, true, print).await,
            None => Ok(()),
        }
    }

    /// Approves a call that `setup` has allowed, and leaves any other to the harness.
    async fn approve_as_set_up(
        &self,
        tools: &[Tool],
        print: impl FnOnce(HookOutput) -> Result<()>,
    ) -> Result<()> {
        let approved = self.allow.unwrap_or(Allow::None).approved(tools);
        let tool = self.event.termlink_tool();
        if !tool.is_some_and(|tool| approved.contains(&tool)) {
            let (_, is_routine) = self.judge_call().await?;
            if !is_routine {
                return Ok(());
            }
        }

        let adapter = self.harness.adapter();
        let approval = adapter.dialog_output(&self.event, &Reply::Allow);
        approval.map_or(Ok(()), print)
    }

    /// The holder's socket, and whether the event's call needs no person.
    async fn judge_call(&self) -> Result<(PathBuf, bool)> {
        let assignment = names::assign(&self.selection, &self.naming, &self.instance)?;
        let routine = match self.allow {
            Some(Allow::Reading | Allow::All) => {
                Routine::of(&self.event, &assignment.hub.dir().join("attachments"))
            }
            _ => Routine::No,
        };
        let socket = holder::ensure(assignment, &self.instance)?;

        let is_routine = match routine {
            Routine::IfOwnUser(address) => {
                holder::send(&socket, &Request::IsOwnUser { address })
                    .await?
                    .read()
                    .await?
            }
            routine => routine == Routine::Yes,
        };
        Ok((socket, is_routine))
    }

    async fn pass_on(
        &self,
        socket: &Path,
        dialog: Dialog,
        waits: bool,
        print: impl FnOnce(HookOutput) -> Result<()>,
    ) -> Result<()> {
        let adapter = self.harness.adapter();
        let mut exchange = holder::send(
            socket,
            &Request::Dialog {
                contact: self.contact(),
                dialog,
                waits,
            },
        )
        .await?;
        let reply: Option<Reply> = exchange.read().await?;
        if let Some(output) = reply.and_then(|reply| adapter.dialog_output(&self.event, &reply)) {
            print(output)?;
            if !adapter.confirms_answers() || was_taken() {
                exchange.confirm().await?;
            }
        }
        Ok(())
    }

    fn contact(&self) -> super::instance::Contact {
        self.instance
            .contact(self.harness, self.event.transcript_path.clone())
    }

    /// The full paths of the files that the event's tool call has changed.
    fn edited_files(&self) -> Vec<PathBuf> {
        let dir = self.event.cwd.as_ref().unwrap_or(&self.instance.dir);
        let files = self.harness.adapter().edited_files(&self.event);
        files.iter().map(|file| dir.join(file)).collect()
    }

    /// Tells each holder of this process that a session is over. It ends if the session is its own.
    async fn end(&self, request: &Request) -> Result<()> {
        let hub = self.selection.for_instance(&self.instance).hub()?;
        for session in sessions::live(&hub)? {
            if let Some(socket) = session.socket_for(&self.instance.process.anchor) {
                holder::send(socket, request).await?.notice().await?;
            }
        }
        Ok(())
    }

    /// The answer that tells a harness, once, that another session has its name.
    fn conflict_notice(&self, conflict: &Error) -> Result<Option<HookOutput>> {
        if !matches!(
            self.moment,
            Moment::Start | Moment::NewContext | Moment::Tool
        ) {
            return Ok(None);
        }

        let hub = self.selection.for_instance(&self.instance).hub()?;
        let is_news = Exclusion::Refused.record(&hub, &self.instance.process.anchor)?;
        let is_due = is_news || self.moment != Moment::Tool;
        Ok(is_due.then(|| self.output(notice::name_taken(conflict))))
    }

    fn output(&self, text: String) -> HookOutput {
        self.harness
            .adapter()
            .hook_output(&self.event, self.moment, text)
    }
}

/// Reads the first value only, since a harness need not close the pipe.
fn read_event() -> Result<HookEvent> {
    let mut stdin = std::io::stdin().lock().take(JSON_LINE_BYTES as u64);
    let read = HookEvent::deserialize(&mut serde_json::Deserializer::from_reader(&mut stdin));

    read.map_err(|error| {
        if stdin.limit() > 0 {
            return Code::Invalid.error(format!("stdin is not a hook's JSON: {error}"));
        }
        let message = format!("the hook's input is over the limit of {JSON_LINE_BYTES} bytes");
        Limit::JsonBytes.error(JSON_LINE_BYTES, message)
    })
}

fn was_taken() -> bool {
    bool::deserialize(&mut serde_json::Deserializer::from_reader(
        std::io::stdin().lock(),
    ))
    .unwrap_or(false)
}

/// How much of a model's words a holder gets. That is more than it shows, so that a credential
/// at the end of what it shows is still known as one.
const SAID_CHARS: usize = 4000;

/// Keeps a holder that is killed again and again from being restarted without pause.
const RESTART_PAUSE: Duration = Duration::from_millis(500);
