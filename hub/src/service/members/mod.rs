//! The hosts and agents of a hub: how they join, who owns them, and how they leave.

mod ephemeral;
mod invites;
mod owners;
mod persons;
mod removal;
mod roster;
mod trust;
mod versions;
