//! A project with a remote, and a clone of it on each of one person's two hosts.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::jobs::{self, script};
use crate::support::{Background, Host, Run, Team, files_in, text};

pub(super) struct Scene {
    pub(super) team: Team,
    /// The requester, whose clone is `work`.
    pub(super) desk: Host,
    /// Its clone is `repo`.
    pub(super) server: Host,
}

impl Scene {
    pub(super) fn new() -> Self {
        let team = Team::new();
        let (desk, server) = (team.desk.clone(), team.join_owned("server"));
        configure_git(&desk);
        sh(
            &desk,
            "work",
            "git init -q --bare ../remote.git; git init -q; git remote add origin ../remote.git
             echo one > a.txt; seq 100 > b.txt; echo gone > c.txt
             git add .; git commit -qm start; git push -qu origin main",
        );

        let scene = Self { team, desk, server };
        scene.clone_on(&scene.server, "repo", "");
        scene
    }

    pub(super) fn clone_on(&self, host: &Host, dir: &str, flags: &str) {
        configure_git(host);
        let remote = self.desk.dir("remote.git");
        let line = format!(
            "rm -rf ./* .git; git clone -q {flags} file://{} .",
            remote.display()
        );
        sh(host, dir, &line);
    }

    /// Runs a shell script in the requester's clone.
    #[track_caller]
    pub(super) fn edit(&self, lines: &str) -> String {
        sh(&self.desk, "work", lines)
    }

    /// Leaves an unpushed commit on the branch `parser`, and staged, unstaged and untracked changes.
    pub(super) fn leave_work_unfinished(&self) {
        self.edit(
            "git checkout -qb parser; echo unpushed > d.txt; git add d.txt; git commit -qm unpushed
             echo staged >> a.txt; git add a.txt; echo unstaged >> a.txt
             rm c.txt; mkdir new; echo untracked > new/e.txt",
        );
    }

    /// The worker `w` on the server.
    pub(super) fn worker(&self) -> Background {
        worker(&self.server, "--name w --root ../repo")
    }

    /// Starts a job in which a [`worker`] runs `command`.
    #[track_caller]
    pub(super) fn start(&self, target_and_flags: &str, command: &str) -> String {
        jobs::start(&self.desk, &format!("{target_and_flags} {}", task(command)))
    }

    /// Has `w` run `command`, and returns the id of the completed job.
    #[track_caller]
    pub(super) fn complete(&self, command: &str) -> String {
        let id = self.start("w", command);
        self.completed(&id);
        id
    }

    #[track_caller]
    pub(super) fn completed(&self, id: &str) -> Value {
        let job = jobs::wait(&self.desk, id);
        assert_eq!(job["state"], "completed", "{job:#}");
        job
    }

    /// What the command of a job has printed, on one line.
    #[track_caller]
    pub(super) fn printed(&self, id: &str) -> String {
        text(&self.completed(id)["report"]["summary"])
    }

    /// Fetches a job, and returns its branch.
    #[track_caller]
    pub(super) fn fetch(&self, id: &str) -> String {
        text(&self.desk.json(&format!("job fetch {id}"))["branches"][0]["branch"])
    }

    /// Where `w` runs a job.
    pub(super) fn worktree(&self, id: &str) -> PathBuf {
        self.server
            .dir("repo")
            .join(format!(".termlink/worktrees/w-{id}"))
    }

    /// Checks that a checkout on the server is as the requester's is.
    #[track_caller]
    pub(super) fn assert_same_code(&self, checkout: &Path) {
        let state = "git rev-parse HEAD; git ls-files --stage; git status --porcelain -uall";
        assert_eq!(
            sh(&self.server, checkout.to_str().unwrap(), state),
            self.edit(state)
        );

        let files = |top: &Path| {
            let mut files = contents(top);
            files.retain(|path, _| !path.iter().any(|name| name == ".git"));
            files
        };
        assert_eq!(files(checkout), files(&self.desk.dir("work")));
    }

    /// Runs a job that does nothing, and checks that it has got the requester's code.
    #[track_caller]
    pub(super) fn assert_code_arrives(&self) {
        let _worker = self.worker();
        let id = self.complete("true");
        self.assert_same_code(&self.worktree(&id));
        assert_eq!(self.completed(&id)["changes"], Value::Null);
    }

    /// Checks that no job is started, and returns the reason.
    #[track_caller]
    pub(super) fn refusal(&self, target_and_flags: &str) -> String {
        let before = self.desk.json("job list");
        let reason = self
            .desk
            .fails(&format!("job start {target_and_flags} task"), 2, "invalid");
        assert_eq!(self.desk.json("job list")["jobs"], before["jobs"]);
        reason
    }
}

/// A worker that runs what a [`task`] says, and reports what that prints. `$PROMPT` has its input.
pub(super) fn worker(host: &Host, flags: &str) -> Background {
    script(
        host,
        "bin/obey",
        r#"export PROMPT="$(cat)"
printed=$(printf '%s\n' "$PROMPT" | sed -n 's/^do //p' | sh -e) || exit 1
echo Status: completed; echo Summary: ${printed:-nothing}"#,
    );
    jobs::worker(
        host,
        &format!("{flags} --allow @desk --resume obey -- obey"),
    )
}

/// The argument that has a [`worker`] run a command.
pub(super) fn task(command: &str) -> String {
    shlex::try_quote(&format!("do {command}"))
        .unwrap()
        .into_owned()
}

#[track_caller]
pub(super) fn sh(host: &Host, dir: &str, lines: &str) -> String {
    let mut shell = host.program("sh");
    shell.args(["-ec", lines]).current_dir(host.dir(dir));
    Run::of(&mut shell, b"").ok().trim_end().to_owned()
}

/// Each file below `top`, with whether it can be run and its bytes, or with where it links to.
pub(super) fn contents(top: &Path) -> BTreeMap<PathBuf, String> {
    let describe = |path: &Path| match path.read_link() {
        Ok(target) => format!("link to {}", target.display()),
        Err(_) => {
            let can_run = path.metadata().unwrap().permissions().mode() & 0o100 != 0;
            format!("{can_run} {}", std::fs::read(path).unwrap().escape_ascii())
        }
    };
    let entry = |path: &PathBuf| (path.strip_prefix(top).unwrap().to_owned(), describe(path));
    files_in(top).iter().map(entry).collect()
}

/// A made-up credential, in two parts so that this file holds none.
pub(super) const ADD_SECRET: &str =
    "printf 'TOKEN=ghp_%s\\n' x7Kq2mVb9ZtR4wLp8NcY3hJd6FsG1aEu5Bo0 > .env";

fn configure_git(host: &Host) {
    let settings = "[user]\nname = test\nemail = test@example.org\n\
                    [init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n";
    std::fs::write(host.dir("home").join(".gitconfig"), settings).unwrap();
}
