//! What holds for the parsers on any input. The seed is fixed, so a failure repeats.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::export::Verifier;
use crate::frame::{Frame, Request};
use crate::job::{Brief, Report, Status};
use crate::*;

/// Text made of the pieces that the Markdown readers care about.
fn markdown() -> impl Strategy<Value = String> {
    let pieces = [
        "\n",
        "\n",
        "\r\n",
        " ",
        "    ",
        "\t",
        "- ",
        "1. ",
        "## ",
        "**",
        ":",
        "```",
        "Status",
        "Summary",
        "Blockers",
        "Details",
        "Task",
        "Context",
        "completed",
        "blocked",
        "none",
        "CLARIFICATION_NEEDED",
        "é",
        "\x1b",
        "[",
        "x",
        "\u{feff}",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..30)
        .prop_map(|pieces| pieces.concat())
}

fn encoded_record(bodies: Vec<Vec<u8>>) -> Vec<u8> {
    let key = SecretKey::from_seed(&[1; 32]);
    let drafts = bodies
        .into_iter()
        .map(|body| Draft::note(body).with("k", "v"))
        .collect();
    let stamp = (BatchId([0; 16]), 0);
    let salt = || [0; 16];
    let batch = Batch::sign(&key, &key.public(), Topic::lobby(), stamp, drafts, salt).unwrap();

    let record = Record {
        offset: 7,
        ts: 8,
        link: Hash::default(),
        batch,
    };
    let mut bytes = Vec::new();
    record.encode(&mut bytes);
    bytes
}

fn config() -> Config {
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_record_that_decodes_has_that_one_encoding(
        bodies in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..20), 1..4),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..3),
    ) {
        let mut bytes = encoded_record(bodies);
        for (index, byte) in &changes {
            *index.get_mut(&mut bytes) = *byte;
        }

        let decoded = Record::decode_all(bytes.clone().into());
        prop_assert!(decoded.is_ok() || !changes.is_empty());
        if let Ok(records) = decoded {
            let mut again = Vec::new();
            for record in &records {
                record.encode(&mut again);
            }
            // A topic's name is folded to lower case.
            prop_assert!(again.eq_ignore_ascii_case(&bytes));
        }
    }

    #[test]
    fn noise_is_no_frame_invite_or_export(
        bytes in prop::collection::vec(any::<u8>(), 0..200),
        text in "(tl1)?[0-9a-v{}\":é ]{0,200}",
    ) {
        prop_assert!(Frame::Binary(bytes.into()).open::<Request>().is_err());
        prop_assert!(Frame::Text(text.clone()).open::<Request>().is_err());
        prop_assert!(text.parse::<Invite>().is_err());
        prop_assert!(Verifier::new(&text).is_err());
    }

    #[test]
    fn a_brief_that_is_read_has_a_task_and_is_accepted_again(text in markdown()) {
        if let Ok(brief) = text.parse::<Brief>() {
            prop_assert!(!brief.task.trim().is_empty());
            prop_assert!(brief.to_string().parse::<Brief>().is_ok());
        }
    }

    #[test]
    fn the_hub_reads_a_report_as_its_author_meant_it(
        summary in markdown(),
        blockers in prop::collection::vec(markdown(), 0..3),
        details in markdown(),
        status in prop::sample::select(vec![Status::Completed, Status::Blocked]),
    ) {
        if let Ok(report) = Report::new(status, &summary, blockers, &details) {
            prop_assert_eq!(Report::decode(&report.to_string()), Some(report));
        }
    }
}
