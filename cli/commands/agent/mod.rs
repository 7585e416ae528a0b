//! `termlink agent …`

mod contact;
mod retire;

use super::discover;

commands! {
    Contact => contact,
    List => discover,
    Retire => retire,
}
