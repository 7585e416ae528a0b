//! The skills that are built into the binary.

pub(crate) struct Skill {
    pub(crate) name: &'static str,
    content: &'static str,
}

/// What a hub offers at the moment that a skill is printed.
pub(crate) struct Offers {
    pub(crate) agents: String,
    pub(crate) jobs: String,
    pub(crate) follow_ups: bool,
}

impl Default for Offers {
    /// For a copy that is installed, and so cannot know.
    fn default() -> Self {
        Self {
            agents: "`termlink skill show termlink-delegate` prints this with the agents that can take a job now.".to_owned(),
            jobs: "`termlink job list --active` shows what is yours.".to_owned(),
            follow_ups: true,
        }
    }
}

impl Skill {
    /// The text, without the lines about what no one offers.
    pub(crate) fn text(&self, offers: &Offers) -> String {
        let line = |line| match line {
            "{agents}" => Some(offers.agents.as_str()),
            "{jobs}" => Some(offers.jobs.as_str()),
            _ => line
                .strip_suffix(" {follow-up}")
                .map_or(Some(line), |line| offers.follow_ups.then_some(line)),
        };
        self.content
            .lines()
            .filter_map(line)
            .flat_map(|line| [line, "\n"])
            .collect()
    }

    pub(crate) fn depends_on_hub(&self) -> bool {
        self.content.contains("\n{")
    }

    pub(crate) fn description(&self) -> &'static str {
        self.content
            .lines()
            .find_map(|line| line.strip_prefix("description: "))
            .unwrap_or_default()
    }
}

pub(crate) const SKILLS: [Skill; 7] = [
    Skill {
        name: "agent-handoff",
        content: include_str!("agent-handoff.md"),
    },
    Skill {
        name: "termlink-messaging",
        content: include_str!("termlink-messaging.md"),
    },
    Skill {
        name: "termlink-delegate",
        content: include_str!("termlink-delegate.md"),
    },
    Skill {
        name: "termlink-job-owner",
        content: include_str!("termlink-job-owner.md"),
    },
    Skill {
        name: "handoff-save",
        content: include_str!("handoff-save.md"),
    },
    Skill {
        name: "handoff-pickup",
        content: include_str!("handoff-pickup.md"),
    },
    Skill {
        name: "wormhole",
        content: include_str!("wormhole.md"),
    },
];

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn every_command_in_a_skill_parses() {
        for skill in super::SKILLS {
            assert!(
                skill
                    .content
                    .starts_with(&format!("---\nname: {}\ndescription: ", skill.name))
            );
            let text = skill.text(&Default::default());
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
