//! A node's first process. It has namespaces of its own, so when it dies, every process and every
//! mount of the node goes with it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::cgroups;
use super::layout::{
    CGROUPS, FOLDER, PROGRAMS, VOLUMES, disk_of, node_name, probe_socket, programs_of,
};
use crate::cluster::folder::ClusterFolder;
use crate::error::{Doing, Error, Result};
use crate::scenario::NodeNumber;
use crate::system::{by_descriptor, internal, unshare};

/// The folders that a node has to itself.
pub(super) const STATE: [&str; 4] = ["/run", "/var/lib", "/var/log", "/tmp"];
/// Those of them that are on its disk, and so outlast a power loss.
const ON_DISK: [&str; 2] = ["/var/lib", "/var/log"];
/// That disk is in memory, since a driver's log may show its secrets.
const LOGS: &str = "/var/log/plugfest";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// kubelet writes these, for the whole machine, unless they already read as it wants.
const SYSCTLS: [(&str, &str); 6] = [
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
];

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    folder: PathBuf,
    number: NodeNumber,
    /// It is not the node's first boot
    #[arg(long)]
    again: bool,
}

/// Must be called while the process has one thread.
pub fn run(options: Options) -> Result {
    if !rustix::process::getpid().is_init() {
        let why = "only a cluster's keeper starts a node";
        return Err(Error::Usage(why.to_owned()));
    }
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
        .doing("follow the keeper")?;
    let folder = ClusterFolder::open(options.folder)?;
    let name = node_name(options.number);
    let hierarchies: Vec<_> = folder.read_json(CGROUPS)?;
    cgroups::join(&hierarchies, &name).doing("join the node's cgroups")?;
    unshare(
        UnshareFlags::NEWNS
            | UnshareFlags::NEWNET
            | UnshareFlags::NEWUTS
            | UnshareFlags::NEWIPC
            | UnshareFlags::NEWCGROUP,
    )?;
    rustix::system::sethostname(name.as_bytes()).doing("name the node")?;
    let programs = programs_of(&folder)?
        .into_iter()
        .map(|(name, path)| (path, Path::new(PROGRAMS).join(name)));
    let directories = [
        (folder.path.clone(), FOLDER.into()),
        (folder.path.join(VOLUMES), folder.record.volumes_dir()),
    ];
    let disk = folder.path.join(disk_of(options.number));
    make_mounts(&disk, directories.into_iter().chain(programs)).doing("make the node's mounts")?;
    if options.again {
        change_boot_id().doing("give the node a new boot id")?;
    }
    cgroups::mount_inside(&hierarchies).doing("mount the node's cgroups")?;
    let shared = MountPropagationFlags::SHARED | MountPropagationFlags::REC;
    mount_change("/", shared).doing("share the node's mounts")?;
    let mut probe = internal("probe");
    let socket = probe_socket(options.number);
    probe.arg(format!("--socket={FOLDER}/{socket}"));
    probe.arg(format!("--logs={LOGS}"));
    probe.args((options.number > 1).then_some("--own-node"));
    let probe = probe.spawn().doing("start the probe")?.id();
    // Orphans, such as containerd's shims, are ours to reap.
    loop {
        if let Some((pid, status)) =
            rustix::process::wait(WaitOptions::empty()).doing("wait for the node's processes")?
            && pid.as_raw_pid().cast_unsigned() == probe
        {
            let status = std::process::ExitStatus::from_raw(status.as_raw());
            return Err(format!("its probe ended ({status})")).doing(format!("run {name}"));
        }
    }
}

/// Gives the node its own state, and then `binds`, whose sources that state may hide.
fn make_mounts(disk: &Path, binds: impl Iterator<Item = (PathBuf, PathBuf)>) -> io::Result<()> {
    let lasting = ON_DISK.map(|it| (disk.join(&it[1..]), PathBuf::from(it)));
    (lasting.iter()).try_for_each(|it| fs::create_dir_all(&it.0))?;
    let binds = lasting.into_iter().chain(binds);
    let binds = binds.map(|(source, target)| Ok((File::open(source)?, target)));
    let binds: Vec<_> = binds.collect::<io::Result<_>>()?;
    let closed = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "/proc", "proc", closed, None)?;
    mount("sysfs", "/sys", "sysfs", closed, None)?;
    // A container's own /dev never gets the loop devices that kubelet asks the kernel for.
    if !String::from_utf8_lossy(&fs::read("/proc/self/mounts")?).contains(" /dev devtmpfs ") {
        mount("devtmpfs", "/dev", "devtmpfs", MountFlags::NOSUID, None)?;
    }
    for state in STATE.into_iter().filter(|it| !ON_DISK.contains(it)) {
        mount("tmpfs", state, "tmpfs", MountFlags::empty(), c"mode=755")?;
    }
    fs::create_dir_all(PROGRAMS)?;
    for (source, target) in binds {
        // From 1.2, runc runs itself through an overlay of its folder, which shows no bind mount.
        if target == Path::new(PROGRAMS).join("runc") {
            fs::copy(by_descriptor(&source), target)?;
            continue;
        } else if source.metadata()?.is_dir() {
            fs::create_dir_all(&target)?;
        } else {
            File::create(&target)?;
        }
        mount_bind(by_descriptor(&source), target)?;
    }
    fs::DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(LOGS)?;
    for (index, (sysctl, value)) in SYSCTLS.iter().enumerate() {
        let stand_in = format!("/run/plugfest/sysctl-{index}");
        fs::write(&stand_in, value)?;
        mount_bind(stand_in, format!("/proc/sys/{sysctl}"))?;
    }
    // The setting of the node's own network namespace.
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")
}

fn change_boot_id() -> io::Result<()> {
    const STAND_IN: &str = "/run/plugfest/boot-id";
    fs::write(STAND_IN, fs::read("/proc/sys/kernel/random/uuid")?)?;
    Ok(mount_bind(STAND_IN, BOOT_ID)?)
}
