use serde::Serialize;
use termlink_client::api::{Discover, ListJobs, Presence};
use termlink_client::job::{Job, capability};
use termlink_client::{Code, Result};
use termlink_host::skills::{Offers, SKILLS, Skill};

use crate::app::output::warn;
use crate::app::render::{joined, table};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Args {
    /// List the skills
    #[command(after_help = "termlink skill list")]
    List,
    /// Print a skill, with only what the hub and its agents offer now
    #[command(after_help = "termlink skill show termlink-messaging")]
    Show {
        /// Its name
        name: String,
    },
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        match self {
            Self::List => Traits::LOCAL,
            Self::Show { .. } => Traits::DEFAULT,
        }
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        match self {
            Self::List => list(cx),
            Self::Show { name } => show(cx, &name).await,
        }
    }
}

fn list(cx: &Context<'_>) -> Result<()> {
    let mut skills = Vec::new();
    for skill in SKILLS.iter() {
        skills.push(Entry {
            name: skill.name,
            description: skill.description(),
        });
    }

    let listing = Listing { skills };
    let row = |skill: &Entry| [skill.name.to_owned(), skill.description.to_owned()];
    cx.out.result(&listing, || {
        table(["SKILL", "USE"], listing.skills.iter().map(row))
    })
}

async fn show(cx: &Context<'_>, name: &str) -> Result<()> {
    let skill = find(name)?;

    let mut offers = Offers::default();
    if skill.depends_on_hub() {
        match current_offers(cx).await {
            Ok(current) => offers = current,
            Err(error) => warn(format_args!(
                "could not get the current agents and jobs, so they are left out: {error}"
            )),
        }
    }

    let view = SkillView {
        name: skill.name,
        content: skill.text(&offers),
    };
    cx.out.result(&view, || view.content.trim_end().to_owned())
}

fn find(name: &str) -> Result<&'static Skill> {
    let found = SKILLS
        .iter()
        .find(|skill| skill.name.eq_ignore_ascii_case(name));

    found.ok_or_else(|| {
        let names = joined(SKILLS.iter().map(|skill| skill.name));
        Code::NotFound
            .error(format!("there is no skill {name}"))
            .hint(format!("Use one of: {names}."))
    })
}

/// Asks the hub who can take a job from the caller, and which jobs wait for the caller.
async fn current_offers(cx: &Context<'_>) -> Result<Offers> {
    let client = cx.reader().await?.of_shared_data();
    let me = &client.identity().address;

    let mut agents = client.members().discover(Discover::default()).await?;
    agents.retain(|agent| agent.can(capability::JOB) && agent.address != *me);

    let active = ListJobs {
        active: true,
        known: None,
    };
    let mut jobs = client.call(active).await?;
    jobs.retain(|job| job.requester != *me);

    Ok(Offers {
        agents: describe_agents(&agents),
        jobs: describe_jobs(&jobs),
        follow_ups: agents.iter().any(|agent| agent.can(capability::FOLLOW_UP)),
    })
}

fn describe_agents(agents: &[Presence]) -> String {
    if agents.is_empty() {
        return "**No agent can take a job now.** Tell the user so.".to_owned();
    }

    let names = agents.iter().map(|agent| {
        if agent.can(capability::FOLLOW_UP) {
            agent.address.to_string()
        } else {
            format!("{} (start-only)", agent.address)
        }
    });
    format!("These can take a job now: {}.", joined(names))
}

fn describe_jobs(jobs: &[Job]) -> String {
    if jobs.is_empty() {
        return "You have no jobs or offers.".to_owned();
    }

    let states = jobs.iter().map(|job| format!("{} ({})", job.id, job.state));
    format!("Yours, or offered to you, now: {}.", joined(states))
}

#[derive(Serialize)]
struct Listing {
    skills: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    description: &'static str,
}

#[derive(Serialize)]
struct SkillView {
    name: &'static str,
    content: String,
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn every_command_in_a_skill_parses() {
        for skill in termlink_host::skills::SKILLS {
            let text = skill.text(&Default::default());
            assert!(text.starts_with(&format!("---\nname: {}\ndescription: ", skill.name)));
            let shown = text
                .split(['`', '\n'])
                .map(str::trim_start)
                .filter(|piece| piece.starts_with("termlink "));
            let commands: Vec<_> = shown.map(|line| shlex::split(line).unwrap()).collect();
            assert!(!commands.is_empty());
            for words in commands {
                crate::Cli::try_parse_from(&words)
                    .unwrap_or_else(|error| panic!("{words:?}: {error}"));
            }
        }
    }
}
