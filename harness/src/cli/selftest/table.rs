//! The trial that catches each defect, and what it must find.

use plugfest_core::rule::Rule;
use plugfest_fixtures::driver::Defect as OfDriver;
use plugfest_reference::defect::Defect as OfReference;

use crate::invariant::{Cause, Invariant, Kind, Party, Symptom};
use crate::report::Outcome;
use crate::scenario::VolumePhase;
use crate::subject::Defect;

pub struct Row {
    pub defect: Defect,
    pub trial: &'static str,
    expected: Expected,
}

enum Expected {
    Violation(Symptom),
    /// For a defect that breaks no MUST.
    Note(Rule),
}

impl Row {
    pub fn job_name(&self) -> String {
        format!("{}::{}", self.trial, self.defect)
    }

    pub fn symptom(&self) -> Option<&Symptom> {
        match &self.expected {
            Expected::Violation(symptom) => Some(symptom),
            Expected::Note(_) => None,
        }
    }

    /// The driver is named for each of its defects, and nobody but the subject for the others.
    pub fn is_caught_in(&self, outcome: &Outcome) -> bool {
        let parties = outcome.parties();
        let is_blamed_rightly = match self.defect {
            Defect::Driver(_) => parties.iter().eq([&Party::Driver]),
            Defect::Reference(_) => parties.iter().all(|it| *it == Party::Subject),
        };
        match &self.expected {
            Expected::Violation(it) => it.is_among(&outcome.violations) && is_blamed_rightly,
            Expected::Note(rule) => outcome.broken_shoulds.contains(rule),
        }
    }
}

#[rustfmt::skip]
pub fn table() -> Vec<Row> {
    use Expected::{Note, Violation};
    use Invariant::{BoundedChurn, Converges, DataIntact, PhaseOrder, StaysAttached};
    use Kind::*;
    // Which kind shows first can be a race.
    let any = |invariant| Violation(Symptom { invariant, cause: None });
    let caused = |cause: Cause| Violation(Symptom { invariant: cause.kind.invariant(), cause: Some(cause) });
    let only = |kind: Kind| caused(kind.into());
    let rule = |rule| caused(Cause { rule: Some(rule), ..BrokenRule.into() });
    let detaching = || caused(Cause { phase: Some(VolumePhase::Detaching), ..DiskNotReady.into() });
    let reference = |it, trial, expected| Row { defect: Defect::Reference(it), trial, expected };
    let driver = |it, trial, expected| Row { defect: Defect::Driver(it), trial, expected };
    vec![
        reference(OfReference::DeleteOldPodFirst, "handover::slow-claim::block::immediate", only(DetachedInUse)),
        reference(OfReference::DeleteOldPodFirst, "handover::unscheduled-successor::filesystem", any(StaysAttached)),
        reference(OfReference::StalePodUid, "handover::slow-stage::block::immediate", only(UidOfAnotherPod)),
        reference(OfReference::MissingSourceIsError, "handover::source-gone::filesystem::immediate", only(FailureEvent)),
        reference(OfReference::MissingTargetIsError, "handover::target-gone::block::immediate", only(FailureEvent)),
        reference(OfReference::LaunchBeforeClaimBound, "state::pending-at-start::filesystem", only(ClaimPending)),
        reference(OfReference::WaitForWffcClaim, "state::first-consumer::filesystem", only(NotRunning)),
        reference(OfReference::ForgetOnRestart, "crashes::last-unplug-while-controller-down::block::immediate", only(AttachLeft)),
        reference(OfReference::ForgetOnRestart, "crashes::unplug-while-mounter-down::block::immediate", only(DiskLeftInLauncher)),
        reference(OfReference::SharedVolumeSpec, "sharing::one-claim-two-names::block", only(DiskLeftInLauncher)),
        reference(OfReference::ClearDevicePath, "replug::during-unmount::block::immediate", only(DiskNotReady)),
        reference(OfReference::ReadyRegress, "lifecycle::attachment-pod-deleted::block", only(LeftReady)),
        reference(OfReference::BlockNotMapped, "handover::block-stays-mapped::block::immediate", any(StaysAttached)),
        reference(OfReference::PodStorm, "handover::burst::block::immediate", any(BoundedChurn)),
        reference(OfReference::UnplugOrder, "mounter::late-to-unplug::block::immediate", any(PhaseOrder)),
        reference(OfReference::ReaddTerminating, "replug::old-pod-terminating::block::immediate", detaching()),
        reference(OfReference::ReaddDetaching, "replug::old-pod-running::block::immediate", detaching()),
        reference(OfReference::TokenCount, "handover::no-token-volume::block::immediate", any(BoundedChurn)),
        reference(OfReference::RemountRemoved, "mounter::removed-stays-out::block::immediate", only(NotRemoved)),
        reference(OfReference::UnmountAborts, "mounter::one-busy-disk::block::immediate", only(NotRemoved)),
        reference(OfReference::WrongDisk, "mounter::not-the-boot-disk::block::immediate", any(DataIntact)),
        reference(OfReference::ExitedPodKept, "lifecycle::attachment-pod-fails::block::immediate", only(DiskNotWorking)),
        reference(OfReference::DeletedClaimDropped, "claims::claim-deleted-in-use::filesystem", only(NoHolder)),
        reference(OfReference::NoTolerations, "lifecycle::cordoned-node::block::immediate", only(DiskNotReady)),
        reference(OfReference::DeviceByName, "sharing::one-name-two-claims::block::immediate", any(DataIntact)),
        reference(OfReference::TruncateOnRestart, "crashes::mounter-during-unplug::filesystem::immediate", any(DataIntact)),
        reference(OfReference::UnmountNotRetried, "mounter::one-busy-disk::filesystem::immediate", any(PhaseOrder)),
        reference(OfReference::ClaimNotCompared, "replug::name-for-another-claim::block::immediate", only(StatusGoneBeforePod)),
        reference(OfReference::StaleDeviceKept, "lifecycle::disk-comes-back-changed::block::immediate", only(DiskNotWorking)),
        reference(OfReference::DeviceRuleKept, "mounter::record-lost::block::immediate", only(DeviceRuleLeft)),
        reference(OfReference::MissingClaimBlocksAll, "claims::missing-claim::block", only(DiskNotReady)),
        reference(OfReference::GoneVmKeepsMounts, "crashes::stop-while-mounter-down::filesystem::immediate", only(NotRemoved)),
        reference(OfReference::LostRuleNotRestored, "mounter::device-rule-lost::block::immediate", only(DiskNotWorking)),
        reference(OfReference::PendingPodAwaited, "gates::unplug-before-attach-answers::block", only(NotRemoved)),
        reference(OfReference::FailedVmKeepsPods, "lifecycle::launcher-fails::block::immediate", only(NotRemoved)),
        reference(OfReference::MountsByVmName, "lifecycle::stop-with-disks::block", only(DiskNotReady)),
        reference(OfReference::RemovalAwaitsArrival, "independence::trade::block::immediate", only(DiskNotReady)),
        reference(OfReference::RemovalAwaitsArrival, "independence::unplug-beside-a-stuck-plug::block::immediate", only(NotRemoved)),
        reference(OfReference::OnlyNewestPodServes, "independence::before-a-stuck-plug::filesystem::immediate", only(DiskNotReady)),
        reference(OfReference::ArrivalAwaitsArrival, "independence::beside-a-stuck-plug::block::immediate", only(DiskNotReady)),
        reference(OfReference::TemplateNotChanged, "virtual-machine::by-request::block::immediate", any(Converges)),
        reference(OfReference::DisksNotRestored, "virtual-machine::restart::block::immediate", only(NoStatus)),
        reference(OfReference::DeclaredRemovalIgnored, "virtual-machine::declarative::block::immediate", only(NotRemoved)),
        reference(OfReference::PlugNeedsRestart, "virtual-machine::restart::filesystem::immediate", only(RestartRequired)),
        reference(OfReference::FailedNotRerun, "virtual-machine::rerun-on-failure::block::immediate", only(NotRunning)),
        reference(OfReference::AlwaysRerun, "virtual-machine::manual::block::immediate", any(Converges)),
        reference(OfReference::ImportNotAwaited, "data-volume::beside-an-import::block::immediate", only(NotImported)),
        reference(OfReference::ImportNotTriggered, "data-volume::first-consumer::block", only(DiskNotReady)),
        reference(OfReference::TargetPodOnlyWhilePending, "migration::first-disk-in-scheduling::block::immediate", any(Converges)),
        reference(OfReference::FailedTargetKept, "migration::abort-while-attaching::block::immediate", only(PodLeft)),
        reference(OfReference::DeadTargetAwaited, "migration::target-dies-late::block::immediate", any(Converges)),
        reference(OfReference::SourcePodDeletedEarly, "migration::abort-in-running::block::immediate", any(StaysAttached)),
        reference(OfReference::EvacuationIgnored, "drain::live-migrate::block::immediate", any(Converges)),
        reference(OfReference::UnsharedDiskMigrates, "migration::unshared-disk::block::immediate", any(Converges)),
        reference(OfReference::SourceKeepsWriting, "migration::slow-takeover::block::immediate", only(SecondWriter)),
        reference(OfReference::PausedAfterFailure, "migration::target-dies-late::block::immediate", only(NoRest)),
        reference(OfReference::LeftLauncherKeepsMounts, "migration::with-disks::filesystem", any(Invariant::NoOrphans)),
        driver(OfDriver::StageNotIdempotent, "crashes::lost-stage-answer::block::immediate", only(NotIdempotent)),
        driver(OfDriver::UnstageDoesNothing, "basics::one-disk::filesystem", only(WrongAtPath)),
        driver(OfDriver::DetachLeaks, "sharing::move-to-another-node::block", only(DiskNotReady)),
        driver(OfDriver::DuplicateVolume, "driver::lost-create-and-delete::filesystem", only(DuplicateVolume)),
        driver(OfDriver::WrongDevice, "driver::devices-change-hands::block", only(WrongDisk)),
        driver(OfDriver::LostWrites, "driver::devices-change-hands::filesystem", only(LostWrite)),
        driver(OfDriver::SecondPodRefused, "driver::two-pods-one-volume::block", only(NotRunning)),
        driver(OfDriver::SplitBrain, "sharing::two-nodes-at-once::block", any(DataIntact)),
        driver(OfDriver::SplitBrain, "sharing::two-nodes-at-once::filesystem", any(DataIntact)),
        driver(OfDriver::RestartKillsMounts, "driver::restart-under-a-writer::filesystem", only(IoError)),
        driver(OfDriver::RestartKillsMounts, "driver::restart-under-a-writer::block", only(IoError)),
        driver(OfDriver::LosesTail, "driver::whole-disk::block", only(DamagedBlock)),
        driver(OfDriver::LosesTail, "driver::whole-disk::filesystem", only(NotRunning)),
        driver(OfDriver::Tiny, "driver::whole-disk::block", only(TooSmall)),
        driver(OfDriver::Tiny, "driver::read-only::filesystem", only(TooSmall)),
        driver(OfDriver::Dirty, "driver::whole-disk::block", only(NotBlank)),
        driver(OfDriver::Dirty, "driver::whole-disk::filesystem", only(NotBlank)),
        driver(OfDriver::DeleteKeeps, "driver::read-only::filesystem", only(VolumeKept)),
        driver(OfDriver::DeleteKeeps, "driver::two-pods-one-volume::block", only(VolumeKept)),
        driver(OfDriver::HiddenTwin, "driver::lost-create-and-delete::filesystem", only(VolumeKept)),
        driver(OfDriver::HiddenTwin, "driver::lost-create-and-delete::block", only(VolumeKept)),
        driver(OfDriver::IgnoresOptions, "driver::read-only::filesystem", only(Writable)),
        driver(OfDriver::IgnoresOptions, "contract::options::filesystem", only(WrongFilesystem)),
        driver(OfDriver::IgnoresOptions, "contract::options::block", rule(Rule::PublishBlockReadOnly)),
        driver(OfDriver::NoFencing, "contract::second-node::block", rule(Rule::AttachSecondNode)),
        driver(OfDriver::NoFencing, "contract::second-node::filesystem", rule(Rule::AttachSecondNode)),
        driver(OfDriver::StaleLock, "driver::killed-during-stage-and-unstage::block", any(Converges)),
        driver(OfDriver::StaleLock, "driver::killed-during-stage-and-unstage::filesystem", any(Converges)),
        driver(OfDriver::WrongCodes, "contract::lifecycle::block", rule(Rule::CreateLarger)),
        driver(OfDriver::WrongCodes, "contract::lifecycle::filesystem", rule(Rule::CreateLarger)),
        driver(OfDriver::Volatile, "driver::forced-detach::block", only(LostWrite)),
        driver(OfDriver::Volatile, "driver::forced-detach::filesystem", only(LostWrite)),
        driver(OfDriver::BusyUnpublishWipes, "contract::in-use::filesystem", rule(Rule::Publish)),
        driver(OfDriver::LazyUnmount, "contract::in-use::filesystem", rule(Rule::UnstageBusy)),
        driver(OfDriver::UnpublishUnstages, "contract::in-use::block", only(BrokenRule)),
        driver(OfDriver::UnpublishNeedsDevice, "driver::forced-detach::filesystem", only(PublishLeft)),
        driver(OfDriver::DetachIgnoresNode, "contract::second-node::block", rule(Rule::DetachOnlyOne)),
        driver(OfDriver::LateDetach, "contract::second-node::block", rule(Rule::Attach)),
        driver(OfDriver::AttachRace, "contract::second-node::block", rule(Rule::AttachAtOnce)),
        driver(OfDriver::FailedStageLooksDone, "contract::in-use::filesystem", rule(Rule::StageAfterFailure)),
        driver(OfDriver::RollbackPullsDevice, "contract::in-use::filesystem", rule(Rule::StageOtherwise)),
        driver(OfDriver::RefusedDeleteUnregisters, "contract::in-use::block", rule(Rule::Detach)),
        driver(OfDriver::PartitionsRefused, "contract::in-use::block", rule(Rule::StageAgain)),
        driver(OfDriver::FullVolumeRefused, "contract::in-use::filesystem", rule(Rule::Stage)),
        driver(OfDriver::StackedMounts, "contract::lifecycle::filesystem", rule(Rule::Unpublish)),
        driver(OfDriver::DetachNotIdempotent, "contract::second-node::block", rule(Rule::DetachAgain)),
        driver(OfDriver::RestartForgetsStage, "driver::restart-under-a-writer::filesystem", only(WrongAtPath)),
        driver(OfDriver::HalfCreated, "driver::killed-during-create-and-delete::block", only(IoError)),
        driver(OfDriver::ReadOnlySpreads, "contract::in-use::filesystem", rule(Rule::PublishBeside)),
        driver(OfDriver::LongNamesCollide, "contract::lifecycle::block", rule(Rule::CreateSimilarName)),
        driver(OfDriver::RepeatedAttachLosesContext, "contract::lifecycle::block", rule(Rule::Stage)),
        driver(OfDriver::AttachedElsewhereIsOk, "contract::second-node::block", rule(Rule::AttachSecondNode)),
        driver(OfDriver::DetachAllDoesNothing, "contract::second-node::block", rule(Rule::DetachEverywhere)),
        driver(OfDriver::FailedCreateDeletes, "contract::lifecycle::block", only(BrokenRule)),
        driver(OfDriver::FailedUnmountSticks, "contract::in-use::filesystem", rule(Rule::Unpublish)),
        driver(OfDriver::RestartForgetsVolumes, "driver::killed-during-create-and-delete::block", only(VolumeKept)),
        driver(OfDriver::UnstageDropsNeighbours, "contract::in-use::block", only(IoError)),
        driver(OfDriver::StatsKeepMountBusy, "contract::lifecycle::filesystem", rule(Rule::Unpublish)),
        driver(OfDriver::StageOutlivesUnstage, "contract::in-use::block", rule(Rule::UnstageOvertakes)),
        driver(OfDriver::StageOpensFiles, "contract::in-use::filesystem", rule(Rule::StageLostMount)),
        driver(OfDriver::PublishesUnstaged, "contract::lifecycle::filesystem", Note(Rule::PublishBare)),
        driver(OfDriver::AnyMountWillDo, "contract::lifecycle::filesystem", rule(Rule::PublishReadOnly)),
        driver(OfDriver::LinkedPathStaysMounted, "contract::in-use::filesystem", rule(Rule::Unpublish)),
        driver(OfDriver::DeletesAttached, "contract::in-use::block", Note(Rule::DeleteAttached)),
        driver(OfDriver::KilledDeleteLeaks, "driver::killed-during-create-and-delete::block", only(VolumeKept)),
        driver(OfDriver::RepeatedCreateWipes, "contract::in-use::block", rule(Rule::Publish)),
        driver(OfDriver::RepeatedUnpublishMiscounts, "contract::in-use::block", rule(Rule::UnpublishAgain)),
        driver(OfDriver::CreateRace, "driver::duplicated-create-and-publish::block", only(DuplicateVolume)),
        driver(OfDriver::SlotRace, "basics::several-at-once::block", only(DiskNotReady)),
        driver(OfDriver::AttachSteals, "contract::second-node::block", rule(Rule::AttachSecondNode)),
        driver(OfDriver::DirtyJournalRefused, "driver::forced-detach::filesystem", only(NotRunning)),
        driver(OfDriver::FailedMountFormats, "contract::in-use::filesystem", rule(Rule::Publish)),
        driver(OfDriver::BusyUnpublishLooksDone, "contract::in-use::filesystem", rule(Rule::UnpublishBusy)),
        driver(OfDriver::KilledPublishStaysWritable, "driver::killed-during-read-only-publish::filesystem", only(Writable)),
        driver(OfDriver::RoundsDown, "driver::whole-disk::block", only(TooSmall)),
        driver(OfDriver::UnpublishKeepsTarget, "contract::lifecycle::block", rule(Rule::Unpublish)),
        driver(OfDriver::StaleNodeCache, "driver::there-and-back::block", only(LostWrite)),
        driver(OfDriver::BusyUnstageDisconnects, "contract::in-use::filesystem", rule(Rule::UnstageBusy)),
        driver(OfDriver::DeletedNameRefused, "contract::in-use::block", rule(Rule::CreateAnew)),
        driver(OfDriver::RefusedCreateLeaks, "contract::lifecycle::block", rule(Rule::DeleteFrees)),
        driver(OfDriver::SpacedPathStaysMounted, "contract::in-use::filesystem", Note(Rule::SpaceInPath)),
        driver(OfDriver::ReadOnlyDeviceWritable, "contract::options::block", rule(Rule::PublishBlockReadOnly)),
        driver(OfDriver::UnstageNeedsMount, "contract::lifecycle::block", rule(Rule::UnstageAgain)),
        driver(OfDriver::RepeatedAttachReconnects, "contract::in-use::block", rule(Rule::AttachAgain)),
        driver(OfDriver::KilledAttachLooksDone, "driver::killed-during-attach-and-detach::block", only(NotRunning)),
        driver(OfDriver::RestartReapsDetached, "driver::killed-during-attach-and-detach::block", any(Converges)),
        driver(OfDriver::DetachAwaitsAllNodes, "contract::second-node::block", rule(Rule::DetachAgain)),
        driver(OfDriver::HostListRace, "driver::shared-while-one-leaves::block::immediate", only(NotRunning)),
        driver(OfDriver::RefusedDeleteErases, "contract::in-use::block", rule(Rule::DeleteRefused)),
        driver(OfDriver::ReadOnlySticks, "contract::in-use::filesystem", rule(Rule::Publish)),
        driver(OfDriver::WipesSignatures, "driver::whole-disk::block", only(DamagedBlock)),
        driver(OfDriver::RefusedDeleteDisconnects, "contract::in-use::block", rule(Rule::Stage)),
        driver(OfDriver::ForgetsTargets, "driver::restart-under-a-writer::filesystem", only(NotRemoved)),
        driver(OfDriver::RefusedAttachLingers, "contract::second-node::block", only(BrokenRule)),
        driver(OfDriver::SameLun, "basics::several-at-once::block", any(DataIntact)),
        driver(OfDriver::RacingPublishes, "driver::duplicated-create-and-publish::block", only(WrongAtPath)),
        driver(OfDriver::FailedStageLeaks, "contract::in-use::filesystem", rule(Rule::DeleteLeavesNode)),
        driver(OfDriver::StatsPinsDevice, "contract::lifecycle::block", rule(Rule::DeleteLeavesNode)),
        driver(OfDriver::MountsRawDisk, "contract::in-use::block", rule(Rule::StageRawDisk)),
        driver(OfDriver::NeedsFreeSpace, "contract::in-use::filesystem", rule(Rule::Publish)),
        driver(OfDriver::HidesMountFailure, "contract::in-use::filesystem", rule(Rule::StageAfterFailure)),
        driver(OfDriver::ForgetsStages, "gates::node-plugin-dies-before-publish::block", only(DiskNotReady)),
        driver(OfDriver::AttachOutlivesDetach, "contract::second-node::block", rule(Rule::DetachOvertakes)),
        driver(OfDriver::CountsPublishTwice, "contract::in-use::block", rule(Rule::Unstage)),
        driver(OfDriver::TrustsBareTarget, "contract::in-use::block", rule(Rule::PublishLostMount)),
        driver(OfDriver::IgnoresSync, "node-loss::reboot::filesystem", any(DataIntact)),
        driver(OfDriver::TrustsOldStage, "node-loss::reboot::filesystem", only(LostWrite)),
        driver(OfDriver::DetachNeedsNode, "node-loss::failover::block", only(NotRemoved)),
        driver(OfDriver::UnpublishNeedsMount, "node-loss::reboot-and-leave::block", any(Converges)),
        driver(OfDriver::DeviceStaysSmall, "expansion::lost-answers::block", only(TooSmall)),
        driver(OfDriver::ExpandNotIdempotent, "expansion::lost-answers::block", only(NotIdempotent)),
        driver(OfDriver::ExpandErasesTail, "expansion::between-uses::block", any(DataIntact)),
        driver(OfDriver::DetachLosesGrowth, "expansion::lost-answers::block", only(LostEnd)),
    ]
}
