//! The changes that a step makes to what is wanted. Histories store them.

use std::collections::BTreeMap;
use std::iter::repeat;

use plugfest_contract::layout::STATE_VOLUME;
use serde::{Deserialize, Serialize};

use super::plan::{Consumer, Vm};
use super::step::{Action, DeleteTarget, Disk, NodeNumber, Object, Process};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Intent {
    /// `state` is the volume among `disks` that holds its persistent state.
    Start {
        consumer: Consumer,
        node: String,
        disks: Vec<Disk>,
        state: Option<String>,
    },
    Stop(Consumer),
    Plug {
        vm: String,
        disk: Disk,
    },
    Unplug {
        vm: String,
        name: String,
    },
    DeleteLauncher {
        vm: String,
    },
    DeleteAttachmentPods {
        vm: String,
        uids: Vec<String>,
    },
    /// A VirtualMachine is to have this disk from each start on.
    AddToTemplate {
        vm: String,
        disk: Disk,
    },
    RemoveFromTemplate {
        vm: String,
        name: String,
    },
    /// With no `node`, to any other.
    Migrate {
        vm: String,
        node: Option<String>,
    },
    Crash(Process),
    Restart(Process),
    /// Of a node.
    PowerOff(String),
    PowerOn(String),
    /// A node's taints are replaced, with Kubernetes' out-of-service taint among them or without it.
    OutOfService(String),
    InService(String),
}

impl Intent {
    /// Those of one step. Only the runner knows the UIDs of the pods that it deletes.
    pub fn of(
        action: &Action,
        vms: &BTreeMap<String, Vm>,
        name_of: impl Fn(NodeNumber) -> String,
    ) -> Vec<Self> {
        let start = |consumer, node, volumes: &[String], state: Option<&String>| {
            let mut disks = Vec::from_iter(volumes.iter().map(|it| Disk::of(it)));
            disks.extend(state.map(|it| Disk::named(STATE_VOLUME, it)));
            let (node, state) = (name_of(node), state.cloned());
            vec![Self::Start {
                consumer,
                node,
                disks,
                state,
            }]
        };
        match action.clone() {
            Action::Plug { vm, disks, refused } if !refused => {
                let plug = |(vm, disk)| Self::Plug { vm, disk };
                repeat(vm).zip(disks).map(plug).collect()
            }
            Action::Unplug { vm, disks, refused } if !refused => {
                let unplug = |(vm, Disk { name, .. })| Self::Unplug { vm, name };
                repeat(vm).zip(disks).map(unplug).collect()
            }
            Action::Start(name) => match vms.get(&name) {
                Some(vm) => start(Consumer::Vm(name), vm.node, &vm.disks, vm.state.as_ref()),
                None => start(Consumer::Vm(name), 1, &[], None),
            },
            Action::Stop(vm) => vec![Self::Stop(Consumer::Vm(vm))],
            Action::Pod {
                name,
                volumes,
                node,
                ..
            } => start(Consumer::Pod(name), node, &volumes, None),
            Action::Delete { what, .. } => Vec::from_iter(match what {
                DeleteTarget::Pod(name) => Some(Self::Stop(Consumer::Pod(name))),
                DeleteTarget::LauncherPodOf(vm) => Some(Self::DeleteLauncher { vm }),
                DeleteTarget::AttachmentPodOf(vm) => Some(Self::DeleteAttachmentPods {
                    vm,
                    uids: Vec::new(),
                }),
                DeleteTarget::Claim(_) | DeleteTarget::Pv(_) => None,
            }),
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
            } if merge.pointer("/spec/activeDeadlineSeconds").is_some() => {
                vec![Self::DeleteLauncher { vm }]
            }
            Action::Crash(process) => vec![Self::Crash(process)],
            Action::Restart(process) => vec![Self::Restart(process)],
            _ => Vec::new(),
        }
    }
}
