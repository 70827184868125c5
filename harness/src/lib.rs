//! A test harness and conformance suite for hotplug storage on Kubernetes.
//!
//! To run scenario files under `cargo test` or nextest, give a test target `harness = false` and
//! this `main`:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     plugfest::test_main(&["tests/scenarios"])
//! }
//! ```
#![warn(missing_docs)]

mod cache;
mod cli;
mod cluster;
mod console;
mod excerpt;
mod explore;
mod gate;
mod internal;
mod libtest;
mod objects;
mod probe;
mod probed_cluster;
mod progress;
mod results;
mod runner;
mod scenario;
mod secrets;
mod signals;
mod storage;
mod subject;

use std::process::ExitCode;

use plugfest_agent::{error, system};
use plugfest_core::{document, history, invariant, report};

/// The `plugfest` command.
pub fn main() -> ExitCode {
    internal::dispatch().unwrap_or_else(cli::main)
}

/// Runs the scenario files and folders in `paths` as tests, or with no paths the built-in suite.
///
/// `PLUGFEST_*` variables choose the cluster, the subject and the storage. Call this before any
/// thread is started: the test executable also serves as the programs inside the cluster.
pub fn test_main(paths: &[&str]) -> ExitCode {
    internal::dispatch().unwrap_or_else(|| libtest::main(paths).unwrap_or_else(console::give_up))
}
