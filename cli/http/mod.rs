//! The front ends that speak HTTP. The console is a page on the gateway's API.

pub(crate) mod console;
pub(crate) mod gateway;
