//! The part of plugfest that needs no cluster: scenario files, histories, the invariants that judge
//! them, and the reports. Each module imports only those that come before it here.
//!
//! This crate is an internal part of `plugfest`, and changes without notice.

pub mod document;

pub mod kind;

pub mod rule;

pub mod scenario;

pub mod history;

pub mod invariant;

pub mod report;

/// A property test tries the same cases in every run, and writes no file.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
