//! What a holder tells the agent's person: what the agent does, and why it is stuck.

use std::time::{Duration, Instant};

use termlink_client::api::{Activity, News, SessionDetails};
use termlink_client::internal::Pauses;
use termlink_client::protocol::dialog::WaitKind;

use super::{RECORDS_LAG, State};
use crate::agent::holder::waits::End;
use crate::harness::dialog::{Dialog, Shows};
use crate::text::preview;

impl State {
    pub(in crate::agent::holder) fn note_said(&mut self, text: &str) {
        self.last_said = Some(preview(&self.waits.scanner.mask(text), SAID_CHARS));
    }

    /// Tells the person of a turn that has failed, and plans the next try.
    pub(in crate::agent::holder) fn note_failure(&mut self, error: &str, now: Instant) {
        // Each try that fails again is no news.
        if !self.waits.has(End::Success) {
            self.waits.open(&Dialog::for_failure(error), End::Success);
        }
        self.retry_at = Some(now + RETRIES.after(self.failures));
        self.failures += 1;
    }

    /// Tells the person of mail that waits for them because agents have woken each other too often.
    pub(in crate::agent::holder) fn note_held_mail(&mut self, news: &News) {
        self.held_mail = news.held;
        let needs_prompt = news.is_chain_cut && self.activity == Activity::Idle;
        if needs_prompt && !self.waits.has(End::MailReleased) {
            self.waits.open(
                &Dialog::new(WaitKind::Question, HELD_MAIL, String::new()),
                End::MailReleased,
            );
        } else if !needs_prompt && self.waits.has(End::MailReleased) {
            self.waits.close_all(End::MailReleased);
            self.needs_check_in = true;
        }
    }

    /// What the agent's person is told of it.
    pub(in crate::agent::holder) fn details(&mut self) -> SessionDetails {
        let waiting_for = self.waits.shown();
        let request = waiting_for.as_ref().map(|waiting| waiting.request);
        if (self.doing.0, self.doing.1) != (self.activity, request) {
            self.doing = (self.activity, request, termlink_client::now());
        }
        SessionDetails {
            waiting_for,
            since: Some(self.doing.2),
            branch: self.branch.clone(),
            last_said: self.last_said.clone(),
        }
    }

    /// Tells of a dialog that no hook has announced, such as the second of two.
    pub(super) fn check_screen(&mut self) {
        let is_needed = self.activity == Activity::Busy || self.waits.has(End::OffTheScreen);
        let conversation = self
            .contact
            .as_ref()
            .map(|contact| &contact.conversation)
            .filter(|_| is_needed);
        let Some(Shows::DialogSince(since)) = conversation.map(|it| it.harness.adapter().shows(it))
        else {
            self.needs_check_in |= self.waits.has(End::OffTheScreen);
            return self.waits.close_all(End::OffTheScreen);
        };

        let has_lasted =
            termlink_client::now().saturating_sub(since) > termlink_client::millis(2 * RECORDS_LAG);
        if has_lasted && self.waits.first_id().is_none() {
            self.waits.open(
                &Dialog::new(
                    WaitKind::Approval,
                    "A dialog is open on its screen",
                    String::new(),
                ),
                End::OffTheScreen,
            );
        }
    }
}

const SAID_CHARS: usize = 300;

const RETRIES: Pauses = Pauses {
    first: Duration::from_secs(15),
    longest: Duration::from_secs(15 * 60),
};

const HELD_MAIL: &str =
    "Its mail is held until you prompt it, since agents have woken each other too often in a row";
