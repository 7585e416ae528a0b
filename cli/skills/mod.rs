//! The skills that are built into the binary.

#[derive(serde::Serialize)]
pub(crate) struct Skill {
    pub(crate) name: &'static str,
    pub(crate) content: &'static str,
}

impl Skill {
    pub(crate) fn description(&self) -> &'static str {
        self.content.lines().find_map(|line| line.strip_prefix("description: ")).unwrap_or_default()
    }
}

pub(crate) const SKILLS: [Skill; 2] = [
    Skill { name: "agent-handoff", content: include_str!("agent-handoff.md") },
    Skill { name: "termlink-messaging", content: include_str!("termlink-messaging.md") },
];

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn every_command_in_a_skill_parses() {
        for skill in super::SKILLS {
            assert!(
                skill.content.starts_with(&format!("---\nname: {}\ndescription: ", skill.name))
            );
            let shown =
                skill.content.split(['`', '\n']).filter(|piece| piece.starts_with("termlink "));
            let commands: Vec<_> = shown.map(|line| shlex::split(line).unwrap()).collect();
            assert!(!commands.is_empty());
            for words in commands {
                crate::Cli::try_parse_from(&words)
                    .unwrap_or_else(|error| panic!("{words:?}: {error}"));
            }
        }
    }
}
