//! Who is online, and which paths they have claimed.

mod claims;
pub(super) mod registrations;
mod sessions;
