//! The episodes that change what is wanted. Each gives nothing if it does not fit.

use super::builder::{Builder, Change, MOST_NODES, Name, Progress};
use crate::explore::draft::parallel;
use crate::scenario::{Action, Condition, DeleteTarget, Disk, VmPhase};

pub fn plug_several(it: &mut Builder) {
    let mut volumes = it.free_volumes();
    volumes.truncate(it.dice.between(1, 2));
    it.make(&Change::new(it.vm(0), volumes, true), true);
}

pub fn one(it: &mut Builder, wait: bool) -> Option<()> {
    let change = it.any_change(25)?;
    it.make(&change, wait);
    Some(())
}

pub fn flurry(it: &mut Builder) -> Option<()> {
    it.hurry(2, 4);
    Some(())
}

pub fn delete_attachment_pod(it: &mut Builder) -> Option<()> {
    let (vm, _) = it.any_disk()?;
    it.settle(vm);
    take_the_pod_from(it, vm, true);
    Some(())
}

pub fn take_the_pod_from(it: &mut Builder, vm: Name, wait: bool) {
    let what = DeleteTarget::AttachmentPodOf(vm.to_owned(), None);
    let force = it.dice.chance(25);
    it.step_waiting(Action::Delete { what, force }, wait);
    for volume in it.volumes_of(vm) {
        it.progress.insert((vm, volume), Progress::Unsure);
    }
}

pub fn restart_vm(it: &mut Builder) -> Option<()> {
    let name = it.any_vm()?;
    let vm = name.to_owned();
    if !it.has_templates && it.dice.chance(30) {
        let (what, force) = (
            DeleteTarget::LauncherPodOf(vm.clone(), None),
            it.dice.chance(50),
        );
        it.step(Action::Delete { what, force });
        it.step(Action::Await(Condition::Vm(vm.clone(), VmPhase::Failed)));
    }
    let wait = it.dice.chance(50);
    if it.has_templates && it.dice.chance(50) {
        it.step(Action::RestartVm(vm));
    } else {
        it.step_waiting(Action::Stop(vm.clone()), wait);
        it.step(Action::Start(vm));
    }
    if it.can_migrate {
        it.vms.insert(name, 1);
    } else if it.has_failed_over {
        it.vms.insert(name, MOST_NODES);
    }
    one(it, wait).or(Some(()))
}

pub fn visit_of_a_pod(it: &mut Builder) -> Option<()> {
    let volume = it.any_free_volume()?;
    let name = format!("pod-{}", it.draft.items.len());
    let (node, wait) = (it.dice.between(1, it.nodes), it.dice.chance(70));
    let (what, force) = (DeleteTarget::Pod(name.clone()), it.dice.chance(25));
    let pod = Action::Pod {
        name,
        volumes: vec![volume.to_owned()],
        twice: Vec::new(),
        fill: false,
        node,
    };
    it.step_waiting(pod, wait);
    it.step_waiting(Action::Delete { what, force }, wait);
    it.note_a_use(volume);
    Some(())
}

/// Two changes at once, to different volumes and VMs.
pub fn side_by_side(it: &mut Builder) -> Option<()> {
    let volumes = Vec::from_iter(it.volumes.keys().copied());
    let first = it.dice.below(volumes.len());
    let changes = [
        it.toggle(it.vm(0), volumes[first])?,
        it.toggle(it.vms.keys().nth(1)?, volumes[(first + 1) % volumes.len()])?,
    ];
    let mut branches = Vec::new();
    for mut change in changes {
        let start = it.draft.items.len();
        it.make(&change, true);
        if it.dice.chance(30) {
            change.is_plug = !change.is_plug;
            it.make(&change, true);
        }
        branches.push(it.draft.items.split_off(start));
    }
    it.draft.items.push(parallel(branches));
    Some(())
}

pub fn refusal(it: &mut Builder) -> Option<()> {
    let (name, volume) = (it.any_vm()?, it.dice.pick(it.volumes.keys().copied())?);
    let change = Change::new(name, vec![volume], it.has(name, volume));
    it.step(change.action(vec![Disk::of(volume)], true));
    let runs = Condition::Vm(name.to_owned(), VmPhase::Running);
    it.step(Action::Expect(runs));
    Some(())
}
