//! What the two ends of a wormhole share: a private directory for each jump.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::{Code, Home, Name, Result, files};

use crate::sys::process::Process;
use crate::sys::tmux::{Pane, Typed};
use crate::variables;

const CONTINUITY: &str = "

## Continuity

You, the reader, continue the conversation that this note records. It is the same user and the same work,
and the agent that wrote this is leaving. Speak as that agent, not as a newcomer or a reviewer.
";

#[derive(Serialize, Deserialize)]
pub(crate) struct Jump {
    pub(crate) origin: Pane,
    /// The agent that jumped.
    pub(crate) process: Process,
    /// The anchor of its session, if the session is its own to give away.
    pub(crate) session: Option<Anchor>,
    /// The `jump` command, which prints to the origin until it ends.
    pub(crate) jump_command: Option<Anchor>,
    pub(crate) quit: String,
    /// The new agent, and where and with what it runs.
    pub(crate) command: Vec<String>,
    pub(crate) cwd: PathBuf,
    pub(crate) environment: BTreeMap<String, String>,
}

impl Jump {
    pub(crate) fn save(&self, dir: &Path) -> Result<()> {
        files::write_json(&dir.join("jump.json"), self)
    }

    pub(crate) fn load(dir: &Path) -> Result<Self> {
        files::read_json(&dir.join("jump.json"))?
            .ok_or_else(|| Code::NotFound.error(format!("there is no jump in {}", dir.display())))
    }

    /// The identity that both agents act as.
    pub(crate) fn agent(&self) -> Option<Name> {
        self.environment.get(variables::AGENT)?.parse().ok()
    }
}

/// Writes the note and the bootstrap prompt, and returns the jump's id and directory.
pub(crate) fn prepare(home: &Home, note: &str) -> Result<(String, PathBuf)> {
    let id = format!("{:08x}", rand::random::<u32>());
    let dir = home.path().join("wormholes").join(&id);
    files::write(&note_in(&dir), format!("{note}{CONTINUITY}").as_bytes())?;

    let bootstrap =
        include_str!("bootstrap.md").replace("{note}", &note_in(&dir).display().to_string());
    files::write(&bootstrap_in(&dir), bootstrap.as_bytes())?;
    Ok((id, dir))
}

/// The jump that this process came through.
pub(crate) fn current() -> Option<PathBuf> {
    std::env::var_os(variables::WORMHOLE)
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from)
}

/// Whether the new agent of the jump in `dir` has taken over.
pub(crate) fn is_done(dir: &Path) -> bool {
    done_in(dir).exists()
}

pub(crate) fn note_in(dir: &Path) -> PathBuf {
    dir.join("note.md")
}

pub(crate) fn bootstrap_in(dir: &Path) -> PathBuf {
    dir.join("bootstrap.md")
}

/// Enters `line` and nothing else in `pane`, and says whether it did. A draft that is in the way
/// is kept in the jump's directory `dir`.
pub(crate) async fn enter_line(pane: &Pane, line: &str, dir: &Path) -> Result<bool> {
    let Typed {
        was_entered,
        screen_with_draft,
    } = pane.enter_alone(line).await?;

    if let Some(screen) = screen_with_draft {
        let mut drafts = files::read(&draft_in(dir))?.unwrap_or_default();
        drafts.extend(screen.as_bytes());
        files::write(&draft_in(dir), &drafts)?;
    }
    Ok(was_entered)
}

/// Holds each screen on which a draft was erased.
pub(crate) fn draft_in(dir: &Path) -> PathBuf {
    dir.join("draft.txt")
}

/// Holds the new agent's anchor.
pub(crate) fn arrival_in(dir: &Path) -> PathBuf {
    dir.join("arrival.json")
}

pub(crate) fn done_in(dir: &Path) -> PathBuf {
    dir.join("done")
}
