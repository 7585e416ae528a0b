//! The work that came before a job's present turn, checked by its signatures.

use termlink_protocol::job::{Assignee, Job, JobId, State, Step, meta};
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
        let is_requesters = self.test_for_requester(brief).await?;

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

    /// The reports by which earlier owners have passed a job on, oldest first. Each is signed by
    /// one to whom the job was given.
    pub async fn passes(self, job: &Job, turns: &[Turn]) -> Result<Vec<Turn>> {
        let mut passes = Vec::new();
        for turn in turns
            .iter()
            .filter(|turn| turn.message.metadata.contains_key(meta::PASSED))
        {
            let is_requesters = self.test_for_requester(&turns[0]).await?;
            if is_counted_report(turn, &turns[0], &job.late, &is_requesters) {
                passes.push(turn.clone());
            }
        }
        Ok(passes)
    }

    /// A test of whether a message comes from the same person as `brief`.
    async fn test_for_requester(self, brief: &Turn) -> Result<impl Fn(&Turn) -> bool + use<>> {
        let persons = self.client.persons();
        let mut requester = persons.of(brief.author.host()).await?;
        let mut hosts = vec![brief.author.host_key()];

        // An ephemeral requester's tag means the agents of its inviter.
        if let Some(guest) = &requester.guest {
            let person = persons.of(guest.inviter).await?;
            hosts.extend(person.hosts.first().map(|host| host.key));
            requester.links = person.links;
        }

        let links = persons.verify(&requester);
        Ok(move |turn: &Turn| {
            hosts
                .iter()
                .any(|&host| links.are_one(host, turn.author.host_key()))
        })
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

    let report = turns.iter().rfind(|turn| {
        is_counted_report(turn, brief, late, is_requesters)
            && turn.message.metadata.get(meta::STATE) == Some(&State::Completed.to_string())
    });
    report.map(|turn| &turn.message)
}

/// Whether `turn` is a report that came in time, from one to whom `brief` gives the job.
fn is_counted_report(
    turn: &Turn,
    brief: &Turn,
    late: &[u64],
    is_requesters: &dyn Fn(&Turn) -> bool,
) -> bool {
    let signed = |key| brief.message.metadata.get(key).map_or("", String::as_str);
    let is_assignee = match signed(meta::TARGET).parse() {
        Ok(Assignee::Key(key)) => turn.author.key == key,
        Ok(Assignee::Tag(_)) => signed(meta::EVERYONE) == "true" || is_requesters(turn),
        Err(_) => false,
    };
    is_assignee
        && Step::of(&turn.message.msg_type) == Some(Step::Report)
        && !late.contains(&turn.message.offset)
}
