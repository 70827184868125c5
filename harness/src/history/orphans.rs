//! What is there that nobody wants.

use super::event::Thing;
use super::objects::{Life, Role};
use super::world::World;
use crate::scenario::Consumer;

/// One way in which a node holds a volume.
pub(super) struct Hold<'a> {
    handle: &'a str,
    node: &'a str,
    /// Where it is published, if that is the way.
    path: &'a str,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Orphan {
    pub volume: Option<String>,
    pub text: String,
    pub kind: Leftover,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leftover {
    /// By the API server's account, or by the driver's answers.
    Hold {
        node: String,
    },
    Mount {
        node: String,
        path: String,
    },
    Loop {
        node: String,
        backing: String,
    },
    PodOrEntry,
    InALauncher,
}

impl World {
    pub fn orphans(&self) -> Vec<Orphan> {
        let is_orphan = |hold: &Hold| {
            !self.is_wanted(hold.handle, Some(hold.node)) || self.is_of_a_gone_pod(hold.path)
        };
        let holds = self.holds(None).into_iter().filter(is_orphan);
        let holds = holds.map(|hold| {
            let node = hold.node.to_owned();
            orphan(
                self.volume_of_handle(hold.handle),
                hold.text,
                Leftover::Hold { node },
            )
        });
        let things = (self.snapshots.values()).flat_map(|it| {
            it.things
                .iter()
                .filter_map(|thing| self.orphaned_thing(&it.node, &it.things, thing))
        });
        let mut orphans: Vec<_> = holds
            .chain(self.orphaned_pods())
            .chain(self.orphaned_entries())
            .chain(things)
            .collect();
        // Every node sees the same loop devices.
        orphans.sort();
        orphans.dedup_by(|a, b| (&a.volume, &a.text) == (&b.volume, &b.text));
        orphans
    }

    /// Of the volume with this handle, or of all.
    pub(super) fn holds(&self, only: Option<&str>) -> Vec<Hold<'_>> {
        let mut holds = Vec::new();
        let mut hold = |handle, node, path, how: std::fmt::Arguments| {
            if only.is_some_and(|only| only != handle) {
                return;
            }
            let volume = self.volume_of_handle(handle).unwrap_or(handle);
            let text = format!("volume {volume} is still {how} on {node}");
            holds.push(Hold {
                handle,
                node,
                path,
                text,
            });
        };
        for it in self.attachments.values() {
            let error = it.error.as_ref().map(|error| format!(" ({error})"));
            let how = format_args!("in a VolumeAttachment{}", error.unwrap_or_default());
            hold(self.handle_of_pv(&it.pv), &it.node, "", how);
        }
        for it in self.nodes.values() {
            it.attached.iter().for_each(|handle| {
                hold(handle, &it.node, "", format_args!("in `volumesAttached`"))
            });
            it.in_use
                .iter()
                .for_each(|handle| hold(handle, &it.node, "", format_args!("in `volumesInUse`")));
        }
        for ((handle, node), held) in &self.ledger {
            if held.attached {
                hold(handle, node, "", format_args!("attached"));
            }
            held.staged
                .iter()
                .for_each(|path| hold(handle, node, "", format_args!("staged at {path}")));
            held.published
                .iter()
                .for_each(|path| hold(handle, node, path, format_args!("published at {path}")));
        }
        holds
    }

    fn is_wanted(&self, handle: &str, node: Option<&str>) -> bool {
        (self.consumers.values())
            .filter(|wanted| node.is_none_or(|node| node == wanted.node))
            .flat_map(|wanted| wanted.disks.values())
            .any(|volume| self.handle_of(volume) == Some(handle))
    }

    fn is_of_a_gone_pod(&self, path: &str) -> bool {
        let mut pods = path.split('/').filter_map(|part| self.all_pods.get(part));
        pods.any(|pod| pod.life == Life::Gone)
    }

    fn orphaned_pods(&self) -> impl Iterator<Item = Orphan> {
        self.pods.values().filter_map(|pod| {
            let owner = self.owner_of(&pod.uid);
            let vm = owner.and_then(|(_, wanted)| self.vms.get(&wanted.uid));
            let is_wanted = match pod.role {
                Role::Launcher | Role::Plain => owner.is_some(),
                Role::Attachment => vm.is_some_and(|vm| {
                    (vm.entries.iter())
                        .any(|(name, it)| vm.is_wanted(name, it) && it.pod_name == pod.name)
                }),
                Role::Trigger => false,
            };
            let only_claim = pod.claims.first().filter(|_| pod.claims.len() == 1);
            let text = format!("{} pod {} is still there", pod.role, pod.name);
            let volume = only_claim.and_then(|it| self.volume_of_claim(it));
            (!is_wanted).then(|| orphan(volume, text, Leftover::PodOrEntry))
        })
    }

    fn orphaned_entries(&self) -> impl Iterator<Item = Orphan> {
        let live = (self.consumers.values()).filter_map(|wanted| self.vms.get(&wanted.uid));
        live.flat_map(move |vm| {
            let unwanted = vm
                .entries
                .iter()
                .filter(|(name, it)| !vm.is_wanted(name, it));
            unwanted.map(move |(name, entry)| {
                let text = format!(
                    "VM {} still has a status entry for {name}, in {}",
                    vm.name, entry.phase
                );
                orphan(
                    self.volume_of_claim(&entry.claim),
                    text,
                    Leftover::PodOrEntry,
                )
            })
        })
    }

    fn orphaned_thing(&self, node: &str, all: &[Thing], thing: &Thing) -> Option<Orphan> {
        let wants = |pod: &str, name: &str| {
            self.owner_of(pod)
                .is_some_and(|(_, it)| it.disks.contains_key(name))
        };
        let launcher = |pod: &str| {
            self.all_pods
                .get(pod)
                .map_or(pod.to_owned(), |it| it.name.clone())
        };
        let (volume, text) = match thing {
            Thing::Mount { path } => {
                let handle = self.handle_in(path);
                let unwanted = handle.is_some_and(|handle| !self.is_wanted(handle, Some(node)));
                (unwanted || self.is_of_a_gone_pod(path)).then_some(())?;
                (
                    handle.and_then(|it| self.volume_of_handle(it)),
                    format!("{path} is still mounted on {node}"),
                )
            }
            Thing::Loop { name, backing } => {
                let handle = self.handle_in(backing);
                let is_kubelets = backing.contains("/kubernetes.io/csi/");
                let unwanted = handle.is_some_and(|handle| {
                    !self.is_wanted(handle, None) && (is_kubelets || !self.may_keep_a_loop(handle))
                });
                (unwanted || self.is_of_a_gone_pod(backing)).then_some(())?;
                (
                    handle.and_then(|it| self.volume_of_handle(it)),
                    format!("{name} is still attached to {backing}"),
                )
            }
            Thing::Target { pod, name, device } => {
                (!wants(pod, name)).then_some(())?;
                let what = if device.is_some() {
                    "a device node"
                } else {
                    "a mount"
                };
                let owner = self
                    .owner_of(pod)
                    .map_or(Consumer::Vm(String::new()), |(owner, _)| owner.clone());
                let volume = self.volume_of_disk(&owner, name);
                (
                    volume,
                    format!(
                        "launcher {} still has {what} for disk {name}",
                        launcher(pod)
                    ),
                )
            }
            Thing::Rule { pod, device } => {
                let of_a_target = all.iter().any(|other| {
                    matches!(other, Thing::Target { pod: its_pod, name, device: Some(it) }
                        if its_pod == pod && it == device && wants(pod, name))
                });
                let mut open = self.sessions.iter();
                let of_a_session = open
                    .any(|(key, it)| key.0 == *pod && it.device == *device && wants(pod, &key.1));
                (!of_a_target && !of_a_session).then_some(())?;
                (
                    None,
                    format!(
                        "launcher {} may still open block device {device}",
                        launcher(pod)
                    ),
                )
            }
        };
        let node = node.to_owned();
        let kind = match thing.clone() {
            Thing::Mount { path } => Leftover::Mount { node, path },
            Thing::Loop { backing, .. } => Leftover::Loop { node, backing },
            Thing::Target { .. } | Thing::Rule { .. } => Leftover::InALauncher,
        };
        Some(orphan(volume, text, kind))
    }
}

fn orphan(volume: Option<&str>, text: String, kind: Leftover) -> Orphan {
    let volume = volume.map(str::to_owned);
    Orphan { volume, text, kind }
}
