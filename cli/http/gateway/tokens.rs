//! The gateway's tokens, and the tickets that are made from them.

use serde::{Deserialize, Serialize};
use termlink_client::protocol::Hash;
use termlink_client::{Code, Error, Fingerprint, Membership, Millis, Name, Result, Topic, now};

use super::secrets::{Secrets, Stored, digest, new_id};
use crate::app::scope::{Permission, Scope};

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
            id: new_id(),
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

#[derive(Clone)]
pub(crate) struct Tokens(Secrets<Token>);

impl Tokens {
    pub(crate) fn of(hub: &Membership) -> Self {
        Self(Secrets::new(hub.dir().join("gateway/tokens"), "tlg"))
    }

    /// Stores `token`, and returns the text that a caller presents.
    pub(crate) fn issue(&self, token: &Token) -> Result<String> {
        self.0.issue(&token.id, token.clone())
    }

    /// All tokens, oldest first.
    pub(crate) fn list(&self) -> Result<Vec<Token>> {
        let mut tokens = self.0.list()?;
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    /// Revokes the token with this id. The whole token will do as well.
    pub(crate) fn revoke(&self, id_or_token: &str) -> Result<String> {
        self.0.revoke(id_or_token)?.ok_or_else(|| {
            Code::NotFound
                .error("this host has no token with that id")
                .hint("`termlink gateway token --list` shows the ids.")
        })
    }

    /// The token that a caller presents as `text`.
    pub(super) fn check(&self, text: &str) -> Result<Token> {
        unexpired(self.0.check(text)?.ok_or_else(unknown)?)
    }

    /// Fails if a token that was accepted earlier has since expired or been revoked.
    pub(super) fn recheck(&self, token: &Token) -> Result<()> {
        self.load(&token.id)?;
        unexpired(token.clone()).map(drop)
    }

    /// The token as it was issued.
    pub(super) fn whole(&self, token: &Token) -> Result<Token> {
        Ok(self.load(&token.id)?.record)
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
        if digest(given_seal) != digest(&seal(claim, &stored)) {
            return Err(unknown());
        }

        let mut token = stored.record;
        token.expires = Some(expires.parse().map_err(|_| unknown())?);
        token.scope = Scope {
            can: vec![Permission::Read],
            topics: vec![topic.parse()?],
        };
        unexpired(token)
    }

    fn load(&self, id: &str) -> Result<Stored<Token>> {
        self.0.load(id)?.ok_or_else(unknown)
    }
}

fn seal(claim: &str, stored: &Stored<Token>) -> String {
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
