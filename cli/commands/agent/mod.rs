//! `termlink agent …`

mod contact;
mod handoff;
mod inbox;
mod reply;
mod retire;
mod status;
mod thread;
mod waiting;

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
