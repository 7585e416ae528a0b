//! Fuzzes the reader of reports. The hub gets the fields that the host has read.

#![no_main]

use termlink_protocol::job::Report;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Report::decode(text);
    if let Ok(reading) = termlink_host::report::read(text) {
        let decoded = Report::decode(&reading.report.to_string()).unwrap();
        assert_eq!(decoded.state(), reading.report.state());
        assert_eq!(decoded.blockers.len(), reading.report.blockers.len());
    }
});
