//! Which of a scenario's waits a correct system must end.
//!
//! A person who writes a wait knows why it must end. Once a program has added a fault or taken a step
//! away, nobody does: without its `restart`, any scenario times out. So a time-out counts only where
//! this model, which errs on the side of doubt, finds nothing in the wait's way.

mod obstacles;

use std::collections::{BTreeMap, BTreeSet};

use self::obstacles::{Obstacle, obstacle};
use crate::scenario::{
    Action, Condition, Consumer, DamageKind, DeleteTarget, Disk, Feature, NodeNumber, Object, Plan,
    PodPhase, Process, Step, VmPhase, VolumePhase,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitExpectation {
    #[default]
    Owed,
    /// It is for a passing state, or for something else that the model does not follow.
    Unknown,
    /// The scenario itself may be keeping it from ending.
    Hindered,
}

#[derive(Clone, Debug, Default)]
pub struct Waits {
    by_line: BTreeMap<usize, WaitExpectation>,
    /// Once the faults are lifted.
    pub rest: WaitExpectation,
    /// The same, if the steps end early.
    pub early_rest: WaitExpectation,
    /// A step may have done something that keeps even the clean-up from ending.
    pub is_obscure: bool,
}

impl Waits {
    pub fn of(plan: &Plan) -> Self {
        let has_a_limit = plan.needs.features.contains(&Feature::VolumeLimit);
        let has_twins = plan.volumes.values().any(|it| it.same_disk_as.is_some());
        let unmade = (plan.volumes.iter()).filter(|(_, it)| !it.create && it.state_of.is_none());
        let mut model = Model {
            plan,
            state: State {
                missing: unmade.map(|(name, _)| name.clone()).collect(),
                is_obscure: has_a_limit || has_twins,
                ..Default::default()
            },
            by_line: BTreeMap::new(),
            rests: Vec::new(),
        };
        plan.steps.iter().for_each(|step| model.take(step));
        Self {
            is_obscure: model.state.is_obscure,
            by_line: model.by_line,
            rest: model.rests.last().copied().unwrap_or_default(),
            early_rest: model.rests.into_iter().max().unwrap_or_default(),
        }
    }

    pub fn at(&self, line: usize) -> WaitExpectation {
        self.by_line.get(&line).copied().unwrap_or_default()
    }

    pub fn count(&self, expectation: WaitExpectation) -> usize {
        let all = self.by_line.values().chain([&self.rest]);
        all.filter(|it| **it == expectation).count()
    }
}

struct Model<'a> {
    plan: &'a Plan,
    state: State,
    by_line: BTreeMap<usize, WaitExpectation>,
    /// After each step.
    rests: Vec<WaitExpectation>,
}

#[derive(Default)]
struct State {
    consumers: BTreeMap<Consumer, Wants>,
    ever_started: BTreeSet<Consumer>,
    ever_wanted: BTreeSet<String>,
    /// By gate.
    obstacles: BTreeMap<String, Obstacle>,
    down: BTreeSet<Process>,
    /// The volumes with no claim that a new pod could use.
    missing: BTreeSet<String>,
    deleted: BTreeSet<String>,
    /// The volume that each VM last had under each name.
    names: BTreeMap<(String, String), String>,
    has_reused_a_name: bool,
    /// Disks that stay Detaching, since they left together with one that is busy.
    held_back: BTreeSet<(String, String)>,
    /// Something was done whose effects the model does not follow.
    is_obscure: bool,
}

#[derive(Default)]
struct Wants {
    node: NodeNumber,
    fixed: Vec<String>,
    disks: Vec<Disk>,
    has_failed: bool,
    is_seen_running: bool,
    seen_working: BTreeSet<String>,
    /// Plugged for the first time, so that `Ready` cannot be left over from before.
    new: BTreeSet<String>,
}

fn unknown_if(is_so: bool) -> WaitExpectation {
    match is_so {
        true => WaitExpectation::Unknown,
        false => WaitExpectation::Owed,
    }
}

fn hindered_if(is_so: bool) -> WaitExpectation {
    match is_so {
        true => WaitExpectation::Hindered,
        false => WaitExpectation::Owed,
    }
}

impl Model<'_> {
    fn take(&mut self, step: &Step) {
        let expectation = self.act(step);
        let is_hurried = step.within.is_some_and(|it| it < self.plan.timeout);
        self.note(step.line, expectation.max(unknown_if(is_hurried)));
        let rest = self.contention().max(unknown_if(self.state.is_obscure));
        self.rests.push(rest);
    }

    fn note(&mut self, line: usize, expectation: WaitExpectation) {
        let noted = self.by_line.entry(line).or_default();
        *noted = expectation.max(*noted);
    }

    fn act(&mut self, step: &Step) -> WaitExpectation {
        let (state, wait) = (&mut self.state, step.wait);
        let if_waiting = |expectation| {
            if wait {
                expectation
            } else {
                WaitExpectation::Owed
            }
        };
        match &step.action {
            Action::Plug { vm, disks, refused } => match refused {
                true => return self.refusal_to_plug(vm, disks),
                false => return if_waiting(self.plug(vm, disks, wait)),
            },
            Action::Unplug { vm, names, refused } => match refused {
                true => return self.refusal_to_unplug(vm, names),
                false => return if_waiting(self.unplug(vm, names)),
            },
            Action::Start(name) => {
                let vm = self.plan.vms.get(name);
                let fixed = vm
                    .into_iter()
                    .flat_map(|it| it.disks.iter().chain(&it.state));
                let node = vm.map_or(1, |it| it.node);
                return self.start(Consumer::Vm(name.clone()), node, fixed, wait);
            }
            Action::Pod {
                name,
                volumes,
                twice,
                node,
            } => {
                state.is_obscure |= !twice.is_empty();
                return self.start(Consumer::Pod(name.clone()), *node, volumes.iter(), wait);
            }
            Action::Stop(vm) => {
                state.consumers.remove(&Consumer::Vm(vm.clone()));
                state.held_back.retain(|(owner, _)| owner != vm);
                return if_waiting(self.departure());
            }
            Action::Delete { what, .. } => return if_waiting(self.delete(what)),
            Action::CreateClaim(volume) => {
                let waits = state.deleted.contains(volume);
                let expectation =
                    waits.then(|| self.departure().max(hindered_if(self.is_wanted(volume))));
                self.state.missing.remove(volume);
                return expectation.unwrap_or_default();
            }
            Action::Patch { object, merge } => {
                let annotates = merge.as_object().is_some_and(|it| it.len() == 1)
                    && merge["metadata"]
                        .as_object()
                        .is_some_and(|it| it.keys().eq(["annotations"]));
                state.is_obscure |= !annotates && *object != Object::DefaultServiceAccount;
            }
            Action::Crash(process) => drop(state.down.insert(*process)),
            Action::Restart(process) => drop(state.down.remove(process)),
            Action::Arm(gate) => state
                .obstacles
                .extend(obstacle(gate).map(|it| (gate.name.clone(), it))),
            Action::Damage {
                gate, disk, harm, ..
            } => {
                let busy = (gate.clone(), Obstacle::Busy(disk.name.clone()));
                state
                    .obstacles
                    .extend((*harm == DamageKind::Busy).then_some(busy));
            }
            Action::Release { gate, .. } => {
                state.held_back.clear();
                if let Some(Obstacle::Crash(victim)) = state.obstacles.remove(gate) {
                    state.down.insert(victim);
                }
            }
            Action::Await(condition) => return self.awaited(condition),
            Action::Expect(Condition::Vm(vm, VmPhase::Running)) => {
                return unknown_if(
                    !self
                        .vm(vm)
                        .is_some_and(|it| it.is_seen_running && !it.has_failed),
                );
            }
            Action::Expect(_) => return WaitExpectation::Unknown,
            Action::Observe(_) => {}
            Action::Parallel(branches) => self.parallel(branches),
        }
        WaitExpectation::Owed
    }

    /// A branch that only lifts faults is out of the others' way. One that leaves a fault is in it.
    fn parallel(&mut self, branches: &[Vec<Step>]) {
        let lifts = |step: &Step| {
            use Action::{Await, Observe, Release, Restart};
            matches!(
                step.action,
                Await(Condition::Gate { .. }) | Observe(_) | Release { .. } | Restart(_)
            )
        };
        let (lifting, others): (Vec<_>, Vec<_>) =
            branches.iter().partition(|it| it.iter().all(lifts));
        lifting
            .into_iter()
            .flatten()
            .for_each(|step| self.take(step));
        let outer = std::mem::take(&mut self.by_line);
        let faults = |state: &State| state.obstacles.len() + state.down.len();
        let (before, mut has_more) = (faults(&self.state), false);
        for step in others.iter().copied().flatten() {
            self.take(step);
            has_more |= others.len() > 1 && faults(&self.state) > before;
        }
        for (line, expectation) in std::mem::replace(&mut self.by_line, outer) {
            self.note(line, expectation.max(unknown_if(has_more)));
        }
    }

    fn start<'a>(
        &mut self,
        consumer: Consumer,
        node: NodeNumber,
        fixed: impl Iterator<Item = &'a String>,
        wait: bool,
    ) -> WaitExpectation {
        // Even a step that does not wait has to see the last one of this name go.
        let is_again = !self.state.ever_started.insert(consumer.clone());
        let going = is_again.then(|| self.departure());
        let wants = Wants {
            node,
            fixed: fixed.cloned().collect(),
            is_seen_running: wait,
            ..Default::default()
        };
        self.state.ever_wanted.extend(wants.fixed.clone());
        self.state.consumers.insert(consumer.clone(), wants);
        let coming = wait.then(|| self.arrival(&consumer, None));
        going.max(coming).unwrap_or_default()
    }

    fn plug(&mut self, vm: &str, disks: &[Disk], wait: bool) -> WaitExpectation {
        let (state, consumer) = (&mut self.state, Consumer::Vm(vm.to_owned()));
        for disk in disks {
            let key = (vm.to_owned(), disk.name.clone());
            state.held_back.remove(&key);
            state.ever_wanted.insert(disk.volume.clone());
            let earlier = state.names.insert(key, disk.volume.clone());
            let is_new = earlier.is_none();
            state.has_reused_a_name |= earlier.is_some_and(|it| it != disk.volume);
            if let Some(wants) = state.consumers.get_mut(&consumer) {
                wants.disks.push(disk.clone());
                wants.new.extend(is_new.then(|| disk.name.clone()));
                wants.seen_working.extend(wait.then(|| disk.name.clone()));
            }
        }
        let arrivals = disks
            .iter()
            .map(|it| self.arrival(&consumer, Some(&it.volume)));
        arrivals.max().unwrap_or_default()
    }

    fn unplug(&mut self, vm: &str, names: &[String]) -> WaitExpectation {
        let state = &mut self.state;
        let is_busy = |name: &String| {
            (state.obstacles.values()).any(|it| matches!(it, Obstacle::Busy(disk) if disk == name))
        };
        let Some(wants) = state.consumers.get_mut(&Consumer::Vm(vm.to_owned())) else {
            return WaitExpectation::Hindered;
        };
        wants.disks.retain(|it| !names.contains(&it.name));
        for name in names {
            wants.new.remove(name);
            if wants.seen_working.remove(name) && !is_busy(name) && names.iter().any(is_busy) {
                state.held_back.insert((vm.to_owned(), name.clone()));
            }
        }
        hindered_if(wants.has_failed).max(self.departure())
    }

    fn refusal_to_plug(&self, vm: &str, disks: &[Disk]) -> WaitExpectation {
        let clashes = |wants: &Wants, new: &Disk| {
            wants.fixed.contains(&new.volume)
                || (wants.disks.iter()).any(|it| it.name == new.name || it.volume == new.volume)
        };
        unknown_if(
            !self
                .vm(vm)
                .is_some_and(|it| disks.iter().any(|new| clashes(it, new))),
        )
    }

    fn refusal_to_unplug(&self, vm: &str, names: &[String]) -> WaitExpectation {
        let lacks = |wants: &Wants, name: &String| !wants.disks.iter().any(|it| it.name == *name);
        hindered_if(
            !self
                .vm(vm)
                .is_some_and(|it| names.iter().any(|name| lacks(it, name))),
        )
    }

    fn delete(&mut self, what: &DeleteTarget) -> WaitExpectation {
        let state = &mut self.state;
        match what {
            DeleteTarget::Pod(name) => drop(state.consumers.remove(&Consumer::Pod(name.clone()))),
            DeleteTarget::LauncherPodOf(vm) => {
                let wants = state.consumers.get_mut(&Consumer::Vm(vm.clone()));
                wants.into_iter().for_each(|it| it.has_failed = true);
            }
            DeleteTarget::AttachmentPodOf(vm) => {
                state.held_back.clear();
                if let Some(wants) = state.consumers.get_mut(&Consumer::Vm(vm.clone())) {
                    (wants.new, wants.seen_working) = Default::default();
                }
            }
            DeleteTarget::Claim(volume) => {
                state.missing.insert(volume.clone());
                state.deleted.insert(volume.clone());
                return WaitExpectation::Owed;
            }
            DeleteTarget::Pv(_) => state.is_obscure = true,
        }
        self.departure()
    }

    fn awaited(&mut self, condition: &Condition) -> WaitExpectation {
        match condition {
            Condition::Gate { name, .. } => {
                if let Some(&Obstacle::Crash(victim)) = self.state.obstacles.get(name) {
                    self.state.obstacles.remove(name);
                    self.state.down.insert(victim);
                }
                // A gate that does not fire breaks no invariant.
                WaitExpectation::Owed
            }
            Condition::Volume {
                vm,
                disk,
                phase: VolumePhase::Ready,
            } => {
                if let Some(wants) = self.state.consumers.get_mut(&Consumer::Vm(vm.clone())) {
                    wants.seen_working.extend(wants.new.take(disk));
                }
                let plugged = self
                    .vm(vm)
                    .and_then(|it| it.disks.iter().find(|it| it.name == *disk));
                let arrival = |it: &Disk| self.arrival(&Consumer::Vm(vm.clone()), Some(&it.volume));
                plugged.map_or(WaitExpectation::Hindered, arrival)
            }
            Condition::Volume {
                vm,
                disk,
                phase: VolumePhase::Detaching,
            } => {
                let is_held_back = self.state.held_back.contains(&(vm.clone(), disk.clone()));
                let is_only_busy = self.state.obstacles.len() == 1 && self.state.down.is_empty();
                unknown_if(!is_held_back || !is_only_busy || self.state.is_obscure)
            }
            Condition::Detached(volume) => {
                self.departure().max(hindered_if(self.is_wanted(volume)))
            }
            Condition::Vm(vm, VmPhase::Running) => self.arrival(&Consumer::Vm(vm.clone()), None),
            Condition::Vm(vm, VmPhase::Failed) => {
                hindered_if(!self.vm(vm).is_some_and(|it| it.has_failed)).max(self.departure())
            }
            Condition::Pod(pod, PodPhase::Running) => {
                self.arrival(&Consumer::Pod(pod.clone()), None)
            }
            _ => WaitExpectation::Unknown,
        }
    }
}
