//! One launcher pod on this node: its guest, its targets and its device rules.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use super::gone::unless_gone;
use super::plan::{self, Target, Targets};
use super::pod_dir::{Backing, PodDir};
use super::source::Source;
use crate::device_rules::Cgroup;
use crate::guest::protocol::{self, Domain, DomainState};
use plugfest_contract::Device;
use plugfest_contract::layout::{
    GUEST_SOCKET, HOTPLUG_VOLUME, IMAGE_SUFFIX, KUBEVIRT_PRIVATE_VOLUME, PRIVATE_VOLUME, empty_dir,
};

const GUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Each part is absent once the pod, or its guest, is gone.
pub(super) struct Launcher {
    hotplug: Option<PodDir>,
    private: Option<PodDir>,
    /// Where the nodes of the block volumes are that it boots with.
    fixed: Option<PodDir>,
    cgroup: Option<Cgroup>,
}

impl Launcher {
    pub fn open(pods: &Path, uid: &str, is_kubevirts: bool) -> io::Result<Self> {
        let private = match is_kubevirts {
            true => empty_dir(uid, KUBEVIRT_PRIVATE_VOLUME),
            false => empty_dir(uid, PRIVATE_VOLUME),
        };
        let mut launcher = Self {
            hotplug: PodDir::open(pods, &empty_dir(uid, HOTPLUG_VOLUME))?,
            private: PodDir::open(pods, &private)?,
            fixed: None,
            cgroup: None,
        };
        let found = unless_gone(launcher.connect().and_then(|guest| {
            let pid = (rustix::net::sockopt::socket_peercred(&guest)?.pid).as_raw_pid();
            let fixed = match is_kubevirts {
                true => PodDir::open(format!("/proc/{pid}/root").as_ref(), "dev".as_ref())?,
                false => PodDir::open(pods, &private)?,
            };
            Ok((Some(Cgroup::of_process(pid)?), fixed))
        }))?;
        (launcher.cgroup, launcher.fixed) = found.unwrap_or_default();
        Ok(launcher)
    }

    pub fn has_guest(&self) -> bool {
        self.cgroup.is_some()
    }

    fn connect(&self) -> io::Result<UnixStream> {
        present(&self.private)?.connect(GUEST_SOCKET)
    }

    /// Returns once the guest has closed and opened its disks.
    pub fn sync_guest(&self, domain: &Domain) -> io::Result<DomainState> {
        let guest = self.connect()?;
        guest.set_read_timeout(Some(GUEST_TIMEOUT))?;
        guest.set_write_timeout(Some(GUEST_TIMEOUT))?;
        protocol::send(&guest, domain)?;
        protocol::receive(&guest)
    }

    pub fn targets(&self) -> io::Result<Targets> {
        let mut targets = Targets::new();
        let Some(directory) = &self.hotplug else {
            return Ok(targets);
        };
        // Only for a block device, since some kernels do not show the rules.
        let mut rules = None;
        let mut allows = |device| {
            if rules.is_none() {
                rules = unless_gone(present(&self.cgroup).and_then(Cgroup::allows))?;
            }
            io::Result::Ok(rules.as_ref().is_some_and(|it| it(device)))
        };
        for file in unless_gone(directory.names())?.unwrap_or_default() {
            let Some(found) = directory.find(&file)? else {
                continue;
            };
            let backing = found.backing;
            let (name, may_open) = match (backing, file.strip_suffix(IMAGE_SUFFIX)) {
                (Some(Backing::Block(device)), None) => (&*file, allows(device)?),
                (_, Some(name)) => (name, true),
                _ => continue,
            };
            let usable = found.is_guests && may_open;
            targets.insert(name.to_owned(), Target { backing, usable });
        }
        Ok(targets)
    }

    /// Hands the guest the block devices that it boots with, and returns them.
    pub fn grant_fixed(&self) -> io::Result<BTreeSet<Device>> {
        let directory = present(&self.fixed)?;
        let mut devices = BTreeSet::new();
        for name in directory.names()? {
            if let Some(found) = directory.find(&name)?
                && let Some(Backing::Block(device)) = found.backing
            {
                if !found.is_guests {
                    directory.give_to_guest(&name)?;
                }
                devices.insert(device);
            }
        }
        Ok(devices)
    }

    pub fn mount(&self, name: &str, source: &Source) -> io::Result<()> {
        let (directory, backing) = (present(&self.hotplug)?, source.backing()?);
        let file = plan::file_name(name, backing);
        match source {
            Source::Block(device) => directory.make_node(&file, *device)?,
            Source::Image(image) => directory.bind(image, &file)?,
        }
        self.grant(name, backing)
    }

    pub fn grant(&self, name: &str, backing: Backing) -> io::Result<()> {
        if let Backing::Block(device) = backing {
            present(&self.cgroup)?.set(device, true)?;
        }
        present(&self.hotplug)?.give_to_guest(&plan::file_name(name, backing))
    }

    /// The rule goes first: while the node is there, it says which rule that is. `in_use` takes an
    /// image away from a guest that still has it open.
    pub fn unmount(&self, name: &str, rule: Option<Device>, in_use: bool) -> io::Result<()> {
        if let (Some(device), Some(cgroup)) = (rule, &self.cgroup) {
            unless_gone(cgroup.set(device, false))?;
        }
        if let Some(directory) = &self.hotplug {
            let image = format!("{name}{IMAGE_SUFFIX}");
            unless_gone(directory.unmount(&image, in_use))?;
            unless_gone(directory.remove(&image))?;
            unless_gone(directory.remove(name))?;
        }
        Ok(())
    }
}

fn present<T>(part: &Option<T>) -> io::Result<&T> {
    part.as_ref().ok_or(io::ErrorKind::NotFound.into())
}
