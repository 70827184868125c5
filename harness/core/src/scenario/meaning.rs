//! What a step means: the intents that it has, and what else it changes of the wanted state.

use std::collections::BTreeMap;

use plugfest_contract::layout::STATE_VOLUME;

use super::desired::{Desired, Fault, Refusal, Wanted};
use super::intent::Intent;
use super::plan::{Consumer, Vm};
use super::step::{Action, DeleteTarget, Disk, NodeNumber, Object};
use super::words::RunStrategy;

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

impl Intent {
    /// Those of one step, taken where `desired` holds. Only the runner knows the UIDs of the pods that it deletes.
    pub fn of(
        action: &Action,
        vms: &BTreeMap<String, Vm>,
        desired: &Desired,
        name_of: impl Fn(NodeNumber) -> String,
    ) -> Vec<Self> {
        let start = |consumer, node, volumes: &[String], state: Option<&String>| {
            let mut disks = Vec::from_iter(volumes.iter().map(|it| Disk::of(it)));
            disks.extend(state.map(|it| Disk::named(STATE_VOLUME, it)));
            let (node, state) = (name_of(node), state.cloned());
            Self::Start {
                consumer,
                node,
                disks,
                state,
            }
        };
        let start_vm = |name: String| {
            let vm = vms.get(&name).cloned().unwrap_or_default();
            start(Consumer::Vm(name), vm.node, &vm.disks, vm.state.as_ref())
        };
        let restart = |vm: String| vec![Self::Stop(Consumer::Vm(vm.clone())), start_vm(vm)];
        let strategy = |vm: &str| vms.get(vm).and_then(|it| it.run_strategy);
        let lose_launcher = |vm: String| match strategy(&vm) {
            Some(RunStrategy::Always | RunStrategy::RerunOnFailure) => {
                [vec![Self::DeleteLauncher { vm: vm.clone() }], restart(vm)].concat()
            }
            _ => vec![Self::DeleteLauncher { vm }],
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
            Action::RestartVm(vm) => restart(vm),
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
            } => vec![start(Consumer::Pod(name), node, &volumes, None)],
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
                DeleteTarget::Claim(_) | DeleteTarget::Pv(_) | DeleteTarget::Migration(_) => {
                    Vec::new()
                }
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
                vec![match taints.any(|it| it["key"] == OUT_OF_SERVICE) {
                    true => Self::OutOfService(name_of(node)),
                    false => Self::InService(name_of(node)),
                }]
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
                fault.ok_or_else(|| Refusal::IsReleased(gate.clone()))?;
            }
            _ => {}
        }
        Ok(())
    }
}
