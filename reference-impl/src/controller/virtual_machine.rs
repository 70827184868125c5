//! Decides what a VirtualMachine needs next: an instance or none, and the disks that were asked for.
//!
//! Each change is one write, and is decided again from what is there. So a crash between two loses
//! nothing.

use std::time::Duration;

use kube::ResourceExt;

use crate::api::StateChangeRequest::{Start, Stop};
use crate::api::{
    RESTART_REQUIRED, RunStrategy, Spec, VirtualMachine, VirtualMachineStatus, VmPhase, Vmi,
};
use crate::requests::apply;
use plugfest_contract::layout::FINALIZER;

/// An instance that fails without having run is kept this long, so that it is not made without end.
const BACK_OFF: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    pub vm: VirtualMachine,
    pub instance: Option<Vmi>,
    pub instance_age: Duration,
    pub is_declarative: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    Finalizer(bool),
    Status(VirtualMachineStatus),
    TemplateVolumes(Spec),
    InstanceVolumes(Spec),
    CreateInstance(Spec),
    DeleteInstance,
}

pub(super) fn decide(view: &View) -> Option<Change> {
    let has_finalizer = view.vm.finalizers().iter().any(|it| it == FINALIZER);
    match (
        view.vm.metadata.deletion_timestamp.is_some(),
        &view.instance,
    ) {
        (true, Some(instance)) => delete(instance),
        (true, None) => has_finalizer.then_some(Change::Finalizer(false)),
        (false, _) if !has_finalizer => Some(Change::Finalizer(true)),
        (false, _) => (volume_request(view).or_else(|| declared_volumes(view)))
            .or_else(|| state(view))
            .or_else(|| report(view)),
    }
}

impl View {
    fn live_instance(&self) -> Option<&Vmi> {
        self.instance.as_ref().filter(|it| !it.has_ended())
    }

    fn status(&self, change: impl FnOnce(&mut VirtualMachineStatus)) -> Option<Change> {
        let mut status = self.vm.status.clone();
        change(&mut status);
        (status != self.vm.status).then_some(Change::Status(status))
    }
}

fn delete(instance: &Vmi) -> Option<Change> {
    (instance.metadata.deletion_timestamp.is_none()).then_some(Change::DeleteInstance)
}

/// The oldest goes to the instance, then to the template, and then away.
fn volume_request(view: &View) -> Option<Change> {
    let request = view.vm.status.volume_requests.first()?;
    let changed = |spec: &Spec| {
        let mut spec = spec.clone();
        apply(&mut spec, request).ok().map(|()| spec)
    };
    (view.live_instance().and_then(|it| changed(&it.spec)))
        .map(Change::InstanceVolumes)
        .or_else(|| changed(&view.vm.spec.template.spec).map(Change::TemplateVolumes))
        .or_else(|| view.status(|it| drop(it.volume_requests.remove(0))))
}

fn declared_volumes(view: &View) -> Option<Change> {
    let instance = view.live_instance().filter(|_| view.is_declarative)?;
    let (mut spec, template) = (fixed_part(&instance.spec), &view.vm.spec.template.spec);
    for volume in template.hotplug_volumes() {
        // A name that the instance booted with needs a restart.
        if spec.volumes.iter().all(|it| it.name != volume.name) {
            let disks = template.domain.devices.disks.iter();
            (spec.domain.devices.disks).extend(disks.filter(|it| it.name == volume.name).cloned());
            spec.volumes.push(volume.clone());
        }
    }
    (spec != instance.spec).then_some(Change::InstanceVolumes(spec))
}

pub(super) fn fixed_part(spec: &Spec) -> Spec {
    let mut fixed = spec.clone();
    let is_hotplugged = |name: &str| spec.hotplug_volumes().any(|it| it.name == name);
    fixed.volumes.retain(|it| !it.is_hotpluggable());
    (fixed.domain.devices.disks).retain(|it| !is_hotplugged(&it.name));
    fixed
}

fn state(view: &View) -> Option<Change> {
    use RunStrategy::{Always, Halted, Once, RerunOnFailure};
    let (strategy, status) = (view.vm.spec.run_strategy, &view.vm.status);
    let create = || Some(Change::CreateInstance(view.vm.spec.template.spec.clone()));
    let has_ended = |it: &Vmi| {
        it.has_ended() && (!it.status.node_name.is_empty() || view.instance_age >= BACK_OFF)
    };
    match (
        status.state_change_requests.first(),
        &view.instance,
        strategy,
    ) {
        (Some(Stop { uid }), Some(instance), _) if instance.uid() == uid => delete(instance),
        (Some(Start), None, strategy) if strategy != Halted => create(),
        (Some(Start), Some(instance), _) if instance.metadata.deletion_timestamp.is_some() => None,
        (Some(_), ..) => view.status(|it| drop(it.state_change_requests.remove(0))),
        (None, None, Always | Once) => create(),
        (None, None, RerunOnFailure) if status.run_strategy != Some(RerunOnFailure) => create(),
        (None, Some(instance), Halted) => delete(instance),
        (None, Some(instance), Always) if has_ended(instance) => delete(instance),
        (None, Some(instance), RerunOnFailure) if has_ended(instance) => {
            // Once the instance is gone, only a request says that it had failed.
            let uid = instance.uid().to_owned();
            match instance.status.phase {
                VmPhase::Failed => delete(instance)
                    .and(view.status(|it| it.state_change_requests = vec![Stop { uid }, Start])),
                _ => delete(instance),
            }
        }
        _ => None,
    }
}

fn report(view: &View) -> Option<Change> {
    let differs = |it: &Vmi| fixed_part(&it.spec) != fixed_part(&view.vm.spec.template.spec);
    let needs_restart = view.live_instance().is_some_and(differs);
    view.status(|status| {
        let why = "the template has changed in more than its hotplugged disks".to_owned();
        (status.conditions).set(RESTART_REQUIRED, needs_restart.then_some((true, "", why)));
        status.run_strategy = Some(view.vm.spec.run_strategy);
    })
}
