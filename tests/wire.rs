//! What the hub does with frames that our own client would never send.

use serde_json::{Value, json};
use termlink_client::protocol::frame::Frame;
use termlink_client::protocol::{Batch, BatchId, Body, Part, PublicKey, SecretKey, statement};
use termlink_client::{Draft, Home, Membership, Topic};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};

use crate::support::socket::{self, Socket};
use crate::support::{Host, Team};

/// A connection to the hub on which a test writes its own frames.
struct Raw(Socket);

impl Raw {
    /// Connects as `claimed`, with a proof by `key`.
    fn upgrade(team: &Team, claimed: PublicKey, key: &SecretKey) -> Result<Self, u16> {
        let url = format!("wss://{}/v1/client", team.address);
        let tls = socket::tls(&url, team.ca().as_ref());
        let exporter = tls
            .conn
            .export_keying_material([0; 32], statement::EXPORTER_LABEL, None)
            .unwrap();
        let proof = key.sign(&statement::client_proof(
            &membership(&team.desk).profile.hub,
            &exporter,
        ));
        let request = ClientRequestBuilder::new(url.parse().unwrap())
            .with_header("termlink-key", claimed.to_string())
            .with_header("termlink-proof", proof.to_string());

        let mut socket = socket::upgrade(request, tls)?;
        assert_eq!(socket::next(&mut socket).unwrap()["result"]["protocol"], 1);
        Ok(Self(socket))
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

fn membership(host: &Host) -> Membership {
    Home::at(host.home()).unwrap().hub(None).unwrap()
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
