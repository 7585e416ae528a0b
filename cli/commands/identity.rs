use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;
use termlink_client::protocol::{Hash, PublicKey, text};
use termlink_client::{Address, Code, Fingerprint, Membership, Name, Result};

use crate::app::input;
use crate::app::render::table;
use crate::commands::context::Context;

/// Show this host's keys, or import one for an agent
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink identity show")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the public keys of this host and its agents; the default
    Show,
    /// Give an agent an existing Ed25519 key, so that it keeps its fingerprint
    Import {
        /// The seed, as 32 raw bytes or 64 hex digits; `-` is stdin
        file: PathBuf,
        /// The agent's name [default: the one that --as names]
        #[arg(long)]
        name: Option<Name>,
    },
}

#[derive(Serialize)]
struct IdentityResult {
    keys: Vec<Key>,
}

#[derive(Serialize)]
struct Key {
    address: Address,
    sender_id: Fingerprint,
    public_key: PublicKey,
    file: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        if let Some(Action::Import { file, name }) = self.action {
            let name = name.or(cx.named(&hub)?.and_then(|address| address.agent));
            let name = name.ok_or_else(|| {
                Code::Invalid
                    .error("no agent is named")
                    .hint("Add `--name NAME`.")
            })?;

            hub.import(&name, seed(&file)?).await?;
            let key = Key::of(&hub, Some(&name))?;
            return cx.out.result(&key, || {
                format!("{} has the fingerprint {}", key.address, key.sender_id)
            });
        }

        let agents = hub.agents()?;
        let owners = std::iter::once(None).chain(agents.iter().map(Some));
        let report = IdentityResult {
            keys: owners
                .map(|owner| Key::of(&hub, owner))
                .collect::<Result<_>>()?,
        };

        let row = |key: &Key| {
            [
                key.address.to_string(),
                key.sender_id.to_string(),
                key.public_key.to_string(),
            ]
        };
        cx.out.result(&report, || {
            table(
                ["IDENTITY", "FINGERPRINT", "PUBLIC KEY"],
                report.keys.iter().map(row),
            )
        })
    }
}

impl Key {
    fn of(hub: &Membership, agent: Option<&Name>) -> Result<Self> {
        let public_key = hub.key(agent)?.public();
        Ok(Self {
            address: hub.address(agent),
            sender_id: public_key.fingerprint(),
            public_key,
            file: hub.key_path(agent),
        })
    }
}

fn seed(path: &Path) -> Result<[u8; 32]> {
    let mut bytes = Vec::new();
    input::open(path)?
        .take(1024)
        .read_to_end(&mut bytes)
        .map_err(|error| input::unreadable(path, &error))?;

    if let Ok(raw) = bytes.as_slice().try_into() {
        return Ok(raw);
    }
    match text::decode(&bytes).trim().parse() {
        Ok(Hash(seed)) => Ok(seed),
        Err(_) => Err(Code::Invalid
            .error(format!("{} is not an Ed25519 seed", path.display()))
            .hint("Give a file of exactly 32 raw bytes, or of 64 hex digits; PEM and OpenSSH keys are not read.")),
    }
}
