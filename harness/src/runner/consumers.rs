//! The steps that make, change and delete VMs and pods. Each intent is recorded before it is acted on.

use std::sync::Arc;

use plugfest_contract::layout::STATE_VOLUME;
use plugfest_reference::api::VolumeMode;
use plugfest_reference::controller::{add_claim, bare_pod};
use serde_json::{Value, json};

use super::steps::Taken;
use super::trial::Trial;
use crate::history::{Event, Intent, Life, Role, World};
use crate::objects::{Objects, PODS, uid_of};
use crate::scenario::{Consumer, DeleteTarget, Disk, Mode, NodeNumber, Step};
use crate::subject::{self, Blueprint, Edit};
use crate::system::lock;

impl Trial {
    pub(super) async fn start_vm(self: &Arc<Self>, step: &Step, name: &str) -> Taken {
        let (consumer, vm) = (Consumer::Vm(name.to_owned()), &self.plan.vms[name]);
        let mut disks = under_their_own_names(&vm.disks);
        let manifest = self.env.implementation.manifest(Blueprint {
            name,
            node_selector: self.env.selectors[vm.node - 1].clone(),
            disks: disks.iter().map(|it| self.describe(it)).collect(),
            has_state: vm.state.is_some(),
            region: self.next_region(&consumer),
        })?;
        disks.extend(vm.state.iter().map(|state| Disk {
            name: STATE_VOLUME.to_owned(),
            volume: state.clone(),
        }));
        let start = Intent::Start {
            consumer: consumer.clone(),
            node: self.node_name(vm.node).to_owned(),
            disks,
            state: vm.state.clone(),
        };
        self.start(step, consumer, start, &self.subject.vms, manifest)
            .await
    }

    pub(super) async fn start_pod(
        self: &Arc<Self>,
        step: &Step,
        name: &str,
        volumes: &[String],
        twice: &[String],
        node: NodeNumber,
    ) -> Taken {
        let (consumer, disks) = (
            Consumer::Pod(name.to_owned()),
            under_their_own_names(volumes),
        );
        let path = |disk: &Disk| format!("/disks/{}", disk.name);
        let mut args = [
            "internal",
            "guest",
            "--region",
            &self.next_region(&consumer),
        ]
        .map(str::to_owned)
        .to_vec();
        args.extend(disks.iter().map(|it| {
            format!(
                "--disk={}:{}:{}",
                it.name,
                path(it),
                self.describe(it).identity
            )
        }));
        let has_no_probe = self.env.probed.probes.is_empty();
        args.extend(has_no_probe.then(|| "--print".to_owned()));
        let installed = &self.env.probed.installed;
        let mut pod = bare_pod(&installed.image, installed.pull_policy, "guest", &args);
        pod["metadata"] = json!({"name": name});
        pod["spec"]["nodeSelector"] = self.env.selectors[node - 1].clone();
        // The runtime gives a block volume's node to root, and no mounter is there to hand it over.
        pod["spec"]["securityContext"]["runAsUser"] = json!(0);
        let seconds = twice.iter().map(|volume| Disk {
            name: format!("{volume}--2"),
            volume: volume.clone(),
        });
        for disk in disks.iter().cloned().chain(seconds) {
            let volume = &self.plan.volumes[&disk.volume];
            let mode = if volume.mode == Mode::Block {
                VolumeMode::Block
            } else {
                VolumeMode::Filesystem
            };
            add_claim(&mut pod, &disk.name, &volume.claim, mode, &path(&disk));
        }
        let start = Intent::Start {
            consumer: consumer.clone(),
            node: self.node_name(node).to_owned(),
            disks,
            state: None,
        };
        self.start(step, consumer, start, &self.objects(PODS), pod)
            .await
    }

    async fn start(
        self: &Arc<Self>,
        step: &Step,
        consumer: Consumer,
        intent: Intent,
        objects: &Objects,
        manifest: Value,
    ) -> Taken {
        self.await_gone(step, &consumer).await?;
        self.record(Event::Intent(intent));
        let uid = uid_of(&objects.create(&self.env.probed.run.label(manifest)).await?).to_owned();
        self.record(Event::Created {
            consumer: consumer.clone(),
            uid: uid.clone(),
        });
        if self.env.probed.probes.is_empty() {
            self.spawn(self.clone().follow_log(uid.clone()));
        }
        let (expected, waits) = (format!("{consumer} to run"), step.wait);
        self.wait_for(step, expected, None, move |world| {
            (world.vms.contains_key(&uid) || world.all_pods.contains_key(&uid))
                .then_some(())
                .ok_or("the watch has not shown it")?;
            let mut disks = world
                .consumers
                .get(&consumer)
                .into_iter()
                .flat_map(|it| &it.fixed);
            if waits {
                world.runs(&consumer)?;
                disks.try_for_each(|disk| world.disk_works(&consumer, disk, 0))?;
            }
            Ok(())
        })
        .await
    }

    /// A consumer that is started again can overlap its last run, so the two take turns.
    fn next_region(&self, consumer: &Consumer) -> String {
        let index = self
            .plan
            .consumers
            .iter()
            .position(|it| it == consumer)
            .unwrap_or(0);
        let mut incarnations = lock(&self.incarnations);
        let incarnation = incarnations.entry(consumer.clone()).or_default();
        *incarnation += 1;
        format!(
            "{}/{}",
            2 * index + *incarnation % 2,
            2 * self.plan.consumers.len()
        )
    }

    fn describe(&self, disk: &Disk) -> subject::Volume {
        self.recorder.look(|world| subject::Volume {
            name: disk.name.clone(),
            claim: world.claim_of(&disk.volume).to_owned(),
            identity: world.identity_of(&disk.volume).to_owned(),
            is_shared: self.plan.vms_of(&disk.volume).len() > 1,
        })
    }

    async fn await_gone(&self, step: &Step, consumer: &Consumer) -> Taken {
        let consumer = consumer.clone();
        self.wait_for(step, format!("{consumer} to be gone"), None, move |world| {
            let is_there = match &consumer {
                Consumer::Vm(name) => world.vms.values().any(|it| it.name == *name),
                Consumer::Pod(name) => world.pods.values().any(|it| it.name == *name),
            };
            if is_there {
                Err("it is still there".to_owned())
            } else {
                Ok(())
            }
        })
        .await
    }

    pub(super) async fn stop_vm(&self, step: &Step, name: &str) -> Taken {
        let consumer = Consumer::Vm(name.to_owned());
        self.record(Event::Intent(Intent::Stop(consumer.clone())));
        self.subject.vms.delete(name, false).await?;
        if step.wait {
            self.await_gone(step, &consumer).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn delete_pods(&self, step: &Step, what: &DeleteTarget, force: bool) -> Taken {
        let pods = self.recorder.look(|world| pods_to_delete(world, what));
        let Some((_, first)) = pods.first() else {
            return Err(self.impossible(step, "there is no such pod at this moment"));
        };
        let uids: Vec<_> = pods.iter().map(|(uid, _)| uid.clone()).collect();
        self.record(Event::Intent(match what {
            DeleteTarget::AttachmentPodOf(vm) => Intent::DeleteAttachmentPods {
                vm: vm.clone(),
                uids: uids.clone(),
            },
            DeleteTarget::LauncherPodOf(vm) => Intent::DeleteLauncher { vm: vm.clone() },
            _ => Intent::Stop(Consumer::Pod(first.clone())),
        }));
        for (_, name) in &pods {
            self.objects(PODS).delete(name, force).await?;
        }
        let waits = step.wait;
        self.wait_for(step, "the pod to be gone".to_owned(), None, move |world| {
            let mut left = uids
                .iter()
                .filter_map(|uid| world.pods.get(uid))
                .filter(|pod| waits || pod.life == Life::Live);
            left.next()
                .map_or(Ok(()), |pod| Err(format!("{} is still there", pod.name)))
        })
        .await
    }

    pub(super) async fn plug(&self, step: &Step, vm: &str, disks: &[Disk], refused: bool) -> Taken {
        let intents = disks.iter().map(|disk| Intent::Plug {
            vm: vm.to_owned(),
            disk: disk.clone(),
        });
        let edit = Edit::Add(disks.iter().map(|disk| self.describe(disk)).collect());
        let since = self.recorder.now();
        self.edit(step, vm, intents.collect(), edit, refused)
            .await?;
        for disk in if step.wait && !refused { disks } else { &[] } {
            let (consumer, name) = (Consumer::Vm(vm.to_owned()), disk.name.clone());
            let expected = format!("disk {name} to work");
            self.wait_for(step, expected, Some(&disk.volume), move |world| {
                Ok(world.disk_works(&consumer, &name, since)?)
            })
            .await?;
        }
        Ok(())
    }

    pub(super) async fn unplug(
        &self,
        step: &Step,
        vm: &str,
        names: &[String],
        refused: bool,
    ) -> Taken {
        let consumer = Consumer::Vm(vm.to_owned());
        let volumes = self
            .recorder
            .look(|world| world.consumers.get(&consumer).map(|it| it.disks.clone()))
            .unwrap_or_default();
        let intents = names.iter().map(|name| Intent::Unplug {
            vm: vm.to_owned(),
            name: name.clone(),
        });
        self.edit(
            step,
            vm,
            intents.collect(),
            Edit::Remove(names.to_vec()),
            refused,
        )
        .await?;
        for name in if step.wait && !refused { names } else { &[] } {
            let (vm, disk) = (vm.to_owned(), name.clone());
            let is_gone =
                move |world: &World| match world.vm(&vm).and_then(|vm| vm.entries.get(&disk)) {
                    Some(entry) => Err(format!("it is {} ({})", entry.phase, entry.reason)),
                    None => Ok(()),
                };
            self.wait_for(
                step,
                format!("the status entry of disk {name} to go"),
                volumes.get(name).map(String::as_str),
                is_gone,
            )
            .await?;
        }
        Ok(())
    }

    /// Returns once the history has the change, so that no later wait is met by an older state.
    async fn edit(
        &self,
        step: &Step,
        vm: &str,
        intents: Vec<Intent>,
        edit: Edit,
        refused: bool,
    ) -> Taken {
        intents
            .into_iter()
            .filter(|_| !refused)
            .for_each(|intent| self.record(Event::Intent(intent)));
        let expected = |what: &str| format!("the request to be {what}");
        match (self.subject.edit(vm, edit).await?, refused) {
            (Err(_), true) => Ok(()),
            (Err(why), false) => Err(self.unmet(step, expected("accepted"), why, None)),
            (Ok(_), true) => Err(self.unmet(
                step,
                expected("turned down"),
                "it was accepted".to_owned(),
                None,
            )),
            (Ok(version), false) => {
                let vm = vm.to_owned();
                let is_seen = move |world: &World| {
                    world
                        .vm(&vm)
                        .is_none_or(|it| it.version >= version)
                        .then_some(())
                        .ok_or_else(String::new)
                };
                let seen = self
                    .wait_within_budget(self.timeout(step.within), is_seen)
                    .await;
                seen.map_err(|_| self.impossible(step, "the watch did not show the change in time"))
            }
        }
    }
}

fn under_their_own_names(volumes: &[String]) -> Vec<Disk> {
    volumes
        .iter()
        .map(|volume| Disk {
            name: volume.clone(),
            volume: volume.clone(),
        })
        .collect()
}

/// Each one's UID and name.
fn pods_to_delete(world: &World, what: &DeleteTarget) -> Vec<(String, String)> {
    let owner = |vm| world.vm(vm).map_or("", |it| &it.uid);
    let pods = world.pods.values().filter(|pod| match what {
        DeleteTarget::Pod(name) => pod.role == Role::Plain && pod.name == *name,
        DeleteTarget::AttachmentPodOf(vm) => {
            pod.role == Role::Attachment && pod.owner == owner(vm) && pod.life == Life::Live
        }
        DeleteTarget::LauncherPodOf(vm) => pod.role == Role::Launcher && pod.owner == owner(vm),
        DeleteTarget::Claim(_) | DeleteTarget::Pv(_) => false,
    });
    pods.map(|pod| (pod.uid.clone(), pod.name.clone()))
        .collect()
}
