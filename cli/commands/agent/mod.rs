//! `termlink agent …`

mod answer;
mod approve;
pub(super) mod contact;
mod delivery;
mod deny;
mod handoff;
pub(super) mod inbox;
pub(super) mod reply;
mod retire;
mod start;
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
    Approve => approve,
    Deny => deny,
    Answer => answer,
    Start => start,
    List => discover,
    Retire => retire,
}
