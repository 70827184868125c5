//! What a history can show to be wrong: the facts of each kind of violation, and its sentence.
//!
//! Only people read the sentences. Code matches on the kind and the facts.

use std::fmt;

use plugfest_contract::{Device, Found, Ring};

use super::calls::AtPath;
use super::objects::Role;
use crate::kind::Kind;
use crate::rule::Rule;
use crate::scenario::{Consumer, CsiMethod, GrpcCode, VolumePhase};

macro_rules! details {
    ($($kind:ident { $($field:ident: $type:ty),* } $sentence:literal)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Detail { $($kind { $($field: $type),* }),* }

        impl fmt::Display for Detail {
            #[expect(unused_variables, reason = "a sentence need not name every fact")]
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self { $(Self::$kind { $($field),* } => write!(f, $sentence)),* }
            }
        }

        impl Detail {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind { .. } => Kind::$kind),* }
            }
        }
    };
}

details! {
    FailureEvent { vm: Consumer, report: SyncReport } "{vm} {report}"
    OutOfSync { vm: Consumer, report: SyncReport } "{vm} {report}"
    MountOfRemovedDisk { vm: Consumer, report: SyncReport }
        "{vm} tried to mount a disk that was removed, and {report}"
    MountFromGonePod { vm: Consumer, report: SyncReport }
        "{vm} tried to mount from a pod that had gone, and {report}"
    RestartRequired { vm: Consumer, message: String }
        "{vm} asks for a restart, though only its hotplugged disks have changed: {message}"

    VolumeAttachmentLeft { volume: String, node: String, error: Aside }
        "volume {volume} is still in a VolumeAttachment{error} on {node}"
    NodeStatusLeft { volume: String, node: String, list: &'static str }
        "volume {volume} is still in `{list}` on {node}"
    AttachLeft { volume: String, node: String } "volume {volume} is still attached on {node}"
    StageLeft { volume: String, node: String, path: String }
        "volume {volume} is still staged at {path} on {node}"
    PublishLeft { volume: String, node: String, path: String }
        "volume {volume} is still published at {path} on {node}"
    MountLeft { node: String, path: String } "{path} is still mounted on {node}"
    LoopDeviceLeft { node: String, name: String, backing: String } "{name} is still attached to {backing}"
    PodLeft { role: Role, pod: String } "{role} pod {pod} is still there"
    StatusEntryLeft { vm: String, disk: String, phase: VolumePhase }
        "VM {vm} still has a status entry for {disk}, in {phase}"
    DiskLeftInLauncher { launcher: String, disk: String, form: &'static str }
        "launcher {launcher} still has {form} for disk {disk}"
    DeviceRuleLeft { launcher: String, device: Device }
        "launcher {launcher} may still open block device {device}"
    VolumeLeft { volume: String, handle: String } "volume {volume} was made as {handle}, and never deleted"
    VolumeKept { volume: String, entry: String } "the storage still has {entry}, which was made for volume {volume}"
    OverAttachLimit { node: String, count: usize, limit: usize }
        "{node} has {count} VolumeAttachments, and the driver's limit is {limit}"

    NoHolder { volume: String, user: Consumer, pod: String }
        "volume {volume} was held by no running pod once {pod} went, while {user} was using it"
    VolumeAttachmentDeleted { volume: String, user: Consumer, node: String }
        "volume {volume} lost its VolumeAttachment on {node}, while {user} was using it"
    DetachedInUse { volume: String, user: Consumer, node: String }
        "volume {volume} was detached from {node}, while {user} was using it"
    UnstagedInUse { volume: String, user: Consumer, node: String }
        "volume {volume} was unstaged on {node}, while {user} was using it"
    UnpublishedInUse { volume: String, user: Consumer, node: String }
        "volume {volume} was unpublished on {node}, while {user} was using it"
    OnlyListed { volume: String, user: Consumer, node: String, undone: &'static str }
        "volume {volume} was {undone} on {node}, since its attachment pod only lists it, while {user} was using it"
    TakenOut { volume: String, user: Consumer }
        "volume {volume} was taken out of {user}, which still wanted it"
    TakenOutAfterFallback { volume: String, user: Consumer }
        "volume {volume} was taken out of {user}, which still wanted it, after its status fell back from MountedToPod"

    UnrequestedDisk { disk: DiskOf, identity: String }
        "{disk} was handed over as {identity}, which was not asked for"
    WrongDevice { disk: DiskOf, device: Device, volume: String, published: String }
        "{disk} is device {device}, but volume {volume} was published as {published}"
    WrongDisk { disk: DiskOf, expected: String, found: String } "{disk} should be {expected}, but is {found}"
    LostWrite { disk: DiskOf, region: u32, sequence: u64 }
        "{disk} has lost write {sequence} of region {region}, which was acknowledged"
    ChangedData { disk: DiskOf, expected: Ring, found: Ring }
        "{disk} should hold the writes {expected:?}, but holds {found:?}"
    DamagedBlock { disk: DiskOf, offset: u64, found: Found }
        "{disk} has {found} at byte {offset}, where a guest's block was written and read back"
    IoError { disk: DiskOf, error: String } "I/O on {disk} failed: {error}"
    LostEnd { disk: DiskOf, bytes: u64 }
        "{disk} has lost the write to its end at byte {bytes}, which was acknowledged"
    NotImported { disk: DiskOf } "{disk} lacks the data that is imported into its DataVolume"

    TooSmall { volume: String, bytes: u64, asked: u64 } "volume {volume} has {bytes} bytes, and {asked} were asked for"
    NoRoom { volume: String, bytes: u64, error: String }
        "volume {volume} was expanded, and has no room for an image of {bytes} bytes: {error}"
    NotBlank { volume: String, content: OldContent } "volume {volume} is new, and has {content}"
    WrongFilesystem { volume: String, found: String, asked: String }
        "volume {volume} is mounted as {found}, and {asked} was asked for"
    MissingMountOption { volume: String, option: String }
        "volume {volume} is mounted without {option}, which was asked for"
    Writable { volume: String } "volume {volume} can be written, and was asked for read-only"

    SecondLauncher { vm: Consumer, pod: String, other: String } "{vm} runs in launcher {pod} and in launcher {other}"
    SecondWriter { disk: DiskOf, pod: String, other: String, sequence: u64 }
        "launcher {other} made write {sequence} to {disk}, while launcher {pod} was the one to write"

    UidOfAnotherPod { volume: String, pod: String, other: String }
        "the status of volume {volume} named pod {pod} with the UID of pod {other}"
    UidBeforeReady { volume: String, pod: String }
        "the status of volume {volume} named pod {pod} with its UID, before that pod was ready"
    UnknownUid { volume: String, pod: String, uid: String }
        "the status of volume {volume} named pod {pod} with the UID {uid}, which no pod ever had"

    LeftReady { disk: DiskOf, to: VolumePhase } "{disk} went from Ready to {to} while it was wanted"
    TargetMoved { disk: DiskOf, from: String, to: String } "{disk} moved from {from} to {to} in the guest"
    IllegalPhase { disk: DiskOf, from: VolumePhase, to: VolumePhase } "{disk} went from {from} to {to}"
    StatusEntryLost { disk: DiskOf, phase: VolumePhase } "{disk} lost its status entry while it was {phase}"
    UnmountBeforeClose { disk: DiskOf } "{disk} was unmounted before the guest closed it"
    PodGoneBeforeUnmount { disk: DiskOf }
        "the attachment pod of {disk} was deleted before the disk was unmounted"
    MountedAgain { disk: DiskOf }
        "the attachment pod of {disk} was deleted before the disk was unmounted, though its status had said UnMountedFromPod"
    StatusGoneBeforePod { volume: String, pod: String }
        "the status entry of volume {volume} went before its attachment pod {pod}"

    ClaimMissing { volume: String } "the launcher pod was created while the claim of {volume} did not exist"
    ClaimPending { volume: String }
        "the launcher pod was created while the claim of {volume} was Pending on an Immediate class"
    ClaimLost { volume: String } "the launcher pod was created while the claim of {volume} was Lost"

    NotAttached { call: Called } "{call} before it was attached there"
    WrongPublishContext { call: Called } "{call} with a publish context that its attachment did not give"
    SecondStagingPath { call: Called, path: String, other: String }
        "{call} with a second staging path, {path}, beside {other}"
    NotStaged { call: Called, path: String } "{call} while it was not staged at {path}"
    StillPublished { call: Called, path: String } "{call} while it was still published at {path}"
    StillStaged { call: Called, path: String } "{call} while it was still staged at {path}"
    SecondNode { call: Called, other: String }
        "{call} while it was attached to {other}, with an access mode for one node"
    DetachedUnfenced { call: Called }
        "{call}, which had it in use when it stopped answering, and is not out of service"

    Unimplemented { call: Answered } "{call}, although the driver's capabilities promise that call"
    NotIdempotent { call: Answered, message: String }
        "{call} ({message}), although there was nothing left to do: the call must be idempotent"
    NoMessage { call: Answered } "{call}, with no message"
    WrongAtPath { call: Answered, found: AtPath, path: String } "{call}, but left {found} at {path}"
    NoVolumeId { call: Answered } "{call}, with no volume id"
    DuplicateVolume { call: Answered, handle: String, first: String }
        "{call} with a second volume, {handle}, beside {first}"
    SharedVolumeId { call: Answered, handle: String } "{call} with {handle}, which is the id of another volume"
    LongVolumeId { call: Answered, longest: usize } "{call} with an id of more than {longest} bytes"
    BrokenRule { breach: RuleBreach } "{breach}"

    PodAtRest { role: Role, pod: String } "{role} pod {pod} was created at rest"
    TooManyPods { created: usize, changes: usize, most: usize }
        "{created} pods were created for {changes} changes, which allow {most}"

    NotRunning { consumer: Consumer, missed: Missed } "{missed}"
    NoStatus { consumer: Consumer, missed: Missed } "{missed}"
    DiskNotReady { consumer: Consumer, phase: VolumePhase, missed: Missed } "{missed}"
    DiskNotWorking { consumer: Consumer, missed: Missed } "{missed}"
    NotRemoved { missed: Missed } "{missed}"
    UnmetCondition { missed: Missed } "{missed}"
    NotMigrated { consumer: Consumer, missed: Missed } "{missed}"
    TemplateDiffers { consumer: Consumer, missed: Missed } "{missed}"
    NotExpanded { consumer: Consumer, missed: Missed } "{missed}"
    NoRest { busy: String } "rest was not reached: {busy}"
    StateLost { seen: String } "the wanted state did not stay: {seen}"
}

/// Something that is not as it should be, and the volume that it is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub volume: Option<String>,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("disk {name} of {consumer}")]
pub struct DiskOf {
    pub name: String,
    pub consumer: Consumer,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{method} was called for volume {volume} on {node}")]
pub struct Called {
    pub method: CsiMethod,
    pub volume: String,
    pub node: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{method} for volume {volume} answered {code}")]
pub struct Answered {
    pub method: CsiMethod,
    pub volume: String,
    pub code: GrpcCode,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OldContent {
    #[error("data at byte {0}")]
    Bytes(u64),
    #[error("the file {0}")]
    File(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleBreach {
    pub rule: Rule,
    pub code: GrpcCode,
    pub message: String,
    pub flaw: Option<String>,
}

impl fmt::Display for RuleBreach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rule, code, it) = (self.rule, self.code, self.rule.demand());
        let (level, duty, section) = (it.level, it.duty, it.section);
        write!(
            f,
            "rule {rule}: the driver {level} {duty} (CSI, {section}), but "
        )?;
        let said = Aside(Some(self.message.clone()).filter(|it| !it.is_empty()));
        let codes = Vec::from_iter(it.codes.iter().map(GrpcCode::to_string)).join(" or ");
        match &self.flaw {
            Some(flaw) => f.write_str(flaw),
            None => write!(f, "it answered {code}{said}, not {codes}"),
        }
    }
}

/// How the subject said that a VM is out of sync.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SyncReport {
    #[error("got the event {reason}: {message}")]
    Event { reason: String, message: String },
    #[error("is Running with Synchronized=False: {message}")]
    Condition { message: String },
}

/// Where the wanted state was looked for, and what was seen instead.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Missed {
    #[error("expected {expected}, but {seen}")]
    ByAStep { expected: String, seen: String },
    #[error("the wanted state was not reached: {seen}")]
    AtRest { seen: String },
}

/// Shown in brackets, if there is any.
#[derive(Clone, Debug, PartialEq)]
pub struct Aside(pub Option<String>);

impl fmt::Display for Aside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|it| write!(f, " ({it})"))
    }
}

impl Detail {
    /// The VM or pod that it is about, where it names one.
    pub fn consumer(&self) -> Option<&Consumer> {
        use Detail::*;
        match self {
            NotRunning { consumer, .. }
            | NoStatus { consumer, .. }
            | DiskNotReady { consumer, .. }
            | DiskNotWorking { consumer, .. } => Some(consumer),
            NoHolder { user, .. }
            | VolumeAttachmentDeleted { user, .. }
            | DetachedInUse { user, .. }
            | UnstagedInUse { user, .. }
            | UnpublishedInUse { user, .. } => Some(user),
            WrongDisk { disk, .. }
            | LostWrite { disk, .. }
            | LostEnd { disk, .. }
            | ChangedData { disk, .. }
            | DamagedBlock { disk, .. }
            | IoError { disk, .. } => Some(&disk.consumer),
            _ => None,
        }
    }

    pub fn rule(&self) -> Option<Rule> {
        match self {
            Self::BrokenRule { breach } => Some(breach.rule),
            _ => None,
        }
    }
}

impl Finding {
    pub fn new(volume: Option<&str>, detail: Detail) -> Self {
        let volume = volume.map(str::to_owned);
        Self { volume, detail }
    }
}

impl DiskOf {
    pub fn new(name: &str, consumer: &Consumer) -> Self {
        let (name, consumer) = (name.to_owned(), consumer.clone());
        Self { name, consumer }
    }
}
