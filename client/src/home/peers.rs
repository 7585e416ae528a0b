//! The key that each name had when this host last sent to it, which saves a contact its look-up.
//!
//! An entry is only a guess: the hub refuses a post whose name now means another key. So it is
//! written without a sync, and a failure to read or write one only costs that look-up.

use std::path::PathBuf;
use std::str::FromStr;

use termlink_protocol::{BatchId, Fingerprint, Target};

use super::Membership;
use crate::{blocking, files};

impl Membership {
    pub(crate) async fn last_key_of(&self, name: &Target) -> Option<Fingerprint> {
        if let Target::Fingerprint(key) = name {
            return Some(*key);
        }

        read(self.peers_dir().join(name.to_string())).await
    }

    pub(crate) async fn note_key_of(&self, name: &Target, key: Fingerprint) {
        let dir = self.peers_dir();
        let path = dir.join(name.to_string());
        let _ = blocking::run_brief(move || {
            files::make_dir(&dir)?;
            Ok(std::fs::write(path, key.to_string()))
        })
        .await;
    }

    /// Notes that the message `id` was signed for `key` as a guess at `name`, and got no answer.
    pub(crate) async fn note_guess(&self, id: BatchId, key: Fingerprint, name: &Target) {
        if matches!(name, Target::Fingerprint(_)) {
            return;
        }

        let (dir, name) = (self.guesses_dir(), name.to_string());
        let saving = blocking::run(move || {
            files::make_dir(&dir)?;
            files::write(&dir.join(format!("{id}-{key}")), name.as_bytes())
        });
        if let Err(error) = saving.await {
            tracing::warn!("send this message again by its name, and not to {key}: {error}");
        }
    }

    /// The name that `key` stood for, if that was a [guess](Self::note_guess) in the message `id`.
    pub(crate) async fn guessed_name(&self, id: BatchId, key: Fingerprint) -> Option<Target> {
        read(self.guesses_dir().join(format!("{id}-{key}"))).await
    }

    fn guesses_dir(&self) -> PathBuf {
        self.dir.join("guesses")
    }

    fn peers_dir(&self) -> PathBuf {
        self.dir.join("peers")
    }
}

async fn read<T: FromStr>(path: PathBuf) -> Option<T> {
    let content = blocking::run_brief(move || files::read(&path))
        .await
        .ok()??;
    str::from_utf8(&content).ok()?.parse().ok()
}
