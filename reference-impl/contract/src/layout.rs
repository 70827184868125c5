//! The names and paths that the controller, the mounter and the guest agree on.

use std::path::{Path, PathBuf};

/// The user and group of the guest.
pub const QEMU: u32 = 107;

pub const ROLE_LABEL: &str = "reference.plugfest.test";
pub const LAUNCHER_ROLE: &str = "virt-launcher";
pub const ATTACHMENT_ROLE: &str = "hotplug-disk";
pub const TRIGGER_ROLE: &str = "trigger";
pub const IMPORTER_ROLE: &str = "importer";
/// On every pod of a VM: that VM's UID.
pub const CREATED_BY_LABEL: &str = "reference.plugfest.test/created-by";
/// On every pod of a VM: that VM's name.
pub const DOMAIN_ANNOTATION: &str = "reference.plugfest.test/domain";
/// On a VM: the [`Region`](crate::block::Region) that its guest writes.
pub const REGION_ANNOTATION: &str = "reference.plugfest.test/region";
pub const FINALIZER: &str = "reference.plugfest.test/foregroundDeleteVirtualMachine";
/// On the pods that are made for a migration's target, and on its copy of memory: its UID.
pub const MIGRATION_LABEL: &str = "reference.plugfest.test/migrationJobUID";
pub const MIGRATION_FINALIZER: &str = "kubevirt.io/migrationJobFinalize";
/// On a migration that the controller has made because of an eviction.
pub const EVACUATION_ANNOTATION: &str = "kubevirt.io/evacuationMigration";
/// On a migration: the seconds that its target's pods have to start.
pub const TIMEOUT_ANNOTATION: &str = "kubevirt.io/migrationPendingPodTimeoutSeconds";

pub const STATE_LABEL: &str = "persistent-state-for";
/// Of a state claim that the controller makes.
pub const STATE_SIZE: &str = "16Mi";
pub const STATE_VOLUME: &str = "vm-state";

/// The emptyDir that hotplugged disks appear in.
pub const HOTPLUG_VOLUME: &str = "hotplug-disks";
pub const HOTPLUG_PATH: &str = "/var/run/kubevirt/hotplug-disks";
/// The emptyDir with the guest's socket, its results and its fixed disks.
pub const PRIVATE_VOLUME: &str = "guest-private";
pub const PRIVATE_PATH: &str = "/var/run/kubevirt-private";
/// Its name in a launcher of KubeVirt's.
pub const KUBEVIRT_PRIVATE_VOLUME: &str = "private";
/// Where such a launcher has the part of its state claim that is for the TPM.
pub const KUBEVIRT_STATE_PATH: &str = "/var/run/kubevirt-private/libvirt/qemu/swtpm";
pub const GUEST_SOCKET: &str = "guest.sock";
pub const GUEST_RESULTS: &str = "results.jsonl";

/// Where a pod's filesystem volumes are, within its directory.
pub const CSI_VOLUMES: &str = "volumes/kubernetes.io~csi";
/// The file that stands for the disk on a filesystem volume.
pub const DISK_IMAGE: &str = "disk.img";
/// Ends the name of a mounted disk image in the launcher.
pub const IMAGE_SUFFIX: &str = ".img";

/// Volume names that the pods use for themselves.
pub const RESERVED_NAMES: [&str; 3] = [STATE_VOLUME, HOTPLUG_VOLUME, PRIVATE_VOLUME];

pub fn state_claim(vm: &str) -> String {
    format!("{STATE_LABEL}-{vm}")
}

/// The name of the ConfigMap through which a migration copies its guest's memory.
pub fn memory(vm: &str, migration_uid: &str) -> String {
    format!("memory.{vm}.{migration_uid}")
}

pub fn vm_of_memory(name: &str) -> Option<&str> {
    Some(name.strip_prefix("memory.")?.rsplit_once('.')?.0)
}

pub fn identity(namespace: &str, claim: &str) -> String {
    format!("{namespace}/{claim}")
}

/// Where an emptyDir is, relative to kubelet's `pods` directory.
pub fn empty_dir(pod_uid: &str, volume: &str) -> PathBuf {
    Path::new(pod_uid)
        .join("volumes/kubernetes.io~empty-dir")
        .join(volume)
}
