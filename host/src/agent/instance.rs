//! The running harness that a hook or an MCP server works for.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::{Home, Result};

use super::sessions;
use super::windows::{self, Window};
use crate::harness::hooks::Conversation;
use crate::harness::{Harness, Role};
use crate::sys::process::Process;
use crate::sys::tmux::Pane;
use crate::variables;

/// One running harness, or one session of a harness that runs several.
#[derive(Clone, Debug)]
pub struct Instance {
    /// None for an MCP client that termlink does not know.
    pub harness: Option<Harness>,
    /// The agent is online for as long as this process lives.
    pub process: Process,
    pub(crate) role: Role,
    /// The directory that it works in.
    pub dir: PathBuf,
    /// The harness's own id for the session.
    pub(crate) session: Option<String>,
    window: Option<Window>,
}

impl Instance {
    /// The program that started this process, working in `dir` or else in the current directory.
    pub fn starter(harness: Option<Harness>, dir: Option<&Path>) -> Result<Self> {
        let process = Process::starter()?;
        let role = harness.map_or(Role::Interactive, |harness| {
            harness.adapter().role(&process)
        });

        // By its real path, so that it has one name however it was reached. It may be gone by now.
        let dir = match dir {
            Some(dir) => dir.canonicalize().unwrap_or_else(|_| dir.to_owned()),
            None => sessions::working_directory()?,
        };
        Ok(Self {
            harness,
            process,
            role,
            dir,
            session: None,
            window: None,
        })
    }

    /// The instance that runs `session`. In a shared server that is the session's window.
    ///
    /// A turn can outlast its window, and there is then none. Only `was_prompted` shows that the
    /// session is open again in another.
    pub fn in_session(
        mut self,
        home: &Home,
        session: Option<String>,
        was_prompted: bool,
    ) -> Result<Option<Self>> {
        self.session = session;
        let (Role::Server, Some(harness), Some(session)) = (self.role, self.harness, &self.session)
        else {
            return Ok(Some(self));
        };

        if let Some(window) = windows::remembered(home, session) {
            let open = self.in_window(window);
            if open.is_some() || !was_prompted {
                return Ok(open);
            }
        }
        match windows::bind(home, harness, &self.process, session, &self.dir)? {
            Some(window) => Ok(self.in_window(window)),
            None => Ok(Some(self)),
        }
    }

    /// The instances that are open in this one's directory: a shared server's windows, or itself.
    pub fn windows(&self) -> Vec<Self> {
        let (Role::Server, Some(harness)) = (self.role, self.harness) else {
            return vec![self.clone()];
        };
        let windows = windows::in_directory(harness, &self.process, &self.dir);
        windows
            .into_iter()
            .filter_map(|window| self.in_window(window))
            .collect()
    }

    /// The directory in which it was started, as far as that is known.
    pub fn project(&self) -> PathBuf {
        let variable = self
            .harness
            .and_then(|harness| harness.adapter().project_variable());
        match variable.and_then(variables::get).map(PathBuf::from) {
            Some(dir) => dir.canonicalize().unwrap_or(dir),
            None => self.dir.clone(),
        }
    }

    /// A variable as the instance's user set it.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        match self
            .window
            .as_ref()
            .and_then(|window| window.differences.get(name))
        {
            Some(difference) => difference.in_window.clone(),
            None => variables::get(name),
        }
    }

    /// What its holder needs in order to watch it and wake it.
    pub fn contact(&self, harness: Harness, transcript: Option<PathBuf>) -> Contact {
        let home = std::env::home_dir().unwrap_or_default();
        let conversation = Conversation {
            harness,
            pid: self.process.anchor.pid,
            is_in_server: self.window.is_some(),
            dir: self.dir.clone(),
            id: self.session.clone(),
            transcript,
            config_dir: harness.adapter().config_dir(&home),
        };
        Contact {
            conversation,
            pane: Pane::from_environment(|name| self.variable(name)),
            is_headless: self.role == Role::Headless,
        }
    }

    fn in_window(&self, window: Window) -> Option<Self> {
        Some(Self {
            process: Process::at(&window.process)?,
            role: Role::Interactive,
            window: Some(window),
            ..self.clone()
        })
    }
}

/// How a holder can watch its harness and wake it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contact {
    pub(crate) conversation: Conversation,
    pub(crate) pane: Option<Pane>,
    pub(crate) is_headless: bool,
}
