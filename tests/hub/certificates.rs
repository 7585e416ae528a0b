//! Certificates change freely, since members trust the hub's key.

use serde_json::json;

use crate::support::{Team, assert_has, socket, text};

#[test]
fn a_new_advertised_name_is_certified_by_the_same_authority() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let mut printed = laptop.json("channel url agent-chat-arc");

    team.restart_with("--advertise hub.example.org:9100");
    laptop.json("discover");

    // The test's socket goes to loopback whatever the name, and checks the certificate for the name.
    printed["url"] = json!(text(&printed["url"]).replace("127.0.0.1", "hub.example.org"));
    socket::tail(&printed).unwrap();
}

#[test]
fn an_operators_certificate_is_served_and_renewed_in_place() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let issue = |team: &Team| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        team.desk.write("key.pem", made.signing_key.serialize_pem());
        team.desk.write(
            "cert.pem",
            format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n")),
        );
        laptop.write("trusted.pem", made.cert.pem())
    };

    let trusted = issue(&team);
    team.restart_with("--tls-cert cert.pem --tls-key key.pem");
    let mut printed = laptop.json("channel url agent-chat-arc");
    assert_eq!(printed["ca_file"], json!(null));
    printed["ca_file"] = json!(trusted);
    socket::tail(&printed).unwrap();

    issue(&team);
    socket::tail(&printed).unwrap();

    team.desk.write("key.pem", "half written");
    socket::tail(&printed).unwrap();
    laptop.json("discover");

    team.hub.kill();
    let start = "hub start --listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem";
    assert_has(&team.desk.fails(start, 2, "invalid"), "key.pem");
}
