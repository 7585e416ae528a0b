//! What a full disk, a failed write and a wrong clock do to a hub.
