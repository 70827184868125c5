//! `fresh-pod-uid`. Pods and VMs come in separate streams, so it is judged at the end, by version.

use std::collections::BTreeMap;

use super::check::{Breaches, Check, Moment};
use crate::history::{Detail, Entry, Event, World};

#[derive(Default)]
pub(super) struct FreshPodUid {
    /// The version at which each pod was first ready.
    ready_since: BTreeMap<String, u64>,
    /// When each claim first pointed at each pod name and UID.
    pointers: BTreeMap<(String, String, String), (u64, Moment)>,
    /// The entry of each disk that is not wanted, by the VM's UID and its name. If the disk is added
    /// again, the entry says nothing about that until the subject has written to it.
    leftovers: BTreeMap<(String, String), Entry>,
}

impl Check for FreshPodUid {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Pod(pod) if pod.ready => {
                let since = self.ready_since.entry(pod.uid.clone());
                since.or_insert(pod.version);
            }
            Event::Vm(vm) => {
                for (name, entry) in &vm.entries {
                    let key = (vm.uid.clone(), name.clone());
                    if !vm.is_wanted(name, entry) {
                        self.leftovers.insert(key, entry.clone());
                    } else if self.leftovers.get(&key) != Some(entry) && !entry.pod_uid.is_empty() {
                        let (name, uid) = (entry.pod_name.clone(), entry.pod_uid.clone());
                        let pointer = self.pointers.entry((entry.claim.clone(), name, uid));
                        pointer.or_insert((vm.version, breaches.now));
                    }
                }
            }
            Event::End {} => {
                for ((claim, name, uid), (version, moment)) in &self.pointers {
                    let was_ready = self.ready_since.get(uid).is_some_and(|it| it < version);
                    let about = world.volumes.of_claim(claim);
                    let (volume, pod) = (about.unwrap_or(claim).to_owned(), name.clone());
                    let detail = match world.all_pods.get(uid).map(|it| it.name.clone()) {
                        Some(other) if other != pod => {
                            Detail::UidOfAnotherPod { volume, pod, other }
                        }
                        _ if was_ready || !breaches.saw_up_to(*version) => continue,
                        Some(_) => Detail::UidBeforeReady { volume, pod },
                        None => Detail::UnknownUid {
                            volume,
                            pod,
                            uid: uid.clone(),
                        },
                    };
                    breaches.add_at(*moment, about, detail);
                }
            }
            _ => {}
        }
    }
}
