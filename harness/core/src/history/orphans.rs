//! What is there that nobody wants.

use std::collections::BTreeSet;

use plugfest_contract::Device;

use super::detail::{Aside, Detail, Finding};
use super::event::NodeResource;
use super::objects::{Attachment, Life, Role};
use super::world::World;
use crate::scenario::Consumer;

/// One way in which a node holds a volume.
pub(super) struct Hold<'a> {
    handle: &'a str,
    node: &'a str,
    /// Where it is published, if that is the way.
    path: &'a str,
    pub detail: Detail,
}

impl World {
    pub fn orphans(&self) -> Vec<Finding> {
        let is_orphan = |hold: &Hold| {
            !self.is_dead(hold.node)
                && (!self.is_wanted(hold.handle, Some(hold.node))
                    || self.is_of_a_gone_pod(hold.path))
        };
        let holds = self.holds().filter(is_orphan);
        let holds = holds.map(|it| Finding::new(self.volumes.of_handle(it.handle), it.detail));
        let resources = (self.snapshots.values()).flat_map(|it| {
            let targets = it.resources.iter().filter_map(|resource| match resource {
                NodeResource::Target { pod, name, device } if self.wants(pod, name) => {
                    Some((pod.as_str(), (*device)?))
                }
                _ => None,
            });
            let targets = targets.collect();
            (it.resources.iter())
                .filter_map(move |resource| self.orphaned_resource(&it.node, &targets, resource))
        });
        let mut orphans: Vec<_> = holds
            .chain(self.orphaned_pods())
            .chain(self.orphaned_entries())
            .chain(resources)
            .collect();
        // Every node sees the same loop devices.
        let key = |it: &Finding| (it.volume.clone(), it.detail.to_string());
        orphans.sort_by_cached_key(key);
        orphans.dedup_by_key(|it| key(it));
        orphans
    }

    /// Nobody wants the volume, and a node still holds it. On a dead node that is no orphan.
    pub fn lingers(&self, volume: &str) -> bool {
        let handle = self.volumes.handle_of(volume);
        handle.is_some_and(|it| !self.is_wanted(it, None) && self.hold_of(it).is_some())
    }

    fn holds(&self) -> impl Iterator<Item = Hold<'_>> {
        let listed = (self.nodes.values()).flat_map(|it| it.attached.iter().chain(&it.in_use));
        let handles = listed.chain(self.ledger.held.keys().map(|it| &it.0));
        (self.attachments.values().map(|it| self.by_attachment(it))).chain(
            BTreeSet::from_iter(handles)
                .into_iter()
                .flat_map(|it| self.other_holds(it)),
        )
    }

    /// The first way in which any node holds the volume.
    pub(super) fn hold_of<'a>(&'a self, handle: &'a str) -> Option<Hold<'a>> {
        let names = (self.volumes.pvs_of(handle)).filter_map(|pv| self.attachments_by_pv.get(pv));
        let attachment = names.filter_map(BTreeSet::first).min();
        (attachment.and_then(|name| self.attachments.get(name)))
            .map(|it| self.by_attachment(it))
            .or_else(|| self.other_holds(handle).next())
    }

    fn by_attachment<'a>(&'a self, it: &'a Attachment) -> Hold<'a> {
        let error = Aside(it.error.clone());
        self.hold(
            self.volumes.handle_of_pv(&it.pv),
            &it.node,
            "",
            |volume, node| Detail::VolumeAttachmentLeft {
                volume,
                node,
                error,
            },
        )
    }

    fn other_holds<'a>(&'a self, handle: &'a str) -> impl Iterator<Item = Hold<'a>> {
        let listed = self.nodes.values().flat_map(move |it| {
            let lists = [
                (&it.attached, "volumesAttached"),
                (&it.in_use, "volumesInUse"),
            ];
            // Only its own kubelet can change the second.
            let known = lists.len() - usize::from(self.desired.dead_nodes.contains(&it.node));
            let lists = (lists.into_iter().take(known)).filter(move |it| it.0.contains(handle));
            lists.map(move |(_, list)| {
                let detail = |volume, node| Detail::NodeStatusLeft { volume, node, list };
                self.hold(handle, &it.node, "", detail)
            })
        });
        let answered = self
            .ledger
            .held_on_nodes(handle)
            .flat_map(move |(node, held)| {
                let attach = |volume, node| Detail::AttachLeft { volume, node };
                let attached = held.attached.then(|| self.hold(handle, node, "", attach));
                let staged = held.staged.iter().map(move |it| {
                    let path = it.clone();
                    self.hold(handle, node, "", |volume, node| Detail::StageLeft {
                        volume,
                        node,
                        path,
                    })
                });
                let published = held.published.iter().map(move |it| {
                    let path = it.clone();
                    self.hold(handle, node, it, |volume, node| Detail::PublishLeft {
                        volume,
                        node,
                        path,
                    })
                });
                attached.into_iter().chain(staged).chain(published)
            });
        listed.chain(answered)
    }

    /// `detail` gets the names of the volume and the node.
    fn hold<'a>(
        &self,
        handle: &'a str,
        node: &'a str,
        path: &'a str,
        detail: impl FnOnce(String, String) -> Detail,
    ) -> Hold<'a> {
        let volume = self.volumes.of_handle(handle).unwrap_or(handle);
        Hold {
            handle,
            node,
            path,
            detail: detail(volume.to_owned(), node.to_owned()),
        }
    }

    /// Kubernetes takes nothing from a node that does not answer.
    fn is_dead(&self, node: &str) -> bool {
        self.desired.is_unreachable(node)
    }

    fn wants(&self, pod: &str, disk: &str) -> bool {
        (self.owner_of(pod)).is_some_and(|(_, it)| it.disks.contains_key(disk))
    }

    pub fn is_wanted(&self, handle: &str, node: Option<&str>) -> bool {
        (self.desired.consumers.values())
            .filter(|wanted| node.is_none_or(|node| wanted.placement.allows(node)))
            .flat_map(|wanted| wanted.disks.values())
            .any(|volume| self.volumes.handle_of(volume) == Some(handle))
    }

    fn is_of_a_gone_pod(&self, path: &str) -> bool {
        let mut pods = path.split('/').filter_map(|part| self.all_pods.get(part));
        pods.any(|pod| pod.life == Life::Gone)
    }

    fn is_lost(&self, instance: &str) -> bool {
        let vm = self.vms.get(instance).filter(|it| it.life == Life::Live);
        vm.is_some_and(|it| self.desired.has_failed(&Consumer::Vm(it.name.clone())))
    }

    fn orphaned_pods(&self) -> impl Iterator<Item = Finding> {
        let pods = self.pods.values().filter(|pod| !self.is_dead(&pod.node));
        pods.filter_map(|pod| {
            let owner = self.owner_of(&pod.uid);
            let vm = owner.and_then(|_| self.vms.get(&pod.owner));
            let is_wanted = match pod.role {
                // KubeVirt keeps the object of a launcher that a migration has ended.
                Role::Launcher if pod.has_ended() && self.is_left_behind(&pod.uid) => true,
                // And that of one that was lost with its node, until its instance is deleted.
                Role::Launcher if pod.has_ended() && self.is_lost(&pod.owner) => true,
                Role::Launcher | Role::Plain => owner.is_some(),
                // The status names only the source's.
                Role::Attachment if owner.is_some_and(|it| it.1.placement.is_moving()) => true,
                Role::Attachment => vm.is_some_and(|vm| {
                    (vm.entries.iter())
                        .any(|(name, it)| vm.is_wanted(name, it) && it.pod_name == pod.name)
                }),
                Role::Trigger | Role::Importer => false,
            };
            let only_claim = pod.claims.first().filter(|_| pod.claims.len() == 1);
            let (role, pod) = (pod.role, pod.name.clone());
            let volume = only_claim.and_then(|it| self.volumes.of_claim(it));
            (!is_wanted).then(|| Finding::new(volume, Detail::PodLeft { role, pod }))
        })
    }

    fn orphaned_entries(&self) -> impl Iterator<Item = Finding> {
        let live = (self.desired.consumers.keys()).filter_map(|it| self.vms.get(self.uid_of(it)));
        live.flat_map(move |vm| {
            let unwanted = vm
                .entries
                .iter()
                .filter(|(name, it)| !vm.is_wanted(name, it));
            unwanted.map(move |(name, entry)| {
                let (vm, disk, phase) = (vm.name.clone(), name.clone(), entry.phase);
                let detail = Detail::StatusEntryLeft { vm, disk, phase };
                Finding::new(self.volumes.of_claim(&entry.claim), detail)
            })
        })
    }

    /// `targets` has the pod and the device of each wanted disk on the node.
    fn orphaned_resource(
        &self,
        node: &str,
        targets: &BTreeSet<(&str, Device)>,
        resource: &NodeResource,
    ) -> Option<Finding> {
        let wants = |pod: &str, name: &str| self.wants(pod, name);
        let launcher = |pod: &str| {
            self.all_pods
                .get(pod)
                .map_or(pod.to_owned(), |it| it.name.clone())
        };
        let volume_of = |handle: Option<&str>| self.volumes.of_handle(handle?);
        match resource.clone() {
            NodeResource::Mount { path } => {
                let (handle, node) = (self.volumes.handle_in(&path), node.to_owned());
                let unwanted = handle.is_some_and(|handle| !self.is_wanted(handle, Some(&node)));
                (unwanted || self.is_of_a_gone_pod(&path)).then_some(())?;
                Some(Finding::new(
                    volume_of(handle),
                    Detail::MountLeft { node, path },
                ))
            }
            NodeResource::Loop { name, backing } => {
                let (handle, node) = (self.volumes.handle_in(&backing), node.to_owned());
                let is_kubelets = backing.contains("/kubernetes.io/csi/");
                let unwanted = handle.is_some_and(|handle| {
                    !self.is_wanted(handle, None) && (is_kubelets || !self.may_keep_a_loop(handle))
                });
                (unwanted || self.is_of_a_gone_pod(&backing)).then_some(())?;
                Some(Finding::new(
                    volume_of(handle),
                    Detail::LoopDeviceLeft {
                        node,
                        name,
                        backing,
                    },
                ))
            }
            NodeResource::Target {
                pod,
                name: disk,
                device,
            } => {
                (!wants(&pod, &disk)).then_some(())?;
                let (launcher, form) = (
                    launcher(&pod),
                    device.map_or("a mount", |_| "a device node"),
                );
                let owner = self
                    .owner_of(&pod)
                    .map_or(Consumer::Vm(String::new()), |(owner, _)| owner.clone());
                let volume = self.volume_of_disk(&owner, &disk);
                Some(Finding::new(
                    volume,
                    Detail::DiskLeftInLauncher {
                        launcher,
                        disk,
                        form,
                    },
                ))
            }
            NodeResource::Rule { pod, device } => {
                let of_a_target = targets.contains(&(&pod, device));
                let mut open = self.sessions.iter();
                let of_a_session = open
                    .any(|(key, it)| key.0 == pod && it.device == device && wants(&pod, &key.1));
                (!of_a_target && !of_a_session).then_some(())?;
                let launcher = launcher(&pod);
                Some(Finding::new(
                    None,
                    Detail::DeviceRuleLeft { launcher, device },
                ))
            }
        }
    }
}
