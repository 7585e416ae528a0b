//! Code that travels with jobs and notes, between real clones.

mod after;
mod fidelity;
mod front_ends;
mod handoff;
mod privacy;
mod results;
mod scene;
mod starting;
mod supervision;
