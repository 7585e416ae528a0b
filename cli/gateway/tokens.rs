//! The gateway's tokens. Each is a file that holds the hash of its secret.
//!
//! The file is read for each request, so revoking a token needs no word to a running gateway.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::protocol::Hash;
use termlink_client::{
    Code, Error, Fingerprint, Membership, Millis, Name, Result, Topic, files, now,
};

use super::scope::{Permission, Scope};

/// A token without its secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Token {
    pub(crate) id: String,
    pub(crate) agent: Name,
    /// The agent's key. A later agent of the same name is not this token's.
    pub(crate) sender_id: Fingerprint,
    #[serde(flatten)]
    pub(crate) scope: Scope,
    pub(crate) created: Millis,
    pub(crate) expires: Option<Millis>,
}

impl Token {
    pub(crate) fn new(
        agent: Name,
        sender_id: Fingerprint,
        scope: Scope,
        ttl: Option<Millis>,
    ) -> Self {
        let created = now();
        Self {
            id: format!("{:.ID_DIGITS$}", Hash(rand::random())),
            agent,
            sender_id,
            scope,
            created,
            expires: ttl.map(|ttl| created + ttl),
        }
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= now())
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    token: Token,
    digest: Hash,
}

#[derive(Clone)]
pub(crate) struct Tokens {
    dir: PathBuf,
}

impl Tokens {
    pub(crate) fn of(hub: &Membership) -> Self {
        Self {
            dir: hub.dir().join("gateway/tokens"),
        }
    }

    /// Stores `token`, and returns the text that a caller presents.
    pub(crate) fn issue(&self, token: Token) -> Result<String> {
        let text = format!("{PREFIX}{}_{}", token.id, Hash(rand::random()));
        let path = self.path(&token.id).ok_or_else(unknown)?;
        let digest = digest(&text);

        files::write_json(&path, &Stored { token, digest })?;
        Ok(text)
    }

    /// All tokens, oldest first.
    pub(crate) fn list(&self) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for path in files::list(&self.dir)? {
            tokens.extend(files::read_json::<Token>(&path)?);
        }
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    /// Revokes the token with this id. The whole token will do as well.
    pub(crate) fn revoke(&self, id_or_token: &str) -> Result<String> {
        let id = id_in(id_or_token).unwrap_or(id_or_token).to_lowercase();
        let Some(path) = self.path(&id).filter(|path| path.exists()) else {
            return Err(Code::NotFound
                .error("this host has no token with that id")
                .hint("`termlink gateway token --list` shows the ids."));
        };

        files::remove(&path)?;
        Ok(id)
    }

    /// The token that a caller presents as `text`.
    pub(super) fn check(&self, text: &str) -> Result<Token> {
        let stored = self.load(id_in(text).ok_or_else(unknown)?)?;
        if stored.digest != digest(text) {
            return Err(unknown());
        }
        unexpired(stored.token)
    }

    /// Fails if a token that was accepted earlier has since expired or been revoked.
    pub(super) fn recheck(&self, token: &Token) -> Result<()> {
        self.load(&token.id)?;
        unexpired(token.clone()).map(drop)
    }

    /// The token as it was issued.
    pub(super) fn whole(&self, token: &Token) -> Result<Token> {
        Ok(self.load(&token.id)?.token)
    }

    /// A text that reads one topic until `expires`, for a client that can set no header. Nothing
    /// is stored for it, and it ends with its token.
    pub(super) fn ticket(&self, token: &Token, topic: &Topic, expires: Millis) -> Result<String> {
        let stored = self.load(&token.id)?;
        let claim = format!("{}.{expires}.{topic}", token.id);
        Ok(format!("{}.{claim}", seal(&claim, &stored)))
    }

    /// The token behind a ticket, narrowed to what the ticket allows.
    pub(super) fn check_ticket(&self, ticket: &str) -> Result<Token> {
        let (given_seal, claim) = ticket.split_once('.').ok_or_else(unknown)?;
        let [id, expires, topic] = claim.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Err(unknown());
        };

        let stored = self.load(id)?;
        // Hashes are compared, so that the time taken says nothing of the seal.
        if digest(given_seal) != digest(&seal(claim, &stored)) {
            return Err(unknown());
        }

        let mut token = stored.token;
        token.expires = Some(expires.parse().map_err(|_| unknown())?);
        token.scope = Scope {
            can: vec![Permission::Read],
            topics: vec![topic.parse()?],
        };
        unexpired(token)
    }

    fn load(&self, id: &str) -> Result<Stored> {
        let path = self.path(id).ok_or_else(unknown)?;
        files::read_json(&path)?.ok_or_else(unknown)
    }

    /// None if `id` is no id, and so could name some other file.
    fn path(&self, id: &str) -> Option<PathBuf> {
        let is_id = id.len() == ID_DIGITS && id.chars().all(|digit| digit.is_ascii_hexdigit());
        is_id.then(|| self.dir.join(format!("{id}.json")))
    }
}

fn id_in(token: &str) -> Option<&str> {
    let (id, _secret) = token.strip_prefix(PREFIX)?.split_once('_')?;
    Some(id)
}

fn digest(text: &str) -> Hash {
    Hash::of(&[text.as_bytes()])
}

fn seal(claim: &str, stored: &Stored) -> String {
    Hash::of(&[claim.as_bytes(), &stored.digest.0]).to_string()
}

fn unexpired(token: Token) -> Result<Token> {
    if token.has_expired() {
        return Err(unauthorized("the token has expired"));
    }
    Ok(token)
}

fn unknown() -> Error {
    unauthorized("the token is unknown, or has been revoked")
}

pub(super) fn unauthorized(message: &str) -> Error {
    Code::Unauthorized.error(message)
}

/// Lets people and secret scanners tell a token from other text.
const PREFIX: &str = "tlg_";
const ID_DIGITS: usize = 12;
