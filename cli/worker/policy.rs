//! What a worker will do, and where. It goes only by signatures and by keys on its own disk, so
//! that not even the hub can start anything.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use termlink_client::job::{Assignee, Step, meta};
use termlink_client::protocol::PublicKey;
use termlink_client::{Client, Code, Identity, Name, Result, Target, Turn, files};

use crate::agent::sessions;
use crate::sys::git;
use crate::ui::render::joined;

pub(crate) struct Policy {
    allowed: Vec<PublicKey>,
    roots: Vec<PathBuf>,
    tags: Vec<Name>,
    max_depth: u32,
}

/// A job that passed.
pub(super) struct Permit {
    requester: PublicKey,
    pub(super) dir: PathBuf,
    pub(super) depth: u32,
    /// Whether its requester has signed that it may be run again if its owner is gone.
    pub(super) reoffer: bool,
}

impl Permit {
    pub(super) fn cancels(&self, turn: &Turn) -> bool {
        turn.author.key == self.requester && Step::of(&turn.message.msg_type) == Some(Step::Cancel)
    }

    /// Whether `turn` is an input that the requester signed.
    pub(super) fn covers(&self, turn: &Turn) -> bool {
        turn.author.key == self.requester
            && Step::of(&turn.message.msg_type).is_some_and(Step::is_input)
    }
}

impl Policy {
    /// A name is looked up only the first time that it is given, and means that key from then on.
    pub(crate) async fn new(
        client: &Client,
        dir: &Path,
        allow: &[Target],
        roots: &[PathBuf],
        tags: Vec<Name>,
        max_depth: u32,
    ) -> Result<Self> {
        let here = [sessions::working_directory()?];
        let roots = if roots.is_empty() { &here } else { roots }
            .iter()
            .map(|root| {
                let real = root.canonicalize().ok().filter(|real| real.is_dir());
                real.ok_or_else(|| {
                    Code::Invalid.error(format!("--root {} is not a directory", root.display()))
                })
            });
        let roots = roots.collect::<Result<_>>()?;
        let path = dir.join("allowed.json");
        let (before, mut pinned): (BTreeMap<String, PublicKey>, BTreeMap<_, _>) = (
            files::read_json(&path)?.unwrap_or_default(),
            BTreeMap::new(),
        );
        for target in allow {
            let key = match before.get(&target.to_string()) {
                Some(key) => *key,
                None => client.resolve(target.clone()).await?.key,
            };
            pinned.insert(target.to_string(), key);
        }
        files::write_json(&path, &pinned)?;
        Ok(Self {
            allowed: pinned.into_values().collect(),
            roots,
            tags,
            max_depth,
        })
    }

    /// Checks a job by its first message; an error is the reason to give its requester.
    pub(super) fn permit(&self, me: &Identity, turns: &[Turn]) -> Result<Permit, String> {
        let first = turns
            .first()
            .filter(|first| Step::of(&first.message.msg_type) == Some(Step::Brief));
        let Turn {
            message, author, ..
        } = first.ok_or("it does not begin with a signed brief")?;
        let host_key = author.certificate.as_ref().map(|by| by.host_key);
        if !self
            .allowed
            .iter()
            .any(|&key| key == author.key || Some(key) == host_key)
        {
            let (who, id) = (&author.address, author.fingerprint());
            return Err(format!(
                "{who} ({id}) may not use {}; its owner can add `--allow {id}`",
                me.address
            ));
        }
        let signed = |key: &str| message.metadata.get(key).map(String::as_str);
        match signed(meta::TARGET).map(str::parse) {
            Some(Ok(Assignee::Key(key))) if key == me.key => {}
            Some(Ok(Assignee::Tag(tag))) if self.tags.contains(&tag) => {}
            _ => return Err(format!("its requester did not sign it for {}", me.address)),
        }
        let depth = signed(meta::DEPTH)
            .map_or(Ok(0), str::parse)
            .unwrap_or(u32::MAX);
        if depth >= self.max_depth {
            return Err(format!(
                "it has been delegated too deep: the limit is {} workers in a chain",
                self.max_depth
            ));
        }
        let origin = signed(meta::ORIGIN).filter(|_| {
            host_key.unwrap_or(author.key)
                == me.certificate.as_ref().map_or(me.key, |by| by.host_key)
        });
        let dir = self.directory(signed(meta::CWD), origin, signed(meta::REPOSITORY))?;
        Ok(Permit {
            requester: author.key,
            dir,
            depth,
            reoffer: signed(meta::REOFFER) == Some("true"),
        })
    }

    fn directory(
        &self,
        asked: Option<&str>,
        origin: Option<&str>,
        repository: Option<&str>,
    ) -> Result<PathBuf, String> {
        let inside = |dir: PathBuf| {
            dir.canonicalize().ok().filter(|real| {
                real.is_dir() && self.roots.iter().any(|root| real.starts_with(root))
            })
        };
        let roots = joined(self.roots.iter().map(|root| root.display()));
        if let Some(dir) = origin
            .filter(|_| asked.is_none())
            .and_then(|dir| inside(dir.into()))
        {
            return Ok(dir);
        }
        let mut fits: Vec<_> = match (asked, self.roots.as_slice()) {
            // A relative directory is under a root; joining an absolute one gives just that.
            (Some(dir), all) => all
                .iter()
                .filter_map(|root| inside(root.join(dir)))
                .collect(),
            (None, [only]) => vec![only.clone()],
            (None, all) => all
                .iter()
                .filter(|root| {
                    repository.is_some() && git::repository_id(root).as_deref() == repository
                })
                .cloned()
                .collect(),
        };
        fits.dedup();
        match (fits.as_slice(), asked) {
            ([dir], _) => Ok(dir.clone()),
            ([], Some(_)) => Err(format!(
                "`--cwd` must be a directory under one of the worker's roots: {roots}"
            )),
            _ => Err(format!(
                "it is not clear where to work: give `--cwd` with a full path under one of {roots}"
            )),
        }
    }
}
