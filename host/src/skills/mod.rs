//! The skills that are built into the binary.

/// Instructions for a model, which a harness loads when they are needed.
pub struct Skill {
    /// The name of its folder among a harness's skills.
    pub name: &'static str,
    content: &'static str,
}

/// What a hub offers at the moment that a skill is printed.
pub struct Offers {
    /// A paragraph on the agents that can take a job.
    pub agents: String,
    /// A paragraph on the reader's active jobs.
    pub jobs: String,
    /// Whether any of those agents takes follow-ups.
    pub follow_ups: bool,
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
    pub fn text(&self, offers: &Offers) -> String {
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

    /// Whether its text changes with the [`Offers`].
    pub fn depends_on_hub(&self) -> bool {
        self.content.contains("\n{")
    }

    /// The line by which a model decides to load it.
    pub fn description(&self) -> &'static str {
        self.content
            .lines()
            .find_map(|line| line.strip_prefix("description: "))
            .unwrap_or_default()
    }
}

/// The skills that `setup` installs.
pub const SKILLS: [Skill; 7] = [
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
