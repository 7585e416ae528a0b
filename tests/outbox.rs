//! Messages that wait on their host.
