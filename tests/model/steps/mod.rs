//! The steps. Each acts on the system, checks the outcome against the model, and updates it.

mod approvals;
mod fleet;
mod history;
mod hub;
mod jobs;
mod mail;
mod persons;
mod topics;

use std::fmt::Debug;

use rand::RngExt;
use rand::rngs::StdRng;
use termlink_client::job::JobId;
use termlink_client::{Code, Result};

use self::approvals::SeenRequest;
use self::mail::{Question, Sending};
use super::Trial;
use super::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Contact,
    Attach,
    Post,
    Reply,
    Repeat,
    ReadMail,
    Queue,
    QueueReply,
    Flush,
    Flood,
    CreateTopic,
    SetRight,
    SetRetention,
    DeleteTopic,
    Redact,
    StartJob,
    AdvanceJob,
    DeleteJob,
    AskApproval,
    AnswerApproval,
    EnterDialogs,
    Broadcast,
    SetOwner,
    AcceptHost,
    DropHost,
    ClearOwner,
    Block,
    ReachForNotes,
    TakeClaim,
    ReleaseClaim,
    Revoke,
    Restart,
    BackUp,
    Restore,
    RestoreElsewhere,
    RollBack,
}

impl Step {
    /// The steps of some features, each as often as it should be taken.
    pub(super) fn random_mix(random: &mut StdRng) -> Vec<Self> {
        use Step::*;

        let features: [&[Self]; 15] = [
            &[Reply, Reply, ReadMail],
            &[Attach, ReadMail],
            &[Queue, QueueReply, QueueReply, Flush],
            &[Post, Post, Post, CreateTopic, SetRight, SetRight],
            &[Post, Post, SetRetention],
            &[Post, Repeat, Repeat, DeleteTopic],
            &[Redact, Redact],
            &[StartJob, AdvanceJob, AdvanceJob, AdvanceJob, DeleteJob],
            &[
                StartJob,
                AdvanceJob,
                AskApproval,
                AskApproval,
                AnswerApproval,
                AnswerApproval,
            ],
            &[Broadcast, ReadMail],
            &[
                SetOwner,
                SetOwner,
                SetOwner,
                AcceptHost,
                AcceptHost,
                AcceptHost,
                DropHost,
                ClearOwner,
                Block,
                ReachForNotes,
                EnterDialogs,
                EnterDialogs,
            ],
            &[TakeClaim, TakeClaim, ReleaseClaim],
            &[Revoke],
            &[Restart, Flood],
            &[
                BackUp,
                BackUp,
                Restore,
                Restore,
                RestoreElsewhere,
                RollBack,
                RollBack,
            ],
        ];

        let mut mix = vec![Contact; 3];
        for steps in features {
            if random.random_bool(0.5) {
                mix.extend(steps);
            }
        }
        mix
    }

    pub(super) fn concerns_all(self) -> bool {
        matches!(
            self,
            Self::Restart
                | Self::Restore
                | Self::RestoreElsewhere
                | Self::RollBack
                | Self::SetOwner
                | Self::AcceptHost
                | Self::DropHost
                | Self::ClearOwner
        )
    }
}

/// What the hosts and the operator remember. Unlike the [`State`], a restore does not set it back.
#[derive(Default)]
pub(super) struct Notebook {
    /// What may be sent once more under the same id.
    acknowledged: Vec<Sending>,
    queued: Vec<Sending>,
    questions: Vec<Question>,
    requests: Vec<SeenRequest>,
    backup: Option<State>,
    /// Whether a restore has superseded the history that the backup belongs to.
    backup_is_superseded: bool,
    /// The jobs that a restore has set back to the backup.
    set_back: Vec<JobId>,
}

/// What the model says of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Accepted,
    Refused,
    Either,
}

impl Verdict {
    fn accepted_if(condition: bool) -> Self {
        if condition {
            Self::Accepted
        } else {
            Self::Refused
        }
    }
}

impl Trial {
    pub(super) async fn take(&mut self, step: Step) {
        match step {
            Step::Contact => self.contact().await,
            Step::Attach => self.contact_with_file().await,
            Step::Post => self.post().await,
            Step::Reply => self.reply().await,
            Step::Repeat => self.repeat().await,
            Step::ReadMail => self.read_mail().await,
            Step::Queue => self.queue_contact().await,
            Step::QueueReply => self.queue_reply().await,
            Step::Flush => self.flush_outboxes().await,
            Step::Flood => self.flood().await,
            Step::CreateTopic => self.create_topic().await,
            Step::SetRight => self.set_right().await,
            Step::SetRetention => self.set_retention().await,
            Step::DeleteTopic => self.delete_topic().await,
            Step::Redact => self.redact().await,
            Step::StartJob => self.start_job().await,
            Step::AdvanceJob => self.advance_job().await,
            Step::DeleteJob => self.delete_job().await,
            Step::AskApproval => self.ask_approval().await,
            Step::AnswerApproval => self.answer_approval().await,
            Step::EnterDialogs => self.enter_dialogs().await,
            Step::Broadcast => self.broadcast().await,
            Step::SetOwner => self.set_owner().await,
            Step::AcceptHost => self.accept_host().await,
            Step::DropHost => self.drop_host().await,
            Step::Block => self.contact_while_blocked().await,
            Step::ClearOwner => self.clear_owner().await,
            Step::ReachForNotes => self.reach_for_notes().await,
            Step::TakeClaim => self.take_claim().await,
            Step::ReleaseClaim => self.release_claim().await,
            Step::Revoke => self.revoke().await,
            Step::Restart => self.restart().await,
            Step::BackUp => self.back_up().await,
            Step::Restore => self.restore().await,
            Step::RestoreElsewhere => self.restore_elsewhere().await,
            Step::RollBack => self.roll_back().await,
        }
    }

    /// Checks an outcome against the verdict, and returns it if it is a success.
    fn judge<T: Debug>(&mut self, verdict: Verdict, outcome: Result<T>) -> Option<T> {
        self.note(format!("  {verdict:?}: {outcome:?}"));

        match outcome {
            Ok(reply) => {
                assert_ne!(verdict, Verdict::Refused, "it was accepted");
                Some(reply)
            }
            Err(error) => {
                let is_past_rate =
                    error.code == Code::OverLimit && self.system.settings.rate.is_some();
                assert!(verdict != Verdict::Accepted || is_past_rate, "{error:?}");
                None
            }
        }
    }
}

/// The thread of all messages apart from those of jobs.
pub(super) const THREAD: &str = "T-1";
