//! The phones and other browsers that are signed in to the console.
//!
//! Pairing makes a code that works once, and briefly. A browser trades it for a sign-in that lasts.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use termlink_client::{Code, Error, Membership, Millis, Name, Result, files, millis, now};

use super::PublicUrl;
use crate::http::gateway::secrets::{Secrets, new_id};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Device {
    pub(crate) id: String,
    pub(crate) name: Name,
    pub(crate) created: Millis,
    pub(crate) expires: Millis,
}

impl Device {
    fn new(name: Name, ttl: Duration) -> Self {
        Self {
            id: new_id(),
            name,
            created: now(),
            expires: now() + millis(ttl),
        }
    }

    fn is_current(&self) -> bool {
        now() < self.expires
    }
}

#[derive(Clone)]
pub(crate) struct Devices {
    codes: Secrets<Device>,
    sign_ins: Secrets<Device>,
    url_file: PathBuf,
}

impl Devices {
    pub(crate) fn of(hub: &Membership) -> Self {
        let dir = hub.dir().join("console");
        Self {
            codes: Secrets::new(dir.join("pairings"), "tlp"),
            sign_ins: Secrets::new(dir.join("devices"), "tld"),
            url_file: dir.join("url.json"),
        }
    }

    /// Keeps the console's address for `--pair`.
    pub(crate) fn remember(&self, url: &PublicUrl) -> Result<()> {
        files::write_json(&self.url_file, &url.to_string())
    }

    pub(crate) fn remembered_url(&self) -> Result<Option<PublicUrl>> {
        let text = files::read_json::<String>(&self.url_file)?;
        text.map(|text| text.parse()).transpose()
    }

    /// A code for one sign-in, and when it expires.
    pub(crate) fn pair(&self, name: Name) -> Result<(String, Millis)> {
        for old in self.codes.list()?.iter().filter(|code| !code.is_current()) {
            self.codes.revoke(&old.id)?;
        }

        let pairing = Device::new(name, PAIRING_TIME);
        let code = self.codes.issue(&pairing.id, pairing.clone())?;
        Ok((code, pairing.expires))
    }

    /// Uses up a code, and returns the secret of a new sign-in.
    pub(super) fn sign_in(&self, code: &str) -> Result<String> {
        let pairing = self.codes.check(code)?.filter(Device::is_current);
        let pairing = pairing.ok_or_else(|| signed_out("this link was used, or has expired"))?;
        if self.codes.revoke(&pairing.id)?.is_none() {
            return Err(signed_out("this link was used"));
        }

        let device = Device::new(pairing.name, SIGN_IN_TIME);
        self.sign_ins.issue(&device.id, device.clone())
    }

    /// Fails unless `secret` is that of a device that is signed in.
    pub(super) fn check(&self, secret: &str) -> Result<()> {
        match self.sign_ins.check(secret)? {
            Some(device) if device.is_current() => Ok(()),
            _ => Err(signed_out("this browser is not signed in")),
        }
    }

    /// The devices that are signed in, oldest first.
    pub(crate) fn list(&self) -> Result<Vec<Device>> {
        let mut devices = self.sign_ins.list()?;
        devices.retain(Device::is_current);
        devices.sort_by_key(|device| device.created);
        Ok(devices)
    }

    /// Signs out the devices with this id or name, and voids the codes that were made for that name.
    pub(crate) fn revoke(&self, id_or_name: &str) -> Result<Vec<Device>> {
        let wanted = id_or_name.to_lowercase();
        let mut revoked = Vec::new();
        for store in [&self.codes, &self.sign_ins] {
            for device in store.list()? {
                if device.id == wanted || device.name.as_str() == wanted {
                    store.revoke(&device.id)?;
                    revoked.push(device);
                }
            }
        }

        if revoked.is_empty() {
            return Err(Code::NotFound
                .error("no device has that id or name")
                .hint("`termlink console --devices` lists them."));
        }
        Ok(revoked)
    }
}

fn signed_out(message: &str) -> Error {
    Code::Unauthorized
        .error(message)
        .hint("On the console's host, run `termlink console --pair NAME`, and open its link here.")
}

const PAIRING_TIME: Duration = Duration::from_secs(600);
pub(super) const SIGN_IN_TIME: Duration = Duration::from_secs(90 * 86_400);
