//! Each credential is built from parts, so that none stands in the repository.

use std::io::{Seek, Write};

use rand::distr::{Alphanumeric, SampleString};
use termlink_protocol::limits::CHUNK_BYTES;

use super::*;

#[test]
fn each_well_known_token_is_found_and_masked_whole() {
    let formats = [
        ("ghp_", 36, "a GitHub token"),
        ("github_pat_", 82, "a GitHub token"),
        ("glpat-", 20, "a GitLab token"),
        ("AKIA", 16, "an AWS access key"),
        ("xoxb-", 50, "a Slack token"),
        ("sk-ant-api03-", 95, "an Anthropic key"),
        ("sk-proj-", 156, "an OpenAI key"),
        ("AIza", 35, "a Google API key"),
        ("sk_live_", 24, "a Stripe key"),
        ("npm_", 36, "an npm token"),
        ("pypi-AgE", 170, "a PyPI token"),
        ("hf_", 34, "a Hugging Face token"),
        ("AGE-SECRET-KEY-1", 58, "an age key"),
    ];

    for (prefix, length, kind) in formats {
        let token = format!("{prefix}{}", random(length));
        let text = format!("é\nTOKEN=\"{token}\"");

        assert_eq!(
            scanner().find(text.as_bytes()),
            Some(Found { kind, line: 2 })
        );
        assert_eq!(
            scanner().mask(&text),
            text.replace(&token, &stand_in(token.len()))
        );
    }
}

#[test]
fn a_token_is_found_behind_a_sign_an_escape_or_a_colour() {
    for front in ["-", "+", "a\\n", "token%3D", "\x1b[1;32m", "https://me:"] {
        let text = format!("{front}ghp_{}", random(36));

        assert_eq!(scanner().mask(&text), format!("{front}{}", stand_in(40)));
    }
}

#[test]
fn an_aws_secret_is_known_by_its_label() {
    let secret = format!("{}/+{}", random(20), random(18));

    assert!(passes(&secret));
    assert!(!passes(&format!("export AWS_SECRET_ACCESS_KEY={secret}")));
    assert!(!passes(&format!("\"SecretAccessKey\": \"{secret}\"")));
}

#[test]
fn placeholders_and_lookalikes_pass() {
    for text in [
        format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        format!("ghp_{}", "x".repeat(36)),
        format!("glpat-{}", "put-your-own-token-here"),
        format!("task-{}", random(48)),
        format!("ghp_{}", random(12)),
        format!("sha256:{}", "9f".repeat(32)),
        random(200),
    ] {
        assert!(passes(&text), "{text}");
    }
}

#[test]
fn every_line_of_a_private_key_is_masked_however_it_is_quoted() {
    let body = [random(64), random(64), random(22) + "=="];
    for label in [
        "PRIVATE KEY",
        "OPENSSH PRIVATE KEY",
        "PGP PRIVATE KEY BLOCK",
    ] {
        for between in [
            "\n",
            "\r\n",
            "\\n",
            "\\r\\n",
            "\n-",
            "\n    ",
            " ",
            "\n12:00:01 | ",
        ] {
            let key = [
                armour("BEGIN", label),
                body.join(between),
                armour("END", label),
            ];
            let text = key.join(between);

            let expected = body.iter().fold(text.clone(), |text, line| {
                text.replace(line, &stand_in(line.len()))
            });
            assert_eq!(scanner().mask(&text), expected, "{between:?}");
        }
    }
}

#[test]
fn a_key_is_found_in_a_diff_and_behind_the_fields_of_its_header() {
    let header = armour("BEGIN", "RSA PRIVATE KEY");
    let fields = "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n";

    assert!(!passes(&format!("+{header}\n+{}\n", random(64))));
    assert!(!passes(&format!("{header}\n{fields}\n{}\n", random(64))));
}

#[test]
fn a_header_without_a_private_body_passes() {
    let header = armour("BEGIN", "PRIVATE KEY");
    let footer = armour("END", "PRIVATE KEY");

    for text in [
        format!("if pem.starts_with(\"{header}\") {{"),
        format!("{header}\n...\n{footer}\n{}", random(64)),
        format!("{header}\n{}...\n{footer}", random(64)),
        format!("{header}\n{}\n{footer}", "X".repeat(64)),
        format!("{}\n{}", armour("BEGIN", "CERTIFICATE"), random(64)),
    ] {
        assert!(passes(&text), "{text}");
    }
}

#[test]
fn a_token_is_found_across_two_chunks_of_a_file() {
    let mut file = tempfile::tempfile().unwrap();
    write!(file, "{}ghp_{}", "\n".repeat(CHUNK_BYTES - 10), random(36)).unwrap();
    file.rewind().unwrap();

    let error = scanner().check_file(&file, "log".as_ref()).unwrap_err();

    let line = CHUNK_BYTES - 9;
    assert_eq!(
        error.message,
        format!("line {line} of log holds a GitHub token")
    );
}

fn scanner() -> Scanner {
    Scanner {
        own: Own::beside("/no/such/home/hubs/hub".as_ref()),
    }
}

fn passes(text: &str) -> bool {
    scanner().find(text.as_bytes()).is_none()
}

fn armour(edge: &str, label: &str) -> String {
    format!("-----{edge} {label}-----")
}

fn random(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}
