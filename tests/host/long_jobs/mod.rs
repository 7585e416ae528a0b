//! Jobs that outlast sleep, passing faults and usage limits, and what they cost.

mod away;
mod cost;
mod faults;
mod limits;

use serde_json::{Value, json};

use crate::support::jobs::script;
use crate::support::{Host, eventually};

/// A shell command that runs until the file `go` exists.
const UNTIL_GO: &str = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done";

fn job(host: &Host, id: &str) -> Value {
    host.json(&format!("job get {id}"))["job"].clone()
}

#[track_caller]
fn await_field(host: &Host, id: &str, field: &str) {
    eventually(field, || !job(host, id)[field].is_null());
}

/// Puts a program in a harness's place. Its nth run does the nth of `runs`, and leaves its
/// arguments and its input in the file `run-n` of the home directory.
fn play(host: &Host, harness: &str, runs: &[String]) {
    let mut text =
        "echo >> ~/runs; n=$(($(wc -l < ~/runs))); { echo \"$@\"; cat; } > ~/run-$n\ncase $n in\n"
            .to_owned();
    for (index, run) in runs.iter().enumerate() {
        text += &format!("{})\n{run}\n;;\n", index + 1);
    }
    script(host, &format!("bin/{harness}"), &format!("{text}esac"));
}

fn given_to_run(host: &Host, number: u32) -> String {
    std::fs::read_to_string(host.dir("home").join(format!("run-{number}"))).unwrap()
}

fn print(events: &[Value]) -> String {
    let lines = Vec::from_iter(events.iter().map(Value::to_string));
    format!("cat <<'END'\n{}\nEND", lines.join("\n"))
}

/// The last event of a run of Claude Code. Its cost is the session's total.
fn claude_result(text: &str, is_error: bool, cost: f64) -> Value {
    json!({
        "type": "result", "subtype": "success", "is_error": is_error, "result": text, "session_id": "s1",
        "total_cost_usd": cost,
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5},
    })
}

fn claude_done(cost: f64) -> String {
    print(&[claude_result(REPORT, false, cost)])
}

const REPORT: &str = "Status: completed\nSummary: All done.\nBlockers: none";
