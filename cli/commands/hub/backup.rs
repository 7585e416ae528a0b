use std::path::{Path, PathBuf};

use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Result};
use termlink_hub::maintenance::{self, Contents};

use super::{check, data_dir};
use crate::context::Context;
use crate::ui::output::warn;

/// In a backup: the keys and profile with which the hub's own home is a member.
pub(super) const OWN_HOST: &str = "host";

/// Copy this home's hub, running or not, into a new directory
///
/// The copy is checked, and holds all that was acknowledged before the command began. It holds the
/// hub's key and this host's too, so guard it as you do the hub.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to put it; it must not exist, or be empty
    dir: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let copy = async |to: &Path| maintenance::copy(&data_dir(&cx.home), to);
        let contents = make(cx, &self.dir, copy, |contents| contents).await?;
        cx.out.result(&contents, || {
            format!(
                "backed up {} to {}",
                check::in_words(&contents),
                self.dir.display()
            )
        })
    }
}

/// Makes `dir` a backup, with the hub's data from `fill`.
pub(super) async fn make<T>(
    cx: &Context<'_>,
    dir: &Path,
    fill: impl AsyncFnOnce(&Path) -> Result<T>,
    contents: fn(&T) -> &Contents,
) -> Result<T> {
    let to = std::path::absolute(dir).at(dir)?;
    if to.exists()
        && !to
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
    {
        return Err(Code::Conflict
            .error(format!("{} is not an empty directory", to.display()))
            .hint("Name a new one."));
    }
    files::make_dir(&to)?;
    let partial = tempfile::tempdir_in(&to).at(&to)?;
    let filled = fill(partial.path()).await?;
    check::damaged_files(contents(&filled))
        .into_iter()
        .for_each(warn);
    if let Ok(own) = cx
        .home
        .hub(Some(&contents(&filled).fingerprint.to_string()))
    {
        for name in ["keys", "profile.json"] {
            copy_tree(
                &own.dir().join(name),
                &partial.path().join(OWN_HOST).join(name),
            )?;
        }
    }
    // The log comes last, so that an interrupted backup cannot be restored.
    let mut parts = files::list(partial.path())?;
    parts.sort_by_key(|part| part.ends_with("log"));
    parts
        .iter()
        .try_for_each(|part| files::rename(part, &to.join(part.file_name().unwrap_or_default())))?;
    Ok(filled)
}

pub(super) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return files::read(from)?.map_or(Ok(()), |content| files::write(to, &content));
    }
    files::list(from)?
        .iter()
        .try_for_each(|inner| copy_tree(inner, &to.join(inner.file_name().unwrap_or_default())))
}
