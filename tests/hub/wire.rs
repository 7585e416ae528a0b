//! What the hub does with frames that our own client would never send.

use std::io::Write;

use serde_json::{Value, json};
use termlink_client::protocol::frame::Frame;
use termlink_client::protocol::ownership::OwnerGrant;
use termlink_client::protocol::person::Acceptance;
use termlink_client::protocol::{
    Batch, BatchId, Body, Invite, Part, PublicKey, SecretKey, statement,
};
use termlink_client::{Draft, Topic};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::Frame as Fragment;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::support::socket::{self, Socket};
use crate::support::wire::{Dialer, frame_header, membership};
use crate::support::{Team, text};

/// One such connection.
struct Raw(Socket);

impl Raw {
    fn upgrade(team: &Team, claimed: PublicKey, key: &SecretKey) -> Result<Self, u16> {
        Dialer::new(team).upgrade(claimed, key).map(Self)
    }

    fn new(team: &Team, key: &SecretKey) -> Self {
        Self::upgrade(team, key.public(), key).unwrap()
    }

    fn ask(&mut self, message: impl Into<Message>) -> Value {
        self.0.send(message.into()).unwrap();
        socket::next(&mut self.0).unwrap()
    }

    fn post_bytes(&mut self, bytes: &[u8]) -> Value {
        let Ok(Frame::Binary(frame)) = Frame::new(&json!({"id": 1, "op": "post"}), bytes) else {
            panic!("a request with a batch must be a binary frame");
        };
        self.ask(frame)
    }

    /// The error code with which a batch is refused.
    fn post(&mut self, batch: &Batch) -> Value {
        self.post_bytes(&batch.to_bytes().unwrap())["error"]["code"].clone()
    }
}

fn signed(key: &SecretKey, hub: &PublicKey) -> Batch {
    let id = BatchId(rand::random());
    Batch::sign(
        key,
        hub,
        Topic::lobby(),
        (id, 0),
        vec![Draft::note("hello")],
        rand::random,
    )
    .unwrap()
}

#[test]
fn a_key_that_is_not_enrolled_can_do_nothing() {
    let team = Team::new();
    let member = membership(&team.desk);

    let stranger = SecretKey::from_seed(&[7; 32]);
    assert_eq!(
        Raw::new(&team, &stranger).post(&signed(&stranger, &member.profile.hub)),
        "not_enrolled"
    );
    assert_eq!(
        Raw::new(&team, &stranger).ask(r#"{"id":1,"op":"discover"}"#)["error"]["code"],
        "not_enrolled"
    );

    let host_key = member.key(None).unwrap().public();
    assert_eq!(Raw::upgrade(&team, host_key, &stranger).err(), Some(403));

    let vouched = statement::agent(
        &member.profile.hub,
        &member.profile.host,
        &"x".parse().unwrap(),
        &stranger.public(),
    );
    let certificate = json!({"host_key": host_key, "signature": stranger.sign(&vouched)});
    let enrol = json!({"id": 1, "op": "enrol", "name": "x", "certificate": certificate});
    assert_eq!(
        Raw::new(&team, &stranger).ask(enrol.to_string())["error"]["code"],
        "bad_signature"
    );
}

#[test]
fn a_signature_holds_for_one_author_topic_and_hub() {
    let team = Team::new();
    team.desk.json("channel create other");
    let laptop = team.join("laptop");
    let hub = membership(&laptop).profile.hub;
    let key = membership(&laptop).key(None).unwrap();
    let other_key = membership(&team.desk).key(None).unwrap();

    let mut me = Raw::new(&team, &key);
    let batch = signed(&key, &hub);

    assert_eq!(
        Raw::new(&team, &other_key).post(&batch),
        "bad_signature",
        "sent again by someone else"
    );
    assert_eq!(
        me.post(&Batch {
            author: other_key.public(),
            ..batch.clone()
        }),
        "bad_signature"
    );
    assert_eq!(
        me.post(&Batch {
            topic: "other".parse().unwrap(),
            ..batch.clone()
        }),
        "bad_signature"
    );
    assert_eq!(
        me.post(&Batch {
            parts: signed(&key, &hub).parts,
            ..batch.clone()
        }),
        "bad_signature"
    );
    assert_eq!(
        me.post(&signed(&key, &other_key.public())),
        "bad_signature",
        "signed for another hub"
    );
    assert_eq!(
        me.post_bytes(&batch.to_bytes().unwrap())["result"]["offset"],
        0,
        "nothing was stored before"
    );
}

#[test]
fn the_hub_enforces_the_invariants_itself() {
    let team = Team::new();
    let hub = membership(&team.desk).profile.hub;
    let key = membership(&team.desk).key(None).unwrap();
    let mut me = Raw::new(&team, &key);

    let whole = |draft: Draft| Part::Shown {
        msg_type: draft.msg_type,
        metadata: draft.metadata,
        body: Body::Kept {
            salt: [0; 16],
            bytes: draft.body,
        },
    };
    for (part, code) in [
        (whole(Draft::new("", "untyped")), "invalid"),
        (whole(Draft::note("[T-1] with no thread")), "invalid"),
        (
            whole(Draft::note("[T-1] x").with("_thread", "T-2")),
            "invalid",
        ),
        (whole(Draft::note("to itself").reply_to(1)), "invalid"),
        (whole(Draft::note("")), "invalid"),
        (whole(Draft::note(vec![0; (1 << 20) + 1])), "over_limit"),
        (Part::Omitted(Default::default()), "malformed"),
    ] {
        let mut batch = signed(&key, &hub);
        batch.parts.push(part);
        batch.signature = key.sign(&statement::batch(&hub, &batch));
        assert_eq!(me.post(&batch), code);
    }
    assert_eq!(team.desk.json("channel info agent-chat-arc")["count"], 0);
}

#[test]
fn malformed_frames_are_refused_and_unknown_fields_ignored() {
    let team = Team::new();
    let hub = membership(&team.desk).profile.hub;
    let key = membership(&team.desk).key(None).unwrap();
    let mut me = Raw::new(&team, &key);

    let bytes = signed(&key, &hub).to_bytes().unwrap();
    assert_eq!(
        me.post_bytes(&bytes[..bytes.len() - 1])["error"]["code"],
        "malformed"
    );

    let unknown = me.ask(r#"{"id":7,"op":"levitate"}"#);
    assert_eq!(unknown["id"], 7);
    assert_eq!(unknown["error"]["code"], "malformed");
    assert_eq!(
        me.ask(r#"{"id":8,"op":"discover","new":[1]}"#),
        json!({"id": 8, "result": []})
    );

    for garbage in [Message::text("{"), Message::binary(vec![255; 9])] {
        let last = Raw::new(&team, &key).ask(garbage);
        assert_eq!(last["id"], 0);
        assert_eq!(last["error"]["code"], "malformed");
    }
    assert_eq!(team.desk.json("channel info agent-chat-arc")["count"], 0);
}

fn fragment(data: Data, payload: impl Into<Vec<u8>>, is_final: bool) -> Message {
    Message::Frame(Fragment::message(
        payload.into(),
        OpCode::Data(data),
        is_final,
    ))
}

#[test]
fn a_request_may_come_in_fragments_with_a_ping_between_them() {
    let team = Team::new();
    let mut socket = Dialer::new(&team).dial(&team.desk);

    // These lengths have the three sizes of header, and none is a multiple of the mask's.
    let request = json!({"id": 3, "op": "discover", "padding": "é".repeat(40_000)}).to_string();
    let (first, rest) = request.as_bytes().split_at(5);
    let (second, third) = rest.split_at(301);

    socket.send(fragment(Data::Text, first, false)).unwrap();
    socket.send(Message::Ping("there?".into())).unwrap();
    while socket.read().unwrap() != Message::Pong("there?".into()) {}

    socket
        .send(fragment(Data::Continue, second, false))
        .unwrap();
    socket.send(fragment(Data::Continue, third, true)).unwrap();
    let reply = socket::next(&mut socket).unwrap();
    assert_eq!(reply, json!({"id": 3, "result": []}));

    socket.close(None).unwrap();
    assert_eq!(socket::next(&mut socket), Err(String::new()));
}

#[test]
fn fragments_count_together_against_the_largest_frame() {
    let team = Team::new();
    let mut socket = Dialer::new(&team).dial(&team.desk);

    let half = vec![b' '; 1_200_000];
    socket
        .send(fragment(Data::Text, half.clone(), false))
        .unwrap();
    socket
        .get_mut()
        .write_all(&frame_header(0x80, half.len()))
        .unwrap();

    let last = socket::next(&mut socket).unwrap();
    assert_eq!(last["id"], 0);
    assert_eq!(last["error"]["code"], "over_limit");
}

#[test]
fn a_frame_that_breaks_the_rules_of_websockets_ends_the_connection() {
    let team = Team::new();
    let dialer = Dialer::new(&team);

    for (fault, bytes) in [
        ("no mask", vec![0x81, 0]),
        ("an extension", frame_header(0xc1, 0)),
        ("an unknown opcode", frame_header(0x83, 0)),
        ("a long ping", frame_header(0x89, 126)),
        ("a fragmented ping", frame_header(0x09, 0)),
        ("no first fragment", frame_header(0x80, 0)),
        ("two first fragments", frame_header(0x01, 0).repeat(2)),
        ("not UTF-8", [frame_header(0x81, 1), vec![0xff]].concat()),
    ] {
        let mut socket = dialer.dial(&team.desk);
        socket.get_mut().write_all(&bytes).unwrap();

        let last = socket::next(&mut socket).unwrap();
        assert_eq!(last["id"], 0, "{fault}");
        assert_eq!(last["error"]["code"], "malformed", "{fault}");
    }
}

#[test]
fn each_fixed_limit_is_enforced_by_the_hub() {
    let team = Team::new();
    let key = membership(&team.desk).key(None).unwrap();
    let code = |key: &SecretKey, request: Value| {
        let reply = Raw::new(&team, key).ask(request.to_string());
        reply["error"]["code"].clone()
    };

    let create = |name: usize, description: usize| {
        let description = "d".repeat(description);
        json!({"id": 1, "op": "create_topic", "topic": "t".repeat(name), "description": description})
    };
    assert_eq!(code(&key, create(129, 1)), "malformed");
    assert_eq!(code(&key, create(1, 4097)), "over_limit");
    assert_eq!(code(&key, create(128, 4096)), Value::Null);

    let nested = (0..128).fold(json!(0), |inner, _| json!([inner]));
    let status = |padding: Value| json!({"id": 1, "op": "status", "padding": padding});
    assert_eq!(code(&key, status(nested)), "malformed");

    let stranger = SecretKey::from_seed(&[7; 32]);
    let long = status(" ".repeat(4096).into());
    assert_eq!(code(&stranger, long), "over_limit");

    let mut me = Raw::new(&team, &key);
    for id in 1..=1100 {
        let tail =
            json!({"id": id, "op": "read", "topic": "agent-chat-arc", "from": 0, "wait": true});
        me.0.send(tail.to_string().into()).unwrap();
    }
    let refusal = socket::next(&mut me.0).unwrap();
    assert!(refusal["id"].as_u64().unwrap() > 1024);
    assert_eq!(refusal["error"]["code"], "outcome_unknown");
}

#[test]
fn a_forged_link_or_acceptance_is_refused() {
    let team = Team::new();
    let [laptop, stranger] = ["laptop", "stranger"].map(|name| team.join(name));
    let invite = text(&team.desk.json("hub invite --mine")["invite"]);
    let invite: Invite = invite.parse().unwrap();
    let hub = membership(&laptop).profile.hub;
    let [desk_key, laptop_key, stranger_key] =
        [&team.desk, &laptop, &stranger].map(|host| membership(host).key(None).unwrap());
    let [desk, me] = [desk_key.public(), stranger_key.public()];

    let refusal = |key: &SecretKey, request: Value| {
        Raw::new(&team, key).ask(request.to_string())["error"]["code"].take()
    };
    let naming = |signer: &SecretKey, invite: Value| {
        let owner = (desk.fingerprint(), OwnerGrant::sign(signer, &hub, &desk));
        json!({"id": 1, "op": "set_owner", "owner": owner, "invite": invite})
    };
    let accepting = |host: PublicKey, acceptance: &Acceptance| json!({"id": 1, "op": "accept_host", "host": host.fingerprint(), "acceptance": acceptance});

    // It cannot name an owner for another host, nor take in one that has not named it.
    assert_eq!(
        refusal(&stranger_key, naming(&laptop_key, json!(null))),
        "bad_signature"
    );
    let unasked = Acceptance::sign(&stranger_key, &hub, &laptop_key.public());
    assert_eq!(
        refusal(&stranger_key, accepting(laptop_key.public(), &unasked)),
        "conflict"
    );

    // What the hub knows of an invite, its digest, does not stand in for the invite's key.
    let own_word = Acceptance::sign(&stranger_key, &hub, &me);
    let by_invite = json!([invite.secret.digest(), own_word.signature]);
    assert_eq!(
        refusal(&stranger_key, naming(&stranger_key, by_invite)),
        "bad_signature"
    );

    // Once it has named the desk, only the desk's signature counts, whoever brings it.
    stranger.json("owner set @desk");
    let forged = Acceptance {
        owner: desk,
        ..own_word
    };
    for key in [&stranger_key, &desk_key] {
        assert_eq!(refusal(key, accepting(me, &forged)), "bad_signature");
    }
    assert_eq!(team.desk.json("owner show")["hosts"], json!(["@desk"]));
}
