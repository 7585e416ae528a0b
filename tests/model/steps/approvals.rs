//! Asking for approval in the middle of a job, and answering, also late or without the right.

use rand::RngExt;
use serde_json::json;
use termlink_client::job::approval::{Request, RequestId};
use termlink_client::job::{JobId, State};
use termlink_client::{Approval, Destination, Draft, Outgoing, Subscribe, Topic};

use super::Verdict;
use crate::model::Trial;
use crate::model::state::Actor;

/// A request that its approver has seen, and may answer at any later time.
#[derive(Clone, Debug)]
pub(super) struct SeenRequest {
    job: JobId,
    approver: Actor,
    approval: Approval,
}

impl Trial {
    pub(super) async fn ask_approval(&mut self) {
        let jobs = self.state.jobs.iter().enumerate();
        let working = jobs.filter(|(_, job)| job.state == State::Working);
        let Some(index) = self.pick(Vec::from_iter(working.map(|(index, _)| index))) else {
            return;
        };
        let job = self.state.jobs[index];
        let approver = Actor::Person(self.actor().host());
        let marker = self.new_marker();
        self.note(format!("  {marker} to {approver:?} in {job:?}"));

        let id = RequestId(self.random.random());
        let mut request = Request::new(id, &marker.to_string(), AN_HOUR);
        let options = json!([{ "id": "yes", "name": "Allow", "kind": "allow_once" }]);
        request.options = serde_json::from_value(options).unwrap();

        let asker = self.system.client(job.target);
        let reader = self.system.client(approver);
        let keys = [reader.identity().key];
        let outcome = asker
            .approvals()
            .request(job.id, &request, &keys, &[])
            .await;
        let verdict = Verdict::accepted_if(self.state.is_active(job.target));
        if self.judge(verdict, outcome).is_none() {
            return;
        }

        self.await_notice(approver, marker).await;
        let topic = job.id.topic();
        self.state.jobs[index].state = State::InputRequired;
        self.state.jobs[index].last_request = Some(id);
        self.state.add_member(&topic, approver);
        let stored = self.state.append(&topic, job.target, Some(marker));
        stored.unread_by = Some(approver);

        let waiting = reader.jobs().get(job.id).await.unwrap();
        let approval = reader.approvals().pending(&waiting).await.unwrap().unwrap();
        assert_eq!(approval.request, request);
        self.notebook.requests.push(SeenRequest {
            job: job.id,
            approver,
            approval,
        });
    }

    /// An agent's dialogs are open to its own person as the links now stand, and no one else can answer there.
    pub(super) async fn enter_dialogs(&mut self) {
        let (agent, visitor) = (self.actor().agent_of_host(), self.actor());
        if !self.state.is_active(agent) {
            return;
        }
        let name = Topic::dialogs(self.system.client(agent).identity().fingerprint());
        self.note(format!("  {visitor:?} in the dialogs of {agent:?}"));

        let client = self.system.client(visitor);
        if visitor == agent || (!visitor.is_agent() && self.state.are_one_person(visitor, agent)) {
            let read = client.subscribe(Subscribe::to(name).last(1)).await;
            self.judge(
                Verdict::accepted_if(self.state.is_active(visitor)),
                read.map(drop),
            );
        } else {
            let answer = Outgoing::new(
                Destination::Topic {
                    name,
                    create: false,
                },
                vec![Draft::note("Yes.")],
            );
            self.judge(Verdict::Refused, client.send(&answer).await);
        }
    }

    /// Only the approver's first answer to the request that the job waits on may count.
    pub(super) async fn answer_approval(&mut self) {
        let requests = self.notebook.requests.clone();
        let Some(seen) = self.pick(requests.into_iter().rev().take(2)) else {
            return;
        };
        let anyone = self.actor();
        let author = self.pick([seen.approver, seen.approver, anyone]).unwrap();
        let request = &seen.approval.request;
        self.note(format!("  {author:?} answers {}", request.title));

        let client = self.system.client(author);
        let outcome = if self.random.random_bool(0.5) {
            client
                .internal()
                .send_approval(seen.job, &seen.approval, None)
                .await
        } else {
            client
                .approvals()
                .deny(seen.job, &seen.approval, None)
                .await
        };

        let waiting = self.state.jobs.iter().position(|job| {
            job.state == State::InputRequired && job.last_request == Some(request.id)
        });
        let verdict = Verdict::accepted_if(waiting.is_some() && author == seen.approver);
        if self.judge(verdict, outcome).is_some() {
            self.state.jobs[waiting.unwrap()].state = State::Working;
            self.state.append(&seen.job.topic(), author, None);
            self.state.mark_read(seen.approval.message.id, author);
        }
    }
}

/// In milliseconds. No request times out within a seed.
const AN_HOUR: u64 = 3_600_000;
