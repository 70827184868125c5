//! The episodes that take a node away. Each gives nothing if it does not fit.

use super::builder::{Builder, MOST_NODES, Name, Progress};
use super::faults::A_MOMENT;
use crate::scenario::{Action, Component, Condition, DeleteTarget, Process, VmPhase};

const NODE: Process = Process::node(MOST_NODES);

fn victim(it: &Builder) -> Option<Name> {
    it.components.contains(&Component::Node).then_some(())?;
    Some(it.vms.iter().find(|it| *it.1 == NODE.node)?.0)
}

fn come_back(it: &mut Builder, vm: Name, condition: Condition) {
    it.step(Action::Await(condition));
    for volume in it.volumes_of(vm) {
        it.progress.insert((vm, volume), Progress::Unsure);
    }
}

/// Only a VirtualMachine comes back.
pub fn reboot(it: &mut Builder) -> Option<()> {
    let vm = victim(it).filter(|_| it.has_templates && it.vms.len() == 1 && !it.has_failed_over)?;
    (!it.can_migrate).then_some(())?;
    it.hurry(0, 2);
    if it.dice.chance(50) {
        it.step(Action::Crash(NODE));
        it.hurry(0, 1);
    }
    it.step(Action::Restart(NODE));
    come_back(it, vm, Condition::Vm(vm.to_owned(), VmPhase::Running));
    Some(())
}

pub fn failover(it: &mut Builder) -> Option<()> {
    let vm = victim(it).filter(|_| it.has_templates && it.vms.len() == 1 && !it.can_migrate)?;
    it.hurry(0, 2);
    let gate = it.new_gate("taint");
    it.step(Action::Crash(NODE));
    it.step(Action::OutOfService {
        gate: gate.clone(),
        node: NODE.node,
    });
    let what = DeleteTarget::LauncherPodOf(vm.to_owned(), None);
    it.step(Action::Delete { what, force: true });
    come_back(it, vm, Condition::VmOn(vm.to_owned(), 1));
    it.step(Action::Restart(NODE));
    it.step(Action::release(&gate));
    it.vms.insert(vm, 1);
    it.has_failed_over = true;
    Some(())
}

pub fn partition(it: &mut Builder) -> Option<()> {
    victim(it)?;
    it.hurry(0, 1);
    let gate = it.new_gate("cut");
    it.step(Action::Partition {
        gate: gate.clone(),
        node: NODE.node,
    });
    it.hurry(1, 2);
    it.step(A_MOMENT);
    it.step(Action::release(&gate));
    Some(())
}
