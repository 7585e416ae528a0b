//! The gateway and the console.

mod console;
mod gateway;
