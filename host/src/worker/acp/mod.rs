//! Running one turn on an agent that speaks the Agent Client Protocol, version 1.
//!
//! Each turn starts the agent anew, and a later turn loads the session of the first. `session`
//! holds the conversation, in the types of `messages`, and `rpc` carries its lines. `tool_calls`
//! words a request for permission, and `permissions` sees it through.
//!
//! The protocol's schema crate is not used. It brings 14 more crates, and turns on serde_json's
//! `preserve_order` for the whole program, which changes the order of the keys that termlink writes.

mod files;
mod login;
mod messages;
mod permissions;
mod reply;
mod rpc;
mod session;
mod tool_calls;
mod usage;

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use termlink_client::api::Anchor;
use tokio::time::{sleep, timeout};

use self::rpc::Rpc;
use self::session::Session;
use super::approvals::Approver;
use super::program::Invocation;
use super::progress::Progress;
use super::run::{Capture, Cause, LAST_OUTPUT, Limits, Run};
use crate::harness::headless::Answer;
use crate::sys::supervisor::Supervised;

/// What an agent is given besides the text of its prompt.
pub(super) struct Turn {
    /// The session to go on with, for any turn but the first.
    pub(super) session: Option<String>,
    /// The attachments of this turn's inputs.
    pub(super) files: Vec<PathBuf>,
    /// The folder with the attachments of all the job's turns. It exists only if there are any.
    pub(super) files_dir: PathBuf,
    pub(super) working_dir: PathBuf,
}

/// Prompts the agent, and waits until it has answered, passes a limit or is `interrupted`.
pub(super) async fn run(
    invocation: &Invocation,
    turn: &Turn,
    limits: &Limits,
    progress: &Progress,
    approver: &Approver<'_>,
    on_start: impl FnOnce(Anchor),
    interrupted: impl Future<Output = &'static str>,
) -> (Run, Answer) {
    let command = invocation.command.as_std();
    let name = command.get_program().display().to_string();
    let (mut child, stdin) = match Supervised::start_dialogue(command).await {
        Ok(started) => started,
        Err(error) => return (Run::not_launched(&name, &error), Answer::default()),
    };
    if let Some(process) = child.process.clone() {
        on_start(process);
    }

    let capture = Capture::new(limits.output_bytes);
    let mut read_stderr = pin!(capture.read_stderr(child.stderr.take(), progress));
    let stdout = child
        .stdout
        .take()
        .expect("a supervisor's stdout is a pipe");
    let mut session = Session::new(Rpc::new(stdin, stdout, &capture), progress, approver);

    let mut converse = pin!(async {
        let cause = tokio::select! {
            () = session.take_turn(&invocation.stdin, turn) => Cause::Finished,
            () = exit_and_last_output(&mut child) => Cause::Exited,
            () = approver.clock.reached(limits.time) => Cause::TimeLimit,
            () = capture.passed_limit() => Cause::OutputLimit,
            reason = interrupted => Cause::Interrupted(reason),
        };

        // An agent that ends in good order has saved its session for the next turn.
        let _ = timeout(GRACE, session.cancel()).await;
        let answer = session.close().await;
        let _ = timeout(GRACE, child.exited()).await;
        (cause, child.end().await, answer)
    });
    let (cause, status, mut answer) = tokio::select! {
        () = &mut read_stderr => converse.await,
        ended = &mut converse => {
            let _ = timeout(LAST_OUTPUT, read_stderr).await;
            ended
        }
    };

    let mut run = capture.outcome(&name, limits, &cause, status);
    run.succeeded = answer.finished;
    if answer.finished {
        run.ending = format!("{name} ended its turn");
    } else if answer.error.is_none() {
        answer.error = Some(rpc::CLOSED.to_owned());
    }
    (run, answer)
}

/// What the agent wrote just before it exited must still be read.
async fn exit_and_last_output(child: &mut Supervised) {
    child.exited().await;
    sleep(LAST_OUTPUT).await;
}

/// How long an agent gets to confirm a cancellation, and then to exit.
const GRACE: Duration = Duration::from_millis(1500);
