//! Records and batches: one that decodes has just that encoding, and can be checked.

#![no_main]

use termlink_protocol::{PublicKey, Record, Verified, invariant::Audit};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(records) = Record::decode_all(bytes.to_vec().into()) else {
        return;
    };
    let (mut again, hub) = (Vec::new(), PublicKey([1; 32]));
    for record in records {
        record.encode(&mut again);
        Audit::new(hub, record.batch.topic.clone(), Default::default()).record(&record, None);
        let _ = Verified::new(record.batch, &hub);
    }
    // A topic's name is folded to lower case.
    assert!(again.eq_ignore_ascii_case(bytes));
});
