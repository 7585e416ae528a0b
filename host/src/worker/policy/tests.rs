use tempfile::{TempDir, tempdir};

use super::*;
use crate::worker::fixtures::{REQUESTER, WORKER, identity, key, offsets, permit, step, with};

#[test]
fn a_requester_is_allowed_by_its_own_key_or_its_hosts() {
    let mut lab = Lab::new();

    lab.policy.allowed = vec![key(REQUESTER)];
    assert!(lab.check(brief(REQUESTER)).is_ok());
    assert!(lab.check(brief("bob@laptop")).is_err());

    lab.policy.allowed = vec![key("@laptop")];
    assert!(lab.check(brief("bob@laptop")).is_ok());
    assert!(lab.check(brief("bob@elsewhere")).is_err());
}

#[test]
fn a_job_must_begin_with_a_brief() {
    let follow_up = with(step(0, REQUESTER, Step::Send), meta::TARGET, key(WORKER));

    assert!(Lab::new().check(follow_up).is_err());
}

#[test]
fn a_brief_must_be_signed_for_this_worker_or_one_of_its_tags() {
    let lab = Lab::new();
    let is_permitted = |target: &str| {
        lab.check(with(brief(REQUESTER), meta::TARGET, target))
            .is_ok()
    };

    assert!(is_permitted("tag:rust"));
    assert!(!is_permitted("tag:go"));
    assert!(!is_permitted(&key("other@desk").to_string()));
    assert!(lab.check(step(0, REQUESTER, Step::Brief)).is_err());
}

#[test]
fn a_depth_must_be_a_number_under_the_limit() {
    let lab = Lab::new();
    let check = |depth: &str| lab.check(with(brief(REQUESTER), meta::DEPTH, depth));

    assert_eq!(check("2").unwrap().depth, 2);
    for depth in ["3", "-1", "deep"] {
        assert!(check(depth).is_err(), "{depth}");
    }
}

#[test]
fn a_job_runs_in_the_directory_that_it_asks_for() {
    let lab = Lab::new();

    assert_eq!(lab.check(brief(REQUESTER)).unwrap().dir, lab.root);
    let asking = with(brief(REQUESTER), meta::CWD, "api");
    assert_eq!(lab.check(asking).unwrap().dir, lab.root.join("api"));
}

#[test]
fn a_job_cannot_ask_its_way_out_of_the_roots() {
    let lab = Lab::new();
    let outside = lab.root.parent().unwrap();
    std::os::unix::fs::symlink(outside, lab.root.join("link")).unwrap();

    for dir in ["..", "link", "missing", outside.to_str().unwrap()] {
        let asking = with(brief(REQUESTER), meta::CWD, dir);
        assert!(lab.check(asking).is_err(), "{dir}");
    }
}

#[test]
fn only_a_requester_on_this_host_gets_its_own_directory() {
    let lab = Lab::new();
    let api = lab.root.join("api");
    let dir_for = |requester| {
        let brief = with(brief(requester), meta::ORIGIN, api.display());
        lab.check(brief).unwrap().dir
    };

    assert_eq!(dir_for("bob@desk"), api);
    assert_eq!(dir_for(REQUESTER), lab.root);
}

#[test]
fn the_worker_does_not_guess_between_roots() {
    let mut lab = Lab::new();
    lab.policy.roots.push(lab.root.join("api"));

    assert!(lab.check(brief(REQUESTER)).is_err());
}

#[test]
fn each_input_from_the_requester_is_a_turn() {
    let turns = [
        step(0, REQUESTER, Step::Brief),
        step(1, WORKER, Step::Accept),
        step(2, WORKER, Step::Report),
        step(3, REQUESTER, Step::Respond),
        step(4, REQUESTER, Step::Send),
    ];

    assert_eq!(permit().count_inputs(&turns), 3);
}

#[test]
fn the_people_on_both_sides_may_answer_and_only_the_requesters_may_follow_up() {
    let count = |author, kind| permit().count_inputs(&[step(1, author, kind)]);

    assert_eq!(count("@laptop", Step::Respond), 1);
    assert_eq!(count("@desk", Step::Respond), 1);
    assert_eq!(count("@laptop", Step::Send), 1);
    assert_eq!(count("@desk", Step::Send), 0);
    assert_eq!(count("bob@laptop", Step::Respond), 0);
    assert_eq!(count("@elsewhere", Step::Respond), 0);
}

#[test]
fn only_the_requesters_cancellation_drops_earlier_inputs() {
    let left_after_cancel_by = |author| {
        let turns = vec![
            step(0, REQUESTER, Step::Brief),
            step(1, author, Step::Cancel),
            step(2, REQUESTER, Step::Send),
        ];
        offsets(&permit().uncanceled_inputs(turns))
    };

    assert_eq!(left_after_cancel_by(REQUESTER), [2]);
    assert_eq!(left_after_cancel_by("bob@laptop"), [0, 2]);
}

/// A worker that the hosts `laptop` and `desk` may use. Its one root holds the directory `api`.
struct Lab {
    policy: Policy,
    root: PathBuf,
    _dir: TempDir,
}

impl Lab {
    fn new() -> Self {
        let dir = tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("root");
        std::fs::create_dir_all(root.join("api")).unwrap();

        let policy = Policy {
            allowed: vec![key("@laptop"), key("@desk")],
            roots: vec![root.clone()],
            projects: Vec::new(),
            uses_worktrees: false,
            approvers: Approvers::default(),
            tags: vec!["rust".parse().unwrap()],
            max_depth: 3,
            hub: key("hub"),
        };
        Self {
            policy,
            root,
            _dir: dir,
        }
    }

    fn check(&self, first: Turn) -> Result<Permit, String> {
        self.policy.permit(&identity(WORKER), &[first])
    }
}

/// A brief that `author` has signed for the worker.
fn brief(author: &str) -> Turn {
    with(step(0, author, Step::Brief), meta::TARGET, key(WORKER))
}
