//! Which of a scenario's waits a correct system must end.
//!
//! A person who writes a wait knows why it must end. Once a program has added a fault or taken a step
//! away, nobody does: without its `restart`, any scenario times out. So a time-out counts only where
//! this model, which errs on the side of doubt, finds nothing in the wait's way.

mod obstacles;

use std::collections::{BTreeMap, BTreeSet};

use self::WaitExpectation::{Hindered, Owed, Unknown};
use self::obstacles::State;
pub use self::obstacles::WaitExpectation;
use crate::scenario::{
    Action, Component, Condition, Consumer, DeleteTarget, Desired, Disk, Effect, EvictionStrategy,
    Fault, Feature, Hotplug, Intent, MigrationPhase, Object, Plan, PodPhase, Point, Step, VmPhase,
    VolumePhase, Wanted,
};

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
        let mut state = State {
            plan,
            desired: Desired::new(&plan.volumes),
            ever_wanted: BTreeSet::new(),
            deleted: BTreeSet::new(),
            has_reused_a_name: false,
            has_spoilt_a_migration: false,
            is_failing_over: false,
            is_obscure: has_a_limit || has_twins,
        };
        let comes_back = |it: &Consumer| {
            !Intent::after_the_loss_of(it, &plan.vms, |it| it.to_string()).is_empty()
        };
        let is_temporary = |it: &&Step| {
            matches!(
                it.action,
                Action::Plug { persist: false, .. } | Action::Unplug { persist: false, .. }
            )
        };
        state.is_obscure |= state.may_lose_power()
            && (!plan.consumers.iter().all(comes_back)
                || plan.all_steps().iter().any(is_temporary));
        let (seen, waits) = Default::default();
        let mut model = Model { state, seen, waits };
        plan.steps.iter().for_each(|step| model.take(step));
        model.waits
    }

    pub fn at(&self, line: usize) -> WaitExpectation {
        self.by_line.get(&line).copied().unwrap_or_default()
    }

    pub fn count(&self, expectation: WaitExpectation) -> usize {
        let all = self.by_line.values().chain([&self.rest]);
        all.filter(|it| **it == expectation).count()
    }

    fn note(&mut self, line: usize, expectation: WaitExpectation) {
        let noted = self.by_line.entry(line).or_default();
        *noted = expectation.max(*noted);
    }
}

struct Model<'a> {
    state: State<'a>,
    /// Of the last start of each consumer that was ever started.
    seen: BTreeMap<Consumer, Seen>,
    waits: Waits,
}

/// What the steps have made sure of. Disks go by their names.
#[derive(Default)]
struct Seen {
    is_running: bool,
    working: BTreeSet<String>,
    /// Plugged for the first time, so that `Ready` cannot be left over from before.
    new: BTreeSet<String>,
    /// They stay Detaching, since they left together with one that is busy.
    held_back: BTreeSet<String>,
}

fn vm(name: &str) -> Consumer {
    Consumer::Vm(name.to_owned())
}

fn may_spoil_a_migration(action: &Action) -> bool {
    match action {
        Action::Arm(gate) => {
            let is_the_transfer = matches!(&gate.point, Point::Transfer(_))
                || matches!(&gate.point, Point::Api { resource, .. } if resource == "configmaps");
            is_the_transfer && gate.effect != Effect::Hold
        }
        Action::Release { answer, .. } => answer.is_some(),
        Action::Crash(it) | Action::Restart(it) => it.component == Component::Node,
        action => matches!(
            action,
            Action::Delete { .. }
                | Action::Stop(_)
                | Action::RestartVm(_)
                | Action::Drain { .. }
                | Action::OutOfService { .. }
        ),
    }
}

impl Model<'_> {
    fn take(&mut self, step: &Step) {
        let expectation = self.act(step);
        let is_hurried = step.within.is_some_and(|it| it < self.state.plan.timeout);
        let waits = &mut self.waits;
        waits.note(step.line, expectation.max(Unknown.only_if(is_hurried)));
        (waits.rest, waits.is_obscure) = (self.state.rest(), self.state.is_obscure);
        waits.early_rest = waits.early_rest.max(waits.rest);
    }

    /// The reader has accepted it. Only a `release` that is taken ahead of its turn can be refused now.
    fn apply(&mut self, action: &Action) {
        let _ = self.state.desired.take(action, &self.state.plan.vms);
    }

    fn act(&mut self, step: &Step) -> WaitExpectation {
        let (action, wait) = (&step.action, step.wait);
        self.state.has_spoilt_a_migration |= may_spoil_a_migration(action);
        match action {
            Action::RestartVm(name) => return self.start(vm(name), step),
            Action::Migrate {
                vm: name,
                refused: false,
                ..
            } => return self.migrate(name, step),
            Action::Drain { .. } => return self.drain(step),
            Action::Start(name) => return self.start(vm(name), step),
            Action::Pod { name, twice, .. } => {
                self.state.is_obscure |= !twice.is_empty();
                return self.start(Consumer::Pod(name.clone()), step);
            }
            Action::Plug {
                vm,
                disks,
                refused: false,
                ..
            } => self.plug(vm, disks, wait),
            Action::Unplug {
                vm,
                disks,
                refused: false,
                ..
            } => self.unplug(vm, disks),
            Action::Delete {
                what: DeleteTarget::LauncherPodOf(_, None),
                force: true,
            } if self.state.has_only_a_fenced_node() && self.state.plan.vms.len() == 1 => {
                self.state.is_failing_over = true;
                self.apply(action);
                return Owed;
            }
            Action::Crash(it) | Action::Restart(it) if it.component == Component::Node => {
                self.lose(it.node)
            }
            Action::OutOfService { node, .. } => {
                self.state.is_obscure |= !self.state.desired.dead_nodes.contains(&node.to_string());
                self.lose(*node)
            }
            Action::Delete { what, .. } => match what {
                DeleteTarget::AttachmentPodOf(name, _) => {
                    self.seen.values_mut().for_each(|it| it.held_back.clear());
                    let seen = self.seen.entry(vm(name)).or_default();
                    (seen.new, seen.working) = Default::default();
                }
                DeleteTarget::Claim(volume) => drop(self.state.deleted.insert(volume.clone())),
                DeleteTarget::Pv(_) | DeleteTarget::Node(_) => self.state.is_obscure = true,
                // Where the VM is, and whether it comes back, is not followed.
                DeleteTarget::LauncherPodOf(name, node) => {
                    self.state.is_obscure |=
                        node.is_some() || self.state.plan.vms[name].run_strategy.is_some()
                }
                DeleteTarget::Migration(_) if wait => self.end_migrations(),
                DeleteTarget::Pod(_) | DeleteTarget::Migration(_) => {}
            },
            Action::Stop(name) => drop(self.seen.insert(vm(name), Seen::default())),
            Action::CreateClaim(volume) => {
                let going =
                    (self.state.departure()).max(Hindered.only_if(self.state.is_wanted(volume)));
                self.apply(action);
                return going.only_if(self.state.deleted.contains(volume));
            }
            Action::Patch { object, merge } => {
                let annotates = merge.as_object().is_some_and(|it| it.len() == 1)
                    && (merge["metadata"].as_object())
                        .is_some_and(|it| it.keys().eq(["annotations"]));
                self.state.is_obscure |= !annotates && *object != Object::DefaultServiceAccount;
            }
            Action::Release { gate, .. } => {
                self.seen.values_mut().for_each(|it| it.held_back.clear());
                self.fire(gate);
            }
            Action::Await(condition) => return self.awaited(condition),
            Action::Parallel(branches) => self.parallel(branches),
            Action::Plug { .. } | Action::Unplug { .. } | Action::Expect(_) => {}
            Action::Crash(_)
            | Action::Restart(_)
            | Action::Arm(_)
            | Action::Damage { .. }
            | Action::Contract { .. }
            | Action::Partition { .. }
            | Action::Resize { .. }
            | Action::Observe(_) => {}
            #[allow(
                unreachable_patterns,
                reason = "a new step is in doubt until it is named here"
            )]
            _ => self.state.is_obscure = true,
        }
        self.apply(action);
        self.wait_of(action, wait).max(self.turn_of(action))
    }

    /// Nothing that was seen of its guests holds any more.
    fn lose(&mut self, node: usize) {
        let here = self
            .state
            .desired
            .consumers
            .iter()
            .filter(|it| it.1.placement.allows(&node.to_string()));
        self.seen
            .extend(here.map(|it| (it.0.clone(), Seen::default())));
    }

    /// Even a step that does not wait may need a VirtualMachine's controller to have done an earlier one.
    fn turn_of(&self, action: &Action) -> WaitExpectation {
        let (plan, is_hindered) = (self.state.plan, self.state.faults() > 0);
        let name = match action {
            Action::Plug { vm, .. } | Action::Unplug { vm, .. }
                if plan.hotplug == Hotplug::Requests =>
            {
                vm
            }
            Action::Stop(vm) => vm,
            _ => return Owed,
        };
        Hindered.only_if(is_hindered && plan.vms[name].run_strategy.is_some())
    }

    fn migrate(&mut self, name: &str, step: &Step) -> WaitExpectation {
        let (state, consumer) = (&mut self.state, vm(name));
        let is_running = self.seen.get(&consumer).is_some_and(|it| it.is_running);
        let is_moving =
            (state.desired.consumers.get(&consumer)).is_some_and(|it| it.placement.is_moving());
        let fails = |it: &Fault| matches!(it, Fault::Gate(gate) if may_spoil_a_migration(&Action::Arm(gate.clone())));
        state.has_spoilt_a_migration = state.desired.gates.values().flatten().any(fails);
        let accepted =
            (state.migration(&consumer, usize::MAX)).max(Unknown.only_if(!is_running || is_moving));
        let ended = state.migration(&consumer, 0).only_if(step.wait);
        self.apply(&step.action);
        if step.wait {
            self.end_migrations();
        }
        accepted.max(ended)
    }

    /// A VM that can move has only disks that any node can have, so which node it is on does not matter.
    fn end_migrations(&mut self) {
        for (name, vm) in &self.state.plan.vms {
            self.state.desired.end_migration(name, &vm.node.to_string());
        }
    }

    fn drain(&mut self, step: &Step) -> WaitExpectation {
        self.state.has_spoilt_a_migration = false;
        let (state, vms) = (&self.state, &self.state.plan.vms);
        let moves = vms
            .values()
            .all(|it| it.eviction_strategy == EvictionStrategy::LiveMigrate);
        let all = vms
            .keys()
            .map(|it| state.migration(&vm(it), 0))
            .max()
            .unwrap_or_default();
        self.state.is_obscure |= !moves || !step.wait || all != Owed;
        self.apply(&step.action);
        all.max(self.state.rest()).only_if(step.wait)
    }

    /// Once the step has been applied. That of a step which is not named here is in doubt.
    fn wait_of(&self, action: &Action, wait: bool) -> WaitExpectation {
        let (state, desired) = (&self.state, &self.state.desired);
        let is_hotplugged = |vm: &str, disk: &Disk| {
            let mut disks = desired.disks_called(vm, &disk.name);
            disks.any(|it| it.name == disk.name)
        };
        match action {
            Action::Plug {
                vm,
                disks,
                refused: true,
                ..
            } => {
                let has = |volume| desired.instance(vm).is_ok_and(|it| it.has(volume));
                let clashes = disks
                    .iter()
                    .any(|it| has(&it.volume) || is_hotplugged(vm, it));
                Unknown.only_if(!clashes)
            }
            Action::Unplug {
                vm,
                disks,
                refused: true,
                ..
            } => Hindered.only_if(disks.iter().all(|it| is_hotplugged(vm, it))),
            Action::Plug {
                vm: name, disks, ..
            } => {
                let arrival = |it: &Disk| state.arrival(&vm(name), Some(&it.volume));
                let arrivals = disks.iter().map(arrival);
                arrivals.max().unwrap_or_default().only_if(wait)
            }
            Action::Unplug {
                vm: name, disks, ..
            } => {
                let failure = Hindered.only_if(desired.has_failed(&vm(name)));
                let departures = disks.iter().map(|it| state.departure_of(Some(&it.volume)));
                departures.fold(failure, Ord::max).only_if(wait)
            }
            Action::Delete {
                what: DeleteTarget::Migration(_),
                ..
            } => state.abort().only_if(wait),
            Action::Delete {
                what: DeleteTarget::Claim(_),
                ..
            } => Owed,
            Action::Stop(_) | Action::Delete { .. } => state.departure().only_if(wait),
            Action::Expect(Condition::Vm(name, VmPhase::Running)) => {
                let is_seen = self.seen.get(&vm(name)).is_some_and(|it| it.is_running);
                Unknown.only_if(!is_seen || desired.has_failed(&vm(name)))
            }
            Action::Patch { .. }
            | Action::Crash(_)
            | Action::Restart(_)
            | Action::Arm(_)
            | Action::Partition { .. }
            | Action::OutOfService { .. }
            | Action::Damage { .. } => Owed,
            // Its claim must be bound, even if the step does not wait.
            Action::Resize { volume, .. } => {
                let users = desired.consumers.iter().filter(|it| it.1.has(volume));
                let is_at_work = |(consumer, wanted): (&Consumer, &Wanted)| {
                    let mut names = wanted.disks.iter().filter(|it| it.1 == volume);
                    self.seen
                        .get(consumer)
                        .is_some_and(|seen| names.all(|it| seen.working.contains(it.0)))
                };
                let arrivals = users.clone().map(|it| state.arrival(it.0, None));
                let is_sure = state.is_wanted(volume) && users.into_iter().any(is_at_work);
                arrivals
                    .max()
                    .unwrap_or_default()
                    .only_if(wait)
                    .max(Unknown.only_if(!is_sure))
            }
            Action::Release { .. } | Action::Observe(_) | Action::Parallel(_) => Owed,
            _ => Unknown,
        }
    }

    /// A gate that crashes a process has done so, and is out of the way itself.
    fn fire(&mut self, gate: &str) {
        if let Some(Some(Fault::Gate(armed))) = self.state.desired.gates.get(gate)
            && let Some(victim) = armed.effect.victim()
        {
            self.apply(&Action::Crash(victim));
            self.apply(&Action::release(gate));
        }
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
        (lifting.into_iter().flatten()).for_each(|step| self.take(step));
        let outer = std::mem::take(&mut self.waits.by_line);
        let (before, mut has_more) = (self.state.faults(), false);
        for step in others.iter().copied().flatten() {
            self.take(step);
            has_more |= others.len() > 1 && self.state.faults() > before;
        }
        for (line, expectation) in std::mem::replace(&mut self.waits.by_line, outer) {
            self.waits
                .note(line, expectation.max(Unknown.only_if(has_more)));
        }
    }

    fn start(&mut self, consumer: Consumer, step: &Step) -> WaitExpectation {
        let seen = Seen {
            is_running: step.wait,
            ..Default::default()
        };
        // Even a step that does not wait has to see the last one of this name go.
        let is_again = self.seen.insert(consumer.clone(), seen).is_some();
        let going = self.state.departure().only_if(is_again);
        self.apply(&step.action);
        let state = &mut self.state;
        let wanted = state.desired.consumers.get(&consumer).into_iter();
        (state.ever_wanted).extend(wanted.flat_map(|it| it.disks.values().cloned()));
        going.max(state.arrival(&consumer, None).only_if(step.wait))
    }

    fn plug(&mut self, name: &str, disks: &[Disk], wait: bool) {
        let (state, seen) = (&mut self.state, self.seen.entry(vm(name)).or_default());
        for disk in disks {
            let earlier = (state.desired.record(name)).and_then(|it| it.names.get(&disk.name));
            state.has_reused_a_name |= earlier.is_some_and(|it| *it != disk.volume);
            state.ever_wanted.insert(disk.volume.clone());
            seen.held_back.remove(&disk.name);
            seen.new
                .extend(earlier.is_none().then(|| disk.name.clone()));
            seen.working.extend(wait.then(|| disk.name.clone()));
        }
    }

    fn unplug(&mut self, name: &str, disks: &[Disk]) {
        let is_busy = |disk: &Disk| {
            (self.state.obstacles())
                .any(|it| matches!(it, Fault::Damage(busy, _) if busy.name == disk.name))
        };
        let has_a_busy_one = disks.iter().any(is_busy);
        let seen = self.seen.entry(vm(name)).or_default();
        for disk in disks {
            seen.new.remove(&disk.name);
            if seen.working.remove(&disk.name) && has_a_busy_one && !is_busy(disk) {
                seen.held_back.insert(disk.name.clone());
            }
        }
    }

    fn awaited(&mut self, condition: &Condition) -> WaitExpectation {
        if let Condition::Vm(name, VmPhase::Running) | Condition::VmOn(name, _) = condition {
            self.seen.entry(vm(name)).or_default().is_running = true;
        }
        let state = &self.state;
        match condition {
            Condition::Gate { name, .. } => {
                self.fire(name);
                // A gate that does not fire breaks no invariant.
                Owed
            }
            Condition::Volume {
                vm: name,
                disk,
                phase,
            } => {
                let seen = self.seen.entry(vm(name)).or_default();
                match phase {
                    VolumePhase::Ready => {
                        seen.working.extend(seen.new.take(&disk.name));
                        let wanted = state.desired.instance(name).ok();
                        let volume = wanted.and_then(|it| it.disks.get(&disk.name));
                        volume.map_or(Hindered, |it| state.arrival(&vm(name), Some(it)))
                    }
                    VolumePhase::Detaching if seen.held_back.contains(&disk.name) => {
                        let is_only_busy = state.faults() == 1 && state.down() == 0;
                        Unknown.only_if(!is_only_busy || state.is_obscure)
                    }
                    _ => Unknown,
                }
            }
            Condition::Detached(volume) => state
                .departure()
                .max(Hindered.only_if(state.is_wanted(volume))),
            Condition::Migration(_, MigrationPhase::Succeeded) => {
                let moving = state
                    .desired
                    .consumers
                    .iter()
                    .filter(|it| it.1.placement.is_moving());
                let expectation = moving
                    .map(|it| state.migration(it.0, 0))
                    .max()
                    .unwrap_or(Unknown);
                self.end_migrations();
                expectation
            }
            Condition::VmOn(_, 1)
                if state.is_failing_over
                    && state.has_only_a_fenced_node()
                    && state.plan.nodes == 2 =>
            {
                let mut disks = state
                    .desired
                    .consumers
                    .values()
                    .flat_map(|it| it.disks.values());
                Hindered
                    .only_if(disks.any(|it| state.is_missing(it)))
                    .max(state.rest())
            }
            Condition::Vm(name, VmPhase::Running) => state.arrival(&vm(name), None),
            Condition::Vm(name, VmPhase::Failed) => Hindered
                .only_if(!state.desired.has_failed(&vm(name)))
                .max(state.departure()),
            Condition::Pod(pod, PodPhase::Running) => {
                state.arrival(&Consumer::Pod(pod.clone()), None)
            }
            _ => Unknown,
        }
    }
}
