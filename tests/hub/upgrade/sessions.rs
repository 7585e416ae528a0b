//! A session goes on with its old version after its host has been upgraded.

use serde_json::json;

use crate::support::wire::{Dialer, membership};
use crate::support::{Team, assert_has, socket};

#[test]
fn doctor_names_an_old_session_on_an_upgraded_host() {
    let team = Team::new();
    team.desk.id("bob");
    let name = "bob".parse().unwrap();
    let key = membership(&team.desk).key(Some(&name)).unwrap();

    // Like the first release, this link does not say its version.
    let mut link = Dialer::new(&team).upgrade(key.public(), &key).unwrap();
    let anchor = json!({"pid": 1, "started": "once"});
    let register = json!({"id": 1, "op": "register", "anchor": anchor, "cwd": "/"});
    link.send(register.to_string().into()).unwrap();
    assert_eq!(socket::next(&mut link).unwrap()["error"], json!(null));

    assert_has(&team.desk.run("doctor").stdout, "bob@desk runs 0.1.0");
}
