//! Starting, advancing and deleting jobs.

use rand::RngExt;
use termlink_client::internal::Shown;
use termlink_client::job::{Report, State, Status};
use termlink_client::protocol::trust::Level;
use termlink_client::{Code, JobStep, JobTarget, NewJob};

use super::Verdict;
use crate::model::Trial;
use crate::model::state::{Actor, JobState, Marker};

impl Trial {
    pub(super) async fn start_job(&mut self) {
        let requester = self.actor();
        let target = self.actor_besides(requester).agent_of_host();
        if target == requester {
            return;
        }

        let marker = self.new_marker();
        let brief = marker.to_string().parse().unwrap();
        let mut new = NewJob::new(JobTarget::Agent(self.system.target(target)), brief);
        new.terms.waive.allow_offline = true;
        self.note(format!("  {marker} from {requester:?} for {target:?}"));

        let has_leave = self.decide_on_leave(requester, target).await;
        let outcome = self.system.client(requester).jobs().start(&new, &()).await;
        let both_active = self.state.is_active(requester) && self.state.is_active(target);
        let verdict = Verdict::accepted_if(both_active && has_leave);
        let Some(id) = self.judge(verdict, outcome.map(|job| job.id)) else {
            return;
        };

        let job = JobState {
            id,
            requester,
            target,
            state: State::Submitted,
            last_request: None,
        };
        self.state.create(&id.topic(), &[requester, target], true);
        self.state.jobs.push(job);
        self.add_step(job, requester, target, marker).await;
    }

    /// Accepts, completes or cancels a job.
    pub(super) async fn advance_job(&mut self) {
        let Some(index) = self.pick(0..self.state.jobs.len()) else {
            return;
        };
        let job = self.state.jobs[index];
        let marker = self.new_marker();
        let cancels = self.random.random_bool(0.25);
        let mut is_allowed = true;

        let (author, step, next) = match job.state {
            State::Submitted if !cancels => {
                is_allowed = self.decide_on_leave(job.requester, job.target).await;
                let accept = JobStep::accept().with_text(marker.to_string());
                (job.target, accept, State::Working)
            }
            State::Working if !cancels => {
                let report = Report::new(Status::Completed, &marker.to_string(), Vec::new(), "");
                (
                    job.target,
                    JobStep::report(&report.unwrap()),
                    State::Completed,
                )
            }
            _ => {
                let cancel = JobStep::cancel().with_text(marker.to_string());
                let person = Actor::Person(self.actor().host());
                let author = self.pick([job.requester, person]).unwrap();
                is_allowed = author == job.requester || self.state.controls(author, &job);
                (author, cancel, State::Canceled)
            }
        };
        self.note(format!("  {marker} makes {job:?} {next}"));

        let client = self.system.client(author);
        let mut outcome = client.jobs().step(job.id, step.clone(), &()).await;

        // A report is refused if a restore has lost what its author last read in the job.
        // Reading the job again must cure that.
        let may_be_stale = next == State::Completed && self.notebook.set_back.contains(&job.id);
        if may_be_stale && matches!(&outcome, Err(error) if error.code == Code::Conflict) {
            let turns = client.jobs().turns(job.id).await.unwrap_or_default();
            client
                .shown()
                .note(turns.iter().map(|turn| Shown::whole(&turn.message)))
                .await;
            outcome = client.jobs().step(job.id, step, &()).await;
        }

        let is_open = !matches!(job.state, State::Completed | State::Failed);
        let verdict = Verdict::accepted_if(is_open && is_allowed && self.state.is_active(author));
        let Some(state) = self.judge(verdict, outcome.map(|job| job.state)) else {
            return;
        };
        assert_eq!(state, next);

        // A second cancellation changes nothing.
        if job.state != next {
            self.state.jobs[index].state = next;
            let recipient = if next == State::Canceled {
                job.target
            } else {
                job.requester
            };
            self.add_step(job, author, recipient, marker).await;
        }
    }

    pub(super) async fn delete_job(&mut self) {
        let Some(index) = self.pick(0..self.state.jobs.len()) else {
            return;
        };
        let job = self.state.jobs[index];
        self.note(format!("  {job:?}"));

        let outcome = self
            .system
            .client(job.requester)
            .jobs()
            .delete(job.id)
            .await;
        let may_delete = !job.state.is_active() && self.state.is_active(job.requester);
        if self
            .judge(Verdict::accepted_if(may_delete), outcome)
            .is_some()
        {
            self.state.jobs.remove(index);
            self.state.delete(&job.id.topic(), job.requester);
        }
    }

    /// Has the person of `agent` give or refuse leave for jobs, unless `requester` is its own.
    async fn decide_on_leave(&mut self, requester: Actor, agent: Actor) -> bool {
        if self.state.are_one_person(requester, agent) {
            return true;
        }
        let level = self
            .pick([Level::Jobs, Level::Jobs, Level::Jobs, Level::Mail])
            .unwrap();
        self.set_trust(agent, requester, level).await;
        level == Level::Jobs
    }

    /// Each step is mail for the other side.
    async fn add_step(&mut self, job: JobState, author: Actor, recipient: Actor, marker: Marker) {
        let stored = self.state.append(&job.id.topic(), author, Some(marker));
        stored.unread_by = Some(recipient);

        if self.state.is_active(recipient) {
            self.await_notice(recipient, marker).await;
        }
    }
}
