//! What a restore of the hub has done to the messages that this host has seen.
