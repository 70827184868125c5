//! What is there that nobody wants.

use std::collections::BTreeSet;

use plugfest_contract::Device;

use super::event::Thing;
use super::objects::{Attachment, Life, Role};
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
        let holds = self.holds().filter(is_orphan);
        let holds = holds.map(|hold| {
            let node = hold.node.to_owned();
            orphan(
                self.volume_of_handle(hold.handle),
                hold.text,
                Leftover::Hold { node },
            )
        });
        let things = (self.snapshots.values()).flat_map(|it| {
            let targets = it.things.iter().filter_map(|thing| match thing {
                Thing::Target { pod, name, device } if self.wants(pod, name) => {
                    Some((pod.as_str(), (*device)?))
                }
                _ => None,
            });
            let targets = targets.collect();
            (it.things.iter())
                .filter_map(move |thing| self.orphaned_thing(&it.node, &targets, thing))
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

    fn holds(&self) -> impl Iterator<Item = Hold<'_>> {
        let listed = (self.nodes.values()).flat_map(|it| it.attached.iter().chain(&it.in_use));
        let handles = listed.chain(self.ledger.keys().map(|it| &it.0));
        (self.attachments.values().map(|it| self.by_attachment(it))).chain(
            BTreeSet::from_iter(handles)
                .into_iter()
                .flat_map(|it| self.other_holds(it)),
        )
    }

    /// The first way in which any node holds the volume.
    pub(super) fn hold_of<'a>(&'a self, handle: &'a str) -> Option<Hold<'a>> {
        let names = (self.pvs_of(handle)).filter_map(|pv| self.attachments_by_pv.get(pv));
        let attachment = names.filter_map(BTreeSet::first).min();
        (attachment.and_then(|name| self.attachments.get(name)))
            .map(|it| self.by_attachment(it))
            .or_else(|| self.other_holds(handle).next())
    }

    fn by_attachment<'a>(&'a self, it: &'a Attachment) -> Hold<'a> {
        let error = it.error.as_ref().map(|error| format!(" ({error})"));
        let how = format!("in a VolumeAttachment{}", error.unwrap_or_default());
        self.hold(self.handle_of_pv(&it.pv), &it.node, "", &how)
    }

    fn other_holds<'a>(&'a self, handle: &'a str) -> impl Iterator<Item = Hold<'a>> {
        let listed = self.nodes.values().flat_map(move |it| {
            let lists = [
                (&it.attached, "in `volumesAttached`"),
                (&it.in_use, "in `volumesInUse`"),
            ];
            let lists = lists
                .into_iter()
                .filter(move |(list, _)| list.contains(handle));
            lists.map(move |(_, how)| self.hold(handle, &it.node, "", how))
        });
        let answered = self.held_on_nodes(handle).flat_map(move |(node, held)| {
            let hold = move |path, how: &str| self.hold(handle, node, path, how);
            let staged = (held.staged.iter()).map(move |it| hold("", &format!("staged at {it}")));
            let published =
                (held.published.iter()).map(move |it| hold(it, &format!("published at {it}")));
            let attached = held.attached.then(|| hold("", "attached"));
            attached.into_iter().chain(staged).chain(published)
        });
        listed.chain(answered)
    }

    fn hold<'a>(&self, handle: &'a str, node: &'a str, path: &'a str, how: &str) -> Hold<'a> {
        let volume = self.volume_of_handle(handle).unwrap_or(handle);
        let text = format!("volume {volume} is still {how} on {node}");
        Hold {
            handle,
            node,
            path,
            text,
        }
    }

    fn wants(&self, pod: &str, disk: &str) -> bool {
        (self.owner_of(pod)).is_some_and(|(_, it)| it.disks.contains_key(disk))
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

    /// `targets` has the pod and the device of each wanted disk on the node.
    fn orphaned_thing(
        &self,
        node: &str,
        targets: &BTreeSet<(&str, Device)>,
        thing: &Thing,
    ) -> Option<Orphan> {
        let wants = |pod: &str, name: &str| self.wants(pod, name);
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
                let of_a_target = targets.contains(&(pod, *device));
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
