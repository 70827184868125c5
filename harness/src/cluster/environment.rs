//! What runs in a cluster starts from fixed variables, umask, signals and limits, so that nothing of
//! the caller's can change a verdict or carry a secret in.
#![expect(
    unsafe_code,
    reason = "rustix has no stable calls for signal dispositions or close_range"
)]

use std::collections::BTreeMap;
use std::ffi::OsString;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

use crate::error::{Error, Result};
use crate::system::ADMIN_PATH;

/// A bare driver, or this executable under `cargo test`, may find its libraries only through this.
pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// The caller's variables that our own processes get. None reaches Kubernetes or the container runtime.
pub const OWN_VARIABLES: [&str; 2] = [LIBRARY_PATH, "PLUGFEST_LOG"];

const OPEN_FILES: u64 = 1 << 16;
const LEAST_OPEN_FILES: u64 = 1024;
/// The harness has watches for each trial, and containerd has pipes and sockets for each container.
const OPEN_FILES_PER_TRIAL: u64 = 128;
const LARGEST_FILE: u64 = 1 << 30;
/// Nothing stands for no limit.
const LIMITS: [(Resource, Option<u64>); 8] = [
    (Resource::Nofile, Some(OPEN_FILES)),
    (Resource::Stack, Some(8 << 20)),
    // A dump would hold tokens, and land on the machine's disk.
    (Resource::Core, Some(0)),
    (Resource::Fsize, None),
    (Resource::Cpu, None),
    (Resource::As, None),
    (Resource::Data, None),
    (Resource::Nproc, None),
];

/// All the variables of a program that we start: a fixed `PATH`, and of the caller's only `passed`.
pub fn variables(passed: &[&str]) -> BTreeMap<OsString, OsString> {
    let passed = (passed.iter()).filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
    let path = ("PATH".into(), ADMIN_PATH.into());
    [path].into_iter().chain(passed).collect()
}

/// For the first of our processes in a cluster, while it has one thread. Its children inherit this.
pub fn reset() {
    umask(Mode::WGRP | Mode::WOTH);
    for (resource, wanted) in LIMITS {
        set_limit(resource, wanted);
    }
    // Rust ignores SIGPIPE, and itself restores it for each child.
    for signal in (1..=libc::SIGRTMAX()).filter(|it| *it != libc::SIGPIPE) {
        stop_ignoring(signal);
    }
    // SAFETY: zero is an empty set of signals, and marking descriptors close-on-exec closes none here.
    unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        // The cluster would keep the caller's pipes and locks open. Linux has this from 5.11 on.
        let flags = libc::CLOSE_RANGE_CLOEXEC;
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, flags);
    }
}

/// Where SIGCHLD is ignored, the kernel discards the exit status of every child.
pub fn stop_ignoring_sigchld() {
    stop_ignoring(libc::SIGCHLD);
}

fn stop_ignoring(signal: libc::c_int) {
    // SAFETY: zero is a valid `sigaction`, this call only fills it in, and the default runs no code of ours.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        if action.sa_sigaction == libc::SIG_IGN {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}

/// As near to `wanted` as this process may go. Returns where that is.
fn set_limit(resource: Resource, wanted: Option<u64>) -> Option<u64> {
    let hard = getrlimit(resource).maximum;
    let raised = hard.zip(wanted).map(|(hard, wanted)| hard.max(wanted));
    let set = |current, maximum| setrlimit(resource, Rlimit { current, maximum });
    let _ = set(wanted, raised).or_else(|_| set(hard, hard));
    getrlimit(resource).current
}

/// Raises this process's limit on open files, which must then serve that many trials at once.
pub fn allow_open_files(trials: usize) -> Result {
    let needed =
        (OPEN_FILES_PER_TRIAL.saturating_mul(trials as u64)).clamp(LEAST_OPEN_FILES, OPEN_FILES);
    match set_limit(Resource::Nofile, Some(OPEN_FILES)) {
        Some(limit) if limit < needed => Err(Error::unmet(
            format!("the hard limit on open files is {limit}, and {needed} are needed"),
            match limit < LEAST_OPEN_FILES {
                true => format!("raise it (`ulimit -n {needed}`)"),
                false => format!(
                    "raise it (`ulimit -n {needed}`), or give --jobs {}",
                    limit / OPEN_FILES_PER_TRIAL
                ),
            },
        )),
        _ => Ok(()),
    }
}

/// The harness itself writes images, and would be ended by a signal.
pub fn allow_large_files() -> Result {
    match set_limit(Resource::Fsize, None) {
        Some(limit) if limit < LARGEST_FILE => Err(Error::unmet(
            format!("the hard limit on the size of files is {limit} bytes"),
            "lift it (`ulimit -f unlimited`)",
        )),
        _ => Ok(()),
    }
}

/// For a local cluster. These end a process with a signal, which would be held against the driver.
pub fn lift_fatal_limits() -> Result {
    for (resource, what, flag) in [
        (Resource::Fsize, "the size of files", 'f'),
        (Resource::Cpu, "processor time", 't'),
    ] {
        if set_limit(resource, None).is_some() {
            return Err(Error::unmet(
                format!("there is a hard limit on {what}, which the cluster would inherit"),
                format!("lift it (`ulimit -{flag} unlimited`)"),
            ));
        }
    }
    Ok(())
}
