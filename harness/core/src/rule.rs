//! The rules of the CSI specification that a `contract` step tests. Files and reports store these
//! names, so none may change.

use crate::kind::names;

/// In the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[rustfmt::skip]
pub enum GrpcCode {
    Ok, Cancelled, Unknown, InvalidArgument, DeadlineExceeded, NotFound, AlreadyExists,
    PermissionDenied, ResourceExhausted, FailedPrecondition, Aborted, OutOfRange, Unimplemented,
    Internal, Unavailable, DataLoss, Unauthenticated,
}

impl GrpcCode {
    /// The call may have done its work all the same, or be doing it still.
    pub fn is_uncertain(self) -> bool {
        use GrpcCode::{Aborted, Cancelled, DeadlineExceeded, Unavailable};
        matches!(self, Aborted | Cancelled | DeadlineExceeded | Unavailable)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Level {
    Must,
    /// Breaking it is noted, and fails nothing.
    Should,
}

pub struct Demand {
    pub level: Level,
    /// The heading in version 1.12 of the specification.
    pub section: &'static str,
    /// Those that a driver may answer with. None means any.
    pub codes: &'static [GrpcCode],
    /// Completes "the driver must".
    pub duty: &'static str,
}

impl Demand {
    pub fn takes(&self, code: GrpcCode) -> bool {
        self.codes.is_empty() || self.codes.contains(&code)
    }
}

macro_rules! rules {
    ($($section:literal { $($rule:ident $level:ident [$($code:ident)*] $duty:literal)* })*) => {
        names!(Rule { $($($rule)*)* });

        impl Rule {
            pub fn demand(self) -> Demand {
                match self {$($(Self::$rule => Demand {
                    level: Level::$level,
                    section: $section,
                    codes: &[$(GrpcCode::$code),*],
                    duty: $duty,
                },)*)*}
            }
        }
    };
}

// Where a request meets two conditions of the specification, either one's code will do.
rules! {
    "GetPluginInfo" {
        PluginInfo Must [Ok] "give a name in domain notation, and a version"
    }
    "GetPluginCapabilities" {
        SameCapabilities Must [Ok] "give the same plugin capabilities on every socket"
        ControllerService Must [Ok] "advertise CONTROLLER_SERVICE if it has controller capabilities"
    }
    "Probe" {
        Probe Must [Ok] "say that it is ready, on every socket"
    }
    "ControllerGetCapabilities" {
        ControllerCapabilities Must [Ok] "list its controller capabilities, and none as UNKNOWN"
    }
    "NodeGetCapabilities" {
        NodeCapabilities Must [Ok] "list its node capabilities, and none as UNKNOWN"
    }
    "NodeGetInfo" {
        NodeInfo Must [Ok] "give a node id of 1 to 256 bytes, and a volume limit that is not negative"
        NodeTopology Must [Ok] "advertise VOLUME_ACCESSIBILITY_CONSTRAINTS if it gives a topology"
    }
    "Error Scheme" {
        CreateWithoutName Must [InvalidArgument] "refuse a CreateVolume with no name"
        CreateWithoutCapabilities Must [InvalidArgument] "refuse a CreateVolume with no capabilities"
        DeleteWithoutId Must [InvalidArgument] "refuse a DeleteVolume with no volume id"
        AttachWithoutId Must [InvalidArgument] "refuse a ControllerPublishVolume with no volume id"
        AttachWithoutNode Must [InvalidArgument] "refuse a ControllerPublishVolume with no node id"
        AttachWithoutCapability Must [InvalidArgument] "refuse a ControllerPublishVolume with no capability"
        DetachWithoutId Must [InvalidArgument] "refuse a ControllerUnpublishVolume with no volume id"
        ValidateWithoutId Must [InvalidArgument] "refuse a ValidateVolumeCapabilities with no volume id"
        ValidateWithoutCapabilities Must [InvalidArgument] "refuse a ValidateVolumeCapabilities with no capabilities"
        StageWithoutId Must [InvalidArgument] "refuse a NodeStageVolume with no volume id"
        StageWithoutPath Must [InvalidArgument] "refuse a NodeStageVolume with no staging path"
        StageWithoutCapability Must [InvalidArgument] "refuse a NodeStageVolume with no capability"
        UnstageWithoutId Must [InvalidArgument] "refuse a NodeUnstageVolume with no volume id"
        UnstageWithoutPath Must [InvalidArgument] "refuse a NodeUnstageVolume with no staging path"
        PublishWithoutId Must [InvalidArgument] "refuse a NodePublishVolume with no volume id"
        PublishWithoutPath Must [InvalidArgument] "refuse a NodePublishVolume with no target path"
        PublishWithoutCapability Must [InvalidArgument] "refuse a NodePublishVolume with no capability"
        UnpublishWithoutId Must [InvalidArgument] "refuse a NodeUnpublishVolume with no volume id"
        UnpublishWithoutPath Must [InvalidArgument] "refuse a NodeUnpublishVolume with no target path"
        StatsWithoutId Must [InvalidArgument] "refuse a NodeGetVolumeStats with no volume id"
        StatsWithoutPath Must [InvalidArgument] "refuse a NodeGetVolumeStats with no volume path"
        ErrorForm Must [] "give a message and no details with each error"
    }
    "CreateVolume" {
        Create Must [Ok] "create a volume with an id, and with a capacity that is 0 or at least what was required"
        CreateAgain Must [Ok] "answer a repeated create with the same volume"
        CreateLarger Must [AlreadyExists OutOfRange] "refuse a name that exists with too small a capacity"
        CreateSmaller Must [Ok AlreadyExists OutOfRange InvalidArgument] "refuse a name that exists with a capacity above the limit"
        RefuseOptions Should [Ok InvalidArgument FailedPrecondition] "mount with a filesystem type or an option, or say that it does not support it"
        CreateLimit Must [Ok OutOfRange InvalidArgument] "make no volume that is larger than its limit"
        CreateOddSize Must [Ok OutOfRange InvalidArgument] "round a size up and not down, or refuse it"
        CreateEmptyRange Must [] "make no volume whose limit is below its required size"
        CreateElsewhere Must [] "make a volume only where one of the requisite topologies can reach it"
        CreateLongName Must [Ok] "take a name of 128 bytes"
        CreateSimilarName Must [Ok] "keep volumes apart whose names differ only at their end"
        CreateAnew Must [Ok] "make a new volume under the name of one that it has deleted"
    }
    "DeleteVolume" {
        Delete Must [Ok] "delete a volume that no node has"
        DeleteFrees Must [Ok] "keep nothing in its backend of a volume that it has deleted or refused to create"
        DeleteLeavesNode Must [Ok] "keep no mount and no loop device of a volume that it has deleted"
        DeleteAttached Should [FailedPrecondition] "refuse to delete a volume that is attached"
        DeleteRefused Must [Ok] "leave a volume whole if it refuses to delete it"
        DeleteAgain Must [Ok] "accept the deletion of a volume that is gone"
        DeleteUnknown Must [Ok InvalidArgument] "accept the deletion of a volume that never was"
    }
    "ControllerPublishVolume" {
        Attach Must [Ok] "attach a volume"
        AttachAgain Must [Ok] "accept a repeated attach"
        AttachReadOnly Must [AlreadyExists] "refuse to attach read-only what is attached for writing"
        AttachUnknownVolume Must [NotFound] "refuse to attach a volume that is gone"
        AttachUnknownNode Must [NotFound InvalidArgument] "refuse to attach to a node that does not exist"
        AttachSecondNode Must [FailedPrecondition] "refuse to attach a single-node volume to a second node"
        AttachAtOnce Must [] "attach a single-node volume to at most one of two nodes that ask at once"
    }
    "ControllerUnpublishVolume" {
        Detach Must [Ok] "detach a volume"
        DetachAgain Must [Ok] "accept the detach of a volume that is not attached to the node"
        DetachOvertakes Must [] "undo a pending attach if it answers OK to the detach that cancels it"
        DetachOnlyOne Must [FailedPrecondition] "keep a volume attached to its node when it is detached from another"
        DetachEverywhere Must [Ok InvalidArgument] "detach a volume from every node if the request names none, or refuse that"
        DetachUnknownNode Must [Ok NotFound InvalidArgument] "leave a volume attached when it is detached from a node that does not exist"
        DetachUnknown Must [Ok NotFound] "accept the detach of a volume that is gone, or say that it is"
        DetachUnknownIsOk Should [Ok] "accept the detach of a volume that is gone"
    }
    "ValidateVolumeCapabilities" {
        Validate Must [Ok] "validate the capability that a volume was created with"
        ValidateConfirms Should [Ok] "confirm the capability that a volume was created with"
        ValidateUnknown Must [NotFound] "refuse to validate a volume that is gone"
    }
    "ListVolumes" {
        List Must [Ok] "list a volume that exists"
        ListDeleted Must [Ok] "stop listing a volume that it has deleted"
        ListOne Must [Ok] "give at most max_entries volumes, and a token for the rest"
        ListNext Must [Ok Aborted] "take its own token, or say that it has gone stale"
        ListBadToken Must [Aborted] "refuse a starting token that is not its own"
    }
    "GetCapacity" {
        Capacity Must [Ok] "give a capacity that is not negative"
    }
    "NodeStageVolume" {
        Stage Must [Ok] "stage a volume"
        StageAgain Must [Ok] "accept a repeated stage"
        StageOtherwise Must [] "leave a staged volume working when it is asked to stage it in another way"
        StageAfterFailure Must [] "answer OK to a stage if it has mounted the volume, and only then"
        StageRawDisk Must [Ok] "leave alone the filesystem that a guest has made on a block volume"
        StageLostMount Must [Ok] "stage a volume again whose mount has gone"
    }
    "NodeUnstageVolume" {
        Unstage Must [Ok] "unstage a volume, and leave no mount"
        UnstageOvertakes Must [] "undo a pending stage if it answers OK to the unstage that cancels it"
        UnstageBusy Must [] "answer OK if the node can no longer write to a busy filesystem, and only then"
        UnstageAgain Must [Ok] "accept the unstage of a volume that is not staged"
        UnstageUnknown Must [Ok NotFound] "accept the unstage of a volume that is gone, or say that it is"
    }
    "NodePublishVolume" {
        Publish Must [Ok] "publish a volume at its target path"
        PublishAgain Must [Ok] "accept a repeated publish"
        PublishBeside Must [Ok FailedPrecondition InvalidArgument] "publish a volume at a second target or refuse, and leave the first as it is"
        PublishLostMount Must [Ok] "publish a volume again whose mount has gone, at the target that is left"
        PublishLinked Must [] "publish a volume at a path that leads through a symbolic link, or refuse"
        SpaceInPath Should [] "undo a stage and a publish at a path with a space in it"
        KeepsPublished Must [Ok] "keep a published volume working through its own restart"
        PublishBare Should [] "refuse to publish a volume that is not staged, since its writes would stay on the node"
        PublishUnstaged Must [FailedPrecondition InvalidArgument] "refuse a publish with no staging path, if it stages"
        PublishBlockReadOnly Must [Ok InvalidArgument FailedPrecondition Unimplemented] "publish a block volume as a device that refuses writes if it is asked to, or refuse"
        PublishReadOnly Must [AlreadyExists] "refuse to publish read-only at a target that is writable"
    }
    "NodeUnpublishVolume" {
        Unpublish Must [Ok] "unpublish a volume, and remove its target path"
        UnpublishOvertakes Must [] "undo a pending publish if it answers OK to the unpublish that cancels it"
        UnpublishBusy Must [] "unmount a busy target if it answers OK, and leave it working if it does not"
        UnpublishLostMount Must [Ok] "accept the unpublish of a target whose mount has gone"
        UnpublishAgain Must [Ok] "accept a repeated unpublish"
        UnpublishUnknown Must [Ok NotFound] "accept the unpublish of a volume that is gone, or say that it is"
    }
    "NodeGetVolumeStats" {
        Stats Must [Ok] "give a published volume's own figures, and none that is negative"
        StatsElsewhere Must [NotFound] "give no figures for a path at which the volume is not"
    }
}
