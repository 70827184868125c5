//! Creates, starts and stops a trial's VirtualMachines. Their controller makes their instances.

use serde_json::Value;

use super::context::Context;
use super::current_step::{CurrentStep, Halt, Taken};
use super::guest_pod::describe;
use crate::error::Result;
use crate::history::World;
use crate::scenario::{Consumer, Disk, RunStrategy};
use crate::subject::NewVm;

/// The manifest of a VM's instance, by the number of its start.
pub fn instance(cx: &Context, name: &str, start: usize) -> Result<Value> {
    let (vm, plan) = (&cx.plan.vms[name], &cx.plan);
    let others = (1..=plan.nodes).filter(|it| *it != vm.node && plan.moves_vms());
    let nodes = [vm.node].into_iter().chain(others);
    cx.subject.api().manifest(NewVm {
        name,
        node_selectors: nodes.map(|it| cx.env.selectors[it - 1].clone()).collect(),
        eviction_strategy: vm.eviction_strategy,
        disks: vm
            .disks
            .iter()
            .map(|it| describe(cx, &Disk::of(it)))
            .collect(),
        has_state: vm.state.is_some(),
        region: cx.region(&Consumer::Vm(name.to_owned()), start),
    })
}

/// Creates it unless it is there, and returns whether it has. Its instances never overlap, so they
/// all write one region.
async fn create(step: &CurrentStep, name: &str, strategy: RunStrategy) -> Result<bool, Halt> {
    let (cx, run, vm) = (&step.cx, &step.cx.env.probed.run, name.to_owned());
    let is_there = move |world: &World| world.virtual_machines.contains_key(&vm);
    if cx.history.look(&is_there) {
        return Ok(false);
    }
    let disks = cx.plan.vms[name]
        .disks
        .iter()
        .map(|it| &cx.plan.volumes[it]);
    let imported = Vec::from_iter(disks.filter(|it| it.import.is_some()).map(|it| &*it.claim));
    let template = run.label(instance(cx, name, 1)?);
    let manifest = run.label(
        cx.subject
            .api()
            .virtual_machine(template, strategy, &imported),
    );
    let created = cx
        .objects(cx.kinds().virtual_machines)
        .ensure(&manifest)
        .await?;
    step.await_the_watch(is_there)
        .await
        .map(|()| created.is_some())
}

/// For a step that needs the object of one that has never been started.
pub async fn create_stopped(step: &CurrentStep, name: &str) -> Taken {
    let is_manual = step.cx.plan.vms[name].run_strategy == Some(RunStrategy::Manual);
    let strategy = if is_manual {
        RunStrategy::Manual
    } else {
        RunStrategy::Halted
    };
    create(step, name, strategy).await.map(drop)
}

pub async fn start(step: &CurrentStep, name: &str, strategy: RunStrategy) -> Taken {
    step.intend(&[]);
    if !create(step, name, strategy).await? || strategy == RunStrategy::Manual {
        step.accepted(step.cx.subject.virt_api().start(name, strategy).await?)?;
    }
    await_start(step, name).await
}

pub async fn stop(step: &CurrentStep, name: &str) -> Taken {
    let uid = await_instance(step, name).await?;
    step.intend(&[]);
    step.accepted(step.cx.subject.virt_api().stop(name, &uid).await?)
        .map(drop)
}

pub async fn restart(step: &CurrentStep, name: &str) -> Taken {
    let uid = await_instance(step, name).await?;
    step.intend(&[]);
    step.accepted(step.cx.subject.virt_api().restart(name, &uid).await?)?;
    await_start(step, name).await
}

async fn await_start(step: &CurrentStep, name: &str) -> Taken {
    let consumer = Consumer::Vm(name.to_owned());
    let expected = format!("{consumer} to run");
    let has_started = move |world: &World| Ok(world.has_started(&consumer)?);
    match step.wait {
        true => step.wait_for(&expected, None, has_started).await,
        false => Ok(()),
    }
}

/// Returns its UID. `virtctl` too stops only a VM that has an instance.
async fn await_instance(step: &CurrentStep, name: &str) -> Result<String, Halt> {
    let vm = name.to_owned();
    let uid = move |world: &World| {
        world
            .vm(&vm)
            .map(|it| it.uid.clone())
            .ok_or("it has none".to_owned())
    };
    let has_one = uid.clone();
    let expected = format!("VM {name} to have an instance");
    step.wait_for(&expected, None, move |it: &World| has_one(it).map(drop))
        .await?;
    step.cx
        .history
        .look(uid)
        .map_err(|seen| step.unmet(&expected, &seen, None))
}
