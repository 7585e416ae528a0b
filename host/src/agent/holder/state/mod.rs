//! What a holder knows, and what it says at each moment.

mod attention;

use std::time::{Duration, Instant};

use termlink_client::api::{Activity, Claim};
use termlink_client::job::approval::RequestId;
use termlink_client::job::{JobId, capability};
use termlink_client::{Address, Error, MessageId, Millis};

use super::claims::{Claims, Trespass};
use super::mail::Mail;
use super::questions::Questions;
use super::waits::{End, Waits};
use crate::agent::instance::Contact;
use crate::agent::notice;
use crate::harness::hooks::Moment;

pub(super) struct State {
    address: Address,
    pub(super) mail: Mail,
    pub(super) claims: Claims,
    pub(super) waits: Waits,
    pub(super) questions: Questions,
    /// The addresses of its person.
    pub(super) own_user: Vec<Address>,

    // The agent.
    pub(super) activity: Activity,
    pub(super) last_event: Instant,
    pub(super) contact: Option<Contact>,
    running_subagents: u32,
    pub(super) branch: Option<String>,
    last_said: Option<String>,
    /// What it was last said to be doing, and since when.
    doing: (Activity, Option<RequestId>, Millis),
    /// Whether its present context has yet to be told its address.
    needs_greeting: bool,
    /// The jobs that it owes a report on, each with its turn.
    pub(super) owed_reports: Vec<(JobId, u32)>,
    /// Those that it has been reminded of.
    reminded: Vec<(JobId, u32)>,
    /// Whether it is a worker's program. The worker brings it its job's mail and sends its report,
    /// and the rest of their common inbox belongs to other jobs.
    pub(super) runs_for_worker: bool,

    // The exchange with the hub.
    pub(super) has_tried_hub: bool,
    pub(super) has_been_online: bool,
    /// Why the hub has turned the agent away, until the agent is told.
    pub(super) refusal: Option<Error>,
    /// Whether there is something to tell the hub or to ask it.
    pub(super) needs_check_in: bool,
    pub(super) is_checking_in: bool,
    /// How often the hub has said that mail arrived.
    pub(super) arrivals: u64,
    /// How many of those arrivals the copy of the mail shows.
    pub(super) arrivals_shown: u64,
    /// Whether a person has prompted the agent since the last check-in.
    pub(super) prompted: bool,

    // Waking.
    /// When the session started, unless a turn has run since. Any unread mail is then worth a turn.
    unprompted_since: Option<Instant>,
    /// Whether the session has started, and no prompt has followed at once.
    has_started_quietly: bool,
    /// How many turns in a row have failed.
    failures: u32,
    /// When to wake it again for the mail that such a turn has left unread.
    retry_at: Option<Instant>,
    /// How much of the unread mail must wake no one.
    held_mail: u64,
    /// The number of the latest background hook. Any earlier one leaves.
    pub(super) latest_waiter: u64,
    pub(super) has_waiter: bool,
    /// Whether the agent can be woken now; none until that is known.
    pub(super) wakeable: Option<bool>,

    // What keeps the holder running.
    pub(super) has_hooks: bool,
    /// How many MCP servers are attached; none until the first is.
    pub(super) attached: Option<u32>,
    session_has_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WakeReason {
    /// The agent has not been told of this mail, which is the newest. After a restore, the same
    /// id is other mail.
    NewMail { id: MessageId, restores: u32 },
    /// The session that started at this time found mail unread.
    UnreadAtStart(Instant),
    /// A turn has failed, and this time for another try has come.
    Retry(Instant),
}

/// Something to tell the agent.
#[derive(Default)]
pub(super) struct Notice {
    pub(super) text: String,
    /// The mail that counts as notified once the text is passed on.
    pub(super) mail: Vec<MessageId>,
    trespasses: Vec<Trespass>,
    taken_claims: Vec<Claim>,
    is_greeting: bool,
    /// Whether the agent is busy only because of this notice.
    starts_turn: bool,
}

impl Notice {
    fn add_line(&mut self, line: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text += line;
    }
}

impl State {
    pub(super) fn new(address: Address, now: Instant) -> Self {
        Self {
            address,
            mail: Mail::default(),
            claims: Claims::default(),
            waits: Waits::default(),
            questions: Questions::default(),
            own_user: Vec::new(),
            branch: None,
            last_said: None,
            doing: (Activity::Unknown, None, termlink_client::now()),
            failures: 0,
            retry_at: None,
            held_mail: 0,
            activity: Activity::Unknown,
            last_event: now,
            contact: None,
            running_subagents: 0,
            needs_greeting: false,
            owed_reports: Vec::new(),
            reminded: Vec::new(),
            runs_for_worker: false,
            has_tried_hub: false,
            has_been_online: false,
            refusal: None,
            needs_check_in: true,
            is_checking_in: false,
            arrivals: 0,
            arrivals_shown: 0,
            prompted: false,
            unprompted_since: Some(now),
            has_started_quietly: false,
            latest_waiter: 0,
            has_waiter: false,
            wakeable: None,
            has_hooks: false,
            attached: None,
            session_has_ended: false,
        }
    }

    /// Takes in a hook's event, and returns what the hook should tell the agent.
    pub(super) fn on_event(
        &mut self,
        moment: Moment,
        contact: Contact,
        now: Instant,
    ) -> Option<Notice> {
        if moment == Moment::End {
            self.on_end(&contact);
            return None;
        }

        self.contact = Some(contact);
        self.has_hooks = true;
        self.last_event = now;
        self.needs_check_in = true;
        self.needs_greeting |= matches!(moment, Moment::Start | Moment::NewContext);
        self.prompted |= moment == Moment::Prompt;
        self.waits.close_all(End::NextEvent);
        self.retry_at = None;
        if matches!(moment, Moment::Tool | Moment::Stop | Moment::Prompt) {
            self.failures = 0;
            self.waits.close_all(End::Success);
        }
        self.running_subagents = match moment {
            Moment::SubagentStart => self.running_subagents + 1,
            Moment::SubagentEnd => self.running_subagents.saturating_sub(1),
            Moment::Tool | Moment::NewContext => self.running_subagents,
            _ => 0,
        };

        let mut notice = self.notice_at(moment, now);
        if matches!(moment, Moment::Tool | Moment::Prompt | Moment::Wake)
            && self.running_subagents == 0
        {
            self.add_trespasses(&mut notice);
        }
        self.has_started_quietly = false;
        match moment {
            Moment::Start => self.unprompted_since = Some(now),
            Moment::Idle => {}
            _ => self.unprompted_since = None,
        }
        self.activity = match moment {
            Moment::NewContext => self.activity,
            Moment::Start | Moment::Idle => Activity::Idle,
            Moment::Stop if notice.is_none() => Activity::Idle,
            _ => Activity::Busy,
        };
        notice.map(|notice| Notice {
            starts_turn: moment == Moment::Stop,
            ..notice
        })
    }

    /// Why the agent should be woken now. That waits for the hub, which may know better.
    pub(super) fn reason_to_wake(&self) -> Option<WakeReason> {
        if !self.is_current() || self.activity == Activity::Busy || self.mail.unread == 0 {
            return None;
        }
        let retry = self
            .retry_at
            .filter(|&time| time <= Instant::now() && self.mail.unread > self.held_mail);
        match self.mail.untold().pop() {
            Some(id) => Some(WakeReason::NewMail {
                id,
                restores: self.mail.restores,
            }),
            None => self
                .unprompted_since
                .filter(|_| self.has_started_quietly)
                .map(WakeReason::UnreadAtStart)
                .or(retry.map(WakeReason::Retry)),
        }
    }

    /// The notice with which a background hook starts a turn.
    pub(super) fn wake(&mut self, now: Instant) -> Notice {
        let notice = self.mail_notice(now);
        self.set_activity(Activity::Busy);
        self.last_event = now;
        self.unprompted_since = None;
        self.retry_at = None;
        Notice {
            starts_turn: true,
            ..notice
        }
    }

    /// Records that the agent has got a notice, so that its mail is marked as notified.
    pub(super) fn confirm_notice(&mut self, notice: &Notice) {
        self.mail.unreported.extend(&notice.mail);
        self.needs_check_in = true;
    }

    /// Takes back a notice that did not reach the agent, so that a later one says it again.
    pub(super) fn withdraw_notice(&mut self, notice: &Notice) {
        self.mail.withdraw(&notice.mail);
        self.claims.withdraw(&notice.trespasses);
        self.claims
            .taken
            .extend(notice.taken_claims.iter().cloned());
        self.needs_greeting |= notice.is_greeting;
        if notice.starts_turn {
            self.activity = Activity::Idle;
        }
        self.needs_check_in = true;
    }

    /// Ends "busy" for a turn that has ended without an event, or that nothing vouches for any more.
    pub(super) fn check_turn(&mut self, now: Instant) {
        let silence = now.saturating_duration_since(self.last_event);
        self.has_started_quietly = silence >= RECORDS_LAG;
        if self.has_been_online && self.is_current() && self.mail.unread == 0 {
            self.unprompted_since = None;
        }

        self.check_screen();
        if self.activity != Activity::Busy || silence < RECORDS_LAG {
            return;
        }

        let conversation = self.contact.as_ref().map(|contact| &contact.conversation);
        if let Some(ended) = conversation.filter(|it| it.harness.adapter().turn_has_ended(it)) {
            let failure = ended.harness.adapter().failure_of_turn(ended);
            self.waits.close_all(End::NextEvent);
            self.set_activity(Activity::Idle);
            if let Some(error) = failure {
                self.note_failure(&error, now);
            }
        } else if silence > LONGEST_SILENT_TURN && self.waits.shown().is_none() {
            self.set_activity(Activity::Unknown);
        }
    }

    /// The capability by which the session tells peers whether mail starts a turn.
    pub(super) fn reach(&self) -> Option<&'static str> {
        let wakeable = self.wakeable?;
        Some(if wakeable {
            capability::WAKEABLE
        } else {
            capability::NEEDS_PROMPT
        })
    }

    /// Whether the holder has had its first answers from the hub, or has failed to get them.
    pub(super) fn has_started(&self) -> bool {
        self.has_tried_hub && (self.has_hooks || !self.has_been_online || self.claims.has_started())
    }

    pub(super) fn has_receipts_to_report(&self) -> bool {
        !self.mail.unreported.is_empty()
    }

    pub(super) fn is_over(&self) -> bool {
        self.session_has_ended || (!self.has_hooks && self.attached == Some(0))
    }

    /// Whether the copy of the mail is as the hub last gave it, with nothing left to tell the hub.
    fn is_current(&self) -> bool {
        !self.needs_check_in && !self.is_checking_in
    }

    fn on_end(&mut self, ending: &Contact) {
        let Some(current) = self
            .contact
            .as_mut()
            .map(|contact| &mut contact.conversation)
        else {
            self.session_has_ended = true;
            return;
        };

        // The process may have moved on to another session by now.
        let ids = current.id.as_ref().zip(ending.conversation.id.as_ref());
        if ids.is_some_and(|(current, ending)| current != ending) {
            return;
        }

        // A window that is still open shows a new session, of which nothing is known yet.
        if current.is_in_server {
            current.id = None;
        } else {
            self.session_has_ended = true;
        }
    }

    fn set_activity(&mut self, activity: Activity) {
        self.activity = activity;
        self.needs_check_in = true;
    }

    fn notice_at(&mut self, moment: Moment, now: Instant) -> Option<Notice> {
        let has_news = !self.mail.untold().is_empty();
        match moment {
            Moment::Idle | Moment::End => None,
            _ if self.running_subagents > 0 => None,
            _ if self.refusal.is_some() && moment != Moment::Stop => {
                let text = notice::turned_away(&self.refusal.take()?);
                Some(Notice {
                    text,
                    ..Notice::default()
                })
            }
            // The greeting waits until it is true, and is no reason to extend a turn.
            _ if self.needs_greeting && self.has_been_online && moment != Moment::Stop => {
                self.needs_greeting = false;
                let text = notice::greeting(&self.address, self.mail.unread);
                Some(Notice {
                    text,
                    mail: self.mail.announce(now),
                    is_greeting: true,
                    ..Notice::default()
                })
            }
            _ if has_news => Some(self.mail_notice(now)),
            Moment::Prompt if self.mail.has_unannounced() => Some(self.mail_notice(now)),
            Moment::Stop if !self.runs_for_worker => {
                self.reminder().or_else(|| self.reminder_to_reply())
            }
            _ => None,
        }
    }

    fn add_trespasses(&mut self, notice: &mut Option<Notice>) {
        let now = termlink_client::now();
        for claim in std::mem::take(&mut self.claims.taken) {
            let notice = notice.get_or_insert_default();
            notice.add_line(&notice::claim_taken(&claim));
            notice.taken_claims.push(claim);
        }
        for trespass in self.claims.announce(now) {
            let notice = notice.get_or_insert_default();
            notice.add_line(&notice::claimed(&trespass.file, &trespass.claim, now));
            notice.trespasses.push(trespass);
        }
    }

    fn mail_notice(&mut self, now: Instant) -> Notice {
        Notice {
            text: notice::mail(self.mail.unread),
            mail: self.mail.announce(now),
            ..Notice::default()
        }
    }

    /// Reminds the agent once that a question is answered only by a reply.
    fn reminder_to_reply(&mut self) -> Option<Notice> {
        let Questions { open, reminded, .. } = &mut self.questions;
        if open.is_empty() {
            return None;
        }
        let text = notice::reply_owed(open);
        reminded.append(open);
        Some(Notice {
            text,
            ..Notice::default()
        })
    }

    /// Reminds the agent, once for each turn of a job, that it has not reported.
    fn reminder(&mut self) -> Option<Notice> {
        let reminded = &mut self.reminded;
        if self.owed_reports.iter().all(|turn| reminded.contains(turn)) {
            return None;
        }

        reminded.clone_from(&self.owed_reports);
        let text = notice::report_owed(self.owed_reports.iter().map(|&(job, _)| job));
        Some(Notice {
            text,
            ..Notice::default()
        })
    }
}

/// How long after an event a harness's own records may still show the turn before.
const RECORDS_LAG: Duration = Duration::from_secs(2);
/// How long an agent counts as busy without any event.
const LONGEST_SILENT_TURN: Duration = Duration::from_secs(30 * 60);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Harness;
    use crate::harness::hooks::Conversation;

    #[test]
    fn busy_lapses_when_nothing_vouches_for_it() {
        let start = Instant::now();
        let conversation = Conversation {
            harness: Harness::Pi,
            pid: 1,
            is_in_server: false,
            dir: "/app".into(),
            id: None,
            transcript: None,
            config_dir: "/nowhere".into(),
        };
        let mut state = State::new("bob@desk".parse().unwrap(), start);
        state.on_event(
            Moment::Prompt,
            Contact {
                conversation,
                pane: None,
                is_headless: false,
            },
            start,
        );

        state.check_turn(start + LONGEST_SILENT_TURN);
        assert_eq!(state.activity, Activity::Busy);
        state.check_turn(start + LONGEST_SILENT_TURN + RECORDS_LAG);
        assert_eq!(state.activity, Activity::Unknown);
    }
}
