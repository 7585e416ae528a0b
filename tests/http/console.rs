//! The web console: its guard, and the page in a real browser.

use std::net::TcpStream;

use crate::support::{Run, Team, assert_has, free_port, http, text};

#[test]
fn it_needs_the_secret_and_its_own_host_and_origin_and_shows_only_what_the_user_may_see() {
    let team = Team::new();
    team.desk.json("channel create plans --private");
    team.desk.json("agent contact @desk -m x --as private");
    let laptop = team.join("laptop");

    let console = laptop.spawn("console --json");
    let url = text(&console.next()["url"]);
    let without_scheme = &url["http://".len()..];
    let (address, path) = without_scheme.split_at(without_scheme.find('/').unwrap());

    let host = format!("Host: {address}");
    let origin = format!("Origin: http://{address}");
    let send = |head: &[&str], body| http(TcpStream::connect(address).unwrap(), head, body);
    let page = format!("GET {path}");
    let post = format!("POST {path}v1/topics/agent-chat-arc/messages");

    assert_has(&send(&[&page, &host], "").1, "default-src 'none'");

    let refused: [&[&str]; 6] = [
        &["GET /", &host],
        &["GET /0123/v1/topics", &host, &origin],
        &[&page, "Host: example.org"],
        &[&page, "Host: localhost.example.org"],
        &[&post, &host, "Origin: http://127.0.0.1:1"],
        &[&post, &host, "Origin: null"],
    ];
    for head in refused {
        assert_eq!(send(head, "hello").0, 403, "{head:?}");
    }

    assert_eq!(send(&[&post, &host, &origin], "hello").0, 200);

    let get = |route: &str| send(&[&format!("GET {path}{route}"), &host], "").1;
    assert_has(&get("v1/topics"), "agent-chat-arc");
    assert!(!get("v1/topics").contains("plans"));
    assert_has(&get("v1/topics/plans/messages"), "forbidden");
    assert_has(&get("v1/agents?all=true"), "private");
    assert!(!get("v1/agents?all=true").contains("unread"));
}

#[test]
fn a_device_signs_in_once_by_its_link_and_is_shut_out_when_revoked() {
    let team = Team::new();
    team.desk.fails("console --pair phone", 3, "not_found");
    let port = free_port();
    let console = team.desk.spawn(&format!(
        "console --port {port} --url https://example.org/console"
    ));
    console.line();
    let send = |head: &[&str]| {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        http(stream, &[head, &["Host: example.org"]].concat(), "hello")
    };

    assert_eq!(send(&["GET /"]).0, 200);
    assert_eq!(send(&["GET /console/needs"]).0, 401);

    let link = text(&team.desk.json("console --pair phone")["url"]);
    let code = link
        .strip_prefix("https://example.org/console/#pair/")
        .unwrap();
    let origin = "Origin: https://example.org";
    let sign_in = [
        "POST /console/sign-in",
        origin,
        &format!("termlink-pairing: {code}"),
    ];
    let response = send(&sign_in).1;
    assert_has(&response, "Secure; HttpOnly; SameSite=Strict");
    assert_eq!(send(&sign_in).0, 401);

    let set = response
        .lines()
        .find_map(|line| line.strip_prefix("set-cookie: "));
    let cookie = format!(
        "Cookie: other=1; {}",
        set.unwrap().split(';').next().unwrap()
    );
    // A proxy may take the prefix off, or leave it on.
    assert_eq!(send(&["GET /console/needs", &cookie]).0, 200);
    assert_eq!(send(&["GET /console/console/needs", &cookie]).0, 200);

    let post = "POST /v1/topics/agent-chat-arc/messages";
    assert_eq!(send(&[post, &cookie]).0, 403);
    assert_eq!(
        send(&[post, &cookie, "Origin: https://other.example.org"]).0,
        403
    );
    assert_eq!(send(&[post, &cookie, origin]).0, 200);

    assert_eq!(
        team.desk.json("console --devices")["devices"][0]["name"],
        "phone"
    );
    team.desk.json("console --revoke phone");
    assert_eq!(send(&["GET /console/needs", &cookie]).0, 401);
}

/// Each name is a function in `tests/scripts/console_*.py`, and runs on a hub of its own.
macro_rules! in_a_browser {
    ($($name:ident),+ $(,)?) => {$(
        #[test]
        #[ignore = "needs Chromium, Python with playwright, and axe-core"]
        fn $name() {
            print!("{}", use_in_a_browser(stringify!($name)));
        }
    )+};
}

in_a_browser!(
    a_person_sees_the_fleet_and_talks_to_it,
    a_long_topic_is_paged_and_filtered,
    every_view_fits_and_passes_axe,
    a_message_is_shown_as_written,
    a_draft_belongs_to_its_message,
    nothing_moves_while_mail_arrives,
    a_double_tap_marks_one_message,
    an_action_is_locked_while_the_hub_hangs,
    a_follow_up_that_is_sent_again_is_stored_once,
    the_log_holds_news_back_while_it_is_read,
    every_list_has_a_way_to_its_end,
    a_failure_outlasts_many_newer_jobs,
    a_mere_approver_is_offered_no_answer,
    a_message_opens_in_its_context,
    projects_have_names_and_notes_have_versions,
    a_tail_is_as_after_a_reload,
    only_what_can_work_is_offered,
    mail_to_an_owned_host_can_be_answered,
    a_job_is_started_with_files_and_reviewed,
    the_page_says_what_is_wrong,
    the_page_returns_with_the_hub,
);

/// `SCREENSHOTS=DIR` keeps a picture of each view, and `MESSAGES=1000000` makes the long topic longer.
/// `PAGE=DIR` serves the page's scripts and styles from there, which spares a build.
fn use_in_a_browser(test: &str) -> String {
    let team = Team::embedded();
    let laptop = team.join_owned("laptop");
    let server = team.join_owned("build-server");

    laptop.clone_project("work");
    let mut script = laptop.program("python3");
    script.args([
        "-B",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts/console.py"),
        test,
    ]);
    script
        .args([team.desk.home(), server.home()])
        .arg(team.hub.child.id().to_string());
    script.envs(
        std::env::vars()
            .filter(|(name, _)| ["SCREENSHOTS", "MESSAGES", "PAGE"].contains(&name.as_str())),
    );
    Run::of(script.arg(&team.address), b"").ok()
}
