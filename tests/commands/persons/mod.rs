//! One person's hosts act as one, and others on the hub do not.

mod links;
mod mail;
mod notes;
mod roles;
mod trust;
