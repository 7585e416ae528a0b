//! The README and the guides work as they are written. Guides that need a real harness are in
//! `harnesses`.

use std::path::Path;

use regex_lite::Regex;

use crate::support::{Page, files_in};

#[test]
fn the_readme_hands_over_uncommitted_work_and_gets_it_back() {
    let mut page = Page::open("../README.md");
    page.given_a_hub(&["laptop", "server"]);
    for host in ["laptop", "server"] {
        page.host(host).clone_project("home/app");
    }
    page.given(&[
        "laptop$ cd app",
        "laptop$ echo 'def parse(line):' > parser.py",
        "laptop$ git add . && git commit -m 'Begin the parser'",
        "laptop$ echo '    # TODO' >> parser.py",
    ]);

    // A script stands in for the agent. `harnesses` gives the same flags to the real Claude Code.
    let agent = page.host("server").write(
        "agent.sh",
        "grep TODO parser.py || exit 1
         echo '    return line.split()' >> parser.py
         echo 'Status: completed'
         echo 'Summary: An empty line now has no fields.'",
    );
    page.replace(
        "--harness claude -- --permission-mode acceptEdits",
        &format!("-- sh {}", agent.display()),
    );
    page.run_to_the_end();

    page.given(&[
        "laptop$ git show termlink-9c1f04a7be32:parser.py",
        "# TODO",
        "return line.split()",
    ]);
}

#[test]
#[ignore = "needs curl"]
fn post_from_ci() {
    let mut page = Page::open("guides/post-from-ci.md");
    page.given_a_hub(&[]);
    page.run_to_the_end();
}

#[test]
fn share_a_hub_with_your_team() {
    let mut page = Page::open("guides/share-a-hub.md");
    page.given_a_hub(&[]);
    for host in ["desk", "laptop", "sam"] {
        page.host(host).clone_project("home");
        // The home stands in for the project here, and its own files are none of the project's.
        page.host(host).write("../home/.git/info/exclude", "*\n");
    }
    page.run_until("termlink discover");
    page.given(&[
        "laptop$ mkdir agent",
        "laptop$ env -C agent termlink register --name api &",
        "…online…",
        "sam$ mkdir agent",
        "sam$ env -C agent termlink register --name api &",
        "…online…",
    ]);
    page.run_to_the_end();
}

#[test]
fn behind_a_reverse_proxy() {
    let mut page = Page::open("guides/reverse-proxy.md");
    // The client goes straight to the proxy's side of the hub. `proxies.rs` has real proxies.
    page.replace("https://example.org/termlink", "http://127.0.0.1:9101");
    page.run_to_the_end();
}

#[test]
fn move_to_a_new_machine() {
    let mut page = Page::open("guides/move-to-a-new-machine.md");
    page.given_a_hub(&["laptop"]);
    page.replace("server.example.org", "127.0.0.1");

    page.run_until("scp");
    page.take_command();
    copy(&mut page, "desk", "server", "hub-backup");
    page.run_until("scp");
    page.take_command();
    copy(&mut page, "laptop", "newlaptop", "termlink.tar");
    page.run_to_the_end();
}

#[test]
fn upgrade_a_fleet() {
    let mut page = Page::open("guides/upgrade-a-fleet.md");
    page.given_a_hub(&["laptop"]);
    page.given(&[
        "laptop$ mkdir web",
        "laptop$ termlink register --name web &",
        "…online…",
    ]);
    page.run_to_the_end();
}

#[test]
fn my_agent_does_not_get_its_mail() {
    let mut page = Page::open("guides/no-mail.md");
    page.given_a_hub(&["laptop"]);
    page.given(&[
        "desk$ mkdir api",
        "desk$ cd api",
        "desk$ termlink register --name api &",
        "…online…",
        "laptop$ termlink send api 'Which port?'",
    ]);
    page.run_to_the_end();
}

#[test]
fn every_link_leads_to_a_file_and_to_a_heading_in_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = files_in(&root.join("docs"));
    pages.retain(|path| path.extension().is_some_and(|it| it == "md"));
    pages.extend([root.join("README.md"), root.join("CONTRIBUTING.md")]);
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();

    let mut broken = Vec::new();
    for page in pages {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let anchor = found.get(2).map(|anchor| anchor.as_str());
            if !target.exists() || anchor.is_some_and(|anchor| !has_heading(&target, anchor)) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// Does what `scp` would, from one host's home directory to another's.
fn copy(page: &mut Page, from: &str, to: &str, name: &str) {
    let target = page.host(to).dir("home");
    page.given(&[&format!("{from}$ cp -R ~/{name} {}", target.display())]);
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = std::fs::read_to_string(page).unwrap().to_lowercase();
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| {
        let words = heading.replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "");
        words.trim().replace(' ', "-") == anchor
    })
}
