//! Messages that wait on this host's disk for the hub. Being here is not being delivered.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, Code, Error, Millis, Name, Result};
use tokio::time::{Instant, sleep};

use crate::files::{self, IoContext};
use crate::{Client, Membership, Outgoing, now};

/// The queue for one hub, shared by all of a host's agents.
#[derive(Clone, Debug)]
pub struct Outbox {
    hub: Membership,
    dir: PathBuf,
}

/// A message in the outbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queued {
    /// What the outbox calls it.
    pub id: String,
    /// The agent that sends it; none for the person.
    pub agent: Option<Name>,
    /// The message, with its target as it was typed.
    pub outgoing: Outgoing,
    /// When it was queued.
    pub queued_at: Millis,
    /// Why the hub refused it. It is then kept, and not tried again.
    pub refused: Option<Error>,
    /// Saved before the first sending, so that every later one is the same batch to the same topic.
    signed: Option<String>,
    #[serde(skip)]
    path: PathBuf,
}

impl Queued {
    /// Whether it was sent with no answer, so that the hub may have it.
    pub fn was_sent(&self) -> bool {
        self.signed.is_some()
    }
}

impl Membership {
    /// This host's outbox for the hub.
    pub fn outbox(&self) -> Outbox {
        Outbox {
            hub: self.clone(),
            dir: self.dir.join("outbox"),
        }
    }
}

impl Outbox {
    /// Puts a message on disk, behind all that are there.
    pub fn push(&self, agent: Option<Name>, outgoing: Outgoing) -> Result<Queued> {
        files::make_dir(&self.dir)?;
        let _turn = files::lock_dir(&self.dir)?;
        // Counted and not timed, since clocks jump.
        let number = |path: &PathBuf| {
            path.file_name()?
                .to_str()?
                .split_once('-')?
                .0
                .parse::<u64>()
                .ok()
        };
        let next = files::list(&self.dir)?
            .iter()
            .filter_map(number)
            .max()
            .map_or(0, |last| last + 1);
        let id = format!("{:08x}", rand::random::<u32>());
        let path = self.dir.join(format!("{next:012}-{id}.{WAITING}"));
        let entry = Queued {
            id,
            agent,
            outgoing,
            queued_at: now(),
            refused: None,
            signed: None,
            path,
        };
        files::write_json(&entry.path, &entry).map(|()| entry)
    }

    /// All entries, oldest first, each read when it is reached.
    pub fn entries(&self) -> Result<impl Iterator<Item = Result<Queued>> + use<>> {
        let paths = files::list(&self.dir)?
            .into_iter()
            .filter(|path| has_ending(path, WAITING) || has_ending(path, REFUSED));
        Ok(paths.filter_map(|path| load(&path).transpose()))
    }

    /// Whether any entry is yet to be sent.
    fn has_waiting(&self) -> bool {
        self.waiting().is_ok_and(|paths| !paths.is_empty())
    }

    /// Gives an entry up, and returns it as it then was; none if it was delivered meanwhile.
    pub async fn remove(&self, entry: &Queued) -> Result<Option<Queued>> {
        let _turn = self.sending_turn().await?;
        let Some(current) = load(&entry.path)?.or(load(&entry.path.with_extension(REFUSED))?)
        else {
            return Ok(None);
        };
        files::remove(&current.path).map(|()| Some(current))
    }

    /// Sends the waiting entries in order, and tells `report` what became of each. It fails, and
    /// keeps the rest, as soon as the hub cannot give an answer.
    pub async fn flush(
        &self,
        client: &Client,
        mut report: impl FnMut(&Queued, Result<Delivered>),
    ) -> Result<()> {
        if !self.has_waiting() {
            return Ok(());
        }
        let _turn = self.sending_turn().await?;
        let mut client = client.clone();
        for path in self.waiting()? {
            let Some(mut entry) = load(&path)? else {
                continue;
            };
            let sent_before = entry.was_sent();
            let outcome = self.send(&mut client, &mut entry).await;
            match &outcome {
                Ok(_) => files::remove(&path)?,
                Err(error) if is_passing(error) => return outcome.map(drop),
                Err(refusal) => {
                    // These come before the hub looks for a duplicate, so they settle nothing.
                    let early = matches!(
                        refusal.code,
                        Code::Revoked | Code::Retired | Code::NotEnrolled | Code::BadSignature
                    );
                    entry.signed.take_if(|_| !(early && sent_before));
                    entry.refused = Some(refusal.clone());
                    files::write_json(&path, &entry)?;
                    files::rename(&path, &path.with_extension(REFUSED))?;
                }
            }
            report(&entry, outcome);
        }
        Ok(())
    }

    async fn send(&self, client: &mut Client, entry: &mut Queued) -> Result<Delivered> {
        if client.identity().address.agent != entry.agent {
            *client = Client::connect(&self.hub, entry.agent.as_ref()).await?;
        }
        let batch = match &entry.signed {
            Some(saved) => {
                Batch::from_bytes(BASE64.decode(saved.as_bytes()).unwrap_or_default().into())?
            }
            None => {
                let batch = client.sign(&entry.outgoing).await?;
                entry.signed = Some(BASE64.encode(&batch.to_bytes()?));
                files::write_json(&entry.path, entry).map(|()| batch)?
            }
        };
        client.deliver(&batch, &entry.outgoing.to).await
    }

    fn waiting(&self) -> Result<Vec<PathBuf>> {
        let mut paths = files::list(&self.dir)?;
        paths.retain(|path| has_ending(path, WAITING));
        Ok(paths)
    }

    /// One process sends at a time, which keeps the order.
    async fn sending_turn(&self) -> Result<File> {
        let (path, deadline) = (self.dir.join(".sending"), self.hub.patience.deadline());
        let file = File::create(&path).at(&path)?;
        while let Err(error) = file.try_lock() {
            if let fs::TryLockError::Error(error) = error {
                return Err(error).at(&path);
            }
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Code::TimedOut.error("another process is still sending the outbox"));
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(file)
    }
}

/// Whether a failure says nothing about the message, so that it is worth trying again later.
pub fn is_passing(error: &Error) -> bool {
    matches!(
        error.code,
        Code::HubUnreachable
            | Code::NetworkDenied
            | Code::WrongHub
            | Code::OutcomeUnknown
            | Code::TimedOut
            | Code::Io
    )
}

fn load(path: &Path) -> Result<Option<Queued>> {
    match files::read_json(path) {
        // One bad file must not hold up the rest.
        Err(error) if error.code == Code::Damaged => {
            let aside = path.with_extension("damaged");
            tracing::warn!(
                "a queued message cannot be read, and is set aside as {}: {error}",
                aside.display()
            );
            files::rename(path, &aside).map(|()| None)
        }
        other => Ok(other?.map(|entry| Queued {
            path: path.to_owned(),
            ..entry
        })),
    }
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension == ending)
}

const WAITING: &str = "json";
const REFUSED: &str = "refused";
