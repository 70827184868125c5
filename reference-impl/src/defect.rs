//! Real bugs, put back one at a time to prove that the suite sees them.
//!
//! The controller and the mounter pass what they see and what they decide through hooks, which are in
//! the `defect.rs` of each. With no defect, a hook changes nothing.

/// The controller and the mounter each take any of these, and ignore those of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Defect {
    /// The old attachment pod is deleted before its successor runs
    DeleteOldPodFirst,
    /// The status names the new attachment pod with the old one's UID
    StalePodUid,
    /// A volume that has left its attachment pod is reported as a failure
    MissingSourceIsError,
    /// A disk that is already gone from the launcher cannot be unmounted
    MissingTargetIsError,
    /// The launcher is created while an Immediate state claim is Pending
    LaunchBeforeClaimBound,
    /// The launcher waits for a state claim that waits for the launcher
    WaitForWffcClaim,
    /// After a restart, only what is still wanted is known
    ForgetOnRestart,
    /// Every consumer of a claim is unmounted under the first one's name
    SharedVolumeSpec,
    /// An unmount clears the path that only another attach would set again
    ClearDevicePath,
    /// A Ready volume drops to Bound when its attachment pod goes
    ReadyRegress,
    /// A new attachment pod does not map the block volumes that are already in the guest
    BlockNotMapped,
    /// Attachment pods are started without waiting for those that are on their way
    PodStorm,
    /// A removed volume's pod and status entry go without waiting for the unmount
    UnplugOrder,
    /// A terminating pod is taken for the pod of a volume that came back
    ReaddTerminating,
    /// A volume that comes back to a running pod never leaves Detaching
    ReaddDetaching,
    /// A pod's claims are counted on the assumption that it has a token volume
    TokenCount,
    /// A removed volume is mounted for as long as its status names a pod
    RemountRemoved,
    /// An unmount that fails holds up those after it
    UnmountAborts,
    /// The boot disk is found first, and handed over as the new disk
    WrongDisk,
    /// An attachment pod that has exited is waited for instead of replaced
    ExitedPodKept,
    /// A handover lets go of a claim that is being deleted while the guest still has it
    DeletedClaimDropped,
    /// An attachment pod cannot be scheduled on a cordoned or tainted node
    NoTolerations,
    /// Two VMs with the same name for a block volume both get the first one's device
    DeviceByName,
    /// After a restart, each mount point is created again, which empties the image mounted on it
    TruncateOnRestart,
    /// An unmount that fails is not tried again, and the volume is reported as unmounted
    UnmountNotRetried,
    /// A volume name that comes back with another claim is left with the old claim's pod
    ClaimNotCompared,
    /// A disk that comes back to the node as another device is not replaced in the launcher
    StaleDeviceKept,
    /// The launcher is still allowed to open a block device that was unplugged
    DeviceRuleKept,
    /// One claim that does not exist holds up every other plug and unplug of its VM
    MissingClaimBlocksAll,
    /// The disks of a VM whose object is already gone are never unmounted
    GoneVmKeepsMounts,
    /// A device rule that the launcher's cgroup has lost is not put back
    LostRuleNotRestored,
    /// An attachment pod that cannot start is never deleted or replaced
    PendingPodAwaited,
    /// A VM whose guest has died keeps its attachment pod until it is deleted
    FailedVmKeepsPods,
    /// A VM with the name of an earlier one never gets the disks that the earlier one ended with
    MountsByVmName,
    /// A removed disk stays in the old attachment pod until every new disk has arrived
    RemovalAwaitsArrival,
    /// A disk is taken only from the pod that has exactly the wanted disks
    OnlyNewestPodServes,
    /// A new disk has no pod but one that also waits for another new disk
    ArrivalAwaitsArrival,
    /// A request to plug a disk changes the instance and not the template
    TemplateNotChanged,
    /// A VirtualMachine's next instance lacks its hotplugged disks
    DisksNotRestored,
    /// A disk that has left the template stays in the instance
    DeclaredRemovalIgnored,
    /// A hotplugged disk counts as a change that needs a restart
    PlugNeedsRestart,
    /// A failed instance is deleted and not made again, under RerunOnFailure
    FailedNotRerun,
    /// A failed instance is made again under any run strategy
    AlwaysRerun,
    /// A DataVolume is handed to the VM as soon as its claim is bound
    ImportNotAwaited,
    /// A DataVolume that waits for its first consumer never gets one
    ImportNotTriggered,
    /// A migration's target gets an attachment pod only while the migration is Pending
    TargetPodOnlyWhilePending,
    /// The target's pods stay after a migration has failed
    FailedTargetKept,
    /// A migration goes on waiting for a target whose launcher has gone
    DeadTargetAwaited,
    /// The source's attachment pod is deleted as soon as the target has its own
    SourcePodDeletedEarly,
    /// A VM that an eviction has marked is never migrated
    EvacuationIgnored,
    /// A VM with a hotplugged ReadWriteOnce disk counts as migratable
    UnsharedDiskMigrates,
    /// The guest goes on at the source after its memory has been copied
    SourceKeepsWriting,
    /// The guest stays paused after a migration has failed
    PausedAfterFailure,
    /// The disks stay mounted in the launcher that a migration has left
    LeftLauncherKeepsMounts,
}
