use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use termlink_client::{Code, Result, files};
use termlink_host::harness::Harness;
use termlink_host::sys::process::Process;
use termlink_host::variables;
use termlink_host::wormhole::{Opening, arrival_in};

use crate::commands::context::Context;

/// Become the new agent. The new window runs this, so that tmux parses none of the command
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    dir: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, _: &Context<'_>) -> Result<()> {
        let Opening {
            command,
            cwd,
            environment,
        } = Opening::load(&self.dir)?;
        files::write_json(
            &arrival_in(&self.dir),
            &Process::anchor_of(std::process::id())?,
        )?;
        let mut agent = std::process::Command::new(&command[0]);
        // The server's own environment may name another agent or home.
        for name in variables::all_set() {
            agent.env_remove(name);
        }
        for name in Harness::session_variables() {
            agent.env_remove(name);
        }

        let error = agent
            .args(&command[1..])
            .env("PWD", &cwd)
            .current_dir(cwd)
            .envs(environment)
            .exec();
        Err(Code::Invalid.error(format!("cannot run {}: {error}", command[0])))
    }
}
