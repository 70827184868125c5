//! The moment at which a node loses its power, as far as that is done from inside.
//!
//! To kill the node would not do: the kernel would unmount its filesystems cleanly, and so save every write.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use plugfest_contract::Device;
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::devices::{Devices, Node, Watcher};
use crate::error::{Doing, Result};
use crate::system::mounts_in;

/// The inode of the kernel's first PID namespace.
const MACHINE: u64 = 0xEFFF_FFFC;
/// These have the same request to shut down, and the same flag for leaving the journal unwritten.
const FILESYSTEMS: [&str; 2] = ["ext4", "xfs"];
const SHUT_DOWN: Opcode = opcode::read::<u32>(b'X', 125);
const NO_LOG_FLUSH: u32 = 2;

/// Stops every process of the node's PID namespace but this one, its first, and `relay`.
pub fn stop_processes(relay: Option<Pid>) -> Result {
    let namespace = fs::metadata("/proc/self/ns/pid").doing("find the node's processes")?;
    if namespace.ino() == MACHINE {
        return Err("it shares its processes with the machine").doing("stop the node");
    }
    // The group of the first process stands for all.
    let stopped = kill_process_group(Pid::INIT, Signal::STOP);
    (stopped.and(relay.map_or(Ok(()), |it| kill_process(it, Signal::CONT))))
        .doing("stop the node's processes")
}

pub fn drop_unsynced_writes(kubelet_dir: &Path, marks: &[String]) -> Result {
    let table = fs::read("/proc/self/mountinfo").doing("read the mount table")?;
    for (device, point) in volumes_in(&String::from_utf8_lossy(&table), kubelet_dir, marks) {
        shut_down(point.as_ref(), device).doing(format!("cut {point} off"))?;
    }
    Ok(())
}

/// The mounts of this trial's volumes, each with its device. A filesystem that the machine or the node
/// has for itself is mounted outside kubelet's folder too, and so is never among them.
fn volumes_in<'a>(table: &'a str, kubelet_dir: &Path, marks: &[String]) -> Vec<(&'a str, &'a str)> {
    let outside = mounts_in(table).filter(|it| !Path::new(it.point).starts_with(kubelet_dir));
    let others = BTreeSet::from_iter(outside.map(|it| it.device));
    let ours = mounts_in(table).filter(|it| {
        it.root == "/"
            && FILESYSTEMS.contains(&it.fs_type)
            && !others.contains(it.device)
            && marks.iter().any(|mark| it.point.contains(mark))
    });
    ours.map(|it| (it.device, it.point)).collect()
}

/// Where another mount hides the one that was listed, the path leads to some other filesystem.
#[expect(unsafe_code, reason = "no crate has this request")]
fn shut_down(point: &Path, device: &str) -> io::Result<()> {
    let Some(folder) = super::inspect::unless_gone(File::open(point))? else {
        return Ok(());
    };
    if Device::from_raw(folder.metadata()?.dev()).to_string() == device {
        // SAFETY: this request reads one `u32`.
        unsafe { ioctl(&folder, Setter::<SHUT_DOWN, u32>::new(NO_LOG_FLUSH)) }?;
    }
    Ok(())
}

/// Those that the node has attached, as kubelet does for each block volume, would outlive it.
pub fn release_loop_devices() -> Result {
    let mut watcher = Watcher::new(Devices::default());
    (watcher.nodes).push(Node::at("/".as_ref(), &[]).doing("open the node's mounts")?);
    watcher.look(|_| Ok(()))?;
    watcher.devices.release()
}

#[cfg(test)]
mod tests {
    const TABLE: &str = "\
1 0 254:0 / / rw - ext4 /dev/vda rw
2 1 0:50 / /var/lib rw - tmpfs tmpfs rw
3 2 7:1 / /var/lib/kubelet/plugins/ours/globalmount rw shared:1 - ext4 /dev/loop1 rw
4 2 7:2 / /var/lib/kubelet/plugins/theirs/globalmount rw - ext4 /dev/loop2 rw
5 2 254:0 / /var/lib/kubelet/pods/ours/root rw - ext4 /dev/vda rw
6 2 254:1 /data /var/lib/kubelet/pods/ours/folder rw - xfs /dev/vdb rw
7 2 0:51 / /var/lib/kubelet/pods/ours/share rw - nfs4 server:/ rw
8 1 7:3 / /mnt/ours rw - ext4 /dev/loop3 rw";

    #[test]
    fn only_a_whole_filesystem_that_is_a_volume_of_the_trial_s_is_cut_off() {
        let found = super::volumes_in(TABLE, "/var/lib/kubelet".as_ref(), &["ours".to_owned()]);
        assert_eq!(
            found,
            [("7:1", "/var/lib/kubelet/plugins/ours/globalmount")]
        );
    }
}
