//! Real agents under `worker --acp`, and a person who approves from a phone.

use serde_json::{Value, json};

use super::lab::{Lab, call};
use super::programs::{CLAUDE, CODEX, GEMINI, KEY, OPENCODE, PIXEL, Program};
use crate::support::{Background, Front, ReverseProxy, assert_has, eventually, free_port, text};

const DONE: &str = "Status: completed\nSummary: The file is made.\nBlockers: none";

/// OpenCode asks before a command only if its user has said so.
fn opencode() -> Lab {
    let lab = Lab::new(&OPENCODE);
    lab.laptop
        .write("opencode.json", r#"{"permission": {"bash": "ask"}}"#);
    lab
}

fn gemini() -> Lab {
    let lab = Lab::new(&GEMINI);
    lab.trust_project();
    lab
}

fn claude() -> Lab {
    let lab = Lab::new(&CLAUDE);
    lab.approve_by_hand();
    lab
}

/// Codex has an API key, but is not logged in. By default a model would judge its requests.
fn codex() -> Lab {
    let mut lab = Lab::new(&CODEX);
    let path = lab.laptop.dir("home").join(".codex/config.toml");
    let config = std::fs::read_to_string(&path).unwrap();
    std::fs::write(
        path,
        config.replace("wire_api", "requires_openai_auth = true\nwire_api"),
    )
    .unwrap();

    lab.laptop.environment.extend([
        ("OPENAI_API_KEY", KEY.into()),
        ("INITIAL_AGENT_MODE", "workspace-write".into()),
    ]);
    lab
}

/// Qwen Code is no harness of ours. Its tools are those of Gemini CLI, from which it comes.
fn qwen() -> Lab {
    const QWEN: Program = Program {
        name: "qwen",
        configure: |home, _, url| {
            // It would also ask the model for memories and suggestions, at no fixed point of the script.
            let memory = json!({"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false});
            std::fs::create_dir_all(home.join(".qwen")).unwrap();
            let ui = json!({"enableFollowupSuggestions": false});
            let settings = json!({"memory": memory, "ui": ui}).to_string();
            std::fs::write(home.join(".qwen/settings.json"), settings).unwrap();
            vec![
                ("OPENAI_API_KEY", KEY.into()),
                ("OPENAI_BASE_URL", format!("{url}/v1")),
                ("OPENAI_MODEL", "gpt-4o".into()),
            ]
        },
        ..GEMINI
    };
    Lab::without_setup(&QWEN)
}

/// Kilo is no harness of ours. Its tools and settings are those of OpenCode, from which it comes.
fn kilo() -> Lab {
    const KILO: Program = Program {
        name: "kilo",
        configure: |_, _, url| {
            let model = json!({"modalities": {"input": ["text", "image"], "output": ["text"]}});
            let provider = json!({
                "options": {"baseURL": format!("{url}/v1"), "apiKey": KEY},
                "models": {"scripted": model},
            });
            let config = json!({"model": "anthropic/scripted", "provider": {"anthropic": provider}, "permission": {"bash": "ask"}});
            vec![
                ("KILO_CONFIG_CONTENT", config.to_string()),
                ("KILO_DISABLE_MODELS_FETCH", "1".into()),
            ]
        },
        ..OPENCODE
    };
    Lab::without_setup(&KILO)
}

macro_rules! for_each_agent {
    ($($agent:ident: $command:literal),*) => {
        $(mod $agent {
            for_each_agent!(@tests $agent, $command:
                it_asks_is_answered_and_takes_a_follow_up,
                it_reads_an_attached_text,
                its_usage_counts_once_over_two_turns
            );
        })*
    };
    (@tests $agent:ident, $command:literal: $($scenario:ident),*) => {
        $(
            #[test]
            #[ignore = "needs the real agent, tmux, and root for a network namespace"]
            fn $scenario() {
                super::$scenario(&super::$agent(), $command);
            }
        )*
    };
}

for_each_agent!(opencode: "opencode acp", gemini: "gemini --acp", claude: "claude-agent-acp", codex: "codex-acp");
for_each_agent!(kilo: "kilo acp");

// It gives its usage only in fields of its own, which the worker does not read.
mod qwen {
    for_each_agent!(@tests qwen, "qwen --acp --approval-mode default":
        it_asks_is_answered_and_takes_a_follow_up,
        it_reads_an_attached_text
    );
}

fn start_worker(lab: &Lab, command: &str) -> Background {
    let worker = lab.laptop.spawn(&format!(
        "worker --json --name builder --allow @desk --approver @desk --acp -- {command}"
    ));
    worker.next();
    worker
}

fn wait(lab: &Lab, id: &str) -> Value {
    lab.team.desk.json(&format!("job wait {id} --timeout 60"))["job"].take()
}

/// The scripted model takes one token in and gives one out for each request.
fn its_usage_counts_once_over_two_turns(lab: &Lab, command: &str) {
    let desk = &lab.team.desk;
    let _worker = start_worker(lab, command);
    let id = text(&desk.json("job start builder -m 'Say done'")["job"]["id"]);
    lab.harness.request_with("Say done").say(DONE);
    let first = wait(lab, &id)["usage"].take();
    desk.json(&format!("job send {id} -m 'Once more'"));
    lab.harness.request_with("Once more").say(DONE);
    let both = wait(lab, &id)["usage"].take();

    assert_eq!([&first["input_tokens"], &first["output_tokens"]], [1, 1]);
    assert_eq!([&both["input_tokens"], &both["output_tokens"]], [2, 2]);
    // Of these agents, only Claude's knows a price for the model that it asks for.
    let cost = first["cost_usd"].as_f64();
    assert_eq!(cost.is_some(), lab.program.name == "claude");
    assert_eq!(both["cost_usd"].as_f64(), cost.map(|cost| 2.0 * cost));
}

fn it_reads_an_attached_text(lab: &Lab, command: &str) {
    let desk = &lab.team.desk;
    let _worker = start_worker(lab, command);
    desk.write("notes.txt", "seven plums");
    let id = text(&desk.json("job start builder -m 'Read it' --attach notes.txt")["job"]["id"]);

    // The text is in the prompt, or else the agent reads the file, and asks no one.
    let mut request = lab.harness.request_with("Read it");
    let input = request.input();
    if !input.contains("seven plums") {
        let mut lines = input
            .split("\\n")
            .filter_map(|line| line.strip_prefix("- "));
        let path = lines.find(|line| line.ends_with("notes.txt")).unwrap();
        call(request, (lab.program.read_file)(path));
        request = lab.harness.request_with("seven plums");
    }
    request.say(DONE);
    assert_eq!(wait(lab, &id)["state"], "completed");
}

fn it_asks_is_answered_and_takes_a_follow_up(lab: &Lab, command: &str) {
    let desk = &lab.team.desk;
    let _worker = start_worker(lab, command);
    desk.write(
        "shot.png",
        data_encoding::BASE64.decode(PIXEL.as_bytes()).unwrap(),
    );
    let started = desk.json("job start builder -m 'Make a file' --attach shot.png");
    let id = text(&started["job"]["id"]);

    let mut request = lab.harness.request_with("Make a file");
    assert_has(&request.input(), "image/png");
    for (file, answer) in [("refused.txt", "deny"), ("allowed.txt", "approve")] {
        call(request, (lab.program.shell)(&format!("touch {file}")));
        assert_has(
            &wait(lab, &id)["approval"].to_string(),
            &format!("touch {file}"),
        );
        assert!(!lab.laptop.dir("work").join(file).exists());

        desk.json(&format!("job {answer} {id}"));
        request = lab.harness.request();
        assert!(!request.news().contains("Do no more work"));
        assert_eq!(
            lab.laptop.dir("work").join(file).exists(),
            answer == "approve"
        );
    }
    request.say(DONE);
    let job = wait(lab, &id);
    assert_eq!(job["state"], "completed");
    assert_has(&text(&job["report"]["details"]), "denied by @desk");
    let log = desk.run(&format!("job logs {id}")).ok();
    assert_has(&log, "denied by @desk");
    assert_has(&log, "approved by @desk");

    desk.json(&format!("job send {id} -m 'Now another'"));
    let request = lab.harness.request_with("Now another");
    assert_has(&request.input(), "The file is made.");
    request.say("Status: completed\nSummary: There are two.\nBlockers: none");
    assert_eq!(wait(lab, &id)["report"]["summary"], "There are two.");

    desk.json(&format!("job send {id} -m 'And a third'"));
    let _unanswered = lab.harness.request_with("And a third");
    desk.json(&format!("job cancel {id}"));
    desk.json(&format!("job send {id} -m 'Only report'"));
    lab.harness.request_with("Only report").say(DONE);
    assert_eq!(wait(lab, &id)["state"], "completed");
}

/// `SCREENSHOTS=DIR` keeps pictures of the phone.
#[test]
#[ignore = "needs OpenCode, nginx, Chromium, Python with playwright, and root"]
fn a_notification_leads_to_the_request_and_one_tap_on_a_phone_approves_it() {
    let lab = opencode();
    let desk = &lab.team.desk;
    let _worker = start_worker(&lab, "opencode acp");

    let port = free_port();
    let proxy = ReverseProxy::start(Front::Nginx, &format!("127.0.0.1:{port}"));
    let console = desk.spawn(&format!("console --port {port} --url {}", proxy.url()));
    console.line();
    let pushed = desk.write("pushed.json", "");
    let notifier = desk.spawn(&format!(
        "notify --exec 'cat > pushed.json' --link {}",
        proxy.url()
    ));
    notifier.line();

    let mut script = desk.program("python3");
    script
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/scripts/phone.py"
        ))
        .arg(text(&desk.json("console --pair phone")["url"]))
        .envs(std::env::vars().filter(|(name, _)| name == "SCREENSHOTS"));
    let mut phone = Background::of(&mut script);
    assert_eq!(phone.line(), "paired");

    let id = text(&desk.json("job start builder -m 'Make a file'")["job"]["id"]);
    call(
        lab.harness.request_with("Make a file"),
        (lab.program.shell)("touch made.txt"),
    );
    eventually("the notification arrives", || {
        std::fs::read(&pushed).unwrap().ends_with(b"\n")
    });
    let notification: Value = serde_json::from_slice(&std::fs::read(&pushed).unwrap()).unwrap();
    phone.type_line(&text(&notification["link"]));
    assert_eq!(phone.line(), "opened");
    assert_eq!(wait(&lab, &id)["state"], "input-required");

    phone.type_line("tap");
    lab.harness.request().say(DONE);
    assert!(lab.laptop.dir("work").join("made.txt").exists());
    assert_eq!(phone.line(), "completed");

    desk.json("console --revoke phone");
    assert_eq!(phone.status(), 0, "{}", phone.stderr());
}
