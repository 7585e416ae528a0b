//! Real workers under faults of the hub, the database, the link and the disk.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rustix::process::Signal;
use serde_json::json;

use super::UNTIL_GO;
use crate::support::jobs::{DONE, outcome, running, script, start, wait, worker};
use crate::support::{Background, Host, Postgres, Proxy, Team, assert_has, each, eventually};

#[test]
fn each_job_ends_once_with_its_programs_own_outcome() {
    for seed in seeds() {
        Trial::new(Team::new(), None).run(seed, &Fault::ALL[..6]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_job_ends_once_whatever_happens_to_the_database() {
    for seed in seeds() {
        let database = Postgres::start();
        let team = Team::on(Some(format!("{}&schema=hub", database.url())));
        Trial::new(team, Some(database)).run(seed, &Fault::ALL[4..]);
    }
}

#[test]
fn a_job_whose_ledger_is_empty_ends_with_that_reason() {
    let team = Team::new();
    let flags = format!("--name w -- sh -c '{UNTIL_GO}; {DONE} ran'");
    let mut first = worker(&team.desk, &flags);
    let id = start(&team.desk, "w --task x");
    drop(running(&team.desk));
    first.kill();

    std::fs::write(ledgers(&team.desk).join(format!("{id}.json")), "").unwrap();
    let _second = worker(&team.desk, &flags);
    assert_has(&outcome(&team.desk, &id), "record of the job is damaged");
}

/// Two seeds, or as many as `TERMLINK_FAULT_SEEDS` says.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TERMLINK_FAULT_SEEDS").map_or(2, |count| count.parse().unwrap())
}

fn ledgers(host: &Host) -> std::path::PathBuf {
    let ledger = host
        .files()
        .into_iter()
        .find(|file| file.parent().unwrap().ends_with("w/jobs"));
    ledger.unwrap().parent().unwrap().to_owned()
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    HubPauses,
    LinkTears,
    WorkerPauses,
    DiskFails,
    HubCrashes,
    LinkIsCut,
    DatabaseCrashes,
    ReadsFail,
}

impl Fault {
    const ALL: [Self; 8] = [
        Self::HubPauses,
        Self::LinkTears,
        Self::WorkerPauses,
        Self::DiskFails,
        Self::HubCrashes,
        Self::LinkIsCut,
        Self::DatabaseCrashes,
        Self::ReadsFail,
    ];
}

struct Trial {
    worker: Background,
    server: Host,
    link: Proxy,
    team: Team,
    database: Option<Postgres>,
}

impl Trial {
    fn new(team: Team, database: Option<Postgres>) -> Self {
        let link = Proxy::to(&team.address);
        let server = team.join_at("server", &link.address);
        script(&server, "bin/program", PROGRAM);
        let worker = worker(
            &server,
            &format!("--name w --allow @desk --max-jobs {JOBS} -- program"),
        );
        Self {
            worker,
            server,
            link,
            team,
            database,
        }
    }

    /// Starts the jobs, and lets one program end during each fault while the others run on.
    fn run(mut self, seed: u64, faults: &[Fault]) {
        let ids = Vec::from_iter(
            (0..JOBS).map(|number| start(&self.team.desk, &format!("w --task number-{number}"))),
        );
        let work = self.server.dir("work");
        eventually("the first program runs", || work.join("runs-0").exists());

        let mut random = StdRng::seed_from_u64(seed);
        for number in 0..JOBS {
            let fault = *faults.choose(&mut random).unwrap();
            eventually("the program runs", || {
                work.join(format!("runs-{number}")).exists()
            });

            let server = self.server.clone();
            self.during(fault, || {
                server.write(&format!("go-{number}"), "");
                eventually("the program ends", || {
                    work.join(format!("ended-{number}")).exists()
                });
            });
        }

        for (number, id) in ids.iter().enumerate() {
            let job = wait(&self.team.desk, id);
            let state = ["completed", "failed"][number % 2];
            assert_eq!(
                json!([job["state"], job["report"]["summary"]]),
                json!([state, format!("ran {number}")]),
                "seed {seed}: {job}"
            );

            let turns = &self.team.desk.json(&format!("job get {id}"))["turns"];
            assert_eq!(
                each(turns, "msg_type"),
                json!(["job.brief", "job.accept", "job.report"])
            );
            assert_eq!(
                std::fs::read(work.join(format!("runs-{number}"))).unwrap(),
                b"\n"
            );
        }
    }

    fn during(&mut self, fault: Fault, event: impl FnOnce()) {
        match fault {
            Fault::HubPauses | Fault::WorkerPauses => {
                let process = if matches!(fault, Fault::HubPauses) {
                    &self.team.hub
                } else {
                    &self.worker
                };
                process.signal(Signal::STOP);
                event();
                process.signal(Signal::CONT);
            }
            Fault::HubCrashes => {
                self.team.hub.kill();
                event();
                self.team.restart();
            }
            Fault::LinkTears => {
                self.link.tear();
                event();
            }
            Fault::LinkIsCut => {
                self.link.cut();
                event();
                self.link.restore();
            }
            Fault::DiskFails => {
                let folder = ledgers(&self.server);
                let aside = folder.with_extension("aside");
                std::fs::rename(&folder, &aside).unwrap();
                // The worker may have made the folder again, to write a ledger.
                let is_blocked = std::fs::write(&folder, "").is_ok();
                event();
                if is_blocked {
                    std::fs::remove_file(&folder).unwrap();
                }
                std::fs::create_dir_all(&folder).unwrap();
                for ledger in crate::support::files_in(&aside) {
                    let _ = std::fs::hard_link(&ledger, folder.join(ledger.file_name().unwrap()));
                }
                std::fs::remove_dir_all(aside).unwrap();
            }
            Fault::DatabaseCrashes => {
                let database = self.database.as_mut().unwrap();
                database.crash();
                event();
                database.resume();
            }
            Fault::ReadsFail => {
                let database = self.database.as_ref().unwrap();
                database.sql("ALTER SCHEMA hub RENAME TO aside");
                event();
                database.sql("DROP SCHEMA IF EXISTS hub CASCADE; ALTER SCHEMA aside RENAME TO hub");
            }
        }
    }
}

const JOBS: usize = 6;

/// It completes the jobs with even numbers, and fails the others.
const PROGRAM: &str = r#"n=$(sed -n 's/.*number-//p')
echo >> runs-$n
until [ -e go-$n ]; do sleep 0.05; done
if [ $((n % 2)) = 0 ]; then status=completed blockers=none; else status=blocked blockers=odd; fi
printf 'Status: %s\nSummary: ran %s\nBlockers: %s\n' $status $n $blockers
touch ended-$n"#;
