//! A seeded test of the real hub and client against a small model.
//!
//! Each seed takes random [`steps`] on a [`system`], and applies them to the model in [`state`].
//! After each step, [`check`] compares the two. `SEEDS=N` runs more seeds, and `SEED=N` only one.
//! A new feature joins by adding a step, and whatever the model must know to check it.

mod check;
mod state;
mod steps;
mod system;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use self::state::{Actor, Marker, State};
use self::steps::{Notebook, Step};
use self::system::System;
use crate::support::free_port;

#[test]
fn the_hub_and_its_clients_agree_with_the_model() {
    let seeds = match number_in("SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number_in("SEEDS").unwrap_or(QUICK_SEEDS),
    };
    let next = AtomicU64::new(seeds.start);
    let failed = AtomicBool::new(false);

    let run_seeds = || {
        let port = free_port();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end || failed.load(Ordering::Relaxed) {
                break;
            }
            if std::thread::spawn(move || run(seed, port)).join().is_err() {
                failed.store(true, Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..SEEDS_AT_ONCE {
            scope.spawn(run_seeds);
        }
    });

    assert!(!failed.into_inner(), "a seed has failed; see its steps");
}

#[tokio::main(flavor = "current_thread")]
async fn run(seed: u64, port: u16) {
    let mut trial = Trial::new(seed, port).await;

    for _ in 0..STEPS {
        let step = *trial.mix.choose(&mut trial.random).unwrap();
        trial.note(format!("{step:?}"));
        trial.take(step).await;
        trial.check_after(step).await;
    }

    trial.note("the end".to_owned());
    trial.finish().await;
}

/// The run of one seed.
struct Trial {
    seed: u64,
    random: StdRng,
    /// The steps that this seed draws from. Leaving some out makes rare orders of the rest common.
    mix: Vec<Step>,
    /// Those who act in this seed. The others only watch.
    cast: Vec<Actor>,
    system: System,
    state: State,
    notebook: Notebook,
    markers: u32,
    log: Vec<String>,
}

impl Trial {
    async fn new(seed: u64, port: u16) -> Self {
        let mut random = StdRng::seed_from_u64(seed);

        let mut cast = Actor::ALL.to_vec();
        cast.shuffle(&mut random);
        cast.truncate(random.random_range(2..=Actor::ALL.len()));

        Self {
            seed,
            mix: Step::random_mix(&mut random),
            random,
            cast,
            system: System::start(port).await,
            state: State::default(),
            notebook: Notebook::default(),
            markers: 0,
            log: Vec::new(),
        }
    }

    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices: Vec<T> = choices.into_iter().collect();
        choices.shuffle(&mut self.random);
        choices.pop()
    }

    fn actor(&mut self) -> Actor {
        *self.cast.choose(&mut self.random).unwrap()
    }

    fn actor_besides(&mut self, other: Actor) -> Actor {
        let cast = self.cast.clone();
        let others = cast.into_iter().filter(|&actor| actor != other);
        self.pick(others).unwrap()
    }

    fn new_marker(&mut self) -> Marker {
        self.markers += 1;
        Marker(self.markers)
    }

    fn note(&mut self, line: String) {
        self.log.push(line);
    }
}

impl Drop for Trial {
    #[expect(clippy::print_stderr, reason = "a failed seed shows its steps")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("SEED={} failed after:\n{}", self.seed, self.log.join("\n"));
        }
    }
}

fn number_in(variable: &str) -> Option<u64> {
    Some(std::env::var(variable).ok()?.parse().unwrap())
}

const QUICK_SEEDS: u64 = 32;
const STEPS: usize = 40;
/// More than there are cores, since a seed often waits for a reconnection or the rate limit.
const SEEDS_AT_ONCE: usize = 16;
