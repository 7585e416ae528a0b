//! The jobs that came before a job, checked by their signatures.

use termlink_protocol::job::{Assignee, JobId, State, Step, meta};
use termlink_protocol::{Code, Message, Result};

use super::{Jobs, Turn};

impl Jobs<'_> {
    /// The jobs after which the job with this `brief` starts.
    ///
    /// It fails with [`Code::Conflict`] unless the same person has asked for each, and one to whom
    /// they gave it has signed that it is completed. So the hub's word alone starts nothing.
    pub async fn predecessors(self, brief: &Turn) -> Result<Vec<Predecessor>> {
        let ids = JobId::awaited_by(&brief.message.metadata)?;
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let persons = self.client.persons();
        let mut requester = persons.of(brief.author.host()).await?;
        // An ephemeral requester's tag means the agents of its inviter.
        let mut inviter = None;
        if let Some(guest) = &requester.guest {
            let person = persons.of(guest.inviter).await?;
            inviter = person.hosts.first().map(|host| host.key);
            requester.links = person.links;
        }
        let links = persons.verify(&requester);
        let is_requesters = |turn: &Turn| {
            let hosts = inviter.into_iter().chain([brief.author.host_key()]);
            hosts
                .into_iter()
                .any(|host| links.are_one(host, turn.author.host_key()))
        };

        let mut predecessors = Vec::new();
        for id in ids {
            let history = self.history(id).await?;
            let report = completing_report(&history.turns, &history.job.late, &is_requesters);
            let Some(report) = report.cloned() else {
                let problem = format!(
                    "it was to start after job {id}, which has no signed report of completion"
                );
                return Err(Code::Conflict.error(problem));
            };
            predecessors.push(Predecessor {
                id,
                turns: history.turns,
                report,
            });
        }
        Ok(predecessors)
    }
}

/// A job that has completed, and that another starts after.
#[derive(Clone, Debug)]
pub struct Predecessor {
    /// Its id.
    pub id: JobId,
    /// Its messages, of which the first is its brief.
    pub turns: Vec<Turn>,
    /// The report that has completed it.
    pub report: Message,
}

fn completing_report<'a>(
    turns: &'a [Turn],
    late: &[u64],
    is_requesters: &dyn Fn(&Turn) -> bool,
) -> Option<&'a Message> {
    let is_step = |turn: &Turn, step| Step::of(&turn.message.msg_type) == Some(step);
    let brief = turns
        .first()
        .filter(|first| is_step(first, Step::Brief) && is_requesters(first))?;

    let signed = &brief.message.metadata;
    let assignee: Assignee = signed.get(meta::TARGET)?.parse().ok()?;
    let is_for_everyone = signed
        .get(meta::EVERYONE)
        .is_some_and(|value| value == "true");

    let report = turns.iter().rfind(|turn| {
        let is_assignee = match &assignee {
            Assignee::Key(key) => turn.author.key == *key,
            Assignee::Tag(_) => is_for_everyone || is_requesters(turn),
        };
        is_assignee
            && is_step(turn, Step::Report)
            && !late.contains(&turn.message.offset)
            && turn.message.metadata.get(meta::STATE) == Some(&State::Completed.to_string())
    });
    report.map(|turn| &turn.message)
}
