//! The limit on how many files and sockets this process may have open.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the limit as close to `wanted` as the system allows, and returns the limit in force.
pub fn raise_limit(wanted: u64) -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let Some(present) = limit.current else {
        return u64::MAX;
    };

    // macOS reports no hard limit, and yet refuses a value above a limit of its kernel.
    highest_accepted(present, wanted, |value| {
        let raised = Rlimit {
            current: Some(value),
            maximum: limit.maximum,
        };
        setrlimit(Resource::Nofile, raised).is_ok()
    })
}

/// Finds the highest value up to `wanted` that `set` accepts. It is the last one that was accepted.
fn highest_accepted(present: u64, wanted: u64, mut set: impl FnMut(u64) -> bool) -> u64 {
    let mut accepted = present;
    let mut ceiling = wanted;
    while accepted < ceiling {
        let middle = accepted + (ceiling - accepted).div_ceil(2);
        if set(middle) {
            accepted = middle;
        } else {
            ceiling = middle - 1;
        }
    }
    accepted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_rises_as_far_as_the_system_allows_and_never_falls() {
        for (wanted, expected) in [(20_064, 10_240), (5000, 5000), (100, 256)] {
            let mut in_force = 256;
            let reported = highest_accepted(256, wanted, |value| {
                if value > 10_240 {
                    return false;
                }
                in_force = value;
                true
            });

            assert_eq!(reported, expected);
            assert_eq!(in_force, expected);
        }
    }
}
