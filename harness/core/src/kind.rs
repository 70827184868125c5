//! The invariants, and the kinds of violation that each has. Files and reports store these names, so
//! none may change.

macro_rules! names {
    ($name:ident { $($variant:ident)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($variant),* }
    };
}

pub(crate) use names;

macro_rules! invariants {
    ($($invariant:ident $sentence:literal { $($kind:ident,)* })*) => {
        names!(Invariant { $($invariant)* });
        names!(Kind { $($($kind)*)* });

        impl Invariant {
            pub fn sentence(self) -> &'static str {
                match self { $(Self::$invariant => $sentence),* }
            }

            pub fn kinds(self) -> &'static [Kind] {
                match self { $(Self::$invariant => &[$(Kind::$kind),*]),* }
            }
        }

        impl Kind {
            pub fn invariant(self) -> Invariant {
                match self { $($(Self::$kind)|* => Invariant::$invariant),* }
            }
        }
    };
}

invariants! {
    NoSyncFailed "A VM gets no SyncFailed or HotplugFailed event, is not out of sync while it runs, and needs no restart for a plug." {
        FailureEvent, OutOfSync, MountOfRemovedDisk, MountFromGonePod, RestartRequired,
    }
    NoOrphans "At rest and after clean-up, nothing is left that nobody wants." {
        VolumeAttachmentLeft, NodeStatusLeft, AttachLeft, StageLeft, PublishLeft, MountLeft,
        LoopDeviceLeft, PodLeft, StatusEntryLeft, DiskLeftInLauncher, DeviceRuleLeft,
        VolumeLeft, VolumeKept, OverAttachLimit,
    }
    StaysAttached "A volume in use is always held by a running pod, and is never taken from its consumer." {
        NoHolder, VolumeAttachmentDeleted, DetachedInUse, UnstagedInUse, UnpublishedInUse,
        OnlyListed, TakenOut, TakenOutAfterFallback,
    }
    DataIntact "Each disk is the one that was asked for, its I/O does not fail, and every acknowledged write reads back." {
        UnrequestedDisk, WrongDevice, WrongDisk, LostWrite, ChangedData, DamagedBlock, IoError,
        NotImported, LostEnd,
    }
    AsRequested "A disk has at least the size asked for, also after an expansion, holds nobody's data when it is new, and has the filesystem type, mount options and read-only setting asked for." {
        TooSmall, NotBlank, WrongFilesystem, MissingMountOption, Writable, NoRoom,
    }
    OneWriter "A VM has one running launcher, unless it is migrating, and only one of them writes at a time." {
        SecondLauncher, SecondWriter,
    }
    FreshPodUid "A wanted volume's attachPodUID is empty, or belongs to the pod in attachPodName, which has been ready." {
        UidOfAnotherPod, UidBeforeReady, UnknownUid,
    }
    PhaseOrder "Phases move along legal edges, and an unplug goes guest, mount, pod, status entry." {
        LeftReady, TargetMoved, IllegalPhase, StatusEntryLost, UnmountBeforeClose,
        PodGoneBeforeUnmount, MountedAgain, StatusGoneBeforePod,
    }
    ClaimBeforeLaunch "The launcher pod is created only when the state claim is Bound, or Pending on a WaitForFirstConsumer class." {
        ClaimMissing, ClaimPending, ClaimLost,
    }
    CsiOrder "Calls keep the order that the CSI specification demands of the orchestrator." {
        NotAttached, WrongPublishContext, SecondStagingPath, NotStaged, StillPublished, StillStaged,
        SecondNode, DetachedUnfenced,
    }
    CsiContract "The driver's answers and effects are those that the CSI specification demands of a driver." {
        Unimplemented, NotIdempotent, NoMessage, WrongAtPath, NoVolumeId, DuplicateVolume,
        SharedVolumeId, LongVolumeId, BrokenRule,
    }
    BoundedChurn "At most two pods are created for each volume change, deletion or restart, and none at rest." {
        PodAtRest, TooManyPods,
    }
    Converges "Every wait ends in time, rest is reached, and from then on the wanted state stays." {
        NotRunning, NoStatus, DiskNotReady, DiskNotWorking, NotRemoved, UnmetCondition, NoRest,
        StateLost, NotMigrated, TemplateDiffers, NotExpanded,
    }
}
