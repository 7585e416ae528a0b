//! `setup` on settings that people already have.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Host, Team, assert_has, each};

const CLAUDE: &str = "\u{feff}{\r\n\t// mine\r\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}]}, /* too */\r\n\t\"model\": \"x\",\r\n}";
const CODEX: &str =
    "# mine\r\nmodel = 'x'   # too\r\n\r\n[mcp_servers.other]\r\ncommand = \"say done\"\r\n";

#[test]
fn the_users_own_settings_stay_and_removal_restores_them() {
    for (kind, file, own) in [
        ("claude", ".claude/settings.json", CLAUDE),
        ("gemini", ".gemini/settings.json", CLAUDE),
        ("codex", ".codex/config.toml", CODEX),
    ] {
        let host = Host::new();
        let path = host.write(file, own);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        let read = || fs::read_to_string(&path).unwrap();
        assert_has(&host.run(&format!("setup {kind} --dry-run")).ok(), "termlink");
        assert_eq!((read(), host.dir("work").read_dir().unwrap().count()), (own.to_owned(), 1));

        for flags in ["--name first", "--name second", ""] {
            host.json(&format!("setup {kind} {flags}"));
        }
        let merged = read();
        ["mine", "too", "say done", "termlink", "second"]
            .into_iter()
            .for_each(|part| assert_has(&merged, part));
        assert!(
            !merged.contains("first") && !merged.replace("\r\n", "").contains('\n'),
            "{merged:?}"
        );
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        let again = each(&host.json(&format!("setup {kind}"))["files"], "action");
        assert!(again.as_array().unwrap().iter().all(|action| action == "unchanged"), "{again}");

        host.json(&format!("setup {kind} --remove"));
        assert_eq!((read(), host.dir("work").read_dir().unwrap().count()), (own.to_owned(), 1));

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
            (fs::read_to_string(path).unwrap(), host.dir("work").read_dir().unwrap().count()),
            (content.to_owned(), 1)
        );
    }
}

#[test]
fn skills_that_are_not_ours_or_still_in_use_are_left() {
    let host = Host::new();
    let mine = host.write(".agents/skills/agent-handoff/SKILL.md", "mine");
    let ours = host.dir("work").join(".agents/skills/termlink-messaging/SKILL.md");
    assert_has(&host.run("setup codex").stderr, "left alone");
    host.json("setup pi");
    assert_has(
        &fs::read_to_string(&ours).unwrap(),
        &host.run("skill show termlink-messaging").ok(),
    );
    host.json("setup codex --remove");
    assert!(ours.exists());
    host.json("setup pi --remove");
    assert_eq!((fs::read_to_string(mine).unwrap(), ours.exists()), ("mine".to_owned(), false));
    assert_eq!(host.json("skill list")["skills"][0]["name"], json!("agent-handoff"));
}

#[test]
fn global_settings_go_to_the_home_directory_and_through_links() {
    let host = Host::new();
    let real = host.write("dotfiles/claude.json", "{}\n");
    std::os::unix::fs::symlink(&real, host.dir("home").join(".claude.json")).unwrap();
    host.json("setup claude --global");
    assert_has(&fs::read_to_string(&real).unwrap(), "mcpServers");
    assert!(host.dir("home").join(".claude/skills/agent-handoff/SKILL.md").exists());
    host.json("setup claude --global --remove");
    assert_eq!(
        (fs::read_to_string(real).unwrap(), host.dir("home").read_dir().unwrap().count()),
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
fn setting_up_again_keeps_the_name_and_the_hub() {
    let team = Team::new();
    team.desk.json("setup claude --name bob --hub local");
    team.desk.json("setup claude");
    let settings =
        std::fs::read_to_string(team.desk.dir("work").join(".claude/settings.json")).unwrap();
    assert_has(&settings, "hook claude --name bob --hub local");
}
