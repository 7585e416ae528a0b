//! Loads of many handoff notes, and of many versions of one.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;
use termlink_client::api::NoteEvent;
use termlink_client::{Destination, Draft};

use super::commands::{Timed, command};
use super::{Figure, Load, Store, milliseconds_since, send_many};
use crate::Result;
use crate::servers::{Server, output};

pub(super) const LOADS: &[Load] = &[
    Load {
        name: "versions",
        counts: "versions of a note",
        size: 160_000,
        measure: |store, size| Box::pin(save_among_versions(store, size)),
    },
    Load {
        name: "notes",
        counts: "notes",
        size: 5000,
        measure: |store, size| Box::pin(match_among_notes(store, size)),
    },
];

async fn save_among_versions(store: &Store, versions: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    fill_notes(&server, versions, |_| "parser".to_owned()).await?;

    // The hub indexes the versions in the background, and the first save waits for the rest.
    let start = Instant::now();
    output(&mut command(&server, SAVE)?)?;
    let first = milliseconds_since(start);

    let save = Timed::run(&server, SAVE)?;
    if save.document["data"]["version"].as_u64() <= Some(versions as u64) {
        return Err("the hub did not count the earlier versions".into());
    }
    Ok(vec![
        Figure::new("the first `handoff save` after the filling, ms", first),
        Figure::new("a later one, ms", save.milliseconds),
    ])
}

async fn match_among_notes(store: &Store, notes: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    fill_notes(&server, notes, |number| format!("other-{number}")).await?;

    let found = Timed::run(&server, "handoff match parser")?.listing("/data/candidates", 1)?;
    Ok(vec![Figure::new("`handoff match`, ms", found)])
}

/// Saves the note `parser` in a new repository, and then `count` notes with these slugs.
async fn fill_notes(server: &Server, count: usize, slug: impl Fn(usize) -> String) -> Result<()> {
    make_repository(server)?;
    std::fs::write(server.dir.path().join("note.md"), CONTENT)?;
    let saved: Value = serde_json::from_str(&output(&mut command(server, SAVE)?)?)?;

    // Saving each note by itself would take minutes, so the rest go to its topic in batches.
    let client = server.membership()?.connect().await?;
    let locator = saved["data"]["entryLocator"].as_str().unwrap_or_default();
    let (topic, _offset) = locator.split_once('#').ok_or("the note has no topic")?;
    let to = Destination::Topic {
        name: topic.parse()?,
        create: false,
    };
    let draft = |number| {
        Draft::new(NoteEvent::SAVE, CONTENT)
            .with(NoteEvent::BRANCH, "main")
            .with(NoteEvent::SLUG, slug(number))
    };
    send_many(&client, &to, count, draft).await
}

/// Makes the directory in which commands run a git repository. Its remote only gives it an id.
fn make_repository(server: &Server) -> Result<()> {
    for line in [
        "init --initial-branch main",
        "remote add origin https://example.invalid/bench.git",
    ] {
        let mut git = Command::new("git");
        output(git.args(line.split(' ')).current_dir(server.dir.path()))?;
    }
    Ok(())
}

const SAVE: &str = "handoff save parser --file note.md";
const CONTENT: &str = "## Focus\nThe parser\n";
