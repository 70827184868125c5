//! The guest's I/O for a real KubeVirt VM, which needs no operating system for it.
//!
//! QEMU writes each block and reads it back. The probe then reads the disk at the path that QEMU was
//! given, with the guest's own checks. It reports as the guest would.

mod domain;
mod launcher;
mod libvirt;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use plugfest_contract::layout::{DISK_IMAGE, KUBEVIRT_STATE_PATH, STATE_VOLUME};
use plugfest_contract::{IoReport, Outcome};
use plugfest_reference::guest::{Disk, DiskSpec, prepare_image};
use rustix::fs::OFlags;

use self::domain::Drive;
pub use self::domain::serial_of;
use self::launcher::Launcher;
use crate::protocol::{ProbeEvent, QemuTaskSpec};
use crate::reporter::Reporter;
use crate::system::by_descriptor;

/// It is no scenario's, and is left alone. None can have this name, and its status entry comes last.
pub const BLANK_DISK: &str = "zz--blank";
/// libvirt lists a disk for a moment after QEMU has dropped it.
const LISTED_TOO_LONG: Duration = Duration::from_secs(5);

pub struct QemuTask {
    task: QemuTaskSpec,
    pods: PathBuf,
    reporter: Reporter,
    launcher: Option<Launcher>,
    disks: Vec<(Drive, Disk)>,
    /// Since when QEMU has lacked a drive that libvirt lists, by index.
    missing: BTreeMap<u32, Instant>,
}

impl QemuTask {
    pub fn new(task: QemuTaskSpec, pods: PathBuf, reporter: Reporter) -> Self {
        Self {
            task,
            pods,
            reporter,
            launcher: None,
            disks: Vec::new(),
            missing: BTreeMap::new(),
        }
    }

    /// Reads and writes each disk once.
    pub fn run_once(&mut self) {
        self.look();
        for drive in Vec::from_iter(self.disks.iter().map(|(drive, _)| drive.clone())) {
            if let Some(trouble) = self.exercise(&drive) {
                // A disk that has just been unplugged is in no trouble.
                self.look();
                let disk = self.disks.iter().find(|it| it.0 == drive);
                disk.inspect(|(_, disk)| report(&self.reporter, &self.task, disk, trouble));
            }
        }
    }

    /// Reports the disks that QEMU no longer has as closed, and takes up the new ones.
    pub fn look(&mut self) {
        let drives = match self.drives() {
            Ok(drives) => drives,
            Err(error) if is_gone(&error) => {
                self.launcher = None;
                Vec::new()
            }
            Err(error) => {
                let (pod, reason) = (self.task.pod.clone(), error.to_string());
                return self.reporter.tell(ProbeEvent::Blind { pod, reason });
            }
        };
        for (_, disk) in self.disks.extract_if(.., |it| !drives.contains(&it.0)) {
            // A node or a mount that went first has shown as a failed read, if at all.
            let closed = Outcome::Closed { present: true };
            report(&self.reporter, &self.task, &disk, closed);
        }
        for drive in drives {
            if self.disks.iter().all(|it| it.0 != drive) {
                let mut identities = self.task.identities.iter();
                let identity = identities.find(|it| serial_of(it) == drive.serial);
                let spec = DiskSpec {
                    name: drive.name.clone(),
                    path: drive.path.clone(),
                    identity: identity.unwrap_or(&drive.serial).clone(),
                };
                let disk = Disk::new(spec, self.task.region, Default::default());
                self.disks.push((drive, disk));
            }
        }
    }

    fn drives(&mut self) -> io::Result<Vec<Drive>> {
        let launcher = match self.launcher.take() {
            Some(launcher) => launcher,
            None => Launcher::connect(&self.pods, &self.task.pod, &self.task.domain)?,
        };
        let Some(mut drives) = self.launcher.insert(launcher).drives()? else {
            return Ok(Vec::new());
        };
        drives.retain(|it| it.name != BLANK_DISK);
        drives.extend(self.task.state.iter().map(|identity| Drive {
            name: STATE_VOLUME.to_owned(),
            serial: serial_of(identity),
            path: [KUBEVIRT_STATE_PATH, DISK_IMAGE].iter().collect(),
            index: 0,
        }));
        Ok(drives)
    }

    /// Returns the trouble that it met, unreported. Between two rounds nothing is kept open, so no
    /// unmount ever finds a disk busy.
    fn exercise(&mut self, drive: &Drive) -> Option<Outcome> {
        let launcher = self.launcher.as_mut()?;
        let (_, disk) = self.disks.iter_mut().find(|it| it.0 == *drive)?;
        match launcher.is_steady() {
            Ok(true) => {}
            Ok(false) => return None,
            Err(error) => return Some(error.into()),
        }
        let (is_state, mut is_unplugged) = (drive.name == STATE_VOLUME, false);
        let found = match is_state {
            true => (launcher.open(&drive.path, OFlags::CREATE | OFlags::RDWR))
                .and_then(|image| prepare_image(&image).map(|()| image)),
            false => (launcher.open(&drive.path, OFlags::PATH))
                .and_then(|disk| launcher.check_access(&disk).map(|()| disk)),
        };
        let file = match found {
            Ok(file) => file,
            Err(error) => return Some(error.into()),
        };
        disk.spec.path = by_descriptor(&file);
        let read = (disk.reopen()).map(|it| report(&self.reporter, &self.task, disk, it));
        let wrote = match read {
            Ok(()) if is_state => disk.write(),
            Ok(()) => disk.write_with(|_, block, offset| {
                let wrote = launcher.write(drive, block, offset);
                wrote.inspect_err(|it| is_unplugged = it.kind() == io::ErrorKind::NotConnected)
            }),
            Err(trouble) => Err(trouble),
        };
        disk.close();
        let wrote = wrote.map(|it| report(&self.reporter, &self.task, disk, it));
        if is_unplugged {
            let since = *self.missing.entry(drive.index).or_insert_with(Instant::now);
            (since.elapsed() > LISTED_TOO_LONG).then_some(())?;
        }
        wrote.err()
    }
}

fn report(reporter: &Reporter, task: &QemuTaskSpec, disk: &Disk, outcome: Outcome) {
    let report = IoReport {
        disk: disk.spec.name.clone(),
        identity: disk.spec.identity.clone(),
        outcome,
    };
    let pod = task.pod.clone();
    reporter.tell(ProbeEvent::Io { pod, report });
}

/// libvirt is not there yet, or no longer.
fn is_gone(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    let has_hung_up = matches!(error.kind(), ConnectionReset | BrokenPipe | UnexpectedEof);
    has_hung_up || matches!(error.kind(), NotFound | ConnectionRefused)
}
