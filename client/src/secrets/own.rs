//! The credentials that only this home can tell: its keys, and its hubs' invites and tail tokens.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use data_encoding::{BASE32_DNSSEC, BASE64URL_NOPAD};
use termlink_protocol::codec::Reader;
use termlink_protocol::{PublicKey, Signature, statement};

use super::{Match, run_length};
use crate::{Profile, files};

/// What cannot be read here is passed over, so that one damaged file stops no message.
#[derive(Clone, Default)]
pub(super) struct Own {
    /// The home's directory of hubs.
    dir: PathBuf,
    hubs: OnceLock<Vec<PublicKey>>,
    /// The content of each key file.
    keys: OnceLock<Vec<Vec<u8>>>,
}

impl Own {
    /// Those of the home in which a hub has this directory.
    pub(super) fn beside(hub_dir: &Path) -> Self {
        Self {
            dir: hub_dir.parent().unwrap_or(hub_dir).to_owned(),
            hubs: OnceLock::new(),
            keys: OnceLock::new(),
        }
    }

    /// The credential with which `word` starts.
    pub(super) fn starting(&self, bytes: &[u8], word: Range<usize>) -> Option<Match> {
        let text = &bytes[word.clone()];
        if self.is_invite(text) {
            return Some(Match::new("an invite to a hub", word));
        }
        if self.is_tail_token(text) {
            return Some(Match::new("a topic's tail token", word));
        }

        if run_length(text, u8::is_ascii_hexdigit) != KEY_DIGITS {
            return None;
        }
        let digits = word.start..word.start + KEY_DIGITS;
        if is_rest_of_ticket(&bytes[digits.end..]) {
            return Some(Match::new("a gateway's ticket", digits));
        }

        let is_it = |key: &Vec<u8>| key.eq_ignore_ascii_case(&text[..KEY_DIGITS]);
        let is_key = self.keys().iter().any(is_it);
        is_key.then(|| Match::new("one of this host's keys", digits))
    }

    /// An invite starts with its hub's key. That tells also if a mail program has wrapped the rest.
    fn is_invite(&self, word: &[u8]) -> bool {
        let Some((prefix, rest)) = word.split_at_checked(INVITE_PREFIX.len()) else {
            return false;
        };
        if !prefix.eq_ignore_ascii_case(INVITE_PREFIX) || rest.len() <= HUB_KEY_CHARS {
            return false;
        }

        self.hubs().iter().any(|hub| {
            let key = BASE32_DNSSEC.encode(&hub.0);
            key.as_bytes()[..HUB_KEY_CHARS].eq_ignore_ascii_case(&rest[..HUB_KEY_CHARS])
        })
    }

    /// A tail token has no prefix. It is known by its hub's signature.
    fn is_tail_token(&self, word: &[u8]) -> bool {
        if !TAIL_TOKEN_CHARS.contains(&word.len()) {
            return false;
        }
        let bytes = BASE64URL_NOPAD.decode(word).unwrap_or_default();
        let Some((claims, signature)) = bytes.split_last_chunk() else {
            return false;
        };

        let has_signed =
            |hub: &PublicKey| hub.signed(&statement::token(hub, claims), &Signature(*signature));
        has_form_of_claims(claims) && self.hubs().iter().any(has_signed)
    }

    fn hubs(&self) -> &[PublicKey] {
        self.hubs.get_or_init(|| {
            let key_in = |dir: &PathBuf| Some(Profile::load(dir).ok()??.hub);
            list(&self.dir).iter().filter_map(key_in).collect()
        })
    }

    fn keys(&self) -> &[Vec<u8>] {
        self.keys.get_or_init(|| {
            let mut paths = vec![self.dir.with_file_name("hub").join("hub.key")];
            for hub_dir in list(&self.dir) {
                paths.push(hub_dir.join("keys/host.key"));
                paths.extend(list(&hub_dir.join("keys/agents")));
            }

            let key_in = |path: &PathBuf| Some(files::read(path).ok()??.trim_ascii().to_vec());
            paths.iter().filter_map(key_in).collect()
        })
    }
}

/// An epoch, a holder with an expiry, and a topic. This spares other base64 a check of a signature.
fn has_form_of_claims(claims: &[u8]) -> bool {
    let mut reader = Reader::new(claims.to_vec().into());
    reader.text().is_ok()
        && reader.array::<16>().is_ok()
        && reader.text().is_ok()
        && reader.remaining() == 0
}

/// A ticket is `SEAL.TOKEN_ID.EXPIRY.TOPIC`.
fn is_rest_of_ticket(rest: &[u8]) -> bool {
    let mut fields = rest[..rest.len().min(32)].split(|&byte| byte == b'.');
    let mut next_is = |length: usize, fits: fn(&u8) -> bool| {
        let field = fields.next();
        field.is_some_and(|field| field.len() == length && field.iter().all(fits))
    };
    rest.starts_with(b".")
        && next_is(0, u8::is_ascii)
        && next_is(12, u8::is_ascii_hexdigit)
        && next_is(13, u8::is_ascii_digit)
}

fn list(dir: &Path) -> Vec<PathBuf> {
    files::list(dir).unwrap_or_default()
}

const INVITE_PREFIX: &[u8] = b"tl1";
/// How many characters of an invite depend on the hub's key alone.
const HUB_KEY_CHARS: usize = 51;
const KEY_DIGITS: usize = 64;
const TAIL_TOKEN_CHARS: Range<usize> = 112..1024;
