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
mod error;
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
mod signals;
mod storage;
mod subject;
mod system;

use std::process::ExitCode;

use plugfest_core::{document, history, invariant, report};

use crate::error::{Error, Exit};

/// The `plugfest` command.
pub fn main() -> ExitCode {
    internal::dispatch().unwrap_or_else(cli::main)
}

/// Runs the scenario files and folders in `paths` as tests, or with no paths the built-in suite.
///
/// `PLUGFEST_*` variables choose the cluster, the subject and the storage. Call this before any
/// thread is started: the test executable also serves as the programs inside the cluster.
pub fn test_main(paths: &[&str]) -> ExitCode {
    internal::dispatch().unwrap_or_else(|| libtest::main(paths).unwrap_or_else(give_up))
}

/// `PLUGFEST_LOG` overrides the level.
fn start_logging(level: &str) {
    let filter = std::env::var("PLUGFEST_LOG").unwrap_or(format!("plugfest={level}"));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(std::io::stderr);
    // It fails only if the program around us has a logger of its own.
    let _ = logger.try_init();
    system::cryptography();
}

fn give_up<T: From<Exit>>(error: Error) -> T {
    console::complain(error.explain());
    error.exit().into()
}
