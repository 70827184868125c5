//! `await` and `expect`.

use std::fmt::Display;
use std::time::Duration;

use serde_json::Value;

use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use super::interception::{api_match, csi_match};
use super::wait_budget::WaitBudget;
use crate::error::Result;
use crate::excerpt::shortened;
use crate::history::{Role, Seen, World};
use crate::objects::{ACCOUNTS, ATTACHMENTS, CLAIMS, NODES, Objects, PODS, PVS};
use crate::scenario::{Condition, Consumer, Object, Point, Test};

const BETWEEN_READS: Duration = Duration::from_millis(50);

pub async fn demand(step: &CurrentStep, condition: &Condition, time: Duration) -> Taken {
    let cx = &step.cx;
    let seen = match condition.clone() {
        Condition::Object { object, path, test } => poll(cx, &object, &path, &test, time).await?,
        condition => {
            let holds = move |world: &World| holds(world, &condition);
            cx.history.wait_within_budget(time, holds).await
        }
    };
    seen.map_err(|seen| {
        if let Condition::Gate { .. } = condition {
            return step.impossible(&seen);
        }
        let (_, text) = step.text.split_once(": ").unwrap_or_default();
        let expected = match time.is_zero() {
            true => format!("`{text}`"),
            false => format!("`{text}` within {time:?}"),
        };
        let volume = cx.history.look(|world| volume_of(world, condition));
        step.unmet(&expected, &seen, volume.as_deref())
    })
}

/// The history keeps too little of an object for this.
async fn poll(cx: &Context, of: &Object, path: &str, test: &Test, time: Duration) -> Result<Seen> {
    let budget = WaitBudget::new(time);
    loop {
        let found = match locate(cx, of) {
            Ok((objects, name)) => objects.get(&name).await?,
            Err(_) => None,
        };
        match passes(found.as_ref(), path, test) {
            Err(_) if !budget.is_over() => tokio::time::sleep(BETWEEN_READS).await,
            seen => {
                cx.history.account_for(&budget, seen.is_ok());
                return Ok(seen.map_err(|it| shortened(cx.env.probed.secrets.blank(&it), 200)));
            }
        }
    }
}

pub fn locate(cx: &Context, object: &Object) -> Result<(Objects, String), String> {
    cx.history.look(|world| {
        let volumes = &world.volumes;
        Ok(match object {
            Object::Node(node) => (cx.all(NODES), cx.node_name(*node).to_owned()),
            Object::Vm(name) => (cx.subject.vms(), name.clone()),
            Object::VirtualMachine(name) => (cx.objects(cx.kinds().virtual_machines), name.clone()),
            Object::Migration(name) => {
                let found = world
                    .migration_called(name)
                    .ok_or(format!("there is no migration {name}"))?;
                (cx.objects(cx.kinds().migrations), found.name.clone())
            }
            Object::DataVolume(volume) => (
                cx.objects(cx.kinds().data_volumes),
                volumes.claim_of(volume).to_owned(),
            ),
            Object::Pod(name) => (cx.objects(PODS), name.clone()),
            Object::Claim(volume) => (cx.objects(CLAIMS), volumes.claim_of(volume).to_owned()),
            Object::Pv(volume) => {
                let pvs = (world.pvs.values()).filter(|pv| pv.claim == volumes.claim_of(volume));
                let pv = pvs.max_by_key(|pv| pv.phase == "Bound");
                let pv = pv.ok_or(format!("volume {volume} has no PV"))?;
                (cx.all(PVS), pv.name.clone())
            }
            Object::Attachment(volume) => {
                let (mut all, handle) = (world.attachments.values(), volumes.handle_of(volume));
                let found = all.find(|it| Some(volumes.handle_of_pv(&it.pv)) == handle);
                let found = found.ok_or(format!("volume {volume} has no VolumeAttachment"))?;
                (cx.all(ATTACHMENTS), found.name.clone())
            }
            Object::AttachmentPodOf(vm) | Object::LauncherPodOf(vm) => {
                let role = match object {
                    Object::LauncherPodOf(_) => Role::Launcher,
                    _ => Role::Attachment,
                };
                let pod = world.vm(vm).and_then(|vm| {
                    let mut running = world.pods.of(&vm.uid, role).filter(|it| it.is_running());
                    running.find(|it| vm.node.is_empty() || it.node == vm.node)
                });
                let pod = pod.ok_or(format!("VM {vm} has no {role} pod that runs"))?;
                (cx.objects(PODS), pod.name.clone())
            }
            Object::DefaultServiceAccount => (cx.objects(ACCOUNTS), "default".to_owned()),
        })
    })
}

fn passes(object: Option<&Value>, path: &str, test: &Test) -> Seen {
    let found = object.and_then(|it| it.pointer(path).filter(|it| !it.is_null()));
    let passes = match test {
        Test::Exists(exists) => found.is_some() == *exists,
        // A file cannot say whether it means the number 1 or the text "1".
        Test::Equals(expected) => found.map_or(expected.is_null(), |it| {
            it == expected || plain(it) == plain(expected)
        }),
    };
    match (object, found) {
        _ if passes => Ok(()),
        (None, _) => Err("there is no such object".to_owned()),
        (_, None) => Err(format!("it has no {path}")),
        (_, Some(found)) => Err(format!("it is {found}")),
    }
}

fn plain(value: &Value) -> String {
    (value.as_str()).map_or_else(|| value.to_string(), str::to_owned)
}

fn is_in<Phase: PartialEq + Display>(found: Option<Phase>, wanted: &Phase) -> Seen {
    match found {
        Some(found) if found == *wanted => Ok(()),
        Some(found) => Err(format!("it is {found}")),
        None => Err("it is not there".to_owned()),
    }
}

fn holds(world: &World, condition: &Condition) -> Seen {
    let enough = |count: usize, hits: &usize, what: &str| match count >= *hits {
        true => Ok(()),
        false => Err(format!("{what} {count} times, not {hits}")),
    };
    match condition {
        Condition::Gate { name, hits } => {
            let what = format!("gate `{name}` fired");
            enough(world.gates.hits(name), hits, &what)
        }
        Condition::Call { point, hits } => {
            let csi = world.calls.iter().map(|call| csi_match(world, call));
            let api = (world.requests.iter()).map(|(from, call)| api_match(world, *from, call));
            let count = csi.chain(api).filter(|call| call.is_at(point)).count();
            enough(count, hits, "that call was made")
        }
        Condition::Volume { vm, disk, phase } => {
            let entry = world.vm(vm).and_then(|vm| vm.entries.get(&disk.name));
            is_in(entry.map(|it| it.phase), phase)
        }
        Condition::Detached(volume) => world.is_detached(volume),
        Condition::Vm(vm, phase) => is_in(world.vm(vm).map(|it| it.phase), phase),
        Condition::Deleted(volume) => world.is_deleted(volume),
        Condition::VmOn(vm, node) => {
            let (on, vm) = (|node: &String| format!("on {node}"), world.vm(vm));
            let found = vm.map(|it| &it.node).filter(|it| !it.is_empty());
            is_in(found.map(on), &on(&world.header.nodes[node - 1]))
        }
        Condition::Migration(name, phase) => {
            is_in(world.migration_called(name).map(|it| it.phase), phase)
        }
        Condition::Pod(name, phase) => {
            let uid = world.uid_of(&Consumer::Pod(name.clone()));
            let mut pods = world.pods.values();
            let pod = pods.find(|pod| pod.uid == uid || (uid.is_empty() && pod.name == *name));
            is_in(pod.map(|it| it.phase), phase).map_err(|seen| match world.warnings.get(name) {
                Some(warning) => format!("{seen} ({warning})"),
                None => seen,
            })
        }
        Condition::Event(reason) if world.event_reasons.contains(reason) => Ok(()),
        Condition::Event(_) => Err("there was no such event".to_owned()),
        Condition::Object { .. } => Err("the history does not say".to_owned()),
    }
}

fn volume_of(world: &World, condition: &Condition) -> Option<String> {
    match condition {
        Condition::Volume { vm, disk, .. } => world
            .volume_of_disk(&Consumer::Vm(vm.clone()), &disk.name)
            .map(str::to_owned),
        Condition::Call {
            point: Point::Csi { volume, .. },
            ..
        } => volume.clone(),
        Condition::Detached(volume)
        | Condition::Deleted(volume)
        | Condition::Object {
            object:
                Object::Claim(volume)
                | Object::Pv(volume)
                | Object::Attachment(volume)
                | Object::DataVolume(volume),
            ..
        } => Some(volume.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case("/status/phase", Test::Equals(json!("Bound")), true)]
    #[case("/status/phase", Test::Equals(json!("Lost")), false)]
    #[case("/status/count", Test::Equals(json!("2")), true)]
    #[case("/status/list/0", Test::Exists(true), false)]
    #[case("/status/nothing", Test::Exists(false), true)]
    #[case("/status/absent", Test::Equals(json!(null)), true)]
    #[case("", Test::Exists(true), true)]
    fn a_pointer_is_tested_against_the_object(
        #[case] path: &str,
        #[case] test: Test,
        #[case] expected: bool,
    ) {
        let object = json!({"status": {"phase": "Bound", "count": 2, "list": [], "nothing": null}});
        assert_eq!(passes(Some(&object), path, &test).is_ok(), expected);
    }
}
