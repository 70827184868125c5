//! Crashes a container that kubelet runs.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Doing, Result};

const ID_LENGTH: usize = 64;
const DEATH_TIME: Duration = Duration::from_secs(60);

/// Returns once its processes are gone.
pub fn kill(id: &str) -> Result {
    let (mut alive, deadline) = (find(id)?, Instant::now() + DEATH_TIME);
    while !alive.is_empty() {
        if Instant::now() > deadline {
            return Err("it does not die").doing(format!("kill container {id}"));
        }
        for pid in alive {
            let _ = kill_process(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(10));
        alive = processes_of(id)?;
    }
    Ok(())
}

pub fn freeze(id: &str) -> Result {
    for pid in find(id)? {
        let _ = kill_process(pid, Signal::STOP);
    }
    Ok(())
}

pub fn network_of(id: &str) -> Result<std::fs::File> {
    let path = format!("/proc/{}/ns/net", find(id)?[0].as_raw_pid());
    std::fs::File::open(path).doing(format!("find the network of container {id}"))
}

/// At least one.
fn find(id: &str) -> Result<Vec<Pid>> {
    let found = Some(processes_of(id)?).filter(|it| id.len() >= ID_LENGTH && !it.is_empty());
    (found.ok_or("it has no process")).doing(format!("signal container {id}"))
}

/// They are known by their cgroup, which is named after `id`.
fn processes_of(id: &str) -> Result<Vec<Pid>> {
    let its_pid = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let cgroups = std::fs::read_to_string(entry.path().join("cgroup")).ok()?;
        // CRI-O's monitor has the id in the name of its cgroup too.
        (cgroups.contains(id) && !cgroups.contains("conmon")).then_some(pid)
    };
    let all = std::fs::read_dir("/proc").doing("list the node's processes")?;
    Ok(all.flatten().filter_map(its_pid).collect())
}
