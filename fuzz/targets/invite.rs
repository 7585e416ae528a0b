//! Invites and the addresses in them: what is read can be written and read again.

#![no_main]

use termlink_protocol::{Endpoint, Invite, InviteSecret, PublicKey};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(invite) = text.parse::<Invite>() {
        assert_eq!(
            invite.to_string().parse::<Invite>().unwrap().endpoints,
            invite.endpoints
        );
    }
    if let Ok(endpoint) = text.parse::<Endpoint>() {
        let (hub, secret) = (PublicKey([1; 32]), InviteSecret(Default::default()));
        let invite = Invite {
            hub,
            secret,
            endpoints: vec![endpoint],
        };
        assert_eq!(
            invite.to_string().parse::<Invite>().unwrap().endpoints,
            invite.endpoints
        );
    }
});
