//! What a restore does to queued mail, sessions and tails.
