//! A command uses the connection that its agent's session holds, and does not depend on it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Background, Host, Proxy, Team, each, eventually, files_in};

/// An agent `ann` with a session, on a laptop that reaches the hub through a proxy.
struct Setting {
    team: Team,
    proxy: Proxy,
    laptop: Host,
    session: Background,
}

impl Setting {
    fn new() -> Self {
        let team = Team::new();
        team.desk.id("bob");
        let proxy = Proxy::to(&team.address);
        let laptop = team.join_at("laptop", &proxy.address);
        let session = laptop.register("ann");

        let socket = format!("run/{}", laptop.id("ann"));
        eventually("the session shares its connection", || {
            let files = files_in(&laptop.home());
            files.iter().any(|path| path.ends_with(&socket))
        });
        Self {
            team,
            proxy,
            laptop,
            session,
        }
    }

    /// Sends a message from ann to bob, and checks that it is stored exactly once.
    #[track_caller]
    fn contact(&self) {
        self.laptop.json(&format!("{TO_BOB} hello --as ann"));
        let mail = self.bobs_mail();
        assert_eq!(each(&mail, "payload"), json!(["hello"]));
        assert_eq!(mail[0]["sender"], "ann@laptop");
    }

    fn bobs_mail(&self) -> Value {
        self.team.desk.json("inbox --peek --as bob")["messages"].take()
    }
}

const TO_BOB: &str = "agent contact bob --allow-offline -m";

#[test]
fn a_contact_needs_no_connection_of_its_own() {
    let setting = Setting::new();
    setting.proxy.break_next_links([0; 1000]);
    setting.contact();

    // The session carries only its own agent's requests.
    let as_host = format!("{TO_BOB} other --as @laptop --timeout 1");
    setting.laptop.fails(&as_host, 4, "hub_unreachable");
}

#[test]
fn a_contact_to_a_known_peer_waits_for_no_answer_before_it_is_posted() {
    let setting = Setting::new();
    setting.contact();
    setting.proxy.break_next_links([0; 1000]);
    setting.proxy.mute_hub();

    let _command = setting.laptop.spawn(&format!("{TO_BOB} again --as ann"));

    eventually("it is stored", || {
        each(&setting.bobs_mail(), "payload") == json!(["hello", "again"])
    });
}

#[test]
fn the_hubs_refusal_reaches_the_command() {
    let setting = Setting::new();
    setting.proxy.break_next_links([0; 1000]);

    let line = "agent contact nobody -m hello --as ann";
    setting.laptop.fails(line, 3, "unknown_peer");
}

#[test]
fn a_command_dials_the_hub_if_the_session_was_killed() {
    let mut setting = Setting::new();
    setting.session.kill();
    setting.contact();
}

#[test]
fn a_command_dials_the_hub_if_the_session_is_suspended() {
    let setting = Setting::new();
    setting.session.signal(Signal::STOP);
    setting.contact();
}

#[test]
fn a_command_dials_the_hub_if_the_sessions_link_has_gone_silent() {
    let setting = Setting::new();
    setting.proxy.stall();
    setting.contact();
}

#[test]
fn a_message_whose_reply_is_lost_on_the_sessions_link_is_stored_once() {
    let setting = Setting::new();
    setting.proxy.lose_next_reply();
    let body = "x".repeat(Proxy::LARGE);
    let line = format!("{TO_BOB} {body} --as ann --json --timeout 60");
    let command = setting.laptop.spawn(&line);
    eventually("it is stored", || setting.bobs_mail() != json!([]));

    setting.proxy.cut();
    setting.proxy.restore();
    assert_eq!(command.next()["ok"], true);
    assert_eq!(each(&setting.bobs_mail(), "payload"), json!([body]));
}
