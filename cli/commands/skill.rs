use serde::Serialize;
use termlink_client::api::{Discover, ListJobs, Presence};
use termlink_client::job::capability;
use termlink_client::{Code, Result};

use crate::context::Context;
use crate::skills::{Offers, SKILLS, Skill};
use crate::ui::output::warn;
use crate::ui::render::{joined, table};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Args {
    /// List the skills
    List,
    /// Print a skill, with only what the hub and its agents offer now
    Show {
        /// Its name
        name: String,
    },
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
struct Shown {
    name: &'static str,
    content: String,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self::Show { name } = self else {
            let entry = |skill: &Skill| Entry {
                name: skill.name,
                description: skill.description(),
            };
            let listing = Listing {
                skills: SKILLS.iter().map(entry).collect(),
            };
            let rows = listing
                .skills
                .iter()
                .map(|skill| [skill.name, skill.description].map(String::from));
            return cx.out.result(&listing, || table(["SKILL", "USE"], rows));
        };
        let skill = SKILLS
            .iter()
            .find(|skill| skill.name.eq_ignore_ascii_case(&name))
            .ok_or_else(|| {
                let names = joined(SKILLS.iter().map(|skill| skill.name));
                Code::NotFound
                    .error(format!("there is no skill {name}"))
                    .hint(format!("Use one of: {names}."))
            })?;
        let offers = match skill.depends_on_hub() {
            true => offers(cx)
                .await
                .inspect_err(|error| {
                    warn(format_args!(
                        "printed without what the hub offers now: {error}"
                    ))
                })
                .unwrap_or_default(),
            false => Offers::default(),
        };
        let shown = Shown {
            name: skill.name,
            content: skill.text(&offers),
        };
        cx.out
            .result(&shown, || shown.content.trim_end().to_owned())
    }
}

async fn offers(cx: &Context<'_>) -> Result<Offers> {
    let client = cx.connect().await?;
    let mut agents = client.discover(Discover::default()).await?;
    agents.retain(|agent| agent.can(capability::JOB) && agent.address != client.identity().address);
    let describe = |agent: &Presence| {
        format!(
            "{}{}",
            agent.address,
            if agent.can(capability::FOLLOW_UP) {
                ""
            } else {
                " (start-only)"
            }
        )
    };
    let mut jobs = client
        .call(ListJobs {
            active: true,
            known: None,
        })
        .await?;
    jobs.retain(|job| job.requester != client.identity().address);
    Ok(Offers {
        agents: match agents.is_empty() {
            true => "**No agent can take a job now.** Tell the user so.".to_owned(),
            false => format!(
                "These can take a job now: {}.",
                joined(agents.iter().map(describe))
            ),
        },
        jobs: match jobs.is_empty() {
            true => "No job is yours or offered to you now.".to_owned(),
            false => format!(
                "Yours, or offered to you, now: {}.",
                joined(jobs.iter().map(|job| format!("{} ({})", job.id, job.state)))
            ),
        },
        follow_ups: agents.iter().any(|agent| agent.can(capability::FOLLOW_UP)),
    })
}
