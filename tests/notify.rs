//! `termlink notify`, with a stand-in for each service on loopback.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{AcpWorker, Background, Host, Team, Webhook, assert_has, eventually, text};

fn notify(host: &Host, flags: &str) -> Background {
    let notifier = host.spawn(&format!("notify --json {flags}"));
    assert_eq!(notifier.next()["ok"], true);
    notifier
}

#[test]
fn an_owner_hears_of_mail_questions_approvals_and_failures_and_of_no_text() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let _coder = laptop.register("coder");
    let service = Webhook::start();
    let flags = format!(
        "--webhook {} --link https://example.org/console",
        service.url
    );
    let _notifier = notify(&team.desk, &flags);
    let as_coder = |line: &str| laptop.json(&format!("{line} --as coder"));

    laptop.json("send coder 'between agents' --as planner");
    as_coder("channel post agent-chat-arc -m chatter");
    let id = text(&as_coder("send @desk hello")["id"]);
    let mail = json!({
        "id": id, "kind": "mail", "from": "coder@laptop", "title": "coder@laptop sent you a message",
        "link": format!("https://example.org/console/#message/{id}"),
    });
    assert_eq!(service.accept(), mail);

    let job = text(&laptop.json("job start coder -m work --as planner")["job"]["id"]);
    as_coder(&format!("job accept {job}"));
    let report = format!("job report {job} --status blocked --summary Stuck --blocker");
    as_coder(&format!("{report} 'CLARIFICATION_NEEDED: Which?'"));
    let question = service.accept();
    assert_eq!(question["kind"], "question");
    assert_eq!(
        question["link"],
        format!("https://example.org/console/#jobs/{job}")
    );

    let request = text(&question["request"]);
    team.desk.json(&format!(
        "job respond {job} -m 'The first' --request {request}"
    ));
    as_coder(&format!("{report} 'No compiler'"));
    assert_eq!(service.accept()["kind"], "failure");

    let worker = AcpWorker::start(&laptop, "--approver @desk");
    team.desk.json("job start builder -m work");
    let mut agent = worker.prompted_agent();
    agent.ask("rm -r build");
    let approval = service.accept();
    assert_eq!(approval["kind"], "approval");
    assert!(!approval.to_string().contains("command"));
}

#[test]
fn a_peers_text_sets_no_header_and_pings_no_one() {
    let team = Team::new();
    let ntfy = Webhook::start();
    let slack = Webhook::start();
    let log = team.desk.write("log.json", "");
    let _notifiers = [
        notify(
            &team.desk,
            &format!("--with-text --ntfy {}", ntfy.url.replace("//", "//:tk_1@")),
        ),
        notify(&team.desk, &format!("--with-text --slack {}", slack.url)),
        notify(
            &team.desk,
            &format!("--with-text --exec 'cat >> {}'", log.display()),
        ),
    ];

    let body = "hi\r\nEmail: a@example.org\r\n\r\n<!channel> & $(touch x)";
    team.desk.pipe("send @desk --as coder", body).ok();

    let (head, sent) = ntfy.answer("200 OK");
    assert!(
        head.starts_with("post /s3cret ") && !head.contains("email"),
        "{head}"
    );
    assert_has(&head, "title: coder@desk sent you a message");
    assert_has(&head, "authorization: basic onrrxze=");
    assert_eq!(sent, body);

    let message = slack.accept();
    assert_has(&text(&message["text"]), "&lt;!channel&gt; &amp; $(touch x)");
    assert_eq!(message["mrkdwn"], false);

    eventually("the command has run", || {
        std::fs::read(&log).unwrap().ends_with(b"\n")
    });
    let line: Value = serde_json::from_slice(&std::fs::read(&log).unwrap()).unwrap();
    assert_eq!(line["text"], body);
}

#[test]
fn nothing_is_lost_to_a_refusal_or_a_restart_and_a_flood_is_one_summary() {
    let mut team = Team::new();
    let service = Webhook::start();
    let flags = format!("--webhook {}", service.url);
    let mut notifier = notify(&team.desk, &flags);
    team.desk.fails(&format!("notify {flags}"), 7, "conflict");

    let first = team.desk.json("send @desk one --as coder")["id"].take();
    let refused_at = Instant::now();
    service.answer("429 Too Many Requests\r\nRetry-After: 3");
    service.answer("500 Internal Server Error");
    assert!(refused_at.elapsed() >= Duration::from_secs(3));
    assert_has(&notifier.stderr(), "429");
    assert!(!notifier.stderr().contains("s3cret"));

    notifier.kill();
    team.restart();
    let _notifier = notify(&team.desk, &flags);
    assert_eq!(service.accept()["id"], first);

    let flood = "news\n".repeat(200);
    let post = "channel post agent-chat-arc --lines --mention @desk --as coder";
    team.desk.pipe(post, flood).ok();
    let mut told = 0;
    let mut notifications = 0;
    while told < 200 {
        told += service.accept()["count"].as_u64().unwrap_or(1);
        notifications += 1;
    }
    assert_eq!(told, 200);
    assert!(notifications < 20, "{notifications}");
}

#[test]
fn a_link_with_the_consoles_secret_is_refused() {
    let team = Team::new();
    let console = team.desk.spawn("console");
    let line = format!("notify --exec cat --link {}", console.line());
    assert_has(&team.desk.fails(&line, 2, "invalid"), "secret");
}

#[test]
fn a_wrong_address_shows_in_a_test_and_its_correction_gets_what_was_missed() {
    let team = Team::new();
    let wrong = Webhook::start();
    let flags = format!("--webhook {}", wrong.url);
    let mut test = team.desk.spawn(&format!("notify --test {flags}"));
    wrong.answer("404 Not Found");
    assert_eq!(test.status(), 1);
    assert_has(&test.stderr(), "404");
    team.desk.fails("notify --exec ''", 2, "invalid");

    let mut notifier = notify(&team.desk, &flags);
    let missed = team.desk.json("send @desk one --as coder")["id"].take();
    wrong.answer("404 Not Found");
    notifier.kill();

    let right = Webhook::start();
    let _notifier = notify(&team.desk, &format!("--webhook {}", right.url));
    assert_eq!(right.accept()["id"], missed);
}

#[test]
fn one_that_is_refused_holds_up_no_other() {
    let team = Team::new();
    let log = team.desk.write("log", "");
    let notifier = notify(&team.desk, "--with-text --exec 'grep -v poison >> log'");
    team.desk.json("send @desk poison --as coder");
    eventually("it is set aside", || {
        notifier.stderr().contains("set aside")
    });

    team.desk.json("send @desk later --as coder");
    eventually("the next one goes", || {
        std::fs::read_to_string(&log).unwrap().contains("later")
    });
}

#[test]
fn mail_that_was_read_meanwhile_is_not_pushed() {
    let team = Team::new();
    let service = Webhook::start();
    let flags = format!("--webhook {}", service.url);
    notify(&team.desk, &flags).kill();
    team.desk.json("send @desk old --as coder");
    team.desk.json("inbox");
    let unread = team.desk.json("send @desk new --as coder")["id"].take();

    let _notifier = notify(&team.desk, &flags);
    let pushed = service.accept();
    assert_eq!(
        json!([pushed["id"], pushed["count"]]),
        json!([unread, null])
    );
}

#[test]
fn a_lost_place_skips_nothing_that_waits() {
    let team = Team::new();
    let service = Webhook::start();
    let flags = format!("--webhook {}", service.url);
    notify(&team.desk, &flags).kill();
    let unread = team.desk.json("send @desk new --as coder")["id"].take();
    let is_place = |file: &std::path::PathBuf| {
        file.parent().unwrap().ends_with("webhook") && file.extension() == Some("json".as_ref())
    };
    std::fs::remove_file(team.desk.files().into_iter().find(is_place).unwrap()).unwrap();

    let _notifier = notify(&team.desk, &flags);
    assert_eq!(service.accept()["id"], unread);
}

#[test]
fn it_follows_the_same_rules_for_proxies_as_the_link_to_the_hub() {
    let team = Team::new();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut test = team
        .desk
        .command("notify --test --webhook https://push.invalid/x");
    let _test = Background::of(test.env(
        "ALL_PROXY",
        format!("socks5h://{}", proxy.local_addr().unwrap()),
    ));

    let mut version = [0];
    std::io::Read::read_exact(&mut proxy.accept().unwrap().0, &mut version).unwrap();
    assert_eq!(version, [5]);
}

#[test]
#[ignore = "needs ntfy"]
fn the_real_ntfy_takes_a_notification_and_its_refusal_is_quoted() {
    let team = Team::new();
    let ntfy = crate::support::Ntfy::start(&team.desk);
    let _notifier = notify(
        &team.desk,
        &format!(
            "--with-text --ntfy {}/ --link https://example.org/c",
            ntfy.topic
        ),
    );
    let id = text(&team.desk.json("send @desk 'Grüße' --as coder")["id"]);

    let pushed = ntfy.first_push();
    assert_eq!(
        json!([pushed["title"], pushed["message"], pushed["click"]]),
        json!([
            "coder@desk sent you a message",
            "Grüße",
            format!("https://example.org/c/#message/{id}")
        ])
    );
    let refusal = team.desk.fails(
        &format!("notify --test --ntfy {}/a/b/c", ntfy.topic),
        1,
        "other",
    );
    assert_has(&refusal, "page not found");
}
