//! Finding what keeps an installation from working, for `doctor`.

use std::process::Stdio;
use std::time::Duration;

use regex_lite::Regex;
use semver::Version;
use termlink_client::{Code, Result};

use super::change::Goal;
use super::{Action, Installer};
use crate::agent::choices::Choices;
use crate::harness::Harness;
use crate::harness::settings::{Problem, Setup};

impl Installer {
    /// Whether the hooks are installed; an error if they are, but cannot work.
    pub fn check(&self) -> Result<bool> {
        let files = self
            .harness
            .adapter()
            .files(&self.plain_setup(Default::default()));
        let names_termlink = |path| crate::harness::settings::read_text(path).contains("termlink");
        if !files.first().is_some_and(|(path, _)| names_termlink(path)) {
            return Ok(false);
        }
        if self.is_really_global() {
            return Ok(false);
        }
        // A team commits the files of all its harnesses, and each member has only some of those.
        if which::which(self.harness.to_string()).is_err() && self.came_with_clone() {
            return Ok(false);
        }
        let Some(program) = self.installed()?.program else {
            return Ok(false);
        };

        let own = self.own_problem(program)?;
        let problems = [own, self.harness.adapter().problem(&self.scope)];
        let (causes, fixes): (Vec<_>, Vec<_>) = problems
            .into_iter()
            .flatten()
            .map(|problem| (problem.cause, problem.fix))
            .unzip();
        if causes.is_empty() {
            return Ok(true);
        }

        Err(Code::Other
            .error(format!("{}: {}", self.harness, causes.join("; ")))
            .hint(fixes.join(" ")))
    }

    /// In the user's home directory, what looks like a project's hooks can be those of all projects.
    pub fn is_really_global(&self) -> bool {
        let hooks_file = |installer: &Self| {
            let setup = installer.plain_setup(Default::default());
            self.harness
                .adapter()
                .files(&setup)
                .into_iter()
                .next()
                .map(|(path, _)| path)
        };

        let mut global = self.clone();
        global.scope.global = true;
        global.scope.home = self.scope.home.canonicalize().unwrap_or(global.scope.home);
        !self.scope.global && hooks_file(self) == hooks_file(&global)
    }

    /// What is wrong with termlink's own entries, whose hooks run `program`.
    fn own_problem(&self, program: String) -> Result<Option<Problem>> {
        let scope_flag = if self.scope.global { " --global" } else { "" };
        let fix = format!("Run `termlink setup {}{scope_flag}` again.", self.harness);
        if which::which(&program).is_err() {
            let cause = format!("its hooks run {program}, which is not there");
            return Ok(Some(Problem { cause, fix }));
        }

        let setup = Setup {
            program,
            ..self.setup(Choices::default())?
        };
        let changes = self.changes(self.settings(&setup), Goal::Install)?;
        let outdated = changes
            .iter()
            .find(|change| matches!(change.action(), Action::Created | Action::Updated));

        if let Some(change) = outdated {
            let cause = format!(
                "termlink's hooks, server or approvals in {} are missing or out of date",
                change.path.display()
            );
            return Ok(Some(Problem { cause, fix }));
        }

        // A skill that is missing may have been deleted on purpose.
        let skills = self.changes(self.skills(), Goal::Install)?;
        if let Some(old) = skills
            .iter()
            .find(|skill| skill.action() == Action::Updated)
        {
            let cause = format!("the skill {} is out of date", old.path.display());
            return Ok(Some(Problem { cause, fix }));
        }

        let choices = Choices::around(&self.home, self.harness, &self.scope.project)?;
        let lacks_choices = !self.scope.global && choices.allow.is_none();
        Ok(lacks_choices.then(|| Problem {
            cause: "this project has termlink's hooks, but you have not set it up here".to_owned(),
            fix: format!("Run `termlink setup {}`.", self.harness),
        }))
    }
}

/// The version of a harness's program, if it is older than termlink supports.
pub async fn outdated_version(harness: Harness) -> Option<Version> {
    let mut command = tokio::process::Command::new(harness.to_string());
    command
        .arg("--version")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(VERSION_LIMIT, command.output())
        .await
        .ok()?
        .ok()?;

    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let version: Version = Regex::new(r"\d+\.\d+\.\d+")
        .ok()?
        .find(&printed)?
        .as_str()
        .parse()
        .ok()?;
    let oldest: Version = harness.adapter().oldest_version().parse().ok()?;
    (version < oldest).then_some(version)
}

/// A harness that runs on Node.js takes seconds to say its version.
const VERSION_LIMIT: Duration = Duration::from_secs(15);
