//! Starting a job in a large repository, beside `git status` there.

use std::fmt::Write;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::servers::{Server, output, time};
use crate::slow_link::Relay;
use crate::{Result, median};

pub(crate) async fn run(files: usize, rounds: usize) -> Result<()> {
    let hub = Server::termlink(&[])?;
    let relay = Relay::start(hub.port, Duration::ZERO).await?;
    tokio::task::block_in_place(|| measure(&hub, &relay, files, rounds))
}

fn measure(hub: &Server, relay: &Relay, files: usize, rounds: usize) -> Result<()> {
    let clone = hub.dir.path().join("app");
    make_clone(&clone, files)?;

    // The agent has a clone, so it gets the code. It is offline, so it takes no time from the sender.
    let register = "register --name builder -- true";
    output(hub.command(register)?.current_dir(&clone))?;
    let start = |round, host| {
        format!("job start builder task-{round} --allow-offline --with-changes --json --as @{host}")
    };
    let edit = |round| {
        let text = content(0) + &format!("edit {round}\n");
        std::fs::write(clone.join(path(0)), text)
    };

    // The first round fills the caches, and does not count.
    let (mut statuses, mut starts) = (Vec::new(), Vec::new());
    for round in 0..=rounds {
        edit(round)?;
        statuses.push(time(&mut git(&clone, "status"), 1)?);
        starts.push(time(
            hub.command(&start(round, "desk"))?.current_dir(&clone),
            1,
        )?);
    }
    let (status, status_spread) = median(statuses.split_off(1)).ok_or("no runs")?;
    let (started, start_spread) = median(starts.split_off(1)).ok_or("no runs")?;

    // Only this run goes through the relay, which would add to the times.
    hub.join_through(relay.port)?;
    output(&mut hub.command("trust @remote jobs")?)?;
    edit(rounds + 1)?;
    let before = relay.sent_bytes.load(Ordering::Relaxed);
    let result = output(hub.remote_command(&start(0, "remote"))?.current_dir(&clone))?;
    let sent = relay.sent_bytes.load(Ordering::Relaxed) - before;

    let result: serde_json::Value = serde_json::from_str(&result)?;
    if result["job"]["base"]["has_changes"] != true {
        return Err(format!("the edit did not go along: {result}").into());
    }

    println!("| files | `git status`, ms | `job start`, ms | ÷ `git status` | bytes sent |");
    println!("|--:|--:|--:|--:|--:|");
    println!(
        "| {files} | {status:.0} ±{:.0}% | {started:.0} ±{:.0}% | {:.2} | {sent} |",
        status_spread * 100.0,
        start_spread * 100.0,
        started / status,
    );
    Ok(())
}

/// Makes a packed clone with one commit, which its remote has. Nothing ever connects to that remote.
fn make_clone(dir: &Path, files: usize) -> Result<()> {
    let mut commit =
        "commit refs/heads/main\ncommitter bench <bench@localhost> 0 +0000\ndata 0\n".to_owned();
    for number in 0..files {
        let (path, content) = (path(number), content(number));
        writeln!(commit, "M 644 inline {path}\ndata {}", content.len())?;
        commit += &content;
    }
    let stream = dir.with_extension("stream");
    std::fs::write(&stream, commit)?;

    std::fs::create_dir(dir)?;
    output(&mut git(dir, "init -q -b main"))?;
    output(git(dir, "fast-import --quiet").stdin(File::open(stream)?))?;
    for line in [
        "reset -q --hard",
        "remote add origin https://example.invalid/app.git",
        "update-ref refs/remotes/origin/main main",
    ] {
        output(&mut git(dir, line))?;
    }

    // Git reads each file again until the index is from a later second than the file.
    std::thread::sleep(Duration::from_secs(1));
    output(&mut git(dir, "status")).map(drop)
}

fn path(number: usize) -> String {
    let folder = number / 50;
    format!("part-{}/module-{folder}/file-{number}.txt", folder / 50)
}

fn content(number: usize) -> String {
    format!("a line of file {number}\n").repeat(40)
}

/// Git with none of the user's settings, as termlink runs it here.
fn git(dir: &Path, line: &str) -> Command {
    let mut git = Command::new("git");
    git.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .current_dir(dir)
        .args(line.split(' '));
    git
}
