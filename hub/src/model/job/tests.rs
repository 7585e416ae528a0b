use std::time::Duration;

use termlink_protocol::Metadata;
use termlink_protocol::job::JobId;
use termlink_protocol::limits::RETURN_GRACE;

use super::*;
use crate::model::fixtures::host;

#[test]
fn the_first_to_accept_owns_the_job_and_the_others_stop_reading_it() {
    let mut record = submitted();
    assert!(record.readers().contains(&host("bob").fingerprint()));

    take(&mut record, "ann", Step::Accept).unwrap();

    assert_eq!(record.job.state, State::Working);
    assert_eq!(record.job.owner, Some(host("ann").address));
    assert!(!record.readers().contains(&host("bob").fingerprint()));
    assert_eq!(take(&mut record, "bob", Step::Accept), Err(Code::Conflict));
}

#[test]
fn each_step_belongs_to_one_role() {
    let forbidden = [
        ("boss", Step::Accept),
        ("boss", Step::Brief),
        ("boss", Step::Lapse),
        ("ann", Step::Cancel),
        ("ann", Step::Send),
        ("ann", Step::Offer),
        ("stranger", Step::Accept),
    ];
    for (who, step) in forbidden {
        assert_eq!(take(&mut submitted(), who, step), Err(Code::Forbidden));
    }
}

#[test]
fn a_job_is_rejected_only_when_all_have_declined() {
    let mut record = submitted();

    take(&mut record, "ann", Step::Reject).unwrap();
    assert_eq!(record.job.state, State::Submitted);
    assert_eq!(record.since, CREATED, "the wait does not start again");

    take(&mut record, "bob", Step::Reject).unwrap();
    assert_eq!(record.job.state, State::Rejected);
}

#[test]
fn a_report_sets_the_state() {
    for (text, state) in [
        (DONE, State::Completed),
        (BLOCKED, State::Failed),
        (QUESTION, State::InputRequired),
    ] {
        let mut record = working();
        report(&mut record, text, &[]);
        assert_eq!(record.job.state, state);
    }
}

#[test]
fn the_signed_state_counts_and_the_record_keeps_no_text() {
    let mut record = working();
    report(&mut record, DONE, &[(meta::STATE, "failed")]);

    assert_eq!(record.job.state, State::Failed);
    assert!(!serde_json::to_string(&record).unwrap().contains("builds"));
}

#[test]
fn an_interrupted_job_is_offered_again_unless_it_has_finished_a_turn() {
    let interrupted = [(meta::INTERRUPTED, "true")];
    let mut record = working();
    report(&mut record, BLOCKED, &interrupted);
    assert_eq!(record.job.state, State::Submitted);
    assert_eq!(record.job.fence, 2);

    let mut record = working();
    report(&mut record, DONE, &[]);
    take(&mut record, "boss", Step::Send).unwrap();
    report(&mut record, BLOCKED, &interrupted);
    assert_eq!(record.job.state, State::Failed);
}

#[test]
fn a_hold_keeps_the_job_waiting_until_its_holder_declines() {
    let mut record = submitted();
    assert!(record.hold(&host("stranger")).is_err());

    record.hold(&host("ann")).unwrap();
    assert_eq!(record.wait().unwrap().kept_by, [host("ann").fingerprint()]);

    take(&mut record, "ann", Step::Reject).unwrap();
    assert_eq!(record.wait().unwrap().kept_by, []);
}

#[test]
fn only_a_question_takes_a_response() {
    assert_eq!(
        take(&mut working(), "boss", Step::Respond),
        Err(Code::Conflict)
    );

    let mut record = working();
    report(&mut record, QUESTION, &[]);
    take(&mut record, "boss", Step::Respond).unwrap();

    assert_eq!(record.job.state, State::Working);
    assert_eq!(record.job.turn, 2);
    assert!(record.outcome.is_none());
}

#[test]
fn a_report_from_before_a_cancellation_is_late_even_after_a_restart() {
    let mut record = working();
    take(&mut record, "boss", Step::Cancel).unwrap();
    report(&mut record, DONE, &[]);
    assert_eq!(record.job.state, State::Canceled);

    take(&mut record, "boss", Step::Send).unwrap();
    report(&mut record, DONE, &[(meta::FENCE, "1")]);
    assert_eq!(record.job.state, State::Working);
    assert_eq!(record.job.late, [OFFSET, OFFSET]);

    report(&mut record, DONE, &[(meta::FENCE, "2")]);
    assert_eq!(record.job.state, State::Completed);
}

#[test]
fn a_report_on_an_earlier_turn_counts_only_if_it_is_blocked() {
    let mut record = working();
    take(&mut record, "boss", Step::Send).unwrap();

    report(&mut record, DONE, &[(meta::TURN, "1")]);
    assert_eq!(record.job.state, State::Working);

    report(&mut record, BLOCKED, &[(meta::TURN, "1")]);
    assert_eq!(record.job.state, State::Failed);
}

#[test]
fn a_job_that_no_one_accepts_fails() {
    let mut record = submitted();

    assert!(record.lapse(1000, NOW).contains("no one accepted it"));
    assert_eq!(record.job.state, State::Failed);
}

#[test]
fn a_job_whose_owner_is_gone_is_offered_again_unless_it_has_finished_a_turn() {
    let mut record = working();
    record.lapse(1000, NOW + 500);
    assert_eq!(record.job.state, State::Submitted);
    assert_eq!(record.job.owner, None);
    assert_eq!(record.job.fence, 2);
    assert_eq!(record.since, NOW + 500);

    let mut record = working();
    report(&mut record, DONE, &[]);
    take(&mut record, "boss", Step::Send).unwrap();
    record.lapse(1000, NOW + 500);
    assert_eq!(record.job.state, State::Failed);
}

#[test]
fn time_while_the_hub_was_down_does_not_count() {
    let hour = Duration::from_secs(3600);
    let second = Duration::from_secs(1);

    assert_eq!(time_waited(hour, 2 * hour), hour);
    assert_eq!(time_waited(hour, RETURN_GRACE), Duration::ZERO);
    assert_eq!(time_waited(hour, RETURN_GRACE + second), second);
}

#[test]
fn every_step_raises_the_time_of_the_update_even_if_the_clock_stands_still() {
    let mut record = working();
    assert_eq!(record.job.updated, NOW);

    take(&mut record, "boss", Step::Send).unwrap();
    assert_eq!(record.job.updated, NOW + 1);
}

#[test]
fn terms_need_a_lease_above_zero() {
    for lease in ["0", "soon"] {
        assert_eq!(terms(lease).unwrap_err().code, Code::Invalid);
    }
}

/// A job from `boss` that is offered to `ann` and `bob`.
fn submitted() -> JobRecord {
    let boss = host("boss");
    let job = Job {
        id: JobId([1; 6]),
        state: State::Submitted,
        task: String::new(),
        requester_id: boss.fingerprint(),
        requester: boss.address,
        target: "tag:rust".to_owned(),
        owner: None,
        owner_id: None,
        fence: 0,
        turn: 1,
        report: None,
        request: None,
        base: None,
        changes: None,
        after: Vec::new(),
        waits_for: Vec::new(),
        late: Vec::new(),
        usage: termlink_protocol::job::Usage::default(),
        away_since: None,
        paused_until: None,
        created: CREATED,
        updated: CREATED,
    };
    let offered = [host("ann").fingerprint(), host("bob").fingerprint()];
    JobRecord::new(job, terms("1000").unwrap(), offered.into())
}

/// The same job, once `ann` has accepted it.
fn working() -> JobRecord {
    let mut record = submitted();
    take(&mut record, "ann", Step::Accept).unwrap();
    record
}

fn terms(lease: &str) -> Result<Terms> {
    Terms::of(&metadata(&[
        (meta::TARGET, "tag:rust"),
        (meta::LEASE, lease),
        (meta::ACCEPT_WITHIN, "1000"),
        (meta::REOFFER, "true"),
    ]))
}

fn take(record: &mut JobRecord, who: &str, step: Step) -> Result<(), Code> {
    let message = StepMessage {
        step,
        by: &host(who),
        metadata: &metadata(&[]),
        text: "",
        offset: OFFSET,
        has_read_restart: false,
        acts_for_requester: false,
    };
    record.apply(&message, NOW).map_err(|error| error.code)
}

fn report(record: &mut JobRecord, text: &str, pairs: &[(&str, &str)]) {
    let message = StepMessage {
        step: Step::Report,
        by: &host("ann"),
        metadata: &metadata(pairs),
        text,
        offset: OFFSET,
        has_read_restart: false,
        acts_for_requester: false,
    };
    record.apply(&message, NOW).unwrap();
}

fn metadata(pairs: &[(&str, &str)]) -> Metadata {
    pairs
        .iter()
        .map(|&(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

const CREATED: Millis = 1000;
const NOW: Millis = 2000;
const OFFSET: u64 = 7;
const DONE: &str = "Status: completed\nSummary: It builds.";
const BLOCKED: &str = "Status: blocked\nSummary: Stuck.\nBlockers:\n- no compiler";
const QUESTION: &str =
    "Status: blocked\nSummary: Unsure.\nBlockers:\n- clarification_needed: which build?";
