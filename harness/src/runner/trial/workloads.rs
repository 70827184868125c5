//! Makes, changes and deletes a trial's VMs and pods. Each intent is recorded before it is acted on.

use std::collections::BTreeMap;
use std::sync::Mutex;

use plugfest_reference::api::VolumeMode;
use plugfest_reference::controller::{add_claim, bare_pod};
use serde_json::{Value, json};

use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use super::guest_logs::follow_log;
use super::header::bytes_of;
use crate::error::Result;
use crate::history::{Event, Intent, Life, Role, World};
use crate::objects::{Object, Objects, PODS};
use crate::scenario::{Consumer, DeleteTarget, Disk, Mode, NodeNumber};
use crate::subject::{self, Edit, NewVm};
use crate::system::lock;

#[derive(Default)]
pub struct Workloads {
    /// How often each consumer has been started.
    starts: Mutex<BTreeMap<Consumer, usize>>,
    /// Only the harness writes a VM's spec, and it does so one change at a time.
    editing: tokio::sync::Mutex<()>,
}

impl Workloads {
    pub async fn start_vm(&self, step: &CurrentStep, name: &str) -> Taken {
        let (cx, consumer) = (&step.cx, Consumer::Vm(name.to_owned()));
        let vm = &cx.plan.vms[name];
        let disks = vm.disks.iter().map(|it| describe(cx, &Disk::of(it)));
        let manifest = cx.subject.api().manifest(NewVm {
            name,
            node_selector: cx.env.selectors[vm.node - 1].clone(),
            disks: disks.collect(),
            has_state: vm.state.is_some(),
            region: self.next_region(cx, &consumer),
        })?;
        create(step, consumer, cx.subject.vms(), manifest).await
    }

    pub async fn start_pod(
        &self,
        step: &CurrentStep,
        name: &str,
        volumes: &[String],
        twice: &[String],
        node: NodeNumber,
        fill: bool,
    ) -> Taken {
        let (cx, consumer) = (&step.cx, Consumer::Pod(name.to_owned()));
        let disks = Vec::from_iter(volumes.iter().map(|it| Disk::of(it)));
        let mut pod = guest_pod(cx, &self.next_region(cx, &consumer), &disks, twice, fill);
        pod["metadata"] = json!({"name": name});
        pod["spec"]["nodeSelector"] = cx.env.selectors[node - 1].clone();
        create(step, consumer, cx.objects(PODS), pod).await
    }

    /// A consumer that is started again can overlap its last run, so the two take turns.
    fn next_region(&self, cx: &Context, consumer: &Consumer) -> String {
        let (all, mut starts) = (&cx.plan.consumers, lock(&self.starts));
        let index = all.iter().position(|it| it == consumer).unwrap_or(0);
        let starts = starts.entry(consumer.clone()).or_default();
        *starts += 1;
        format!("{}/{}", 2 * index + *starts % 2, 2 * all.len())
    }

    pub async fn plug(&self, step: &CurrentStep, vm: &str, disks: &[Disk], refused: bool) -> Taken {
        let edit = Edit::Add(disks.iter().map(|disk| describe(&step.cx, disk)).collect());
        if refused {
            return self.expect_refusal(step, vm, edit).await;
        }
        let since = step.cx.history.now();
        step.intend(&[]);
        self.edit(step, vm, edit).await?;
        for disk in if step.wait { disks } else { &[] } {
            let (consumer, name) = (Consumer::Vm(vm.to_owned()), disk.name.clone());
            let expected = format!("disk {name} to work");
            let works = move |world: &World| Ok(world.disk_works(&consumer, &name, since)?);
            step.wait_for(&expected, Some(&disk.volume), works).await?;
        }
        Ok(())
    }

    pub async fn unplug(
        &self,
        step: &CurrentStep,
        vm: &str,
        disks: &[Disk],
        refused: bool,
    ) -> Taken {
        let edit = Edit::Remove(disks.iter().map(|it| it.name.clone()).collect());
        if refused {
            return self.expect_refusal(step, vm, edit).await;
        }
        step.intend(&[]);
        self.edit(step, vm, edit).await?;
        for Disk { name, volume } in if step.wait { disks } else { &[] } {
            let (vm, disk) = (vm.to_owned(), name.clone());
            let is_gone = move |world: &World| {
                let entry = world.vm(&vm).and_then(|vm| vm.entries.get(&disk));
                let seen = entry.map(|it| format!("it is {} ({})", it.phase, it.reason));
                seen.map_or(Ok(()), Err)
            };
            let expected = format!("the status entry of disk {name} to go");
            step.wait_for(&expected, Some(volume), is_gone).await?;
        }
        Ok(())
    }

    async fn request(&self, cx: &Context, vm: &str, edit: Edit) -> Result<Result<u64, String>> {
        let _editing = self.editing.lock().await;
        cx.subject.edit(vm, edit).await
    }

    /// Returns once the history has the change, so that no later wait is met by an older state.
    async fn edit(&self, step: &CurrentStep, vm: &str, edit: Edit) -> Taken {
        let refused = |why: String| step.unmet("the request to be accepted", &why, None);
        let version = self.request(&step.cx, vm, edit).await?.map_err(refused)?;
        let vm = vm.to_owned();
        let is_seen = move |world: &World| match world.vm(&vm) {
            Some(vm) if vm.version < version => Err(String::new()),
            _ => Ok(()),
        };
        let seen = step.cx.history.wait_within_budget(step.timeout(), is_seen);
        (seen.await).map_err(|_| step.impossible("the watch did not show the change in time"))
    }

    async fn expect_refusal(&self, step: &CurrentStep, vm: &str, edit: Edit) -> Taken {
        match self.request(&step.cx, vm, edit).await? {
            Ok(_) => Err(step.unmet("the request to be turned down", "it was accepted", None)),
            Err(_) => Ok(()),
        }
    }
}

fn guest_pod(cx: &Context, region: &str, disks: &[Disk], twice: &[String], fill: bool) -> Value {
    let probed = &cx.env.probed;
    let path = |it: &Disk| format!("/disks/{}", it.name);
    let mut args = Vec::from(["internal", "guest", "--region", region].map(str::to_owned));
    for disk in disks {
        let identity = describe(cx, disk).identity;
        args.push(format!("--disk={}:{}:{identity}", disk.name, path(disk)));
        let is_read_only = cx.plan.volumes[&disk.volume].is_read_only;
        args.extend(is_read_only.then(|| format!("--read-only={}", disk.name)));
    }
    let sizes = disks
        .iter()
        .map(|it| bytes_of(&cx.env, &cx.plan.volumes[&it.volume]));
    args.extend(
        sizes
            .min()
            .filter(|_| fill)
            .map(|it| format!("--fill={it}")),
    );
    args.extend(probed.probes.is_empty().then(|| "--print".to_owned()));
    let installed = &probed.installed;
    let mut pod = bare_pod(&installed.image, installed.pull_policy, "guest", &args);
    // The runtime gives a block volume's node to root, and no mounter is there to hand it over.
    pod["spec"]["securityContext"]["runAsUser"] = json!(0);
    let seconds = twice.iter().map(|it| Disk {
        name: format!("{it}--2"),
        ..Disk::of(it)
    });
    for disk in disks.iter().cloned().chain(seconds) {
        let volume = &cx.plan.volumes[&disk.volume];
        let mode = match volume.mode {
            Mode::Block => VolumeMode::Block,
            Mode::Filesystem => VolumeMode::Filesystem,
        };
        add_claim(&mut pod, &disk.name, &volume.claim, mode, &path(&disk));
        if volume.is_read_only
            && let Some(added) = pod["spec"]["volumes"]
                .as_array_mut()
                .and_then(|it| it.last_mut())
        {
            added["persistentVolumeClaim"]["readOnly"] = json!(true);
        }
    }
    pod
}

async fn create(step: &CurrentStep, consumer: Consumer, kind: Objects, manifest: Value) -> Taken {
    let (cx, waits) = (&step.cx, step.wait);
    await_gone(step, &consumer).await?;
    step.intend(&[]);
    let created = kind.create(&cx.env.probed.run.label(manifest)).await?;
    let uid = kind.parse::<Object>(&created)?.metadata.uid;
    cx.history.record(Event::Created {
        consumer: consumer.clone(),
        uid: uid.clone(),
    });
    if cx.env.probed.probes.is_empty() {
        cx.spawn(follow_log(cx.clone(), uid.clone()));
    }
    let expected = format!("{consumer} to run");
    let runs = move |world: &World| {
        if !world.vms.contains_key(&uid) && !world.all_pods.contains_key(&uid) {
            return Err("the watch has not shown it".to_owned());
        }
        if waits {
            world.runs(&consumer)?;
            let wanted = world.desired.consumers.get(&consumer).into_iter();
            let mut disks = wanted.flat_map(|it| &it.fixed);
            disks.try_for_each(|disk| world.disk_works(&consumer, disk, 0))?;
        }
        Ok(())
    };
    step.wait_for(&expected, None, runs).await
}

fn describe(cx: &Context, disk: &Disk) -> subject::Volume {
    cx.history.look(|world| subject::Volume {
        name: disk.name.clone(),
        claim: world.volumes.claim_of(&disk.volume).to_owned(),
        identity: world.volumes.identity_of(&disk.volume).to_owned(),
        is_shared: cx.plan.vms_of(&disk.volume).len() > 1,
    })
}

pub async fn stop_vm(step: &CurrentStep, name: &str) -> Taken {
    let consumer = Consumer::Vm(name.to_owned());
    step.intend(&[]);
    step.cx.subject.vms().delete(name, false).await?;
    match step.wait {
        true => await_gone(step, &consumer).await,
        false => Ok(()),
    }
}

pub async fn delete_pods(step: &CurrentStep, what: &DeleteTarget, force: bool) -> Taken {
    let (uids, names) = step.cx.history.look(|world| pods_to_delete(world, what));
    if names.is_empty() {
        return Err(step.impossible("there is no such pod at this moment"));
    }
    step.intend(&uids);
    for name in &names {
        step.cx.objects(PODS).delete(name, force).await?;
    }
    let waits = step.wait;
    let are_gone = move |world: &World| {
        let mut pods = uids.iter().filter_map(|uid| world.pods.get(uid));
        let left = pods.find(|pod| waits || pod.life == Life::Live);
        left.map_or(Ok(()), |pod| Err(format!("{} is still there", pod.name)))
    };
    step.wait_for("the pod to be gone", None, are_gone).await
}

pub async fn delete_all(cx: &Context) -> Result {
    let consumers = cx
        .history
        .look(|it| Vec::from_iter(it.desired.consumers.keys().cloned()));
    let pods = cx.history.look(|world| {
        let plain = world.pods.values().filter(|pod| pod.role == Role::Plain);
        Vec::from_iter(plain.map(|pod| pod.name.clone()))
    });
    for consumer in consumers {
        cx.history.intend(Intent::Stop(consumer));
    }
    for pod in pods {
        cx.objects(PODS).delete(&pod, false).await?;
    }
    match cx.plan.uses_subject() {
        true => cx.subject.vms().delete_all("").await,
        false => Ok(()),
    }
}

async fn await_gone(step: &CurrentStep, consumer: &Consumer) -> Taken {
    let (expected, consumer) = (format!("{consumer} to be gone"), consumer.clone());
    let is_gone = move |world: &World| {
        let is_there = match &consumer {
            Consumer::Vm(name) => world.vms.values().any(|it| it.name == *name),
            Consumer::Pod(name) => world.pods.values().any(|it| it.name == *name),
        };
        (!is_there).then_some(()).ok_or("it is still there".into())
    };
    step.wait_for(&expected, None, is_gone).await
}

/// Their UIDs, and their names.
fn pods_to_delete(world: &World, what: &DeleteTarget) -> (Vec<String>, Vec<String>) {
    let owner = |vm| world.vm(vm).map_or("", |it| &it.uid);
    let pods = world.pods.values().filter(|pod| match what {
        DeleteTarget::Pod(name) => pod.role == Role::Plain && pod.name == *name,
        DeleteTarget::AttachmentPodOf(vm) => {
            pod.role == Role::Attachment && pod.owner == owner(vm) && pod.life == Life::Live
        }
        DeleteTarget::LauncherPodOf(vm) => pod.role == Role::Launcher && pod.owner == owner(vm),
        DeleteTarget::Claim(_) | DeleteTarget::Pv(_) => false,
    });
    pods.map(|pod| (pod.uid.clone(), pod.name.clone())).unzip()
}
