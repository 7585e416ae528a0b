//! `setup --allow` means the same in every harness that has approvals, under its default settings.

use serde_json::{Value, json};

use super::lab::{Lab, call};
use super::programs::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, Program};
use super::scenarios::start_headless;
use crate::support::{Background, each};

macro_rules! for_each_harness {
    ($($module:ident: $program:ident),*) => {
        $(mod $module {
            #[test]
            #[ignore = "needs the real harness, tmux, and root for a network namespace"]
            fn by_default_it_asks_before_sending() {
                super::by_default_it_asks_before_sending(&super::$program);
            }

            #[test]
            #[ignore = "needs the real harness, tmux, and root for a network namespace"]
            fn with_allow_all_it_sends_unasked() {
                super::with_allow_all_it_sends_unasked(&super::$program);
            }
        })*
    };
}

for_each_harness!(claude: CLAUDE, codex: CODEX, gemini: GEMINI, opencode: OPENCODE, copilot: COPILOT);

fn by_default_it_asks_before_sending(program: &'static Program) {
    let lab = Lab::new(program);
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please send");
    let request = lab.harness.request_with("please send");
    lab.harness.call_termlink(request, "contact", message());

    window.await_text(program.tool_approval[0].0, &[]);
    assert_eq!(received(&lab), json!([]));

    window.approve(program.tool_approval);
    lab.harness.request_with("delivered").say("Sent.");
}

fn with_allow_all_it_sends_unasked(program: &'static Program) {
    let lab = Lab::with_flags(program, "--allow all");
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please send");
    let request = lab.harness.request_with("please send");
    lab.harness.call_termlink(request, "contact", message());

    lab.harness.request_with("delivered").say("Sent.");
    assert_eq!(received(&lab), json!(["hello"]));
}

#[test]
#[ignore = "needs OpenCode, tmux, and root for a network namespace"]
fn opencode_asks_before_sending_from_its_shell() {
    let lab = Lab::new(&OPENCODE);
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please send");
    let send = (OPENCODE.shell)("echo hello | termlink --json send @desk --file -");
    call(lab.harness.request_with("please send"), send);

    window.await_text(OPENCODE.tool_approval[0].0, &[]);
    assert_eq!(received(&lab), json!([]));
}

#[test]
#[ignore = "needs OpenCode, tmux, and root for a network namespace"]
fn with_allow_none_opencode_asks_before_reading_mail() {
    let lab = Lab::with_flags(&OPENCODE, "--allow none");
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please read");
    let request = lab.harness.request_with("please read");
    lab.harness.call_termlink(request, "inbox", json!({}));

    window.await_text(OPENCODE.tool_approval[0].0, &[]);
}

#[test]
#[ignore = "needs Claude Code, tmux, and root for a network namespace"]
fn in_claudes_manual_mode_only_its_own_inbox_is_approved() {
    let lab = Lab::new(&CLAUDE);
    lab.approve_by_hand();
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please read");
    let own = (CLAUDE.shell)("termlink agent inbox");
    call(lab.harness.request_with("please read"), own);

    let anothers = (CLAUDE.shell)("termlink agent inbox --as @laptop");
    call(lab.harness.request_with("has no unread mail"), anothers);
    window.await_text(CLAUDE.tool_approval[0].0, &[]);
}

#[test]
#[ignore = "needs Gemini CLI, tmux, and root for a network namespace"]
fn the_users_own_approvals_in_gemini_stay_in_force() {
    let lab = Lab::new(&GEMINI);
    let file = lab.laptop.dir("home").join(".gemini/settings.json");
    let mut settings: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    settings["tools"] = json!({"allowed": ["run_shell_command(touch)"]});
    std::fs::write(file, settings.to_string()).unwrap();
    lab.laptop.write(
        "../home/.gemini/policies/own.toml",
        "[[rule]]\ntoolName = 'write_file'\ndecision = 'allow'\npriority = 100\n",
    );
    lab.trust_project();

    let work = lab.laptop.dir("work");
    let mut run = start_headless(&lab, &[]);
    call(lab.harness.request(), (GEMINI.shell)("touch by-list"));
    let write = (GEMINI.write_file)(work.join("by-policy").to_str().unwrap());
    call(lab.harness.request(), write);
    lab.harness.request().say("Done.");

    assert_eq!(run.status(), 0, "{}", run.stderr());
    assert!(work.join("by-list").exists() && work.join("by-policy").exists());
}

#[test]
#[ignore = "needs GitHub Copilot CLI, and root for a network namespace"]
fn a_tool_that_the_user_denies_copilot_stays_denied() {
    let lab = Lab::with_flags(&COPILOT, "--global");
    let mut command = lab.headless();
    command.args(["-p", "please read", "--deny-tool=termlink(inbox)"]);
    let mut run = Background::of(&mut command);
    drop(run.child.stdin.take());

    lab.harness
        .call_termlink(lab.harness.request(), "inbox", json!({}));
    lab.harness.request_with("was denied");
}

fn message() -> Value {
    json!({"target": "@desk", "message": "hello"})
}

fn received(lab: &Lab) -> Value {
    each(&lab.team.desk.json("inbox --peek")["messages"], "payload")
}
