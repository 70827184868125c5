//! One trial, complete and checked: running it involves no further choices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::step::*;
use super::words::*;
use crate::kind::{Invariant, Kind};
use crate::rule::Rule;

#[derive(Debug)]
pub struct Source {
    /// The file's name, as errors and reports show it.
    pub label: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub source: Arc<Source>,
    pub description: String,
    /// The bug that it comes from.
    pub link: Option<String>,
    pub tags: Vec<String>,
    pub nodes: usize,
    pub timeout: Duration,
    pub hotplug: Hotplug,
    pub vms: BTreeMap<String, Vm>,
    pub volumes: BTreeMap<String, Volume>,
    /// The volumes that each name with a `count` stands for.
    pub groups: BTreeMap<String, Vec<String>>,
    /// Every VM and pod that runs a guest. Its place here picks its regions on a disk.
    pub consumers: Vec<Consumer>,
    /// The trials of one file share them.
    pub steps: Arc<Vec<Step>>,
    /// The index of the step, not in the file, that starts the VMs which start by themselves.
    pub autostart: Option<usize>,
    pub allow: Vec<Waiver>,
    pub known_failures: Vec<KnownFailure>,
    pub needs: Needs,
}

impl Plan {
    /// Every step, those inside `parallel` too.
    pub fn all_steps(&self) -> Vec<&Step> {
        self.steps.iter().flat_map(Step::all).collect()
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.all_steps().into_iter().map(|it| &it.action)
    }

    /// What its `observe` steps add up to.
    pub fn time_observing(&self) -> Duration {
        let times = self.actions().map(|action| match *action {
            Action::Observe(time) => time,
            _ => Duration::ZERO,
        });
        times.fold(Duration::ZERO, Duration::saturating_add)
    }

    /// The points of its gates and its conditions.
    fn points(&self) -> impl Iterator<Item = &Point> {
        self.actions().filter_map(|action| match action {
            Action::Arm(Gate { point, .. })
            | Action::Await(Condition::Call { point, .. })
            | Action::Expect(Condition::Call { point, .. }) => Some(point),
            _ => None,
        })
    }

    /// The components that need an API gate.
    pub fn gated(&self) -> BTreeSet<Process> {
        let component = Component::Mounter;
        let gated = self.points().flat_map(|point| match point {
            Point::Api { from, .. } => vec![*from],
            Point::Scheduling | Point::SchedulingLauncher => {
                vec![Process::only(Component::Scheduler)]
            }
            Point::Transfer(_) => {
                Vec::from_iter((1..=self.nodes).map(|node| Process { component, node }))
            }
            Point::Csi { .. } | Point::Terminating | Point::Importing(_) => Vec::new(),
        });
        gated.collect()
    }

    /// Its VMs may leave the node that they start on.
    pub fn moves_vms(&self) -> bool {
        use Action::{Drain, Migrate, OutOfService};
        (self.actions()).any(|it| matches!(it, Migrate { .. } | Drain { .. } | OutOfService { .. }))
    }

    /// The nodes that lose their power, their network or their pods.
    pub fn lost_nodes(&self) -> BTreeSet<NodeNumber> {
        let others = self.actions().filter_map(|it| match it {
            Action::Partition { node, .. } | Action::OutOfService { node, .. } => Some(*node),
            _ => None,
        });
        let nodes = self
            .victims()
            .filter(|it| it.0.component == Component::Node);
        nodes.map(|it| it.0.node).chain(others).collect()
    }

    pub fn has_a_partition(&self) -> bool {
        self.actions()
            .any(|it| matches!(it, Action::Partition { .. }))
    }

    pub fn names_the_call(&self, method: CsiMethod) -> bool {
        self.points()
            .any(|it| matches!(it, Point::Csi { method: its, .. } if *its == method))
    }

    pub fn has_virtual_machines(&self) -> bool {
        self.vms.values().any(|it| it.run_strategy.is_some())
    }

    pub fn has_data_volumes(&self) -> bool {
        self.volumes.values().any(|it| it.import.is_some())
    }

    pub fn uses_subject(&self) -> bool {
        let gated = self.gated().into_iter().map(|it| it.component);
        let mut named = gated.chain(self.needs.crashes.iter().copied());
        !self.vms.is_empty()
            || self.has_data_volumes()
            || named.any(|component| !component.is_shared())
    }

    /// The VMs that are ever given this volume's disk.
    pub fn vms_of(&self, volume: &str) -> BTreeSet<&str> {
        let own = self.volumes[volume].same_disk_as.as_deref();
        let same: BTreeSet<_> = (self.volumes.iter())
            .filter(|(name, it)| it.same_disk_as.as_ref().unwrap_or(name) == own.unwrap_or(volume))
            .map(|(name, _)| name)
            .collect();
        let is_it = |other: &String| same.contains(other);
        let booting = self.vms.iter().filter(|(_, vm)| vm.disks.iter().any(is_it));
        let plugging = self.actions().filter_map(|action| match action {
            Action::Plug { vm, disks, .. } if disks.iter().any(|it| is_it(&it.volume)) => Some(vm),
            _ => None,
        });
        let vms = booting.map(|(name, _)| name).chain(plugging);
        vms.map(String::as_str).collect()
    }

    pub fn needs_the_drivers_sockets(&self) -> bool {
        self.points().any(|it| matches!(it, Point::Csi { .. }))
            || (self.actions()).any(|it| matches!(it, Action::Contract { .. }))
    }

    /// The volumes whose PV it may take away without their disk being deleted.
    pub fn tampers_with(&self) -> impl Iterator<Item = &String> {
        self.actions().filter_map(|action| match action {
            Action::Delete {
                what: DeleteTarget::Pv(volume),
                ..
            }
            | Action::Patch {
                object: Object::Pv(volume),
                ..
            } => Some(volume),
            _ => None,
        })
    }

    /// Each process that a step kills, and whether that step leaves it down.
    pub fn victims(&self) -> impl Iterator<Item = (Process, bool)> {
        self.actions().filter_map(|action| match *action {
            Action::Restart(process) => Some((process, false)),
            Action::Crash(process) => Some((process, true)),
            Action::Arm(Gate { effect, .. }) => Some((effect.victim()?, true)),
            _ => None,
        })
    }

    /// It would disturb other trials on its cluster.
    pub fn is_disruptive(&self) -> bool {
        let is_shared =
            |point: &Point| matches!(point, Point::Api { from, .. } if from.component.is_shared());
        self.needs.edits_node
            || self.needs.crashes.iter().any(|it| it.is_shared())
            || self.points().any(is_shared)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub features: BTreeSet<Feature>,
    pub crashes: BTreeSet<Component>,
    pub edits_node: bool,
    /// The volumes that are resized while a consumer has them.
    pub grows_in_use: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Consumer {
    #[strum(to_string = "VM {0}")]
    Vm(String),
    #[strum(to_string = "pod {0}")]
    Pod(String),
}

#[derive(Clone, Debug)]
pub struct Vm {
    pub node: NodeNumber,
    pub disks: Vec<String>,
    /// The name of its state volume.
    pub state: Option<String>,
    /// Only a VirtualMachine has one. It is the one that the VM runs under once it is started.
    pub run_strategy: Option<RunStrategy>,
    pub eviction_strategy: EvictionStrategy,
}

impl Default for Vm {
    fn default() -> Self {
        Self {
            node: 1,
            disks: Vec::new(),
            state: None,
            run_strategy: None,
            eviction_strategy: EvictionStrategy::None,
        }
    }
}

/// How a DataVolume gets its data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Import {
    IntoItsClaim,
    /// Into a second claim, whose PV then goes to the first.
    ByAPopulator,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub claim: String,
    pub size: String,
    pub mode: Mode,
    pub binding: Binding,
    pub access_mode: AccessMode,
    /// The volumes of a `count` share them.
    pub parameters: Arc<BTreeMap<String, String>>,
    pub same_disk_as: Option<String>,
    /// The VM whose persistent state it holds.
    pub state_of: Option<String>,
    pub create: bool,
    pub is_read_only: bool,
    /// Only a DataVolume has one.
    pub import: Option<Import>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiver {
    pub invariant: Invariant,
    pub volume: Option<String>,
    /// None means any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<Kind>,
    /// Only for this plain pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// Nothing means the trial's end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
    /// A known failure that need not show in every run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sometimes: bool,
    /// The reason for an allowance, or the address of a known failure.
    pub why: String,
}

#[derive(Clone, Debug)]
pub struct KnownFailure {
    pub waiver: Waiver,
    pub kubernetes: Option<semver::VersionReq>,
    pub subject: Option<Subject>,
}
