//! How each real harness is pointed at the scripted model, and what its user sees and types.

use std::path::Path;

use serde_json::{Value, json};

pub(super) struct Program {
    pub(super) name: &'static str,
    /// Writes a user's settings into a home directory, and returns the user's environment.
    pub(super) configure: fn(home: &Path, project: &Path, model_url: &str) -> Environment,
    pub(super) headless: &'static [&'static str],
    /// The texts of its first-run dialogs, each with the keys that accept it.
    pub(super) first_run: &'static [Dialog],
    /// The dialog by which it asks to run a shell command.
    pub(super) shell_approval: &'static [Dialog],
    /// The dialog by which it asks to call a tool of termlink's that is not approved.
    pub(super) tool_approval: &'static [Dialog],
    /// What shows once it takes input.
    pub(super) ready: &'static str,
    /// The command that starts a new conversation.
    pub(super) new_session: &'static str,
    pub(super) interrupt: &'static [&'static str],
    /// What it puts before the names of termlink's tools.
    pub(super) tool_prefix: &'static str,
    pub(super) shell: fn(command: &str) -> ToolCall,
    pub(super) read_file: fn(path: &str) -> ToolCall,
    /// Makes a new file with the harness's own tool for that.
    pub(super) write_file: fn(path: &str) -> ToolCall,
    /// The dialog by which it asks to write a file.
    pub(super) write_approval: &'static [Dialog],
    pub(super) subagent: Option<fn(task: &str) -> ToolCall>,
}

pub(super) type Environment = Vec<(&'static str, String)>;
pub(super) type Dialog = (&'static str, &'static [&'static str]);
pub(super) type ToolCall = (&'static str, Value);

/// A PNG image, in base64.
pub(super) const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
pub(super) const KEY: &str = "made-up-key-0123456789";

pub(super) const CLAUDE: Program = Program {
    name: "claude",
    configure: |home, _, url| {
        let approved_key = json!({"approved": [&KEY[KEY.len() - 20..]]});
        let state = json!({"hasCompletedOnboarding": true, "customApiKeyResponses": approved_key});
        write(home, ".claude.json", state);
        vec![
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("ANTHROPIC_BASE_URL", url.into()),
            ("CLAUDE_CODE_TMPDIR", home.display().to_string()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ]
    },
    headless: &["-p"],
    first_run: &[
        ("Trust this folder?", &["Down", "Enter"]),
        ("Make auto mode your default", &["Down", "Enter"]),
    ],
    shell_approval: &[("Do you want to proceed?", &["Enter"])],
    tool_approval: &[("Do you want to proceed?", &["Enter"])],
    ready: "❯\u{a0}",
    new_session: "/clear",
    interrupt: &["Escape"],
    tool_prefix: "mcp__termlink__",
    shell: |command| ("Bash", json!({"command": command})),
    read_file: |path| ("Read", json!({"file_path": path})),
    write_file: |path| ("Write", json!({"file_path": path, "content": "new"})),
    write_approval: &[],
    subagent: Some(|task| {
        (
            "Agent",
            json!({"description": "help", "prompt": task, "run_in_background": false}),
        )
    }),
};

pub(super) const CODEX: Program = Program {
    name: "codex",
    configure: |home, _, url| {
        let config = format!(
            "model = 'scripted'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}/v1'\n\
             wire_api = 'responses'\n[analytics]\nenabled = false\n"
        );
        write(home, ".codex/config.toml", config);
        Vec::new()
    },
    headless: &["exec", "-"],
    first_run: &[
        ("Trust this folder?", &["Enter"]),
        ("Hooks need review", &["Down", "Enter"]),
        ("Where should the new conversation run?", &["Enter"]),
    ],
    shell_approval: &[("Would you like to run", &["Enter"])],
    tool_approval: &[("Allow the termlink MCP server", &["Enter"])],
    ready: "scripted default",
    new_session: "/new",
    interrupt: &["Escape"],
    tool_prefix: "mcp__termlink/",
    // Its sandbox denies tmux's socket, so a model asks to run outside it.
    shell: |command| {
        let arguments = json!({
            "cmd": command,
            "sandbox_permissions": "require_escalated",
            "justification": "It needs tmux.",
            "yield_time_ms": 30_000,
        });
        ("exec_command", arguments)
    },
    read_file: |path| ("exec_command", json!({"cmd": format!("cat {path}")})),
    write_file: |path| {
        let patch = format!("*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch");
        (
            "exec_command",
            json!({"cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF")}),
        )
    },
    write_approval: &[],
    subagent: Some(|task| ("multi_agent_v1/spawn_agent", json!({"message": task}))),
};

pub(super) const GEMINI: Program = Program {
    name: "gemini",
    configure: |home, _, url| {
        let settings = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": false},
            "privacy": {"usageStatisticsEnabled": false},
            "model": {"name": "gemini-2.5-pro"},
        });
        write(home, ".gemini/settings.json", settings);
        vec![
            ("GEMINI_API_KEY", KEY.into()),
            ("GOOGLE_GEMINI_BASE_URL", url.into()),
        ]
    },
    headless: &[],
    first_run: &[("Do you trust the files in this folder?", &["Enter"])],
    shell_approval: &[("Allow once", &["Enter"])],
    tool_approval: &[("Allow once", &["Enter"])],
    ready: "1 MCP server",
    new_session: "/clear",
    interrupt: &["Escape"],
    tool_prefix: "mcp_termlink_",
    shell: |command| ("run_shell_command", json!({"command": command})),
    read_file: |path| ("read_file", json!({"file_path": path})),
    write_file: |path| ("write_file", json!({"file_path": path, "content": "new"})),
    write_approval: &[("Allow once", &["Enter"])],
    subagent: Some(|task| {
        (
            "invoke_agent",
            json!({"agent_name": "generalist", "prompt": task}),
        )
    }),
};

pub(super) const PI: Program = Program {
    name: "pi",
    configure: |home, _, url| {
        let provider = json!({
            "baseUrl": url,
            "api": "anthropic-messages",
            "apiKey": KEY,
            "models": [{"id": "scripted", "input": ["text", "image"]}],
        });
        write(
            home,
            ".pi/agent/models.json",
            json!({"providers": {"scripted": provider}}),
        );

        let settings = json!({"defaultProvider": "scripted", "defaultModel": "scripted"});
        write(home, ".pi/agent/settings.json", settings);
        vec![("PI_OFFLINE", "1".into())]
    },
    headless: &["-p"],
    first_run: &[("Trust project folder?", &["Enter"])],
    shell_approval: &[],
    tool_approval: &[],
    ready: "termlink.ts",
    new_session: "/new",
    interrupt: &["Escape"],
    tool_prefix: "mcp__termlink__",
    shell: |command| ("bash", json!({"command": command})),
    read_file: |path| ("read", json!({"path": path})),
    write_file: |path| ("write", json!({"path": path, "content": "new"})),
    write_approval: &[],
    subagent: None,
};

pub(super) const OPENCODE: Program = Program {
    name: "opencode",
    configure: |home, project, url| {
        let model = json!({"modalities": {"input": ["text", "image"], "output": ["text"]}});
        let provider = json!({
            "options": {"baseURL": format!("{url}/v1"), "apiKey": KEY},
            "models": {"scripted": model},
        });
        let config = json!({
            "autoupdate": false,
            "model": "anthropic/scripted",
            "provider": {"anthropic": provider},
        });
        write(home, ".config/opencode/opencode.json", config);

        // It would download a package for plugins into these, which termlink's does not use.
        for dir in [home.join(".config/opencode"), project.join(".opencode")] {
            std::fs::create_dir_all(dir.join("node_modules")).unwrap();
            let root = json!({"dependencies": {"@opencode-ai/plugin": "*"}});
            write(&dir, "package-lock.json", json!({"packages": {"": root}}));
        }
        vec![
            ("OPENCODE_DISABLE_MODELS_FETCH", "1".into()),
            // In a new worktree it tries all the same, for over a minute.
            ("npm_config_fetch_retries", "0".into()),
        ]
    },
    headless: &["run"],
    first_run: &[],
    shell_approval: &[],
    tool_approval: &[("Permission required", &["Enter"])],
    ready: "1 MCP",
    new_session: "/new",
    interrupt: &["Escape", "Escape"],
    tool_prefix: "termlink_",
    shell: |command| {
        (
            "bash",
            json!({"command": command, "description": "a command"}),
        )
    },
    read_file: |path| ("read", json!({"filePath": path})),
    write_file: |path| ("write", json!({"filePath": path, "content": "new"})),
    write_approval: &[],
    subagent: Some(|task| {
        (
            "task",
            json!({"description": "help", "subagent_type": "general", "prompt": task}),
        )
    }),
};

pub(super) const COPILOT: Program = Program {
    name: "copilot",
    configure: |_, _, url| {
        vec![
            ("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1")),
            ("COPILOT_MODEL", "scripted".into()),
            ("COPILOT_OFFLINE", "true".into()),
            ("COPILOT_AUTO_UPDATE", "false".into()),
            // It would unpack itself into each new home, which takes seconds.
            ("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR").into()),
        ]
    },
    headless: &[],
    first_run: &[("Do you trust the files", &["Down", "Enter"])],
    shell_approval: &[("Do you want to", &["Enter"])],
    tool_approval: &[("Do you want to", &["Enter"])],
    ready: "/ commands",
    new_session: "/clear",
    interrupt: &["Escape", "Escape"],
    tool_prefix: "termlink-",
    shell: |command| {
        (
            "bash",
            json!({"command": command, "description": "a command"}),
        )
    },
    read_file: |path| ("view", json!({"path": path})),
    write_file: |path| ("create", json!({"path": path, "file_text": "new"})),
    write_approval: &[("Do you want to", &["Enter"])],
    subagent: Some(|task| {
        let arguments = json!({
            "name": "helper",
            "description": "help",
            "agent_type": "general-purpose",
            "prompt": task,
        });
        ("task", arguments)
    }),
};

fn write(dir: &Path, name: &str, content: impl ToString) {
    let path = dir.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content.to_string()).unwrap();
}
