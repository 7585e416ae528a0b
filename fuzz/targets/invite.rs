//! Fuzzes invites and their addresses. What is read can be written and read again.

#![no_main]

use termlink_protocol::{Endpoint, Invite, InviteSecret, PublicKey};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(invite) = text.parse::<Invite>() {
        check_round_trip(&invite);
    }

    if let Ok(endpoint) = text.parse::<Endpoint>() {
        check_round_trip(&Invite {
            owner: None,
            seed: None,
            hub: PublicKey([1; 32]),
            secret: InviteSecret([0; 16]),
            endpoints: vec![endpoint],
        });
    }
});

fn check_round_trip(invite: &Invite) {
    let read: Invite = invite.to_string().parse().unwrap();
    assert_eq!(read.endpoints, invite.endpoints);
}
