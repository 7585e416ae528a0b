//! `setup` on settings that people already have.

mod personal;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Host, Team, assert_has, each, text};

const CLAUDE: &str = "\u{feff}{\r\n\t// mine\r\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}]}, /* too */\r\n\t\"model\": \"x\",\r\n}";
const CODEX: &str =
    "# mine\r\nmodel = 'x'   # too\r\n\r\n[mcp_servers.other]\r\ncommand = \"say done\"\r\n";

#[test]
fn the_users_own_settings_stay_and_removal_restores_them() {
    for (kind, file, own) in [
        ("claude", ".claude/settings.json", CLAUDE),
        ("gemini", ".gemini/settings.json", CLAUDE),
        ("codex", ".codex/config.toml", CODEX),
        ("copilot", ".github/mcp.json", CLAUDE),
    ] {
        let host = Host::new();
        let path = host.write(file, own);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        let read = || fs::read_to_string(&path).unwrap();
        assert_has(
            &host.run(&format!("setup {kind} --dry-run")).ok(),
            "termlink",
        );
        assert_eq!(
            (read(), host.dir("work").read_dir().unwrap().count()),
            (own.to_owned(), 1)
        );

        for flags in ["--name first", "--name second", ""] {
            host.json(&format!("setup {kind} {flags}"));
        }
        let merged = read();
        ["mine", "too", "say done", "termlink"]
            .into_iter()
            .for_each(|part| assert_has(&merged, part));
        assert!(!merged.replace("\r\n", "").contains('\n'), "{merged:?}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        let again = each(&host.json(&format!("setup {kind}"))["files"], "action");
        assert!(
            again
                .as_array()
                .unwrap()
                .iter()
                .all(|action| action == "unchanged"),
            "{again}"
        );

        host.json(&format!("setup {kind} --remove"));
        assert_eq!(
            (read(), host.dir("work").read_dir().unwrap().count()),
            (own.to_owned(), 1)
        );

        host.json(&format!("setup {kind}"));
        fs::write(&path, read().replace("say done", "say later")).unwrap();
        host.json(&format!("setup {kind} --remove"));
        let squeezed = |text: &str| text.replace([' ', '\t', '\r', '\n', ','], "");
        assert_eq!(
            squeezed(&read()),
            squeezed(&own.replace("say done", "say later")),
            "an edit since set-up stays"
        );
    }
}

#[test]
fn a_file_that_does_not_parse_stops_everything() {
    for (kind, file, content) in [
        ("claude", ".mcp.json", "{\"a\": 1 \"b\": 2}"),
        ("claude", ".claude/settings.json", "{\"hooks\": []}"),
        ("codex", ".codex/config.toml", "model = "),
    ] {
        let host = Host::new();
        let path = host.write(file, content);
        assert_has(&host.fails(&format!("setup {kind}"), 2, "invalid"), file);
        assert_eq!(
            (
                fs::read_to_string(path).unwrap(),
                host.dir("work").read_dir().unwrap().count()
            ),
            (content.to_owned(), 1)
        );
    }
}

#[test]
fn skills_that_are_not_ours_or_still_in_use_are_left() {
    let host = Host::new();
    let mine = host.write(".agents/skills/agent-handoff/SKILL.md", "mine");
    let ours = host
        .dir("work")
        .join(".agents/skills/termlink-messaging/SKILL.md");
    assert_has(&host.run("setup codex").stderr, "left alone");
    host.json("setup pi");
    assert_has(
        &fs::read_to_string(&ours).unwrap(),
        &host.run("skill show termlink-messaging").ok(),
    );
    host.json("setup codex --remove");
    assert!(ours.exists());
    host.json("setup pi --remove");
    assert_eq!(
        (fs::read_to_string(mine).unwrap(), ours.exists()),
        ("mine".to_owned(), false)
    );
    assert_eq!(
        host.json("skill list")["skills"][0]["name"],
        json!("agent-handoff")
    );
}

#[test]
fn global_settings_go_to_the_home_directory_and_through_links() {
    let host = Host::new();
    let real = host.write("dotfiles/claude.json", "{}\n");
    std::os::unix::fs::symlink(&real, host.dir("home").join(".claude.json")).unwrap();
    host.json("setup claude --global");
    assert_has(&fs::read_to_string(&real).unwrap(), "mcpServers");
    assert!(
        host.dir("home")
            .join(".claude/skills/agent-handoff/SKILL.md")
            .exists()
    );
    host.json("setup claude --global --remove");
    assert_eq!(
        (
            fs::read_to_string(real).unwrap(),
            host.dir("home").read_dir().unwrap().count()
        ),
        ("{}\n".to_owned(), 1)
    );
}

#[test]
fn entries_for_termlink_that_were_written_by_hand_stay() {
    let host = Host::new();
    let files = [
        (
            ".codex/config.toml",
            "[mcp_servers.termlink]\ncommand = 'termlink'\nargs = ['mcp'] # mine\n",
        ),
        (
            ".codex/hooks.json",
            r#"{"hooks":{"Stop":[{"hooks":[{"command":"termlink hook codex && ./tell-me"}]}]}}"#,
        ),
        (
            ".mcp.json",
            r#"{"mcpServers":{"termlink":{"command":"termlink","args":["mcp"],"env":{"A":"b"}}}}"#,
        ),
    ];
    let paths = files.map(|(name, content)| host.write(name, content));
    for line in ["codex", "claude", "codex --remove", "claude --remove"] {
        host.json(&format!("setup {line}"));
        assert_has(&fs::read_to_string(&paths[1]).unwrap(), "./tell-me");
    }
    assert_eq!(
        paths.map(|path| fs::read_to_string(path).unwrap()),
        files.map(|(_, content)| content)
    );
}

#[test]
fn a_global_setup_that_is_repeated_keeps_the_name_the_hub_and_the_tags() {
    let team = Team::new();
    team.desk
        .json("setup claude --global --name bob --hub local --tag rust");
    let file = team.desk.dir("home").join(".claude/settings.json");
    let first = fs::read_to_string(&file).unwrap();
    assert_has(
        &first,
        "hook claude --allow reading --name bob --hub local --tag rust",
    );

    team.desk.json("setup claude --global");
    assert_eq!(fs::read_to_string(&file).unwrap(), first);
}

#[test]
fn approvals_follow_the_flag_and_the_users_own_stay() {
    let host = Host::new();
    let own = r#"{"permissions": {"allow": ["Bash(ls)", "mcp__termlink__discover"]}}"#;
    let claude = host.write(".claude/settings.local.json", own);
    let work = host.dir("work");

    for (kind, file, inbox, contact) in [
        (
            "claude",
            ".claude/settings.local.json",
            "__inbox",
            "__contact",
        ),
        (
            "gemini",
            ".gemini/termlink.local.toml",
            "_inbox",
            "_contact",
        ),
        (
            "codex --global",
            "../home/.codex/config.toml",
            "tools.inbox",
            "tools.contact",
        ),
    ] {
        for (flag, expected) in [
            ("", [true, false]),
            ("--allow all", [true, true]),
            ("--allow none", [false, false]),
            ("", [false, false]),
            ("--allow reading", [true, false]),
        ] {
            let printed = host.run(&format!("setup {kind} {flag}")).ok();
            let settings = fs::read_to_string(work.join(file)).unwrap();
            assert_eq!(
                [inbox, contact].map(|rule| settings.contains(rule)),
                expected,
                "{kind} {flag}"
            );
            assert_eq!(printed.contains("inbox, reply"), expected[0]);
        }
    }

    fs::write(
        &claude,
        fs::read_to_string(&claude).unwrap().replace("ls", "pwd"),
    )
    .unwrap();
    host.json("setup claude --remove");
    let left: Value = serde_json::from_slice(&fs::read(claude).unwrap()).unwrap();
    assert_eq!(
        left,
        json!({"permissions": {"allow": ["Bash(pwd)", "mcp__termlink__discover"]}})
    );
}

#[test]
fn a_second_setup_upgrades_what_the_first_release_wrote() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/setup-0.1");
    for (kind, files) in [
        ("claude", &[".claude/settings.json", ".mcp.json"][..]),
        ("codex", &[".codex/hooks.json", ".codex/config.toml"]),
        ("gemini", &[".gemini/settings.json"]),
        ("pi", &[".pi/extensions/termlink.ts"]),
    ] {
        let old = Host::new();
        for file in files {
            old.write(file, fs::read(released.join(file)).unwrap());
        }
        assert_has(&check(&old, "hooks"), "out of date");
        old.json(&format!("setup {kind}"));

        // The order of entries may differ.
        let fresh = Host::new();
        fresh.json(&format!("setup {kind}"));
        for file in files {
            let [upgraded, wanted] = [&old, &fresh].map(|host| {
                let text = fs::read_to_string(host.dir("work").join(file)).unwrap();
                let words = text
                    .split(|c: char| !c.is_alphanumeric())
                    .filter(|word| !word.is_empty());
                let mut words: Vec<_> = words.map(String::from).collect();
                words.sort();
                words
            });
            assert_eq!(upgraded, wanted, "{file}");
        }
    }
}

#[test]
fn a_server_whose_tools_need_a_search_is_out_of_date() {
    for (kind, file, key) in [
        ("claude", ".mcp.json", "alwaysLoad"),
        ("codex", ".codex/config.toml", "omit_tools_from"),
    ] {
        let host = Host::new();
        host.json(&format!("setup {kind}"));
        let read = || fs::read_to_string(host.dir("work").join(file)).unwrap();
        host.write(file, read().replace(key, "other"));
        assert_has(
            &check(&host, "hooks"),
            &format!("{file} are missing or out of date"),
        );

        host.json(&format!("setup {kind}"));
        assert_has(&read(), key);
        assert!(!check(&host, "hooks").contains("out of date"));
    }
}

#[test]
fn an_earlier_skill_is_out_of_date() {
    let host = Host::new();
    host.json("setup pi");
    host.write(
        ".agents/skills/termlink-messaging/SKILL.md",
        include_str!("../../data/setup-b3eda6e/.agents/skills/termlink-messaging/SKILL.md"),
    );
    assert_has(&check(&host, "hooks"), "SKILL.md is out of date");

    host.json("setup pi");
    assert!(!check(&host, "hooks").contains("out of date"));
}

#[test]
fn a_harnesss_own_variable_moves_its_global_settings() {
    for (kind, variable, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("copilot", "COPILOT_HOME", "hooks/termlink.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("pi", "PI_CODING_AGENT_DIR", "extensions/termlink.ts"),
        (
            "opencode",
            "XDG_CONFIG_HOME",
            "opencode/plugins/termlink.ts",
        ),
    ] {
        let mut host = Host::new();
        let moved = host.dir("moved");
        host.environment
            .push((variable, moved.display().to_string()));
        host.json(&format!("setup {kind} --global"));
        assert!(moved.join(file).exists(), "{kind}");
    }
}

#[test]
fn the_doctor_finds_what_keeps_hooks_from_running() {
    for (kind, file, content, cause) in [
        (
            "claude",
            ".claude/settings.local.json",
            r#"{"disableAllHooks": true}"#,
            "disableAllHooks",
        ),
        (
            "copilot",
            ".github/copilot/settings.json",
            r#"{"disableAllHooks": true}"#,
            "disableAllHooks",
        ),
        (
            "copilot",
            "../home/.copilot/config.json",
            r#"{"trustedFolders": ["/elsewhere"]}"#,
            "not trust",
        ),
        (
            "gemini",
            "../home/.gemini/settings.json",
            r#"{"hooksConfig": {"enabled": false}}"#,
            "hooksConfig",
        ),
        (
            "gemini",
            "../home/.gemini/trustedFolders.json",
            r#"{"/elsewhere": "TRUST_FOLDER"}"#,
            "not trust",
        ),
        (
            "gemini",
            "../home/.gemini/trustedFolders.json",
            r#"{"/": "TRUST_FOLDER", "WORK": "DO_NOT_TRUST"}"#,
            "not trust",
        ),
        (
            "codex",
            "../home/.codex/config.toml",
            "[features]\nhooks = false",
            "features.hooks",
        ),
        ("codex", "../home/.codex/config.toml", "", "trust the hooks"),
        (
            "claude",
            ".claude/settings.local.json",
            r#"{"disabledMcpjsonServers": ["termlink"]}"#,
            "blocks",
        ),
        ("claude", ".mcp.json", "{}", ".mcp.json are missing"),
    ] {
        let host = Host::new();
        host.json(&format!("setup {kind}"));
        let work = host.dir("work").display().to_string();
        host.write(file, content.replace("WORK", &work));

        let found = check(&host, "hooks");
        assert!(
            found.starts_with("failed") && found.contains(cause),
            "{found}"
        );
    }
}

#[test]
fn the_doctor_names_every_harness_whose_hooks_are_out_of_date() {
    let host = Host::new();
    for (kind, file) in [("claude", ".mcp.json"), ("codex", ".codex/config.toml")] {
        host.json(&format!("setup {kind}"));
        fs::remove_file(host.dir("work").join(file)).unwrap();
    }

    let found = check(&host, "hooks");

    assert!(
        found.contains("claude: ") && found.contains("codex: "),
        "{found}"
    );
}

#[test]
fn in_the_home_directory_the_doctor_takes_global_hooks_for_no_projects() {
    let mut host = Host::new();
    let work = host.dir("work").display().to_string();
    host.environment.push(("HOME", work));
    host.json("setup claude --global");

    assert_eq!(check(&host, "hooks"), "ok set up for claude (global)");
}

#[test]
fn in_the_home_directory_setup_writes_no_global_settings_unasked() {
    let mut host = Host::new();
    let work = host.dir("work");
    host.environment.push(("HOME", work.display().to_string()));

    host.fails("setup claude", 2, "invalid");

    assert!(!work.join(".claude").exists());
}

#[test]
fn the_doctor_warns_of_an_old_harness() {
    let mut host = Host::new();
    host.json("setup claude");
    host.environment.push((
        "PATH",
        format!("{}:{}", host.dir("work").display(), host.path()),
    ));

    for (version, expected) in [("2.1.9", "note claude 2.1.9 is older"), ("10.0.0", "ok")] {
        let program = host.write(
            "claude",
            format!("#!/bin/sh\necho '{version} (Claude Code)'"),
        );
        fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
        assert!(check(&host, "versions").starts_with(expected));
    }
}

/// The status and the detail of one of the doctor's checks.
fn check(host: &Host, name: &str) -> String {
    let report: Value = serde_json::from_str(&host.run("doctor --json").stdout).unwrap();
    let found = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name);
    format!(
        "{} {}",
        text(&found.unwrap()["status"]),
        text(&found.unwrap()["detail"])
    )
}

#[test]
fn settings_name_a_link_to_the_program_since_an_upgrade_removes_its_target() {
    let host = Host::new();
    let link = host.dir("bin").join("termlink");
    std::os::unix::fs::symlink(&host.binary, &link).unwrap();

    let mut setup = host.program(&link);
    setup
        .args(["setup", "codex"])
        .env("PATH", host.dir("empty"));
    crate::support::Run::of(&mut setup, b"").ok();

    let hooks = fs::read_to_string(host.dir("work").join(".codex/hooks.json")).unwrap();
    assert_has(&hooks, link.to_str().unwrap());
}
