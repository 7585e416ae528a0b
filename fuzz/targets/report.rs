//! Fuzzes reports. The hub reads one as its author meant it.

#![no_main]

use termlink_protocol::job::Report;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(report) = text.parse::<Report>() {
        let read: Report = report.to_string().parse().unwrap();
        assert_eq!(read.state(), report.state());
        assert_eq!(read.blockers.len(), report.blockers.len());
    }
});
