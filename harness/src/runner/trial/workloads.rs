//! Makes and deletes a trial's VMs and pods. Each intent is recorded before it is acted on.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use super::guest_logs::follow_log;
use super::guest_pod::guest_pod;
use super::virtual_machines;
use crate::error::Result;
use crate::history::{Event, ImportPhase, Intent, Life, Role, World};
use crate::objects::{Object, Objects, PODS};
use crate::scenario::{Consumer, DeleteTarget, Disk, NodeNumber};
use crate::system::lock;

#[derive(Default)]
pub struct Workloads {
    /// How often each consumer has been started.
    starts: Mutex<BTreeMap<Consumer, usize>>,
}

impl Workloads {
    pub async fn start_vm(&self, step: &CurrentStep, name: &str) -> Taken {
        let (cx, consumer) = (&step.cx, Consumer::Vm(name.to_owned()));
        let (vm, start) = (&cx.plan.vms[name], self.count_start(&consumer));
        if let Some(strategy) = vm.run_strategy {
            await_gone(step, &consumer).await?;
            virtual_machines::start(step, name, strategy).await?;
        } else {
            let manifest = virtual_machines::instance(cx, name, start)?;
            create(step, consumer, cx.subject.vms(), manifest).await?;
        }
        // The node of a VM that may move is only a preference.
        let node = cx.history.look(|world| Some(world.vm(name)?.node.clone()));
        match node.filter(|it| start == 1 && !it.is_empty() && it != cx.node_name(vm.node)) {
            Some(node) => Err(step.impossible(&format!("the scheduler has put the VM on {node}"))),
            None => Ok(()),
        }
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
        let region = cx.region(&consumer, self.count_start(&consumer));
        let mut pod = guest_pod(cx, "guest", &region, &disks, twice, fill);
        pod["metadata"] = json!({"name": name});
        pod["spec"]["nodeSelector"] = cx.env.selectors[node - 1].clone();
        create(step, consumer, cx.objects(PODS), pod).await
    }

    fn count_start(&self, consumer: &Consumer) -> usize {
        let mut starts = lock(&self.starts);
        let count = starts.entry(consumer.clone()).or_default();
        *count += 1;
        *count
    }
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
        match waits {
            true => Ok(world.has_started(&consumer)?),
            false => Ok(()),
        }
    };
    step.wait_for(&expected, None, runs).await
}

pub async fn stop_vm(step: &CurrentStep, name: &str) -> Taken {
    let consumer = Consumer::Vm(name.to_owned());
    if step.cx.plan.vms[name].run_strategy.is_some() {
        virtual_machines::stop(step, name).await?;
    } else {
        step.intend(&[]);
        step.cx.subject.vms().delete(name, false).await?;
    }
    match step.wait {
        true => await_gone(step, &consumer).await,
        false => Ok(()),
    }
}

pub async fn delete_pods(step: &CurrentStep, what: &DeleteTarget, force: bool) -> Taken {
    let (uids, names) = step
        .cx
        .history
        .look(|world| pods_to_delete(&step.cx, world, what));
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

/// Nothing else removes a plain pod that has failed with its node.
pub async fn delete_lost_pods(cx: &Context) -> Result {
    let is_lost =
        |world: &World, name: &String| world.desired.has_failed(&Consumer::Pod(name.clone()));
    let names = cx.history.look(|world| {
        let plain = world
            .pods
            .values()
            .filter(|it| it.role == Role::Plain && is_lost(world, &it.name));
        Vec::from_iter(plain.map(|it| it.name.clone()))
    });
    for name in names {
        cx.objects(PODS).delete(&name, false).await?;
    }
    Ok(())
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
    for kind in cx.vm_kinds() {
        cx.objects(kind).delete_all("").await?;
    }
    // An import that has not ended keeps its pods, which are no orphans.
    let unfinished = cx.history.look(|world| {
        let imports = world.imports.iter();
        let under_way = imports.filter(|it| *it.1 == ImportPhase::ImportInProgress);
        Vec::from_iter(under_way.map(|it| world.volumes.claim_of(it.0).to_owned()))
    });
    for name in unfinished {
        (cx.objects(cx.kinds().data_volumes).delete(&name, false)).await?;
    }
    Ok(())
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
fn pods_to_delete(cx: &Context, world: &World, what: &DeleteTarget) -> (Vec<String>, Vec<String>) {
    let pods = world.pods.values().filter(|pod| {
        let is_of = |vm: &str, node: &Option<NodeNumber>| {
            // An instance that has lost its node is still there, beside the wish for a new one.
            let instance = world
                .vm(vm)
                .or_else(|| world.vms.values().find(|it| it.name == vm));
            instance.is_some_and(|it| it.uid == pod.owner)
                && node.is_none_or(|it| pod.node == cx.node_name(it))
        };
        match what {
            DeleteTarget::Pod(name) => pod.role == Role::Plain && pod.name == *name,
            DeleteTarget::AttachmentPodOf(vm, node) => {
                pod.role == Role::Attachment && is_of(vm, node) && pod.life == Life::Live
            }
            DeleteTarget::LauncherPodOf(vm, node) => pod.role == Role::Launcher && is_of(vm, node),
            DeleteTarget::Claim(_)
            | DeleteTarget::Pv(_)
            | DeleteTarget::Migration(_)
            | DeleteTarget::Node(_) => false,
        }
    });
    pods.map(|pod| (pod.uid.clone(), pod.name.clone())).unzip()
}
