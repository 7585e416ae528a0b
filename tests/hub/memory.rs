//! The hub's memory budget: a heavy client waits or is refused, and the others are served.

use std::io::Write;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use termlink_client::{Client, Draft, Home, Timeout, Topic};
use tokio_tungstenite::tungstenite::Message;

use crate::support::socket::{self, Socket};
use crate::support::wire::{Dialer, frame_header};
use crate::support::{Host, PATIENCE, Team, assert_has, eventually};

const MB: usize = 1_000_000;

/// A hub with its metrics open, and a second host, `heavy`, that puts load on it.
struct Scene {
    team: Team,
    heavy: Host,
    dialer: Dialer,
    ca_file: String,
}

impl Scene {
    fn new(flags: &str) -> Self {
        let mut team = Team::new();
        let heavy = team.join("heavy");
        team.desk.write("token", "sesame");
        team.restart_with(&format!("--metrics-token-file token {flags}"));

        Self {
            dialer: Dialer::new(&team),
            ca_file: team.ca(),
            team,
            heavy,
        }
    }

    fn with_least_memory() -> Self {
        Self::new("--max-memory 32M")
    }

    fn dial(&self) -> Socket {
        self.dialer.dial(&self.heavy)
    }

    /// The bytes of the budget that are in use.
    fn held(&self) -> usize {
        let token = ["Authorization: Bearer sesame"];
        let (_, metrics) = self.team.get("/metrics", &self.ca_file, &token);
        let mut lines = metrics.lines();
        let value = lines.find_map(|line| line.strip_prefix("termlink_memory_bytes "));
        value.unwrap().parse().unwrap()
    }

    fn wait_until_held(&self, bytes: usize) {
        eventually("the load holds memory", || self.held() >= bytes);
    }

    fn wait_until_all_is_free(&self) {
        eventually("the budget is free", || self.held() == 0);
    }

    fn post_megabytes(&self, count: usize) {
        let lines = ("x".repeat(MB) + "\n").repeat(count);
        let desk = &self.team.desk;
        desk.pipe("channel post agent-chat-arc --lines", lines).ok();
    }

    /// Checks that another host can post and read, and that even the heavy one can post a little.
    fn assert_others_are_served(&self) {
        let desk = &self.team.desk;
        let body = "y".repeat(100_000);
        desk.json(&format!(
            "channel post calm --ensure-topic --payload {body}"
        ));
        assert_eq!(desk.stream("channel subscribe calm")[0]["payload"], body);

        self.heavy.json("channel post calm --payload small");
    }

    /// Opens connections that each begin a frame of 2 MB, and send what they can of `sent` bytes.
    fn stall_in_frames(&self, connections: usize, sent: usize) -> Vec<Socket> {
        let mut start = frame_header(0x82, 2 * MB);
        start.resize(start.len() + sent, 0);

        let stall = |_| {
            let mut socket = self.dial();
            let tls = socket.get_mut();
            tls.sock.set_nonblocking(true).unwrap();
            // This fails where the hub has stopped reading.
            let _ = tls.write_all(&start);
            tls.sock.set_nonblocking(false).unwrap();
            socket
        };
        (0..connections).map(stall).collect()
    }

    /// Opens a connection, and sends `request` so many times without reading.
    fn ask_many_times(&self, count: usize, mut request: Value) -> Socket {
        let mut socket = self.dial();
        for id in 1..=count {
            request["id"] = id.into();
            socket.write(request.to_string().into()).unwrap();
        }
        socket.flush().unwrap();
        socket
    }

    /// Has `1000 * connections` tails wait, and checks that they hold nothing and are all woken.
    fn assert_waiting_tails_hold_nothing(&self, connections: usize) {
        let mut sockets = Vec::new();
        for _ in 0..connections {
            let mut socket = self.ask_many_times(1000, tail_request());
            // Requests are begun in order, so the hub has all the tails once this is answered.
            socket.send(r#"{"id":1001,"op":"status"}"#.into()).unwrap();
            assert_eq!(socket::next(&mut socket).unwrap()["id"], 1001);
            sockets.push(socket);
        }
        let mut plain = socket::tail(&self.heavy.json("channel url agent-chat-arc")).unwrap();
        self.wait_until_all_is_free();

        self.heavy.json("channel post agent-chat-arc --payload go");
        assert_eq!(socket::next(&mut plain).unwrap()["payload"], "go");
        for socket in &mut sockets {
            for _ in 0..1000 {
                assert!(next_reply(socket).is_binary());
            }
        }
    }
}

fn read_request() -> Value {
    json!({"op": "read", "topic": "agent-chat-arc", "from": 0})
}

fn tail_request() -> Value {
    json!({"op": "read", "topic": "agent-chat-arc", "from": 0, "wait": true})
}

fn next_reply(socket: &mut Socket) -> Message {
    loop {
        let message = socket.read().unwrap();
        if !message.is_ping() {
            return message;
        }
    }
}

async fn connect(host: &Host, agent: &str) -> Client {
    let home = Home::at(host.home()).unwrap();
    let hub = home.with_timeout(Timeout::PerRequest(PATIENCE)).hub(None);
    let agent = agent.parse().unwrap();
    hub.unwrap().connect_as(agent).await.unwrap()
}

#[test]
fn stalled_frames_hold_only_their_hosts_share_and_are_told_why_they_end() {
    let scene = Scene::with_least_memory();
    let mut stalled = scene.stall_in_frames(60, 100);
    scene.wait_until_held(4 * MB);

    scene.assert_others_are_served();
    assert!(scene.held() < 5 * MB);

    // With this code, a client connects again and repeats its request.
    let last = socket::next(&mut stalled[0]).unwrap();
    assert_eq!(last["id"], 0);
    assert_eq!(last["error"]["code"], "hub_unreachable");
    assert_has(&last["error"]["hint"].to_string(), "--max-memory");

    drop(stalled);
    scene.wait_until_all_is_free();
}

#[test]
fn unread_replies_and_tails_hold_only_their_hosts_share() {
    let scene = Scene::with_least_memory();
    scene.post_megabytes(8);

    let url = scene.heavy.json("channel url agent-chat-arc --cursor 0");
    let mut unread = Vec::new();
    for _ in 0..8 {
        unread.push(scene.ask_many_times(100, read_request()));
        unread.push(socket::tail(&url).unwrap());
    }
    scene.wait_until_held(8 * MB);

    scene.assert_others_are_served();
    assert!(scene.held() < 20 * MB);

    drop(unread);
    scene.wait_until_all_is_free();
}

#[test]
fn a_connection_that_stops_reading_leaves_room_for_its_host_and_later_gets_every_reply() {
    let scene = Scene::new("");
    scene.post_megabytes(1);
    let mut socket = scene.ask_many_times(50, read_request());
    scene.wait_until_held(20 * MB);

    let read = scene.heavy.stream("channel subscribe agent-chat-arc");
    assert_eq!(read[0]["offset"], 0);
    assert!(scene.held() < 26 * MB);

    for _ in 0..50 {
        assert!(next_reply(&mut socket).len() > MB);
    }
}

#[tokio::test]
async fn posts_past_the_budget_wait_and_are_all_stored() {
    let scene = Scene::with_least_memory();
    let mut clients = Vec::new();
    for number in 0..6 {
        clients.push(connect(&scene.heavy, &format!("poster{number}")).await);
    }

    let body = vec![b'x'; MB];
    let posts = clients.iter().cycle().take(24);
    let posts = posts.map(|client| client.post(Topic::lobby(), Draft::note(body.clone())));
    try_join_all(posts).await.unwrap();

    let info = scene.heavy.json("channel info agent-chat-arc");
    assert_eq!(info["count"], 24);
    scene.wait_until_all_is_free();
}

#[test]
fn tails_that_wait_hold_none_of_the_budget() {
    Scene::with_least_memory().assert_waiting_tails_hold_nothing(1);
}

#[test]
fn large_requests_that_wait_are_refused_past_their_share() {
    let scene = Scene::with_least_memory();
    let mut request = tail_request();
    request["padding"] = " ".repeat(MB).into();

    let mut socket = scene.ask_many_times(3, request);
    let refusal = socket::next(&mut socket).unwrap();
    assert_eq!(refusal["error"]["code"], "over_limit");
    assert_eq!(refusal["error"]["detail"]["limit"], "memory");

    scene.heavy.json("channel post agent-chat-arc --payload go");
    for _ in 0..2 {
        assert!(next_reply(&mut socket).is_binary());
    }
}

#[test]
fn a_budget_that_is_too_small_is_refused_at_the_start() {
    let run = Host::new().run("hub start --listen 127.0.0.1:0 --max-memory 1M");
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, "the least is 32M");
}

/// Loads at full size, on a hub with the default budget. They read its memory from `/proc`.
#[cfg(target_os = "linux")]
mod peak {
    use termlink_client::job::{Report, Status};
    use termlink_client::{Destination, JobStep, NewJob, Outgoing};

    use super::*;

    const RELEASE_PROGRAM: usize = 31 * MB;

    #[track_caller]
    fn assert_peak_below(scene: &Scene, limit: usize) {
        let process = procfs::process::Process::new(scene.team.hub.child.id() as i32).unwrap();
        let status = process.status().unwrap();
        // An unoptimised program has over twice the code, so its code counts as a release's at most.
        let bytes = |kib: Option<u64>| kib.unwrap() as usize * 1024;
        let extra_code = bytes(status.rssfile).saturating_sub(RELEASE_PROGRAM);
        let peak = bytes(status.vmhwm) - extra_code;
        assert!(peak < limit, "the hub's peak was {} MB", peak / MB);
    }

    #[test]
    #[ignore = "moves 800 MB"]
    fn idle_connections_that_once_moved_a_megabyte_keep_none_of_it() {
        let scene = Scene::new("");
        scene.post_megabytes(1);

        // The hub ignores what is attached to a read, and answers it with the message.
        let mut request = read_request();
        request["id"] = 1.into();
        let json = request.to_string();
        let mut frame = frame_header(0x82, MB);
        let end = frame.len() + MB;
        frame.extend((json.len() as u32).to_be_bytes());
        frame.extend(json.as_bytes());
        frame.resize(end, 0);

        let mut idle = Vec::new();
        for _ in 0..400 {
            let mut socket = scene.dial();
            socket.get_mut().write_all(&frame).unwrap();
            assert!(next_reply(&mut socket).len() > MB);
            // Only the stream is kept, since the test's own buffers would never shrink.
            idle.push(socket.into_inner());
        }
        assert_peak_below(&scene, 100 * MB);
    }

    #[test]
    #[ignore = "moves up to 500 MB"]
    fn connections_in_the_middle_of_a_frame_stay_within_their_share() {
        let scene = Scene::new("");
        let _stalled = scene.stall_in_frames(500, MB);
        scene.wait_until_held(30 * MB);

        scene.assert_others_are_served();
        assert_peak_below(&scene, 150 * MB);
    }

    #[tokio::test]
    #[ignore = "asks for 1.5 GB"]
    async fn large_lists_of_jobs_stay_within_their_share() {
        let scene = Scene::new("");
        let alice = connect(&scene.heavy, "alice").await;
        let bob = connect(&scene.heavy, "bob").await;

        let summary = "word ".repeat(12_000);
        let report = Report::new(Status::Completed, &summary, Vec::new(), "").unwrap();
        let finish_job = async |number| {
            let mut job = NewJob::new("bob".parse()?, format!("Do part {number}.").parse()?);
            job.terms.waive.allow_offline = true;
            alice.jobs().start(&job, &()).await?;
            bob.jobs().step(job.id, JobStep::accept(), &()).await?;
            bob.jobs().step(job.id, JobStep::report(&report), &()).await
        };
        try_join_all((0..64).map(finish_job)).await.unwrap();

        let mut socket = scene.ask_many_times(400, json!({"op": "list_jobs"}));
        scene.wait_until_held(8 * MB);
        scene.assert_others_are_served();
        for _ in 0..20 {
            assert!(next_reply(&mut socket).len() > 3 * MB);
        }
        assert_peak_below(&scene, 150 * MB);
    }

    #[tokio::test]
    #[ignore = "asks for 500 MB"]
    async fn reads_of_a_long_thread_stay_within_their_share() {
        let scene = Scene::new("");
        let alice = connect(&scene.heavy, "alice").await;
        let thread = "T-1".parse().unwrap();
        for _ in 0..250 {
            let lobby = Destination::Topic {
                name: Topic::lobby(),
                create: false,
            };
            let drafts = vec![Draft::note(vec![b'x'; 4000]).thread(&thread); 20];
            alice.send(&Outgoing::new(lobby, drafts)).await.unwrap();
        }

        let request = json!({"op": "read_thread", "thread": "T-1"});
        let mut socket = scene.ask_many_times(1000, request);
        for _ in 0..20 {
            assert!(next_reply(&mut socket).len() > MB / 2);
        }
        scene.assert_others_are_served();
        assert_peak_below(&scene, 150 * MB);
    }

    #[test]
    #[ignore = "opens 10,000 tails"]
    fn ten_thousand_tails_that_wait_fit_in_the_least_budget() {
        let scene = Scene::with_least_memory();
        scene.assert_waiting_tails_hold_nothing(10);
        assert_peak_below(&scene, 150 * MB);
    }
}
