use serde::Serialize;
use termlink_client::{Code, Result};

use crate::context::Context;
use crate::render::{joined, table};
use crate::skills::{SKILLS, Skill};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Args {
    /// List the skills
    List,
    /// Print a skill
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

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self::Show { name } = self else {
            let entry =
                |skill: &Skill| Entry { name: skill.name, description: skill.description() };
            let listing = Listing { skills: SKILLS.iter().map(entry).collect() };
            let rows = listing
                .skills
                .iter()
                .map(|skill| [skill.name, skill.description].map(String::from));
            return cx.out.result(&listing, || table(["SKILL", "USE"], rows));
        };
        let skill = SKILLS.iter().find(|skill| skill.name.eq_ignore_ascii_case(&name)).ok_or_else(
            || {
                let names = joined(SKILLS.iter().map(|skill| skill.name));
                Code::NotFound
                    .error(format!("there is no skill {name}"))
                    .hint(format!("Use one of: {names}."))
            },
        )?;
        cx.out.result(skill, || skill.content.trim_end().to_owned())
    }
}
