//! `termlink agent …`

mod contact;

use super::discover;

commands! {
    Contact => contact,
    List => discover,
}
