//! Read tokens. They are signed claims, so the hub stores nothing for them.

use data_encoding::BASE64URL_NOPAD;
use termlink_protocol::api::{CreateToken, Token};
use termlink_protocol::codec::{Put, Reader};
use termlink_protocol::{
    Code, Detail, Error, Fingerprint, Millis, Result, Signature, Topic, statement,
};

use crate::Hub;
use crate::model::access::Need;
use crate::service::Principal;
use crate::util::now;

/// The right to read one topic as `holder`, for as long as the holder itself may.
pub(crate) struct Claims {
    pub(crate) holder: Fingerprint,
    pub(crate) topic: Topic,
    pub(crate) expires: Millis,
}

impl Principal {
    pub(crate) async fn create_token(&self, request: CreateToken) -> Result<Token> {
        self.require_topic(&request.topic, Need::Read).await?;
        if request.ttl == 0 {
            return Err(Code::Invalid.error("a token's lifetime must be above 0"));
        }

        let claims = Claims {
            holder: self.identity.fingerprint(),
            topic: request.topic,
            expires: now().saturating_add(request.ttl),
        };
        Ok(Token {
            token: self.hub.sign_token(&claims),
            expires: claims.expires,
            ca: self.hub.ca.clone(),
        })
    }
}

impl Hub {
    /// The claims of a token that this hub signed in this epoch, and that has not expired.
    pub(crate) fn verify_token(&self, token: &str) -> Result<Claims> {
        let Some(claims) = self.decode_token(token) else {
            return Err(bad_token("the token is not valid"));
        };
        if claims.expires <= now() {
            return Err(bad_token("the token has expired"));
        }
        Ok(claims)
    }

    fn sign_token(&self, claims: &Claims) -> String {
        let mut bytes = Vec::new();
        bytes
            .text(&self.epoch())
            .raw(&claims.holder.0)
            .u64(claims.expires)
            .text(claims.topic.as_str());

        let signature = self.secret.sign(&statement::token(&self.key, &bytes));
        bytes.extend(signature.0);
        BASE64URL_NOPAD.encode(&bytes)
    }

    fn decode_token(&self, token: &str) -> Option<Claims> {
        let bytes = BASE64URL_NOPAD.decode(token.as_bytes()).ok()?;
        let (claims, signature) = bytes.split_last_chunk()?;
        let statement = statement::token(&self.key, claims);
        if !self.key.signed(&statement, &Signature(*signature)) {
            return None;
        }

        let mut reader = Reader::new(claims.to_vec().into());
        if reader.text().ok()? != self.epoch() {
            return None;
        }
        let holder = Fingerprint(reader.array().ok()?);
        let expires = reader.u64().ok()?;
        let topic = reader.text().ok()?.parse().ok()?;
        Some(Claims {
            holder,
            topic,
            expires,
        })
    }
}

fn bad_token(reason: &str) -> Error {
    Code::Forbidden.error(reason).detail(Detail::BadTailUrl)
}
