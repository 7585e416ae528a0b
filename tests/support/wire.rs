//! Connections on which a test writes its own frames.

use termlink_client::protocol::{PublicKey, SecretKey, statement};
use termlink_client::{Home, Membership};
use tokio_tungstenite::tungstenite::ClientRequestBuilder;

use super::socket::{self, Socket};
use super::{Host, Team};

/// What it takes to open connections on which a test writes its own frames.
pub(crate) struct Dialer {
    url: String,
    ca_file: String,
    hub: PublicKey,
}

impl Dialer {
    pub(crate) fn new(team: &Team) -> Self {
        Self {
            url: format!("wss://{}/v1/client", team.address),
            ca_file: team.ca(),
            hub: membership(&team.desk).profile.hub,
        }
    }

    /// Connects as the person at `host`.
    pub(crate) fn dial(&self, host: &Host) -> Socket {
        let key = membership(host).key(None).unwrap();
        self.upgrade(key.public(), &key).unwrap()
    }

    /// Connects as `claimed`, with a proof by `key`.
    pub(crate) fn upgrade(&self, claimed: PublicKey, key: &SecretKey) -> Result<Socket, u16> {
        let tls = socket::tls(&self.url, self.ca_file.as_ref());
        let exporter = tls
            .conn
            .export_keying_material([0; 32], statement::EXPORTER_LABEL, None)
            .unwrap();
        let proof = key.sign(&statement::client_proof(&self.hub, &exporter));
        let request = ClientRequestBuilder::new(self.url.parse().unwrap())
            .with_header("termlink-key", claimed.to_string())
            .with_header("termlink-proof", proof.to_string());

        let mut socket = socket::upgrade(request, tls)?;
        assert_eq!(socket::next(&mut socket).unwrap()["result"]["protocol"], 1);
        Ok(socket)
    }
}

/// A client's header with the flags and opcode in `first_byte`. Its mask changes nothing.
pub(crate) fn frame_header(first_byte: u8, length: usize) -> Vec<u8> {
    let masked_with_long_length = 0xff;
    let mut header = vec![first_byte, masked_with_long_length];
    header.extend((length as u64).to_be_bytes());
    header.extend([0; 4]);
    header
}

pub(crate) fn membership(host: &Host) -> Membership {
    Home::at(host.home()).unwrap().hub(None).unwrap()
}
