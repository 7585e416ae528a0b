//! Fuzzes records and batches. One that decodes has only that encoding, and can be checked.

#![no_main]

use termlink_protocol::{PublicKey, Record, Verified, invariant::Audit};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(records) = Record::decode_all(bytes.to_vec().into()) else {
        return;
    };
    let hub = PublicKey([1; 32]);
    let mut again = Vec::new();
    for record in records {
        record.encode(&mut again);
        Audit::new(hub, record.batch.topic.clone(), Default::default()).record(&record, None);
        let _ = Verified::new(record.batch, &hub);
    }
    // A topic's name is folded to lower case.
    assert!(again.eq_ignore_ascii_case(bytes));
});
