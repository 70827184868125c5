//! Takes a plan's steps. Each kind of step has one arm in [`take`].

use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use kube::api::Patch;
use serde_json::Value;

use super::conditions::{demand, locate};
use super::current_step::{CurrentStep, Halt, Taken};
use super::parts::Trial;
use super::{contract, expansion, migrations, virtual_machines, volumes, workloads};
use crate::history::Event;
use crate::objects::{CLAIMS, status_of};
use crate::scenario::{Action, DeleteTarget, Object, Step};

const ABSENT: &str = "there is no such object";

pub fn take_all<'a>(trial: &'a Trial, steps: &'a [Step]) -> BoxFuture<'a, Taken> {
    let (cx, history) = (&trial.cx, &trial.cx.history);
    Box::pin(async move {
        for (index, step) in steps.iter().enumerate() {
            // Gates that a scenario begins with are armed before any claim can be provisioned.
            if !matches!(step.action, Action::Arm(_)) {
                let create = || volumes::create_first_claims(&trial.faults);
                trial.first_claims.get_or_try_init(create).await?;
            }
            let (line, text) = (step.line, step.text.clone());
            history.record(Event::Step { line, text });
            let (cx, step) = (cx.clone(), step.clone());
            let taken = take(trial, &CurrentStep { cx, step }).await;
            if let (Err(_), Some(next)) = (&taken, steps.get(index + 1)) {
                history.record(Event::Skipped { line: next.line });
            }
            taken?;
        }
        Ok(())
    })
}

async fn take(trial: &Trial, step: &CurrentStep) -> Taken {
    let (workloads, faults) = (&trial.workloads, &trial.faults);
    match &step.action {
        Action::Plug {
            vm,
            disks,
            refused,
            persist,
        }
        | Action::Unplug {
            vm,
            disks,
            refused,
            persist,
        } => {
            trial
                .disks
                .change(step, vm, disks, *refused, *persist)
                .await?
        }
        Action::Start(vm) => workloads.start_vm(step, vm).await?,
        Action::Stop(vm) => workloads::stop_vm(step, vm).await?,
        Action::RestartVm(vm) => virtual_machines::restart(step, vm).await?,
        Action::Migrate {
            vm, refused: true, ..
        } => step.refused(migrations::admit(&step.cx, vm).await?)?,
        Action::Migrate { vm, node, name, .. } => {
            migrations::migrate(step, vm, *node, name.as_deref()).await?
        }
        Action::Drain { gate, node } => faults.drain(step, gate, *node).await?,
        Action::Partition { gate, node } => faults.nodes.partition(gate, *node).await?,
        Action::OutOfService { gate, node } => {
            faults.take_out_of_service(step, gate, *node).await?
        }
        Action::Resize { volume, size } => expansion::resize(step, volume, size).await?,
        Action::Pod {
            name,
            volumes,
            twice,
            node,
            fill,
        } => {
            let started = workloads.start_pod(step, name, volumes, twice, *node, *fill);
            started.await?
        }
        Action::Delete { what, force } => match what {
            DeleteTarget::Claim(it) if step.cx.plan.volumes[it].import.is_some() => {
                delete(step, &Object::DataVolume(it.clone())).await?;
                let claim = &step.cx.plan.volumes[it].claim;
                step.cx.objects(CLAIMS).delete(claim, false).await?
            }
            DeleteTarget::Claim(it) => delete(step, &Object::Claim(it.clone())).await?,
            DeleteTarget::Migration(it) => {
                delete(step, &Object::Migration(it.clone())).await?;
                migrations::await_abort(step, it).await?
            }
            DeleteTarget::Pv(it) => delete(step, &Object::Pv(it.clone())).await?,
            DeleteTarget::Node(it) => faults.nodes.delete(*it).await?,
            _ => workloads::delete_pods(step, what, *force).await?,
        },
        Action::CreateClaim(volume) => volumes::create_claim_again(step, faults, volume).await?,
        Action::Patch { object, merge } => patch(trial, step, object, merge).await?,
        Action::Crash(process) => faults.crashes.crash(*process).await?,
        Action::Restart(process) => faults.crashes.restart(*process).await?,
        Action::Arm(gate) => faults.arm(gate).await?,
        Action::Damage {
            gate,
            vm,
            disk,
            harm,
        } => faults.damage(step, gate, vm, disk, *harm).await?,
        Action::Release { gate, answer } => faults.release(gate, *answer).await?,
        Action::Contract {
            rules,
            volume,
            pod,
            restart,
        } => {
            let crashes = restart.then_some(&faults.crashes);
            contract::test(step, *rules, volume, pod.as_deref(), crashes).await?
        }
        Action::Await(condition) => demand(step, condition, step.timeout()).await?,
        Action::Expect(condition) => demand(step, condition, Duration::ZERO).await?,
        Action::Observe(time) => tokio::time::sleep(*time).await,
        Action::Parallel(branches) => {
            let taken = join_all(branches.iter().map(|branch| take_all(trial, branch))).await;
            let halts = taken.into_iter().filter_map(Result::err);
            (halts.max_by_key(|it| matches!(it, Halt::Broken(_)))).map_or(Ok(()), Err)?
        }
    }
    Ok(())
}

async fn delete(step: &CurrentStep, object: &Object) -> Taken {
    let (objects, name) = locate(&step.cx, object).map_err(|why| step.impossible(&why))?;
    (objects.get(&name).await?).ok_or_else(|| step.impossible(ABSENT))?;
    Ok(objects.delete(&name, false).await?)
}

async fn patch(trial: &Trial, step: &CurrentStep, object: &Object, merge: &Value) -> Taken {
    let (objects, name) = locate(&trial.cx, object).map_err(|why| step.impossible(&why))?;
    if let Object::Node(_) = object {
        trial.faults.plan_node_repair(&name, merge).await?;
    }
    step.intend(&[]);
    match objects.patch(&name, Patch::Merge(merge)).await {
        Ok(Some(_)) => Ok(()),
        Ok(None) => Err(step.impossible(ABSENT)),
        Err(error) if matches!(status_of(&error), Some(400 | 422)) => {
            Err(step.impossible(&error.explain()))
        }
        Err(error) => Err(error.into()),
    }
}
