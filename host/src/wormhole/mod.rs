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

/// An agent's move to a new window, as both windows read it from the jump's directory.
#[derive(Serialize, Deserialize)]
pub struct Jump {
    /// The pane that the agent leaves.
    pub origin: Pane,
    /// The agent that jumped.
    pub process: Process,
    /// The anchor of its session, if the session is its own to give away.
    pub session: Option<Anchor>,
    /// The `jump` command, which prints to the origin until it ends.
    pub jump_command: Option<Anchor>,
    /// The line that makes the old agent quit.
    pub quit: String,
    /// What the new window runs.
    #[serde(flatten)]
    pub opening: Opening,
}

/// The agent that a new window runs. It is passed in a file, so that tmux parses none of it.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// The variables that it is started with.
    pub environment: BTreeMap<String, String>,
}

impl Opening {
    /// Writes it to a directory from which `wormhole enter` starts it.
    pub(crate) fn save(&self, dir: &Path) -> Result<()> {
        files::write_json(&dir.join("jump.json"), self)
    }

    /// Reads it from such a directory, or from that of a jump.
    pub fn load(dir: &Path) -> Result<Self> {
        load(dir)
    }
}

fn load<T: serde::de::DeserializeOwned>(dir: &Path) -> Result<T> {
    files::read_json(&dir.join("jump.json"))?
        .ok_or_else(|| Code::NotFound.error(format!("there is no jump in {}", dir.display())))
}

impl Jump {
    /// Writes it to the jump's directory.
    pub fn save(&self, dir: &Path) -> Result<()> {
        files::write_json(&dir.join("jump.json"), self)
    }

    /// Reads it from the jump's directory.
    pub fn load(dir: &Path) -> Result<Self> {
        load(dir)
    }

    /// The identity that both agents act as.
    pub fn agent(&self) -> Option<Name> {
        self.opening.environment.get(variables::AGENT)?.parse().ok()
    }
}

/// Writes the note and the bootstrap prompt, and returns the jump's id and directory.
pub fn prepare(home: &Home, note: &str) -> Result<(String, PathBuf)> {
    let id = format!("{:08x}", rand::random::<u32>());
    let dir = home.path().join("wormholes").join(&id);
    files::write(&note_in(&dir), format!("{note}{CONTINUITY}").as_bytes())?;

    let bootstrap =
        include_str!("bootstrap.md").replace("{note}", &note_in(&dir).display().to_string());
    files::write(&bootstrap_in(&dir), bootstrap.as_bytes())?;
    Ok((id, dir))
}

/// The jump that this process came through.
pub fn current() -> Option<PathBuf> {
    std::env::var_os(variables::WORMHOLE)
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from)
}

/// Whether the new agent of the jump in `dir` has taken over.
pub(crate) fn is_done(dir: &Path) -> bool {
    done_in(dir).exists()
}

/// The handoff note in a jump's directory.
pub fn note_in(dir: &Path) -> PathBuf {
    dir.join("note.md")
}

/// The file in a jump's directory that tells the new agent what to do.
pub fn bootstrap_in(dir: &Path) -> PathBuf {
    dir.join("bootstrap.md")
}

/// Enters `line` and nothing else in `pane`, and says whether it did. A draft that is in the way
/// is kept in the jump's directory `dir`.
pub async fn enter_line(pane: &Pane, line: &str, dir: &Path) -> Result<bool> {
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
pub fn draft_in(dir: &Path) -> PathBuf {
    dir.join("draft.txt")
}

/// Holds the new agent's anchor.
pub fn arrival_in(dir: &Path) -> PathBuf {
    dir.join("arrival.json")
}

/// The file whose presence says that the jump is over.
pub fn done_in(dir: &Path) -> PathBuf {
    dir.join("done")
}
