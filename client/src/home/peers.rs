//! The key that each name had when this host last sent to it, which saves a contact its look-up.
//!
//! An entry is only a guess: the hub refuses a post whose name now means another key. So it is
//! written without a sync, and a failure to read or write one only costs that look-up.

use std::path::PathBuf;

use termlink_protocol::{Fingerprint, Target};

use super::Membership;
use crate::{blocking, files};

impl Membership {
    pub(crate) async fn last_key_of(&self, name: &Target) -> Option<Fingerprint> {
        if let Target::Fingerprint(key) = name {
            return Some(*key);
        }

        let path = self.peers_dir().join(name.to_string());
        let content = blocking::run_brief(move || files::read(&path))
            .await
            .ok()??;
        str::from_utf8(&content).ok()?.parse().ok()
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

    fn peers_dir(&self) -> PathBuf {
        self.dir.join("peers")
    }
}
