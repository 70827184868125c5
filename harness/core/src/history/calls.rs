//! What the history keeps of the calls that pass a gate. Secrets and bodies are never kept.

use std::collections::BTreeSet;

use plugfest_contract::Device;
use serde::{Deserialize, Serialize};

use crate::scenario::{CsiMethod, GrpcCode, Verb};

/// The message of every error that a gate makes up.
pub const INJECTED: &str = "injected by plugfest";

/// A CSI call on a volume, as it reached the driver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub id: String,
    pub method: CsiMethod,
    /// The handle, or for `CreateVolume` the name.
    pub volume: String,
    /// The node that it is about, if any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: String,
    /// The target path, or for staging and unstaging the staging path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// The staging path that a `NodePublishVolume` names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staging: String,
    /// A digest of the publish context.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: String,
    /// A `ControllerPublishVolume` has an access mode for several nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub multi_node: bool,
    /// What a `NodePublishVolume` asks of a filesystem.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mount: Option<Mount>,
    /// The size that an expansion asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
}

/// A filesystem's mount, as it was asked for or as the mount table has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// Empty if any will do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fs_type: String,
    /// Only those that the mount table shows by the same name. The others can be secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

impl Mount {
    pub fn new<'a>(fs_type: &str, options: impl Iterator<Item = &'a str>, read_only: bool) -> Self {
        #[rustfmt::skip]
        const KEPT: [&str; 8] =
            ["noatime", "nodiratime", "nodev", "noexec", "nosuid", "sync", "dirsync", "lazytime"];
        let options = Vec::from_iter(options.flat_map(|it| it.split(',')));
        let kept = KEPT.into_iter().filter(|it| options.contains(it));
        Self {
            fs_type: fs_type.to_owned(),
            options: kept.map(str::to_owned).collect(),
            read_only: read_only || options.contains(&"ro"),
        }
    }
}

/// What is mounted at a target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filesystem {
    pub mount: Mount,
    /// The target is a folder of a filesystem that holds more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_a_part: bool,
    /// 0 if it does not say.
    pub bytes: u64,
    /// The path of one file in it that is not the filesystem's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<String>,
}

impl Filesystem {
    pub fn is_a_whole_disk(&self) -> bool {
        #[rustfmt::skip]
        const OF_DISKS: [&str; 9] = ["ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat", "exfat", "ntfs3"];
        !self.is_a_part && OF_DISKS.contains(&&*self.mount.fs_type)
    }
}

/// The driver's own answer, whatever a gate then told the caller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub id: String,
    pub code: GrpcCode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The driver was not there, or went before it answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut_off: bool,
    /// Of the volume that `CreateVolume` made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handle: Option<String>,
    /// A loop device served that volume already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_a_loop: bool,
    /// A digest of the publish context that `ControllerPublishVolume` gave.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: String,
    /// What was found at the target of a `NodePublishVolume`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub device: Option<Device>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_path: Option<AtPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub filesystem: Option<Filesystem>,
    /// The capacity that `ControllerExpandVolume` gave, or that of the block device after a `NodeExpandVolume`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
}

/// What was at a call's path once the driver had answered OK.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum AtPath {
    #[strum(to_string = "nothing")]
    Nothing,
    #[strum(to_string = "a file or directory")]
    Plain,
    #[strum(to_string = "a device")]
    Device,
    /// At the path, or below it.
    #[strum(to_string = "a mount")]
    Mount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiCall {
    pub verb: Verb,
    /// With its subresource, as in `pods/status`.
    pub resource: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
}

impl Call {
    pub fn new(method: CsiMethod, volume: String) -> Self {
        let [id, node, path, staging, context] = Default::default();
        Self {
            id,
            method,
            volume,
            node,
            path,
            staging,
            context,
            multi_node: false,
            mount: None,
            bytes: None,
        }
    }
}

impl Answer {
    pub fn new(code: GrpcCode) -> Self {
        let [id, message, context] = Default::default();
        Self {
            id,
            code,
            message,
            cut_off: false,
            handle: None,
            has_a_loop: false,
            context,
            device: None,
            at_path: None,
            filesystem: None,
            bytes: None,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
