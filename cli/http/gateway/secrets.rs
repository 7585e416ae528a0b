//! A folder of secrets that are kept only as hashes, each with a record of what it is good for.
//!
//! A secret is `PREFIX_ID_RANDOM`, and its file is read for each request. So revoking one needs no
//! word to a running server.

use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use termlink_client::protocol::Hash;
use termlink_client::{Code, Result, files};

#[derive(Clone)]
pub(crate) struct Secrets<T> {
    dir: PathBuf,
    /// Lets people and secret scanners tell such a secret from other text.
    prefix: &'static str,
    records: PhantomData<T>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored<T> {
    #[serde(flatten)]
    pub(crate) record: T,
    pub(super) digest: Hash,
}

impl<T: Serialize + DeserializeOwned> Secrets<T> {
    pub(crate) fn new(dir: PathBuf, prefix: &'static str) -> Self {
        Self {
            dir,
            prefix,
            records: PhantomData,
        }
    }

    /// Stores `record` under `id`, which comes from [`new_id`], and returns its secret.
    pub(crate) fn issue(&self, id: &str, record: T) -> Result<String> {
        let path = self
            .path(id)
            .ok_or_else(|| Code::Invalid.error("that is no id"))?;
        let secret = format!("{}_{id}_{}", self.prefix, Hash(rand::random()));
        let digest = digest(&secret);

        files::write_json(&path, &Stored { record, digest })?;
        Ok(secret)
    }

    /// The record of a secret that a caller presents.
    pub(crate) fn check(&self, secret: &str) -> Result<Option<T>> {
        let stored = self.load(self.id_in(secret).unwrap_or_default())?;
        let matching = stored.filter(|stored| stored.digest == digest(secret));
        Ok(matching.map(|stored| stored.record))
    }

    pub(crate) fn load(&self, id: &str) -> Result<Option<Stored<T>>> {
        match self.path(id) {
            Some(path) => files::read_json(&path),
            None => Ok(None),
        }
    }

    pub(crate) fn list(&self) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for path in files::list(&self.dir)? {
            records.extend(files::read_json(&path)?);
        }
        Ok(records)
    }

    /// Ends a secret, and returns its id if this call has ended it. Of several who race, one does.
    pub(crate) fn revoke(&self, id_or_secret: &str) -> Result<Option<String>> {
        let id = self
            .id_in(id_or_secret)
            .unwrap_or(id_or_secret)
            .to_lowercase();
        let Some(path) = self.path(&id) else {
            return Ok(None);
        };

        match files::remove(&path) {
            Ok(()) => Ok(Some(id)),
            Err(_) if !path.exists() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn id_in<'a>(&self, secret: &'a str) -> Option<&'a str> {
        let mut parts = secret.split('_');
        parts.next().filter(|prefix| *prefix == self.prefix)?;
        parts.next()
    }

    /// None if `id` is no id, and so could name some other file.
    fn path(&self, id: &str) -> Option<PathBuf> {
        let is_id = id.len() == ID_DIGITS && id.chars().all(|digit| digit.is_ascii_hexdigit());
        is_id.then(|| self.dir.join(format!("{id}.json")))
    }
}

pub(crate) fn new_id() -> String {
    format!("{:.ID_DIGITS$}", Hash(rand::random()))
}

/// Comparing these in place of secrets takes a time that says nothing of the secrets.
pub(crate) fn digest(secret: &str) -> Hash {
    Hash::of(&[secret.as_bytes()])
}

const ID_DIGITS: usize = 12;
