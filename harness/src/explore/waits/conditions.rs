//! Whether what a step waits for must come about.

use super::model::{Model, vm};
use super::obstacles::WaitExpectation;
use super::obstacles::WaitExpectation::{Hindered, Owed, Unknown};
use crate::scenario::{
    Action, Condition, Consumer, DeleteTarget, Disk, MigrationPhase, PodPhase, VmPhase,
    VolumePhase, Wanted,
};

impl Model<'_> {
    /// Once the step has been applied. That of a step which is not named here is in doubt.
    pub fn wait_of(&self, action: &Action, wait: bool) -> WaitExpectation {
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

    pub fn awaited(&mut self, condition: &Condition) -> WaitExpectation {
        if let Condition::Vm(name, VmPhase::Running) | Condition::VmOn(name, _) = condition {
            self.seen.entry(vm(name)).or_default().is_running = true;
        }
        if let Condition::VmOn(name, node) = condition
            && self.state.is_failing_over
        {
            self.state.desired.end_migration(name, &node.to_string());
            self.state.survey();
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
