//! A launcher of KubeVirt's, reached from its node: its files, its libvirt, and I/O through its QEMU.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use plugfest_contract::Device;
use plugfest_contract::layout::{PRIVATE_PATH, empty_dir};
use plugfest_reference::device_rules::Cgroup;
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::domain::{ALIAS, Drive, drives};
use super::libvirt::{ANSWER_TIME, Domain, Libvirt};
use crate::system::by_descriptor;

const BETWEEN_LOG_READS: Duration = Duration::from_millis(2);

pub struct Launcher {
    libvirt: Libvirt,
    /// Of libvirt, which has the container's files.
    pid: i32,
    name: String,
    domain: Option<Domain>,
}

/// The pod can write below `root`, so no link leads out of it.
fn open_in(root: impl AsRef<Path>, path: impl AsRef<Path>, flags: OFlags) -> io::Result<File> {
    let (root, flags) = (File::open(root)?, flags | OFlags::CLOEXEC);
    let mode = match flags.contains(OFlags::CREATE) {
        true => Mode::RUSR | Mode::WUSR,
        false => Mode::empty(),
    };
    loop {
        match rustix::fs::openat2(&root, path.as_ref(), flags, mode, ResolveFlags::IN_ROOT) {
            // Any mount on the machine makes the kernel unsure of a `..`, and ask for the call again.
            Err(rustix::io::Errno::AGAIN) => {}
            opened => return Ok(opened?.into()),
        }
    }
}

impl Launcher {
    /// `name` is its domain's.
    pub fn connect(pods: &Path, pod: &str, name: &str) -> io::Result<Self> {
        let sockets = pods.join(empty_dir(pod, "libvirt-runtime"));
        let socket = open_in(sockets, "virtqemud-sock", OFlags::PATH)?;
        let stream = UnixStream::connect(by_descriptor(&socket))?;
        Ok(Self {
            pid: (rustix::net::sockopt::socket_peercred(&stream)?.pid).as_raw_pid(),
            libvirt: Libvirt::open(stream)?,
            name: name.to_owned(),
            domain: None,
        })
    }

    pub fn open(&self, path: impl AsRef<Path>, flags: OFlags) -> io::Result<File> {
        open_in(format!("/proc/{}/root", self.pid), path, flags)
    }

    /// Nothing unless QEMU runs.
    pub fn drives(&mut self) -> io::Result<Option<Vec<Drive>>> {
        let xml;
        (self.domain, xml) = self.libvirt.find(&self.name)?.unzip();
        xml.map(|it| drives(&it)).transpose()
    }

    /// Whether its QEMU has the disks to itself, so that a guest could use them. Unlike a guest's write,
    /// one from the monitor does not stop for the end of a migration, and would crash QEMU there.
    pub fn is_steady(&mut self) -> io::Result<bool> {
        let domain = self.domain.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        Ok(!self.libvirt.has_a_job(domain)?)
    }

    /// Fails if QEMU could not open this block device again. Only cgroup v1 shows that.
    pub fn check_access(&self, disk: &File) -> io::Result<()> {
        let (metadata, cgroup) = (disk.metadata()?, Cgroup::of_process(self.pid)?);
        let device = Device::from_raw(metadata.rdev());
        let can_tell = metadata.file_type().is_block_device() && matches!(cgroup, Cgroup::V1(_));
        match can_tell && !cgroup.allowed()?.contains(&device) {
            true => Err(io::Error::other(format!("no device rule allows {device}"))),
            false => Ok(()),
        }
    }

    /// Has QEMU write a block durably, and read it back. The block's second half is one byte, repeated.
    pub fn write(&mut self, drive: &Drive, block: &[u8], offset: u64) -> io::Result<()> {
        let source = format!("{PRIVATE_PATH}/plugfest-block");
        let mut file = self.open(&source, OFlags::CREATE | OFlags::WRONLY)?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(block)?;
        let (length, half) = (block.len(), block.len() / 2);
        self.qemu_io(drive, &format!("write -f -s {source} {offset} {length}"))?;
        let pattern = format!("-P {} -s {half} -l {half}", block[half]);
        self.qemu_io(drive, &format!("read {pattern} {offset} {length}"))
    }

    /// The monitor says nothing of a mismatch or an I/O error. They are only in QEMU's log.
    fn qemu_io(&mut self, drive: &Drive, command: &str) -> io::Result<()> {
        let path = format!("{PRIVATE_PATH}/libvirt/qemu/log/{}.log", self.name);
        let mut log = self.open(&path, OFlags::RDONLY)?;
        log.seek(SeekFrom::End(0))?;
        let domain = self.domain.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let command = format!("qemu-io -d {ALIAS}{} \"{command}\"", drive.name);
        let mut said = self.libvirt.monitor(domain, &command)?.into_bytes();
        let deadline = Instant::now() + ANSWER_TIME;
        loop {
            if let Some(outcome) = outcome_in(&String::from_utf8_lossy(&said)) {
                return outcome;
            } else if Instant::now() > deadline {
                return Err(io::ErrorKind::TimedOut.into());
            } else if log.read_to_end(&mut said)? == 0 {
                std::thread::sleep(BETWEEN_LOG_READS);
                // A full log is renamed.
                let newest = self.open(&path, OFlags::RDONLY)?;
                if newest.metadata()?.ino() != log.metadata()?.ino() {
                    log.read_to_end(&mut said)?;
                    log = newest;
                }
            }
        }
    }
}

/// Nothing until the command's last line is there. `NotConnected` says that QEMU has no such disk.
fn outcome_in(said: &str) -> Option<io::Result<()>> {
    const FAILURES: [&str; 3] = ["read failed", "write failed", "Error:"];
    let mut mismatch = None;
    let lines = said.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    for line in lines.map(str::trim) {
        let failure = || io::Error::other(format!("QEMU says: {line}"));
        if line.starts_with("Error: Device") {
            return Some(Err(io::Error::new(io::ErrorKind::NotConnected, failure())));
        } else if line.starts_with("Pattern verification failed") {
            mismatch = Some(failure());
        } else if FAILURES.iter().any(|it| line.starts_with(it)) {
            return Some(Err(failure()));
        } else if line.contains(" ops; ") {
            return Some(mismatch.map_or(Ok(()), Err));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    const READ: &str = "read 4096/4096 bytes at offset 4096\n4 KiB, 1 ops; 00.00 sec (4.179 MiB/sec and 1069.7761 ops/sec)\n";

    #[rstest::rstest]
    #[case(&format!("\n{READ}"), Some(Ok(())))]
    #[case(&READ[..READ.len() - 1], None)]
    #[case("Domain id=1 is tainted: custom-monitor\n", None)]
    #[case(&format!("Pattern verification failed at offset 6144, 2048 bytes\n{READ}"), Some(Err("Pattern verification failed at offset 6144, 2048 bytes")))]
    #[case(
        "read failed: Input/output error\n",
        Some(Err("read failed: Input/output error"))
    )]
    #[case(
        "Error: Device 'ua-a' not found\r\n",
        Some(Err("Error: Device 'ua-a' not found"))
    )]
    fn only_qemu_s_own_word_makes_a_command_a_success(
        #[case] said: &str,
        #[case] expected: Option<Result<(), &str>>,
    ) {
        let outcome = super::outcome_in(said).map(|it| it.map_err(|it| it.to_string()));
        assert_eq!(
            outcome,
            expected.map(|it| it.map_err(|it| format!("QEMU says: {it}")))
        );
    }
}
