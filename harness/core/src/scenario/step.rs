//! A step as a typed value. Files are read into it and written from it, and all else uses only this.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::words::*;

/// A node's number, from 1.
pub type NodeNumber = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub line: usize,
    pub text: String,
    pub action: Action,
    pub wait: bool,
    pub within: Option<Duration>,
}

impl Step {
    /// Itself, and every step inside it.
    pub fn all(&self) -> Vec<&Self> {
        let inside = match &self.action {
            Action::Parallel(branches) => &branches[..],
            _ => &[],
        };
        let inside = inside.iter().flatten().flat_map(Self::all);
        [self].into_iter().chain(inside).collect()
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self {
            line: 0,
            text: String::new(),
            action,
            wait: true,
            within: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Disk {
    /// Its name in the VM or pod.
    pub name: String,
    pub volume: String,
}

impl Disk {
    /// Under the volume's own name.
    pub fn of(volume: &str) -> Self {
        Self::named(volume, volume)
    }

    pub fn named(name: &str, volume: &str) -> Self {
        let (name, volume) = (name.to_owned(), volume.to_owned());
        Self { name, volume }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Plug {
        vm: String,
        disks: Vec<Disk>,
        refused: bool,
        /// It changes a VirtualMachine's template too.
        persist: bool,
    },
    Unplug {
        vm: String,
        disks: Vec<Disk>,
        refused: bool,
        /// It changes a VirtualMachine's template too.
        persist: bool,
    },
    Start(String),
    Stop(String),
    RestartVm(String),
    Migrate {
        vm: String,
        /// Any other, if there is none.
        node: Option<NodeNumber>,
        name: Option<String>,
        refused: bool,
    },
    /// It is released by its name, as a gate is.
    Drain {
        gate: String,
        node: NodeNumber,
    },
    /// Likewise.
    Partition {
        gate: String,
        node: NodeNumber,
    },
    /// Likewise.
    OutOfService {
        gate: String,
        node: NodeNumber,
    },
    Resize {
        volume: String,
        size: String,
    },
    Pod {
        name: String,
        volumes: Vec<String>,
        /// Those of `volumes` that it mounts under a second name as well.
        twice: Vec<String>,
        node: NodeNumber,
        /// Its guest writes all over each disk.
        fill: bool,
    },
    Delete {
        what: DeleteTarget,
        force: bool,
    },
    CreateClaim(String),
    Patch {
        object: Object,
        merge: Arc<Json>,
    },
    Crash(Process),
    Restart(Process),
    Arm(Gate),
    Damage {
        gate: String,
        vm: String,
        disk: Disk,
        harm: DamageKind,
    },
    Release {
        gate: String,
        answer: Option<Code>,
    },
    /// Calls the driver directly. It makes `volume` itself, and publishes it in the folder of `pod`.
    Contract {
        rules: RuleGroup,
        volume: String,
        pod: Option<String>,
        /// It restarts the driver once the volume is in use.
        restart: bool,
    },
    Await(Condition),
    Expect(Condition),
    Observe(Duration),
    /// Each branch runs in order, and all branches at once.
    Parallel(Vec<Vec<Step>>),
}

impl Action {
    pub fn await_gate(name: &str) -> Self {
        let name = name.to_owned();
        Self::Await(Condition::Gate { name, hits: 1 })
    }

    pub fn release(gate: &str) -> Self {
        let gate = gate.to_owned();
        Self::Release { gate, answer: None }
    }

    pub fn needs_the_api(&self) -> bool {
        use Action::*;
        matches!(self, Plug { .. } | Unplug { .. } | Start(_) | Stop(_))
            || matches!(self, RestartVm(_) | Migrate { .. } | Drain { .. })
            || matches!(
                self,
                Pod { .. } | Delete { .. } | OutOfService { .. } | Resize { .. }
            )
            || matches!(self, CreateClaim(_) | Patch { .. } | Contract { .. })
    }

    /// The volumes that it names.
    pub fn volumes(&self) -> Vec<&String> {
        use Condition::{Call, Deleted, Detached, Volume};
        match self {
            Self::Plug { disks, .. } | Self::Unplug { disks, .. } => {
                disks.iter().map(|it| &it.volume).collect()
            }
            Self::Pod { volumes, .. } => volumes.iter().collect(),
            Self::Delete {
                what: DeleteTarget::Claim(it) | DeleteTarget::Pv(it),
                ..
            }
            | Self::Contract { volume: it, .. }
            | Self::Resize { volume: it, .. }
            | Self::CreateClaim(it) => vec![it],
            Self::Damage { disk, .. } => vec![&disk.volume],
            Self::Patch { object, .. } => Vec::from_iter(object.volume()),
            Self::Arm(gate) => Vec::from_iter(gate.point.volume()),
            Self::Await(condition) | Self::Expect(condition) => Vec::from_iter(match condition {
                Call { point, .. } => point.volume(),
                Volume { disk, .. } => Some(&disk.volume),
                Detached(volume) | Deleted(volume) => Some(volume),
                Condition::Object { object, .. } => object.volume(),
                _ => None,
            }),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeleteTarget {
    Pod(String),
    Claim(String),
    Pv(String),
    /// A VM's, and with a node only those on that one.
    AttachmentPodOf(String, Option<NodeNumber>),
    LauncherPodOf(String, Option<NodeNumber>),
    Migration(String),
    /// Its API object.
    Node(NodeNumber),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    pub component: Component,
    pub node: NodeNumber,
}

impl Process {
    pub const API_SERVER: Self = Self::only(Component::ApiServer);
    pub const CSI_CONTROLLER: Self = Self::only(Component::CsiController);

    /// Of a component that is not on every node.
    pub const fn only(component: Component) -> Self {
        Self { component, node: 1 }
    }

    /// The whole node, whose crash is a power loss.
    pub const fn node(node: NodeNumber) -> Self {
        let component = Component::Node;
        Self { component, node }
    }

    /// It goes down with `other`.
    pub fn is_part_of(self, other: Self) -> bool {
        self == other || other == Self::node(self.node)
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.component.is_on_every_node() {
            true => write!(f, "{}-{}", self.component, self.node),
            false => write!(f, "{}", self.component),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(NodeNumber),
    Vm(String),
    Pod(String),
    Claim(String),
    Pv(String),
    Attachment(String),
    AttachmentPodOf(String),
    LauncherPodOf(String),
    DefaultServiceAccount,
    VirtualMachine(String),
    Migration(String),
    DataVolume(String),
}

impl Object {
    fn volume(&self) -> Option<&String> {
        match self {
            Self::Claim(it) | Self::Pv(it) | Self::Attachment(it) | Self::DataVolume(it) => {
                Some(it)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    pub point: Point,
    pub effect: Effect,
    /// The first match that it acts on, from 1.
    pub first: usize,
    /// How many matches it acts on.
    pub times: Option<usize>,
}

impl Gate {
    /// It acts on every match, but a crash happens once.
    pub fn new(name: &str, point: Point, effect: Effect) -> Self {
        Self {
            name: name.to_owned(),
            point,
            effect,
            first: 1,
            times: effect.victim().map(|_| 1),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Point {
    Csi {
        method: CsiMethod,
        volume: Option<String>,
        node: Option<NodeNumber>,
    },
    Api {
        verb: Verb,
        resource: String,
        from: Process,
    },
    /// Of an attachment pod.
    Scheduling,
    SchedulingLauncher,
    Terminating,
    /// A migration's copy of this VM's memory.
    Transfer(String),
    Importing(String),
}

impl Point {
    pub fn api(verb: Verb, resource: &str, from: Process) -> Self {
        let resource = resource.to_owned();
        Self::Api {
            verb,
            resource,
            from,
        }
    }

    /// By the subject's controller.
    pub fn is_the_deletion_of_pods(&self) -> bool {
        *self == Self::api(Verb::Delete, "pods", Process::only(Component::Controller))
    }

    pub fn volume(&self) -> Option<&String> {
        match self {
            Self::Csi { volume, .. } => volume.as_ref(),
            Self::Importing(volume) => Some(volume),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Hold,
    HoldReply,
    Fail(Code),
    Lose,
    LoseEarly,
    LoseAndCancel,
    Duplicate,
    CrashBefore(Process),
    CrashDuring(Process),
    CrashAfter(Process),
}

impl Effect {
    /// The call stays at the gate until that is released.
    pub fn parks(self) -> bool {
        matches!(self, Self::Hold | Self::HoldReply)
    }

    /// It acts while the driver works, and so misses a call that is answered first.
    pub fn interrupts(self) -> bool {
        matches!(self, Self::LoseAndCancel | Self::CrashDuring(_))
    }

    pub fn victim(self) -> Option<Process> {
        match self {
            Self::CrashBefore(it) | Self::CrashDuring(it) | Self::CrashAfter(it) => Some(it),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    #[strum(to_string = "{0}")]
    Grpc(GrpcCode),
    #[strum(to_string = "{0}")]
    Http(u16),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Gate {
        name: String,
        hits: usize,
    },
    Call {
        point: Point,
        hits: usize,
    },
    Volume {
        vm: String,
        disk: Disk,
        phase: VolumePhase,
    },
    Detached(String),
    /// Its claim, its PV and its disk.
    Deleted(String),
    Vm(String, VmPhase),
    VmOn(String, NodeNumber),
    Migration(String, MigrationPhase),
    Pod(String, PodPhase),
    Event(String),
    Object {
        object: Object,
        path: String,
        test: Arc<Test>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Equals(Json),
    Exists(bool),
}
