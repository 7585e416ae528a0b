//! Waking an idle agent that has no background hook, and finding out whether it can be woken.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use termlink_client::api::Activity;
use termlink_client::{Code, Result};
use tokio::time::timeout;

use super::state::{State, WakeReason};
use super::{Shared, until, update};
use crate::agent::instance::Contact;
use crate::agent::notice;
use crate::sys::process::Process;
use crate::sys::tmux::{Pane, Prompt};

pub(super) async fn run(shared: &Shared) -> Infallible {
    let mut waker = Waker::new(Instant::now());
    loop {
        update(shared, |state| state.check_turn(Instant::now()));

        let contact = shared.borrow().contact.clone();
        match contact {
            // An editor may keep such a session open, and its senders must know that it waits.
            Some(contact) if contact.is_headless => {
                update(shared, |state| state.wakeable = Some(false));
            }
            Some(contact) => waker.step(shared, &contact).await,
            None => {}
        }

        // Mail that is already waiting for its moment must not make this spin.
        let waiting = waker.due(&shared.borrow());
        let new_mail = until(shared, |state| waker.due(state) != waiting);
        let _ = timeout(TICK, new_mail).await;
    }
}

struct Waker {
    /// What the agent was last woken for.
    woken_for: Option<WakeReason>,
    /// When that was.
    woken_at: Option<Instant>,
    /// How often it has been woken again for the same reason.
    repeats: u32,
    /// The last notice, if it was typed.
    typed: Option<String>,
    /// When a background hook was last waiting. There is a gap between one and the next.
    waiter_seen: Option<Instant>,
    /// When asking the harness for a turn last failed, unless it has worked since.
    request_failed: Option<Instant>,
    /// When the harness's idle prompt last showed in its pane.
    prompt_seen: Option<Instant>,
    started: Instant,
}

impl Waker {
    fn new(started: Instant) -> Self {
        Self {
            woken_for: None,
            woken_at: None,
            repeats: 0,
            typed: None,
            waiter_seen: None,
            request_failed: None,
            prompt_seen: None,
            started,
        }
    }

    /// What the agent should be woken for now, unless it has been.
    fn due(&self, state: &State) -> Option<WakeReason> {
        let reason = state.reason_to_wake()?;

        // A harness that is starting may take the notice before it tells of its start, and holds
        // it until it is ready. A second one would then be put into the turn of the first.
        let is_recent = self.woken_at.is_some_and(|at| at.elapsed() < SLOW_START);
        if Some(reason) != self.woken_for {
            let is_on_its_way = is_recent && matches!(reason, WakeReason::UnreadAtStart(_));
            return (!is_on_its_way).then_some(reason);
        }

        // A harness that is changing its conversation may drop what is typed.
        let was_dropped = self.typed.is_some() && !is_recent;
        (was_dropped && self.repeats < MOST_REPEATS).then_some(reason)
    }

    fn note_woken(&mut self, reason: Option<WakeReason>) {
        self.repeats = if reason == self.woken_for {
            self.repeats + 1
        } else {
            0
        };
        self.woken_for = reason;
        self.woken_at = Some(Instant::now());
    }

    /// Wakes the agent if that is due and possible, and notes whether it is possible.
    ///
    /// The harness may still drop what it is given here. So the mail counts as notified only when
    /// the hook of the new turn runs.
    async fn step(&mut self, shared: &Shared, contact: &Contact) {
        let due = self.due(&shared.borrow());
        let text = notice::mail(shared.borrow().mail.unread);
        let is_busy = shared.borrow().activity == Activity::Busy;
        let adapter = contact.conversation.harness.adapter();

        let has_way = if let Some(start_turn) = adapter.start_turn(&contact.conversation, &text) {
            self.wake_by_request(start_turn, due).await
        } else if let (Some(pane), Some(prompt)) = (&contact.pane, adapter.idle_prompt()) {
            // The prompt is not expected while a turn runs.
            if is_busy && self.prompt_seen.is_some() {
                self.prompt_seen = Some(Instant::now());
            }
            self.wake_by_typing(pane, prompt, contact.conversation.pid, due, &text)
                .await
        } else {
            false
        };

        update(shared, |state| {
            if state.has_waiter {
                self.waiter_seen = Some(Instant::now());
            }
            let has_waiter = self
                .waiter_seen
                .is_some_and(|seen| seen.elapsed() < WAITER_GAP);

            // A session that is starting gets a moment to show a way, before senders are warned.
            let wakeable = has_way || has_waiter;
            if wakeable || self.started.elapsed() > TICK {
                state.wakeable = Some(wakeable);
            }
        });
    }

    /// Says whether the harness's own way works, as far as is known.
    async fn wake_by_request(
        &mut self,
        start_turn: impl Future<Output = Result<()>>,
        due: Option<WakeReason>,
    ) -> bool {
        let may_try = self
            .request_failed
            .is_none_or(|failed| failed.elapsed() > REQUEST_RETRY);
        if due.is_none() || !may_try {
            return self.request_failed.is_none();
        }

        let outcome = timeout(REQUEST_LIMIT, start_turn).await;
        match outcome.unwrap_or_else(|_| Err(Code::TimedOut.error("its harness did not answer"))) {
            Ok(()) => {
                self.note_woken(due);
                self.request_failed = None;
            }
            Err(error) => {
                tracing::warn!("cannot wake the agent: {error}");
                self.request_failed = Some(Instant::now());
            }
        }
        self.request_failed.is_none()
    }

    /// Says whether the pane has lately been fit for typing. It is not while it holds a draft.
    async fn wake_by_typing(
        &mut self,
        pane: &Pane,
        prompt: &str,
        harness_pid: u32,
        due: Option<WakeReason>,
        text: &str,
    ) -> bool {
        if let Some(typed) = self.typed.as_ref().filter(|_| due.is_some())
            && pane.enter_typed(typed).await == Ok(true)
        {
            self.note_woken(due);
            return true;
        }

        let needs_look = due.is_some() || !self.saw_prompt_within(LOOK_INTERVAL);
        if needs_look && shows_idle_prompt(pane, prompt, harness_pid).await {
            self.prompt_seen = Some(Instant::now());
            if due.is_some() && pane.type_line(text).await.is_ok() {
                self.note_woken(due);
                self.typed = Some(text.to_owned());
            }
        }
        self.saw_prompt_within(2 * LOOK_INTERVAL)
    }

    fn saw_prompt_within(&self, time: Duration) -> bool {
        self.prompt_seen.is_some_and(|seen| seen.elapsed() < time)
    }
}

async fn shows_idle_prompt(pane: &Pane, prompt: &str, harness_pid: u32) -> bool {
    let (Some(harness), Ok(prompt)) = (Process::find(harness_pid), prompt.parse::<Prompt>()) else {
        return false;
    };

    // The variable that names the pane is also inherited by programs in windows of their own.
    let pane_pid = pane.pid().await;
    let runs_there = harness
        .lineage()
        .any(|process| Some(process.anchor.pid) == pane_pid);

    runs_there
        && harness.has_terminal()
        && pane
            .screen()
            .await
            .is_ok_and(|screen| screen.is_idle(&prompt))
}

/// How often a running turn and a pane that is not idle are looked at.
const TICK: Duration = Duration::from_secs(1);
/// How often an idle pane is looked at.
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
/// The longest that a harness takes to replace a background hook that has woken it.
const WAITER_GAP: Duration = Duration::from_secs(5);
/// How long a harness that is starting may take to begin the turn for a notice.
const SLOW_START: Duration = Duration::from_secs(20);
/// How often a notice is typed again if no turn comes of it. So few cannot pile up.
const MOST_REPEATS: u32 = 2;

const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const REQUEST_RETRY: Duration = Duration::from_secs(10);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_brings_no_second_notice_while_the_first_may_be_on_its_way() {
        let start = Instant::now();
        let mut state = State::new("bob@desk".parse().unwrap(), start);
        state.mail.unread = 1;
        state.needs_check_in = false;
        state.check_turn(start + SLOW_START);
        let mut waker = Waker::new(start);
        let at_start = Some(WakeReason::UnreadAtStart(start));
        assert_eq!(waker.due(&state), at_start);

        let id = "3fa9c2d1e0b4-12".parse().unwrap();
        waker.note_woken(Some(WakeReason::NewMail { id, restores: 0 }));
        assert_eq!(waker.due(&state), None);

        // No turn has come of it, so the harness has dropped it.
        waker.woken_at = start.checked_sub(SLOW_START);
        assert_eq!(waker.due(&state), at_start);
    }

    #[test]
    fn a_typed_notice_that_starts_no_turn_is_repeated_only_twice() {
        let start = Instant::now();
        let mut state = State::new("bob@desk".parse().unwrap(), start);
        state.mail.unread = 1;
        state.needs_check_in = false;
        state.check_turn(start + SLOW_START);
        let mut waker = Waker::new(start);
        waker.typed = Some("notice".to_owned());

        for _ in 0..3 {
            let due = waker.due(&state);
            assert!(due.is_some());
            waker.note_woken(due);
            assert_eq!(waker.due(&state), None);
            waker.woken_at = start.checked_sub(SLOW_START);
        }
        assert_eq!(waker.due(&state), None);
    }
}
