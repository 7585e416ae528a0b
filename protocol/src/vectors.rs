//! Pins the bytes of the protocol to the vectors in `docs/protocol.md`.

use data_encoding::HEXLOWER;

use crate::api::{HistoryMark, Post};
use crate::frame::{Frame, Request};
use crate::invariant::{Audit, Invariant};
use crate::*;

fn key(byte: u8) -> SecretKey {
    SecretKey::from_seed(&[byte; 32])
}

fn record(head: &Head, drafts: Vec<Draft>) -> Record {
    let hub = key(1).public();
    let topic = "builds".parse().unwrap();
    let stamp = (BatchId([4; 16]), 1_700_000_000_000);
    let batch = Batch::sign(&key(3), &hub, topic, stamp, drafts, || [5; 16]).unwrap();

    Record::after(head, Verified::new(batch, &hub).unwrap(), 1_700_000_000_123)
}

#[test]
fn the_documented_vectors_hold() {
    let hub = key(1);
    let host = key(2);
    let agent = key(3);

    let record = record(&Head::default(), vec![Draft::chat("[T-7] hi")]);
    let batch = record.batch.to_bytes().unwrap();
    let vouched = statement::agent(
        &hub.public(),
        &"desk".parse().unwrap(),
        &"bob".parse().unwrap(),
        &agent.public(),
    );
    let request = Request {
        id: 1,
        op: Post::default().into(),
    };
    let Ok(Frame::Binary(frame)) = Frame::new(&request, &batch) else {
        panic!("a request with a batch must be a binary frame");
    };
    let invite = Invite {
        hub: hub.public(),
        secret: InviteSecret([7; 16]),
        owner: None,
        seed: None,
        endpoints: vec!["127.0.0.1:9100".parse().unwrap()],
    };
    let client_proof = agent.sign(&statement::client_proof(&hub.public(), &[6; 32]));
    let hub_proof = hub.sign(&statement::hub_proof(&hub.public(), &[6; 32]));
    let signed = statement::batch(&hub.public(), &record.batch);
    let frame_start = frame.strip_suffix(&batch[..]).unwrap();
    let message_id = MessageId::new(&record.batch.topic, 0);
    let mark = HistoryMark::new(&hub, 1_600_000_000_000, 1_700_000_000_000, 42);

    let vectors = [
        ("hub key", hub.public().to_string()),
        ("agent key", agent.public().to_string()),
        ("fingerprint", agent.public().fingerprint().to_string()),
        ("client proof", client_proof.to_string()),
        ("hub proof", hub_proof.to_string()),
        ("certificate", host.sign(&vouched).to_string()),
        ("digest", record.batch.parts[0].digest().to_string()),
        ("statement", HEXLOWER.encode(signed.as_bytes())),
        ("batch", HEXLOWER.encode(&batch)),
        ("frame start", HEXLOWER.encode(frame_start)),
        ("link", record.link.to_string()),
        ("message id", message_id.to_string()),
        ("invite", invite.to_string()),
        ("history mark", mark.tag.to_string()),
    ];

    let expected: String = vectors
        .map(|(name, value)| format!("{name:13}{value}\n"))
        .concat();
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/protocol.md"))
        .unwrap();
    assert!(
        page.contains(&expected),
        "the protocol has changed; its vectors are now:\n{expected}"
    );
}

#[test]
fn no_changed_bit_of_a_record_passes_the_audit() {
    let record = record(
        &Head::default(),
        vec![Draft::chat("[T-7] hi"), Draft::note("x").reply_to(0)],
    );
    let author = Identity {
        key: key(3).public(),
        address: "@desk".parse().unwrap(),
        certificate: None,
        admin: false,
    };
    let failures = |records: &[Record]| {
        let mut audit = Audit::new(
            key(1).public(),
            record.batch.topic.clone(),
            crate::Floor::default(),
        );
        for record in records {
            audit.record(record, Some(&author));
        }
        audit
            .finish(&record.head())
            .iter()
            .map(|violation| violation.invariant)
            .collect::<Vec<_>>()
    };
    let mut bytes = Vec::new();
    record.encode(&mut bytes);
    assert_eq!(
        failures(&Record::decode_all(bytes.clone().into()).unwrap()),
        []
    );
    assert_eq!(failures(&[]), [Invariant::AppendOnly]);
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        if let Ok(records) = Record::decode_all(changed.into()) {
            assert!(!failures(&records).is_empty(), "byte {at}");
        }

        let truncated = bytes[..at].to_vec();
        assert!(at == 0 || Record::decode_all(truncated.into()).is_err());
    }
}

#[test]
fn time_never_runs_backwards_in_a_topic() {
    let ahead = Head {
        next: 5,
        ts: 1_800_000_000_000,
        link: Hash::default(),
    };
    assert_eq!(record(&ahead, vec![Draft::note("x")]).ts, ahead.ts);
}
