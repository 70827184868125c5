//! The episodes that move a VM. Each gives nothing if it does not fit, and ends with the VM on a known node.

use super::builder::{Builder, MOST_NODES, Name};
use super::faults::component_at;
use crate::scenario::{
    Action, Component, Condition, DeleteTarget, Effect, Gate, MigrationPhase, Point, Process,
};

fn movable(it: &Builder) -> Option<Name> {
    it.can_migrate.then(|| it.vm(0))
}

fn ask(it: &mut Builder, vm: Name, name: Option<String>) {
    let (vm, node, refused, wait) = (vm.to_owned(), None, false, name.is_none());
    it.step_waiting(
        Action::Migrate {
            vm,
            node,
            name,
            refused,
        },
        wait,
    );
}

fn arrive(it: &mut Builder, vm: Name) {
    it.vms.insert(vm, MOST_NODES + 1 - it.vms[vm]);
}

pub fn migration(it: &mut Builder) -> Option<()> {
    let vm = movable(it)?;
    it.hurry(0, 1);
    ask(it, vm, None);
    arrive(it, vm);
    Some(())
}

/// It is held on its way, while disks change or a part of the subject restarts. Then it is let go, or aborted.
pub fn held_migration(it: &mut Builder) -> Option<()> {
    let vm = movable(it)?;
    let points = [Point::SchedulingLauncher, Point::Transfer(vm.to_owned())];
    let point = it.dice.pick(
        points
            .into_iter()
            .filter(|point| it.components.contains(&component_at(point))),
    )?;
    let (gate, name) = (it.new_gate("hold"), it.new_gate("move"));
    it.step(Action::Arm(Gate::new(&gate, point, Effect::Hold)));
    ask(it, vm, Some(name.clone()));
    it.step(Action::await_gate(&gate));
    it.hurry(0, 2);
    let (component, node) = (Component::Mounter, it.dice.between(1, MOST_NODES));
    let victim = it.dice.pick([
        Process::only(Component::Controller),
        Process { component, node },
    ])?;
    if it.components.contains(&victim.component) && it.dice.chance(40) {
        it.step(Action::Restart(victim));
    }
    if it.dice.chance(35) {
        let (what, force) = (DeleteTarget::Migration(name), false);
        it.step(Action::Delete { what, force });
        it.step(Action::release(&gate));
    } else {
        it.step(Action::release(&gate));
        it.step(Action::Await(Condition::Migration(
            name,
            MigrationPhase::Succeeded,
        )));
        arrive(it, vm);
    }
    Some(())
}

/// It needs a cluster to itself, as a crash of kubelet does.
pub fn drain(it: &mut Builder) -> Option<()> {
    let vm = movable(it).filter(|_| it.components.contains(&Component::Kubelet))?;
    it.hurry(0, 1);
    let (gate, node) = (it.new_gate("drain"), it.vms[vm]);
    it.step(Action::Drain {
        gate: gate.clone(),
        node,
    });
    it.step(Action::release(&gate));
    arrive(it, vm);
    Some(())
}
