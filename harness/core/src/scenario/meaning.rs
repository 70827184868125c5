//! What a step means: the intents that it has, and what else it changes of the wanted state.

use std::collections::BTreeMap;

use plugfest_contract::layout::STATE_VOLUME;

use super::desired::{Desired, Fault, Refusal, Wanted};
use super::intent::Intent;
use super::plan::{Consumer, Vm};
use super::step::{Action, DeleteTarget, Disk, NodeNumber, Object};
use super::words::{Component, RunStrategy};

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

impl Intent {
    fn start(consumer: Consumer, node: String, volumes: &[String], state: Option<&String>) -> Self {
        let mut disks = Vec::from_iter(volumes.iter().map(|it| Disk::of(it)));
        disks.extend(state.map(|it| Disk::named(STATE_VOLUME, it)));
        let state = state.cloned();
        Self::Start {
            consumer,
            node,
            disks,
            state,
        }
    }

    fn start_vm(
        name: String,
        vms: &BTreeMap<String, Vm>,
        name_of: impl Fn(NodeNumber) -> String,
    ) -> Self {
        let vm = vms.get(&name).cloned().unwrap_or_default();
        Self::start(
            Consumer::Vm(name),
            name_of(vm.node),
            &vm.disks,
            vm.state.as_ref(),
        )
    }

    /// What follows when a consumer's guest ends: a new instance, if its run strategy says so.
    pub fn after_the_loss_of(
        consumer: &Consumer,
        vms: &BTreeMap<String, Vm>,
        name_of: impl Fn(NodeNumber) -> String,
    ) -> Vec<Self> {
        use RunStrategy::{Always, RerunOnFailure};
        match consumer {
            Consumer::Vm(vm)
                if matches!(
                    vms.get(vm).and_then(|it| it.run_strategy),
                    Some(Always | RerunOnFailure)
                ) =>
            {
                vec![
                    Self::Stop(consumer.clone()),
                    Self::start_vm(vm.clone(), vms, name_of),
                ]
            }
            _ => Vec::new(),
        }
    }

    /// Those of one step, taken where `desired` holds. Only the runner knows the UIDs of the pods that
    /// it deletes, and which guests a node fault ends.
    pub fn of(
        action: &Action,
        vms: &BTreeMap<String, Vm>,
        desired: &Desired,
        name_of: impl Fn(NodeNumber) -> String,
    ) -> Vec<Self> {
        let start_vm = |name| Self::start_vm(name, vms, &name_of);
        let strategy = |vm: &str| vms.get(vm).and_then(|it| it.run_strategy);
        let lose_launcher = |vm: String| {
            let again = Self::after_the_loss_of(&Consumer::Vm(vm.clone()), vms, &name_of);
            [vec![Self::DeleteLauncher { vm }], again].concat()
        };
        match action.clone() {
            Action::Plug {
                vm,
                disks,
                refused: false,
                persist,
            } => {
                let persists = persist && strategy(&vm).is_some();
                let plugs = !persists || desired.instance(&vm).is_ok();
                let of_a_disk = |disk: Disk| {
                    let add = persists.then(|| Self::AddToTemplate {
                        vm: vm.clone(),
                        disk: disk.clone(),
                    });
                    add.into_iter().chain(plugs.then(|| Self::Plug {
                        vm: vm.clone(),
                        disk,
                    }))
                };
                disks.into_iter().flat_map(of_a_disk).collect()
            }
            Action::Unplug {
                vm,
                disks,
                refused: false,
                persist,
            } => {
                let of_a_disk = |Disk { name, .. }| {
                    let persists = persist
                        && desired
                            .record(&vm)
                            .is_some_and(|it| it.template.contains_key(&name));
                    let unplugs = !persists
                        || desired
                            .instance(&vm)
                            .is_ok_and(|it| it.disks.contains_key(&name));
                    let remove = persists.then(|| Self::RemoveFromTemplate {
                        vm: vm.clone(),
                        name: name.clone(),
                    });
                    remove.into_iter().chain(unplugs.then(|| Self::Unplug {
                        vm: vm.clone(),
                        name,
                    }))
                };
                disks.into_iter().flat_map(of_a_disk).collect()
            }
            Action::Start(vm) => vec![start_vm(vm)],
            Action::Stop(vm) => vec![Self::Stop(Consumer::Vm(vm))],
            Action::RestartVm(vm) => vec![Self::Stop(Consumer::Vm(vm.clone())), start_vm(vm)],
            Action::Migrate {
                vm,
                node,
                refused: false,
                ..
            } => {
                let node = node.map(&name_of);
                vec![Self::Migrate { vm, node }]
            }
            Action::Pod {
                name,
                volumes,
                node,
                ..
            } => vec![Self::start(
                Consumer::Pod(name),
                name_of(node),
                &volumes,
                None,
            )],
            Action::Delete { what, .. } => match what {
                DeleteTarget::Pod(name) => vec![Self::Stop(Consumer::Pod(name))],
                // The launcher on another node is a migration's target.
                DeleteTarget::LauncherPodOf(vm, Some(node))
                    if desired
                        .instance(&vm)
                        .is_ok_and(|it| it.placement.node() != name_of(node)) =>
                {
                    Vec::new()
                }
                DeleteTarget::LauncherPodOf(vm, _) => lose_launcher(vm),
                DeleteTarget::AttachmentPodOf(vm, _) => {
                    let uids = Vec::new();
                    vec![Self::DeleteAttachmentPods { vm, uids }]
                }
                DeleteTarget::Claim(_)
                | DeleteTarget::Pv(_)
                | DeleteTarget::Migration(_)
                | DeleteTarget::Node(_) => Vec::new(),
            },
            Action::Patch {
                object: Object::VirtualMachine(vm),
                merge,
            } if merge.pointer("/spec/template").is_some() => vec![Self::PatchTemplate { vm }],
            Action::Patch {
                object: Object::Node(node),
                ref merge,
            } if let Some(taints) = merge.pointer("/spec/taints") => {
                let mut taints = taints.as_array().into_iter().flatten();
                match (taints.find(|it| it["key"] == OUT_OF_SERVICE), name_of(node)) {
                    (Some(it), node) if it["effect"] == "NoExecute" => {
                        vec![Self::OutOfService(node.clone()), Self::Evict(node)]
                    }
                    (Some(_), node) => vec![Self::OutOfService(node)],
                    (None, node) => vec![Self::InService(node)],
                }
            }
            Action::OutOfService { node, .. } => {
                vec![
                    Self::OutOfService(name_of(node)),
                    Self::Evict(name_of(node)),
                ]
            }
            Action::Partition { node, .. } => vec![Self::Partition(name_of(node))],
            Action::Crash(it) if it.component == Component::Node => {
                vec![Self::PowerOff(name_of(it.node))]
            }
            Action::Restart(it) if it.component == Component::Node => {
                vec![
                    Self::PowerOff(name_of(it.node)),
                    Self::PowerOn(name_of(it.node)),
                ]
            }
            // kubelet ends such a pod, and leaves its object.
            Action::Patch {
                object: Object::LauncherPodOf(vm),
                merge,
            } if merge.pointer("/spec/activeDeadlineSeconds").is_some() => lose_launcher(vm),
            Action::Crash(process) => vec![Self::Crash(process)],
            Action::Restart(process) => vec![Self::Restart(process)],
            _ => Vec::new(),
        }
    }
}

impl Desired {
    /// The steps inside a `parallel` are the caller's to take. Nodes go by their numbers.
    pub fn take(&mut self, action: &Action, vms: &BTreeMap<String, Vm>) -> Result<(), Refusal> {
        for intent in Intent::of(action, vms, self, |node| node.to_string()) {
            self.check(&intent, vms)?;
            self.apply(&intent);
            if let Intent::PowerOff(node) | Intent::Evict(node) = &intent {
                self.lose_all_on(node, vms);
            }
        }
        match action {
            Action::Plug { vm, persist, .. } | Action::Unplug { vm, persist, .. } => {
                let has_a_template = vms.get(vm).is_some_and(|it| it.run_strategy.is_some());
                if !(*persist && has_a_template) {
                    self.instance(vm)?;
                }
            }
            Action::Migrate { name, .. } => self.migrations.extend(name.clone()),
            // What becomes of a VM depends on where it is by then, which only the runner knows.
            Action::Drain { gate, node } => {
                let is_evicted = |it: &Consumer, wanted: &Wanted| {
                    matches!(it, Consumer::Pod(_)) && wanted.placement.node() == node.to_string()
                };
                self.consumers.retain(|it, wanted| !is_evicted(it, wanted));
                self.arm(gate, Fault::Drain)?
            }
            Action::Partition { gate, node } => {
                self.arm(gate, Fault::OfANode(Intent::Rejoin(node.to_string())))?
            }
            Action::OutOfService { gate, node } => {
                self.arm(gate, Fault::OfANode(Intent::InService(node.to_string())))?
            }
            Action::CreateClaim(volume) if !self.claims.insert(volume.clone()) => {
                return Err(Refusal::HasClaim(volume.clone()));
            }
            Action::Delete {
                what: DeleteTarget::Claim(volume),
                ..
            } => drop(self.claims.remove(volume)),
            Action::Arm(gate) => self.arm(&gate.name, Fault::Gate(gate.clone()))?,
            Action::Damage {
                gate, disk, harm, ..
            } => self.arm(gate, Fault::Damage(disk.clone(), *harm))?,
            Action::Release { gate, .. } => {
                let fault = self.gates.get_mut(gate).and_then(Option::take);
                if let Fault::OfANode(end) =
                    fault.ok_or_else(|| Refusal::IsReleased(gate.clone()))?
                {
                    self.apply(&end);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn lose_all_on(&mut self, node: &str, vms: &BTreeMap<String, Vm>) {
        let here = self
            .consumers
            .iter()
            .filter(|it| it.1.placement.node() == node);
        for consumer in Vec::from_iter(here.map(|it| it.0.clone())) {
            let again = Intent::after_the_loss_of(&consumer, vms, |node| node.to_string());
            [Intent::Lose(consumer)]
                .iter()
                .chain(&again)
                .for_each(|it| self.apply(it));
        }
    }
}
