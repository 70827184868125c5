//! What is wanted after some steps. This is the one definition of what a step does to that: the
//! reader, the invariants, the generator and the model of waits each keep one of these.

use std::collections::{BTreeMap, BTreeSet};

use super::intent::Intent;
use super::past::Past;
use super::plan::{Consumer, Vm, Volume};
use super::step::{Disk, Gate, Process};
use super::words::DamageKind;

/// Volumes, by the names of their disks.
pub type Disks = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Desired {
    /// The VMs and pods that are to run.
    pub consumers: BTreeMap<Consumer, Wanted>,
    /// Those that have lost their launcher or their node. They are there until they are stopped, and are owed nothing.
    failed: BTreeMap<Consumer, Wanted>,
    /// By VM. These outlive its instances.
    records: BTreeMap<String, VmRecord>,
    /// The volumes whose claims exist.
    pub claims: BTreeSet<String>,
    /// Every gate so far, and its fault until it is released.
    pub gates: BTreeMap<String, Option<Fault>>,
    /// The names that steps have given to migrations.
    pub migrations: BTreeSet<String>,
    pub down: BTreeSet<Process>,
    pub dead_nodes: BTreeSet<String>,
    pub partitioned: BTreeSet<String>,
    pub out_of_service: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Wanted {
    pub placement: Placement,
    pub disks: Disks,
    /// The names of those that were not hotplugged.
    pub fixed: BTreeSet<String>,
    pub state: Option<String>,
    pub past: Past,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    On(String),
    /// With no `to`, any other node will do.
    Moving {
        from: String,
        to: Option<String>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct VmRecord {
    /// What each new instance has plugged.
    pub template: Disks,
    /// The volume that last had each name.
    pub names: Disks,
    /// The disk that was last plugged with each name, as its own or as its volume's.
    pub plugged: BTreeMap<String, Disk>,
}

#[derive(Clone, Debug)]
pub enum Fault {
    Gate(Gate),
    Damage(Disk, DamageKind),
    Drain,
    /// A partition or a taint, with the intent that ends it.
    OfANode(Intent),
}

/// Why a step cannot work where it stands.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0} is already there at this step")]
    IsThere(Consumer),
    #[error("{0} is not there at this step")]
    IsNotThere(Consumer),
    #[error("VM {vm} already has this volume, or one of this name")]
    HasDisk { vm: String, volume: String },
    #[error("`{name}` is not plugged into VM {vm} at this step")]
    LacksDisk { vm: String, name: String },
    #[error("claim `{0}` already exists")]
    HasClaim(String),
    #[error("gate `{0}` is already armed")]
    IsArmed(String),
    #[error("gate `{0}` is already released")]
    IsReleased(String),
}

impl Placement {
    /// Where its guest runs, which is the source until a migration has ended.
    pub fn node(&self) -> &str {
        let (Self::On(node) | Self::Moving { from: node, .. }) = self;
        node
    }

    pub fn is_moving(&self) -> bool {
        matches!(self, Self::Moving { .. })
    }

    /// Whether it may have a launcher and disks there.
    pub fn allows(&self, node: &str) -> bool {
        self.node() == node
            || matches!(self, Self::Moving { to, .. } if to.as_ref().is_none_or(|it| it == node))
    }
}

impl VmRecord {
    fn note(&mut self, disk: &Disk) {
        self.names.insert(disk.name.clone(), disk.volume.clone());
        self.plugged.insert(disk.name.clone(), disk.clone());
        self.plugged.insert(disk.volume.clone(), disk.clone());
    }
}

impl Wanted {
    fn add(&mut self, name: &str, volume: &str) {
        self.disks.insert(name.to_owned(), volume.to_owned());
        self.past.add(name, volume);
    }

    pub fn has(&self, volume: &str) -> bool {
        self.disks.values().any(|it| it == volume)
    }

    pub fn fixed_volumes(&self) -> impl Iterator<Item = &String> {
        self.fixed.iter().filter_map(|name| self.disks.get(name))
    }
}

impl Desired {
    /// Before the first step.
    pub fn new(volumes: &BTreeMap<String, Volume>) -> Self {
        let created = volumes.iter().filter(|(_, volume)| volume.create);
        let claims = created.map(|(name, _)| name.clone()).collect();
        Self {
            claims,
            ..Default::default()
        }
    }

    pub(super) fn arm(&mut self, gate: &str, fault: Fault) -> Result<(), Refusal> {
        let earlier = self.gates.insert(gate.to_owned(), Some(fault)).flatten();
        earlier.map_or(Ok(()), |_| Err(Refusal::IsArmed(gate.to_owned())))
    }

    pub(super) fn check(&self, intent: &Intent, vms: &BTreeMap<String, Vm>) -> Result<(), Refusal> {
        match intent {
            Intent::Start { consumer, .. } if self.get(consumer).is_ok() => {
                Err(Refusal::IsThere(consumer.clone()))
            }
            Intent::Stop(consumer) => self.get(consumer).map(drop),
            Intent::Plug { vm, disk } => {
                let wanted = self.instance(vm)?;
                let clashes = wanted.disks.contains_key(&disk.name) || wanted.has(&disk.volume);
                let (vm, volume) = (vm.clone(), disk.volume.clone());
                let refusal = Refusal::HasDisk { vm, volume };
                if clashes { Err(refusal) } else { Ok(()) }
            }
            Intent::AddToTemplate { vm, disk } => {
                let fixed = vms.get(vm).into_iter().flat_map(|it| &it.disks);
                let template = self.record(vm).into_iter().flat_map(|it| &it.template);
                let mut disks = template.chain(fixed.map(|it| (it, it)));
                let clashes = disks.any(|it| *it.0 == disk.name || *it.1 == disk.volume);
                let (vm, volume) = (vm.clone(), disk.volume.clone());
                (!clashes)
                    .then_some(())
                    .ok_or(Refusal::HasDisk { vm, volume })
            }
            Intent::Unplug { vm, name } => {
                let wanted = self.instance(vm)?;
                let has_it = wanted.disks.contains_key(name) && !wanted.fixed.contains(name);
                let (vm, name) = (vm.clone(), name.clone());
                has_it.then_some(()).ok_or(Refusal::LacksDisk { vm, name })
            }
            Intent::DeleteLauncher { vm }
            | Intent::DeleteAttachmentPods { vm, .. }
            | Intent::Migrate { vm, .. } => self.instance(vm).map(drop),
            _ => Ok(()),
        }
    }

    /// It takes what `check` refuses too, since branches can run in another order than they are read in.
    pub fn apply(&mut self, intent: &Intent) {
        match intent.clone() {
            Intent::Start {
                consumer,
                node,
                disks,
                state,
            } => {
                let mut wanted = Wanted {
                    placement: Placement::On(node),
                    disks: Disks::new(),
                    fixed: disks.iter().map(|it| it.name.clone()).collect(),
                    state,
                    past: Past::default(),
                };
                disks.iter().for_each(|it| wanted.add(&it.name, &it.volume));
                self.template_of(&consumer)
                    .for_each(|(name, volume)| wanted.add(name, volume));
                self.failed.remove(&consumer);
                self.consumers.insert(consumer, wanted);
            }
            Intent::Stop(consumer) => {
                self.consumers.remove(&consumer);
                self.failed.remove(&consumer);
            }
            Intent::Plug { vm, disk } => {
                self.change(&vm, |it| it.add(&disk.name, &disk.volume));
                self.records.entry(vm).or_default().note(&disk);
            }
            Intent::Unplug { vm, name } => self.change(&vm, |it| drop(it.disks.remove(&name))),
            Intent::AddToTemplate { vm, disk } => {
                let record = self.records.entry(vm).or_default();
                record.note(&disk);
                record.template.insert(disk.name, disk.volume);
            }
            Intent::RemoveFromTemplate { vm, name } => {
                self.records.entry(vm).or_default().template.remove(&name);
            }
            Intent::Migrate { vm, node: to } => self.change(&vm, |it| {
                let from = it.placement.node().to_owned();
                it.placement = Placement::Moving { from, to };
            }),
            Intent::DeleteLauncher { vm } => self.apply(&Intent::Lose(Consumer::Vm(vm))),
            Intent::Lose(consumer) => self.failed.extend(self.consumers.remove_entry(&consumer)),
            Intent::DeleteAttachmentPods { .. }
            | Intent::PatchTemplate { .. }
            | Intent::Evict(_)
            | Intent::Resize { .. } => {}
            Intent::Crash(process) => drop(self.down.insert(process)),
            Intent::Restart(process) => drop(self.down.remove(&process)),
            Intent::PowerOff(node) => drop(self.dead_nodes.insert(node)),
            Intent::Partition(node) => drop(self.partitioned.insert(node)),
            Intent::Rejoin(node) => drop(self.partitioned.remove(&node)),
            Intent::PowerOn(node) => drop(self.dead_nodes.remove(&node)),
            Intent::OutOfService(node) => drop(self.out_of_service.insert(node)),
            Intent::InService(node) => drop(self.out_of_service.remove(&node)),
        }
    }

    /// The API server hears nothing from it.
    pub fn is_unreachable(&self, node: &str) -> bool {
        self.dead_nodes.contains(node) || self.partitioned.contains(node)
    }

    /// Which node a VM ends up on is the cluster's choice.
    pub fn end_migration(&mut self, vm: &str, node: &str) {
        self.change(vm, |it| it.placement = Placement::On(node.to_owned()));
    }

    fn change(&mut self, vm: &str, change: impl FnOnce(&mut Wanted)) {
        let vm = Consumer::Vm(vm.to_owned());
        if let Some(wanted) = self.consumers.get_mut(&vm).or(self.failed.get_mut(&vm)) {
            change(wanted);
        }
    }

    fn get(&self, consumer: &Consumer) -> Result<&Wanted, Refusal> {
        let wanted = self.consumers.get(consumer).or(self.failed.get(consumer));
        wanted.ok_or_else(|| Refusal::IsNotThere(consumer.clone()))
    }

    /// One that has failed too.
    pub fn instance(&self, vm: &str) -> Result<&Wanted, Refusal> {
        self.get(&Consumer::Vm(vm.to_owned()))
    }

    pub fn has_failed(&self, consumer: &Consumer) -> bool {
        self.failed.contains_key(consumer)
    }

    pub fn record(&self, vm: &str) -> Option<&VmRecord> {
        self.records.get(vm)
    }

    pub fn template_of(&self, consumer: &Consumer) -> impl Iterator<Item = (&String, &String)> {
        let record = match consumer {
            Consumer::Vm(vm) => self.record(vm),
            Consumer::Pod(_) => None,
        };
        record.into_iter().flat_map(|it| &it.template)
    }

    /// The hotplugged disk that has this name, and then the one that has this volume. Those of the
    /// instance come before those of the template.
    pub fn disks_called(&self, vm: &str, word: &str) -> impl Iterator<Item = Disk> {
        let instance = self.instance(vm).ok();
        let template = self.record(vm).map(|it| &it.template);
        let lists = instance.map(|it| &it.disks).into_iter().chain(template);
        let disks = lists.flat_map(move |disks| {
            let by_volume = disks.iter().filter(move |it| it.1 == word);
            disks.get_key_value(word).into_iter().chain(by_volume)
        });
        let hotplugged =
            disks.filter(move |it| instance.is_none_or(|wanted| !wanted.fixed.contains(it.0)));
        hotplugged.map(|(name, volume)| Disk::named(name, volume))
    }

    pub fn disk_called(&self, vm: &str, word: &str) -> Option<Disk> {
        self.disks_called(vm, word).next()
    }

    /// Those that are to run with this volume.
    pub fn users(&self, volume: &str) -> impl Iterator<Item = &Wanted> {
        self.consumers.values().filter(move |it| it.has(volume))
    }
}
