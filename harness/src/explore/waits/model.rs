//! Follows a scenario's steps, and what each has made sure of.

use std::collections::{BTreeMap, BTreeSet};

use super::noted::Waits;
use super::obstacles::WaitExpectation::{Hindered, Owed, Unknown};
use super::obstacles::{State, WaitExpectation};
use crate::scenario::{
    Action, Component, Condition, Consumer, DeleteTarget, Disk, Effect, EvictionStrategy, Fault,
    Hotplug, Object, Point, Step,
};

pub(super) struct Model<'a> {
    pub state: State<'a>,
    /// Of the last start of each consumer that was ever started.
    pub seen: BTreeMap<Consumer, Seen>,
    pub waits: Waits,
}

/// What the steps have made sure of. Disks go by their names.
#[derive(Default)]
pub(super) struct Seen {
    pub is_running: bool,
    pub working: BTreeSet<String>,
    /// Plugged for the first time, so that `Ready` cannot be left over from before.
    pub new: BTreeSet<String>,
    /// They stay Detaching, since they left together with one that is busy.
    pub held_back: BTreeSet<String>,
}

pub(super) fn vm(name: &str) -> Consumer {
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
    pub fn take(&mut self, step: &Step) {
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
        self.state.survey();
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
    pub fn end_migrations(&mut self) {
        for (name, vm) in &self.state.plan.vms {
            self.state.desired.end_migration(name, &vm.node.to_string());
        }
        self.state.survey();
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

    /// A gate that crashes a process has done so, and is out of the way itself.
    pub fn fire(&mut self, gate: &str) {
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
        // It waits for a VirtualMachine's persistent disks too.
        let names = wanted.clone().flat_map(|it| it.disks.keys().cloned());
        let seen = self.seen.entry(consumer.clone()).or_default();
        seen.working.extend(names.filter(|_| step.wait));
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
}
