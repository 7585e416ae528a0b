//! Read tokens. They are signed claims, so the hub stores nothing for them.

use data_encoding::BASE64URL_NOPAD;
use termlink_protocol::codec::{Put, Reader};
use termlink_protocol::{Code, Fingerprint, Millis, Result, Signature, Topic, statement};

use crate::Hub;

/// The right to read one topic as `holder`, for as long as the holder itself may.
pub(crate) struct Claims {
    pub(crate) holder: Fingerprint,
    pub(crate) topic: Topic,
    pub(crate) expires: Millis,
}

impl Claims {
    pub(crate) fn seal(&self, hub: &Hub) -> String {
        let mut bytes = Vec::new();
        bytes
            .text(&hub.epoch)
            .raw(&self.holder.0)
            .u64(self.expires)
            .text(self.topic.as_str());
        bytes.extend(hub.secret.sign(&statement::token(&hub.key, &bytes)).0);
        BASE64URL_NOPAD.encode(&bytes)
    }

    pub(crate) fn open(token: &str, hub: &Hub) -> Result<Self> {
        let refuse = |reason: &str| {
            Code::Forbidden
                .error(reason)
                .hint("Get a new address with `termlink channel url`.")
        };
        let claims = Self::decode(token, hub).ok_or_else(|| refuse("the token is not valid"))?;
        if claims.expires <= crate::now() {
            return Err(refuse("the token has expired"));
        }
        Ok(claims)
    }

    fn decode(token: &str, hub: &Hub) -> Option<Self> {
        let bytes = BASE64URL_NOPAD.decode(token.as_bytes()).ok()?;
        let (claims, signature) = bytes.split_last_chunk()?;
        hub.key
            .signed(&statement::token(&hub.key, claims), &Signature(*signature))
            .then_some(())?;
        let mut from = Reader::new(claims.to_vec().into());
        (from.text().ok()? == hub.epoch).then_some(())?;
        let (holder, expires) = (Fingerprint(from.array().ok()?), from.u64().ok()?);
        Some(Self {
            holder,
            expires,
            topic: from.text().ok()?.parse().ok()?,
        })
    }
}
