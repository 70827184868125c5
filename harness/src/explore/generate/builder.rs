//! A scenario that is being made up: its declarations, its steps so far, and what is known after them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::dice::Dice;
use crate::explore::draft::Draft;
use crate::scenario::write::with;
use crate::scenario::{
    Action, Component, Condition, Desired, Disk, NodeNumber, Object, Process, RunStrategy, Step,
    Vm, VolumePhase,
};

pub const MOST_NODES: usize = 2;
/// A name that different volumes have in turn.
const SLOT: &str = "data";

pub type Name = &'static str;

pub struct Builder<'a> {
    pub dice: Dice,
    pub components: &'a BTreeSet<Component>,
    pub draft: Draft,
    pub nodes: usize,
    pub vms: BTreeMap<Name, NodeNumber>,
    pub volumes: BTreeMap<Name, Volume>,
    /// Its VMs are VirtualMachines. The way is declarative, in which no request has to wait its turn.
    pub has_templates: bool,
    /// It has one VM on two nodes, and only volumes that both can have.
    pub can_migrate: bool,
    /// Its VM has left the node that it prefers.
    pub has_failed_over: bool,
    pub grown: BTreeSet<Name>,
    desired: Desired,
    /// By VM and volume. It means nothing once the disk is unplugged.
    pub progress: BTreeMap<(Name, Name), Progress>,
    /// The VM and the volume of the last change. Races are about one thing changing twice.
    focus: Option<(Name, Name)>,
    /// No name or claim has been used for a second disk, so no new disk has to wait for an old pod.
    pub is_plain: bool,
    gates: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// It was seen to work, and nothing has happened to it since.
    Working,
    Coming,
    /// Its status may still say Ready from before, so a wait for that proves nothing.
    Unsure,
}

pub struct Volume {
    is_shareable: bool,
    /// Its claim waits for its first consumer, and has had none.
    pub is_unprovisioned: bool,
    may_be_attached: bool,
}

#[derive(Clone)]
pub struct Change {
    pub vm: Name,
    pub volumes: Vec<Name>,
    pub is_plug: bool,
}

impl Change {
    pub fn action(&self, disks: Vec<Disk>, refused: bool) -> Action {
        let (vm, persist) = (self.vm.to_owned(), true);
        match self.is_plug {
            true => Action::Plug {
                vm,
                disks,
                refused,
                persist,
            },
            false => Action::Unplug {
                vm,
                disks,
                refused,
                persist,
            },
        }
    }

    pub fn new(vm: Name, volumes: Vec<Name>, is_plug: bool) -> Self {
        Self {
            vm,
            volumes,
            is_plug,
        }
    }
}

impl<'a> Builder<'a> {
    pub fn new(mut dice: Dice, components: &'a BTreeSet<Component>) -> Self {
        let is_on_a_spare_node = components.contains(&Component::Node) && dice.chance(40);
        let can_migrate = !is_on_a_spare_node && dice.chance(20);
        let vms = match !can_migrate && dice.chance(40) {
            _ if is_on_a_spare_node => vec![("vm", MOST_NODES)],
            true => vec![("left", 1), ("right", dice.between(1, MOST_NODES))],
            false => vec![("vm", 1)],
        };
        let nodes = if can_migrate {
            MOST_NODES
        } else {
            vms[vms.len() - 1].1
        };
        let mut builder = Self {
            has_templates: dice.chance(25) || is_on_a_spare_node,
            has_failed_over: false,
            grown: BTreeSet::new(),
            can_migrate,
            dice,
            components,
            draft: Draft::default(),
            nodes,
            vms: vms.into_iter().collect(),
            volumes: BTreeMap::new(),
            desired: Desired::default(),
            progress: BTreeMap::new(),
            focus: None,
            is_plain: nodes == 1,
            gates: 0,
        };
        for vm in builder.vms.clone().into_keys() {
            builder.follow(&Action::Start(vm.to_owned()));
        }
        builder.declare();
        builder
    }

    fn declare(&mut self) {
        let (first, dice) = (self.vm(0), &mut self.dice);
        let (mode, other) = match dice.chance(60) {
            true => ("block", "filesystem"),
            false => ("filesystem", "block"),
        };
        let is_immediate = dice.chance(60);
        let (mut volumes, mut vms) = (json!({}), json!({}));
        for name in ["a", "b", "c"].into_iter().take(dice.between(2, 3)) {
            let binding = dice.pick(["wffc", "immediate", "unset"]);
            let binding = binding.filter(|_| dice.chance(20));
            let is_shareable = self.can_migrate || (self.nodes > 1 && dice.chance(40));
            let access_mode = is_shareable.then_some("ReadWriteMany");
            let volume = with(json!({}), "binding", binding);
            let volume = with(volume, "mode", dice.chance(20).then_some(other));
            volumes[name] = with(volume, "accessMode", access_mode);
            let volume = Volume {
                is_shareable,
                is_unprovisioned: binding.map_or(!is_immediate, |it| it == "wffc"),
                may_be_attached: false,
            };
            self.volumes.insert(name, volume);
        }
        for (&name, &node) in &self.vms {
            let vm = with(json!({}), "node", (node > 1).then_some(node));
            let vm = with(vm, "kind", self.has_templates.then_some("VirtualMachine"));
            vms[name] = with(
                vm,
                "evictionStrategy",
                self.can_migrate.then_some("LiveMigrate"),
            );
        }
        let fixed = with(
            json!({}),
            "accessMode",
            self.can_migrate.then_some("ReadWriteMany"),
        );
        if dice.chance(20) {
            (volumes["boot"], vms[first]["disks"]) = (fixed.clone(), json!(["boot"]));
        }
        if dice.chance(30) {
            let state = with(fixed, "binding", dice.pick(["wffc", "immediate"]));
            // The controller's own is ReadWriteOnce.
            let create = (!self.can_migrate && dice.chance(50)).then_some(false);
            vms[first]["persistentState"] = with(state, "create", create);
        }
        let head = json!({"version": 1, "modes": [mode], "volumes": volumes});
        let head = with(head, "bindings", is_immediate.then_some(["immediate"]));
        let head = with(head, "nodes", (self.nodes > 1).then_some(self.nodes));
        let head = with(head, "hotplug", self.has_templates.then_some("declarative"));
        let head = with(head, "vms", (vms != json!({"vm": {}})).then_some(vms));
        self.draft.head = head.as_object().cloned().unwrap_or_default();
        if dice.chance(12) {
            let merge = json!({"automountServiceAccountToken": false}).into();
            let object = Object::DefaultServiceAccount;
            self.step(Action::Patch { object, merge });
        }
    }

    pub fn step(&mut self, action: Action) {
        self.step_waiting(action, true);
    }

    pub fn step_waiting(&mut self, action: Action, wait: bool) {
        self.follow(&action);
        let step = Step::from(action);
        self.draft.items.push(Step { wait, ..step });
    }

    fn follow(&mut self, action: &Action) {
        let run_strategy = self.has_templates.then_some(RunStrategy::Always);
        let vm = |name: &Name| {
            (
                name.to_string(),
                Vm {
                    run_strategy,
                    ..Default::default()
                },
            )
        };
        // The reader refuses the same, and says in which line.
        let _ = self
            .desired
            .take(action, &self.vms.keys().map(vm).collect());
    }

    /// Declares one more volume, which binds at once. Nothing if the name is taken.
    pub fn add_volume(&mut self, name: Name) -> Option<Name> {
        let volume = Volume {
            is_shareable: self.can_migrate,
            is_unprovisioned: false,
            may_be_attached: false,
        };
        (!self.volumes.contains_key(name)).then_some(())?;
        self.volumes.insert(name, volume);
        let access_mode = self.can_migrate.then_some("ReadWriteMany");
        self.draft.head["volumes"][name] =
            with(json!({"binding": "immediate"}), "accessMode", access_mode);
        Some(name)
    }

    pub fn vm(&self, index: usize) -> Name {
        Vec::from_iter(self.vms.keys())[index]
    }

    pub fn any_vm(&mut self) -> Option<Name> {
        self.dice.pick(self.vms.keys().copied())
    }

    pub fn process(&self, component: Component, vm: Name) -> Process {
        let node = self.vms[vm];
        match component.is_on_every_node() {
            true => Process { component, node },
            false => Process::only(component),
        }
    }

    pub fn new_gate(&mut self, word: &str) -> String {
        self.gates += 1;
        format!("{word}-{}", self.gates)
    }

    pub fn has(&self, vm: Name, volume: &str) -> bool {
        self.desired.instance(vm).is_ok_and(|it| it.has(volume))
    }

    /// Under the name that the VM has it by.
    pub fn disk(&self, vm: Name, volume: Name) -> Disk {
        let disk = self.desired.disk_called(vm, volume);
        disk.unwrap_or(Disk::of(volume))
    }

    pub fn volumes_of(&self, vm: Name) -> Vec<Name> {
        let volumes = self.volumes.keys().copied();
        volumes.filter(|it| self.has(vm, it)).collect()
    }

    pub fn users(&self, volume: Name) -> Vec<Name> {
        let vms = self.vms.keys().copied();
        vms.filter(|vm| self.has(vm, volume)).collect()
    }

    pub fn free_volumes(&self) -> Vec<Name> {
        let volumes = self.volumes.keys().copied();
        volumes.filter(|it| self.users(it).is_empty()).collect()
    }

    pub fn any_free_volume(&mut self) -> Option<Name> {
        let free = self.free_volumes();
        self.dice.pick(free)
    }

    /// The volume that last had this name in the VM.
    pub fn last_named(&self, vm: Name, name: &str) -> Option<&String> {
        self.desired.record(vm)?.names.get(name)
    }

    pub fn has_used_the_slot(&self) -> bool {
        let mut vms = self.vms.keys();
        vms.any(|vm| self.last_named(vm, SLOT).is_some())
    }

    /// The plug or unplug of this volume, unless it is in use where it cannot be shared.
    pub fn toggle(&self, vm: Name, volume: Name) -> Option<Change> {
        let is_near = (self.users(volume).iter()).all(|it| self.vms[it] == self.vms[vm]);
        let change = Change::new(vm, vec![volume], !self.has(vm, volume));
        (is_near || self.volumes[volume].is_shareable).then_some(change)
    }

    /// `undo` is the chance that it is about the same disk as the last.
    pub fn any_change(&mut self, undo: usize) -> Option<Change> {
        if let Some((vm, volume)) = self.focus.filter(|_| self.dice.chance(undo)) {
            return self.toggle(vm, volume);
        }
        let pairs = (self.vms.keys()).flat_map(|vm| self.volumes.keys().map(move |it| (vm, it)));
        let changes = pairs.filter_map(|(vm, volume)| self.toggle(vm, volume));
        // To leave a disk, and to share one, are where most can go wrong.
        let weight = |it: &Change| 1 + self.users(it.volumes[0]).len().pow(2);
        let changes: Vec<_> = changes.map(|it| (weight(&it), it)).collect();
        let mut change = self.dice.weighted(changes)?;
        let mut alike = Vec::from_iter(self.volumes.keys().copied());
        alike.retain(|it| {
            let toggle = self.toggle(change.vm, it);
            *it != change.volumes[0] && toggle.is_some_and(|it| it.is_plug == change.is_plug)
        });
        let other = self.dice.pick(alike).filter(|_| self.dice.chance(25));
        change.volumes.extend(other);
        Some(change)
    }

    pub fn make(&mut self, change: &Change, wait: bool) {
        self.focus = change.volumes.last().map(|it| (change.vm, *it));
        let disks = change.volumes.iter().map(|volume| match change.is_plug {
            true => self.new_disk(change, volume, wait),
            false => self.disk(change.vm, volume),
        });
        let action = change.action(disks.collect(), false);
        self.step_waiting(action, wait);
    }

    fn new_disk(&mut self, change: &Change, volume: Name, wait: bool) -> Disk {
        let chance = match self.last_named(change.vm, SLOT) {
            _ if change.volumes.len() > 1 => 0,
            Some(holder) if holder == volume => 80,
            Some(holder) if self.has(change.vm, holder) => 0,
            _ if !self.users(volume).is_empty() => 70,
            Some(_) => 40,
            None => 8,
        };
        let takes_the_slot = self.dice.chance(chance);
        let name = if takes_the_slot { SLOT } else { volume };
        let earlier = self.last_named(change.vm, name).cloned();
        let progress = match earlier {
            _ if wait => Progress::Working,
            None => Progress::Coming,
            Some(_) => Progress::Unsure,
        };
        self.is_plain &= earlier.is_none_or(|it| it == volume);
        self.progress.insert((change.vm, volume), progress);
        self.note_a_use(volume);
        Disk::named(name, volume)
    }

    pub fn note_a_use(&mut self, volume: Name) {
        if let Some(it) = self.volumes.get_mut(volume) {
            (it.is_unprovisioned, it.may_be_attached) = (false, true);
        }
    }

    /// Between `least` and `most` changes that do not wait.
    pub fn hurry(&mut self, least: usize, most: usize) {
        for _ in 0..self.dice.between(least, most) {
            let change = self.any_change(50);
            change.into_iter().for_each(|it| self.make(&it, false));
        }
    }

    pub fn await_phase(&mut self, vm: Name, disk: Disk, phase: VolumePhase) {
        let vm = vm.to_owned();
        self.step(Action::Await(Condition::Volume { vm, disk, phase }));
    }

    /// Waits for the disks that are on their way into this VM.
    pub fn settle(&mut self, vm: Name) {
        for volume in self.volumes_of(vm) {
            if self.progress[&(vm, volume)] == Progress::Coming {
                self.await_phase(vm, self.disk(vm, volume), VolumePhase::Ready);
                self.progress.insert((vm, volume), Progress::Working);
            }
        }
    }

    /// For a volume that nobody wants.
    pub fn await_detach(&mut self, volume: Name) {
        if (self.volumes.get_mut(volume)).is_some_and(|it| std::mem::take(&mut it.may_be_attached))
        {
            self.step(Action::Await(Condition::Detached(volume.to_owned())));
        }
    }

    /// A VM and a disk of it that works, or will once the VM has settled.
    pub fn any_disk(&mut self) -> Option<(Name, Name)> {
        let mut disks = Vec::new();
        for &vm in self.vms.keys() {
            let own = Vec::from_iter(self.volumes_of(vm).into_iter().map(|it| (vm, it)));
            if own.iter().all(|it| self.progress[it] != Progress::Unsure) {
                disks.extend(own);
            }
        }
        self.dice.pick(disks)
    }
}
