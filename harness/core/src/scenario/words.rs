//! The words of the file format, which the history and the reports use too.

use serde::{Deserialize, Serialize};

pub use crate::rule::GrpcCode;

macro_rules! keywords {
    ($($(#[$doc:meta])* $name:ident $case:literal { $($variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case)]
        pub enum $name { $($variant),* }
    )*};
}

keywords! {
    Mode "kebab-case" { Block, Filesystem }
    Binding "kebab-case" { Wffc, Immediate, Unset }
    AccessMode "PascalCase" { ReadWriteOnce, ReadWriteMany, ReadWriteOncePod }
    /// What a scenario can ask of a driver.
    Feature "kebab-case" { Attach, Stage, Rwx, VolumeLimit, Expansion }
    Subject "kebab-case" { Reference, Kubevirt }
    Component "kebab-case" {
        Controller, Mounter, Kubelet, ControllerManager, Scheduler, ApiServer, CsiController, CsiNode,
        Backend, Provisioner, Attacher, Resizer, Node,
    }
    CsiMethod "PascalCase" {
        CreateVolume, DeleteVolume, ControllerPublishVolume, ControllerUnpublishVolume,
        NodeStageVolume, NodeUnstageVolume, NodePublishVolume, NodeUnpublishVolume,
        ControllerExpandVolume, NodeExpandVolume,
    }
    Verb "kebab-case" { Get, List, Watch, Create, Update, Patch, Delete }
    VolumePhase "PascalCase" { Pending, Bound, AttachedToNode, MountedToPod, Ready, UnMountedFromPod, Detaching }
    VmPhase "PascalCase" { Pending, Scheduling, Scheduled, Running, Succeeded, Failed, Unknown }
    MigrationPhase "PascalCase" {
        Pending, Scheduling, Scheduled, PreparingTarget, TargetReady, Running, Succeeded, Failed,
    }
    VmKind "PascalCase" { VirtualMachineInstance, VirtualMachine }
    VolumeKind "PascalCase" { PersistentVolumeClaim, DataVolume }
    RunStrategy "PascalCase" { Always, RerunOnFailure, Manual, Once, Halted }
    EvictionStrategy "PascalCase" { None, LiveMigrate, LiveMigrateIfPossible, External }
    /// How a VirtualMachine's disks are changed.
    Hotplug "kebab-case" { Requests, Declarative }
    PodPhase "PascalCase" { Pending, Running, Succeeded, Failed, Unknown }
    DamageKind "kebab-case" { Removed, Forbidden, Busy, Unrecorded, Garbled }
    /// The rules that one `contract` step tests.
    RuleGroup "kebab-case" { Identity, Lifecycle, InUse, Options, SecondNode }
    /// The end of a waiver.
    Until "kebab-case" { Recovery, Steps, Rest, End }
}

#[expect(
    clippy::derivable_impls,
    reason = "the macro derives the same traits for every keyword"
)]
impl Default for Subject {
    fn default() -> Self {
        Self::Reference
    }
}

impl CsiMethod {
    /// kubelet calls it on a node plugin. The others are the controller plugin's.
    pub fn is_of_a_node(self) -> bool {
        use CsiMethod::*;
        matches!(
            self,
            NodeStageVolume
                | NodeUnstageVolume
                | NodePublishVolume
                | NodeUnpublishVolume
                | NodeExpandVolume
        )
    }

    pub fn caller(self) -> Component {
        match self {
            Self::CreateVolume | Self::DeleteVolume => Component::Provisioner,
            Self::ControllerPublishVolume | Self::ControllerUnpublishVolume => Component::Attacher,
            Self::ControllerExpandVolume => Component::Resizer,
            _ => Component::Kubelet,
        }
    }
}

impl Component {
    /// Other trials on the same cluster depend on it.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::Controller | Self::Mounter)
    }

    pub fn is_storage(self) -> bool {
        matches!(self, Self::CsiController | Self::CsiNode | Self::Backend)
    }

    pub const SIDECARS: [Self; 3] = [Self::Provisioner, Self::Attacher, Self::Resizer];

    /// By the name of its container, its image or its program.
    pub fn sidecar_in(name: &str) -> Option<Self> {
        Self::SIDECARS
            .into_iter()
            .find(|it| name.contains(<&str>::from(it)))
    }

    pub fn is_a_sidecar(self) -> bool {
        Self::SIDECARS.contains(&self)
    }

    pub fn is_on_every_node(self) -> bool {
        matches!(
            self,
            Self::Mounter | Self::Kubelet | Self::CsiNode | Self::Node
        )
    }
}
