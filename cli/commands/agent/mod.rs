//! `termlink agent …`

mod contact;
mod delivery;
mod handoff;
mod inbox;
mod reply;
mod retire;
mod status;
mod thread;

use super::discover;

commands! {
    Contact => contact,
    Handoff => handoff,
    Inbox => inbox,
    Reply => reply,
    Status => status,
    Thread => thread,
    List => discover,
    Retire => retire,
}
