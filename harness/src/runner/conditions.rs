//! `await` and `expect`.

use std::time::Duration;

use serde_json::Value;

use super::interception::{api_match, csi_match};
use super::steps::Taken;
use super::trial::Trial;
use super::wait_budget::WaitBudget;
use crate::error::Result;
use crate::history::{Role, Seen, World};
use crate::objects::{ACCOUNTS, ATTACHMENTS, CLAIMS, NODES, Objects, PODS, PVS};
use crate::scenario::{Condition, Consumer, Object, Point, Step, Test};

const BETWEEN_READS: Duration = Duration::from_millis(50);

impl Trial {
    pub(super) async fn demand(&self, step: &Step, condition: &Condition, time: Duration) -> Taken {
        let seen = match condition {
            Condition::Object { object, path, test } => self.poll(object, path, test, time).await?,
            _ => {
                let (condition, nodes) = (
                    condition.clone(),
                    self.env.probed.cluster.facts().nodes.clone(),
                );
                self.wait_within_budget(time, move |world| holds(world, &condition, &nodes))
                    .await
            }
        };
        let Err(seen) = seen else {
            return Ok(());
        };
        let volume = self.recorder.look(|world| volume_of(world, condition));
        let within = if time.is_zero() {
            String::new()
        } else {
            format!(" within {time:?}")
        };
        Err(match condition {
            Condition::Gate { .. } => self.impossible(step, &seen),
            _ => self.unmet(
                step,
                format!(
                    "`{}`{within}",
                    step.text.split_once(": ").unwrap_or_default().1
                ),
                seen,
                volume.as_deref(),
            ),
        })
    }

    /// The history keeps too little of an object for this.
    async fn poll(&self, object: &Object, path: &str, test: &Test, time: Duration) -> Result<Seen> {
        let wait_budget = WaitBudget::new(time);
        loop {
            let found = match self.locate(object) {
                Ok((objects, name)) => objects.get(&name).await?,
                Err(_) => None,
            };
            match passes(found.as_ref(), path, test) {
                Err(_) if !wait_budget.is_over() => tokio::time::sleep(BETWEEN_READS).await,
                seen => {
                    self.account_for(&wait_budget, seen.is_ok());
                    let blank = |it: String| self.env.probed.secrets.blank(&it);
                    return Ok(seen.map_err(|it| crate::excerpt::shortened(blank(it), 200)));
                }
            }
        }
    }

    pub(super) fn locate(&self, object: &Object) -> Result<(Objects, String), String> {
        let client = &self.env.probed.run.client;
        self.recorder.look(|world| {
            Ok(match object {
                Object::Node(node) => (NODES.all(client), self.node_name(*node).to_owned()),
                Object::Vm(name) => (self.subject.vms.clone(), name.clone()),
                Object::Pod(name) => (self.objects(PODS), name.clone()),
                Object::Claim(volume) => (self.objects(CLAIMS), world.claim_of(volume).to_owned()),
                Object::Pv(volume) => {
                    let pv = world
                        .pvs
                        .values()
                        .filter(|pv| pv.claim == world.claim_of(volume))
                        .max_by_key(|pv| pv.phase == "Bound");
                    (
                        PVS.all(client),
                        pv.ok_or(format!("volume {volume} has no PV"))?.name.clone(),
                    )
                }
                Object::Attachment(volume) => {
                    let attachment = world
                        .attachments
                        .values()
                        .find(|it| Some(world.handle_of_pv(&it.pv)) == world.handle_of(volume));
                    (
                        ATTACHMENTS.all(client),
                        attachment
                            .ok_or(format!("volume {volume} has no VolumeAttachment"))?
                            .name
                            .clone(),
                    )
                }
                Object::AttachmentPodOf(vm) => {
                    let owner = world.vm(vm).map_or("", |it| &it.uid);
                    let pod = (world.pods_of(owner, Role::Attachment)).find(|it| it.is_running());
                    let pod = pod.ok_or(format!("VM {vm} has no attachment pod that runs"))?;
                    (self.objects(PODS), pod.name.clone())
                }
                Object::DefaultServiceAccount => (self.objects(ACCOUNTS), "default".to_owned()),
            })
        })
    }
}

fn passes(object: Option<&Value>, path: &str, test: &Test) -> Seen {
    let found = object
        .and_then(|it| it.pointer(path))
        .filter(|it| !it.is_null());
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
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn holds(world: &World, condition: &Condition, nodes: &[String]) -> Seen {
    let enough = |count: usize, hits: usize, what: &str| {
        if count >= hits {
            Ok(())
        } else {
            Err(format!("{what} {count} times, not {hits}"))
        }
    };
    let is = |found: Option<String>, wanted: String| match found {
        Some(found) if found == wanted => Ok(()),
        found => Err(format!("it is {}", found.as_deref().unwrap_or("not there"))),
    };
    match condition {
        Condition::Gate { name, hits } => enough(
            world.gates.hits(name),
            *hits,
            &format!("gate `{name}` fired"),
        ),
        Condition::Call { point, hits } => {
            let csi = world.calls.iter().map(|call| csi_match(world, call, nodes));
            let api = world
                .requests
                .iter()
                .map(|(from, call)| api_match(world, *from, call));
            enough(
                csi.chain(api).filter(|call| call.is_at(point)).count(),
                *hits,
                "that call was made",
            )
        }
        Condition::Volume { vm, disk, phase } => is(
            world
                .vm(vm)
                .and_then(|vm| vm.entries.get(disk))
                .map(|it| it.phase.to_string()),
            phase.to_string(),
        ),
        Condition::Detached(volume) => world.is_detached(volume),
        Condition::Vm(vm, phase) => is(
            world.vm(vm).map(|it| it.phase.to_string()),
            phase.to_string(),
        ),
        Condition::Pod(name, phase) => {
            let uid = world
                .consumers
                .get(&Consumer::Pod(name.clone()))
                .map(|it| &it.uid);
            let pod = world
                .pods
                .values()
                .find(|pod| uid.map_or(pod.name == *name, |uid| pod.uid == *uid));
            let warning = world
                .warnings
                .get(name)
                .map(|it| format!(" ({it})"))
                .unwrap_or_default();
            is(pod.map(|it| it.phase.to_string()), phase.to_string())
                .map_err(|seen| seen + &warning)
        }
        Condition::Event(reason) => world
            .event_reasons
            .contains(reason)
            .then_some(())
            .ok_or("there was no such event".to_owned()),
        Condition::Object { .. } => Err("the history does not say".to_owned()),
    }
}

fn volume_of(world: &World, condition: &Condition) -> Option<String> {
    match condition {
        Condition::Volume { vm, disk, .. } => world
            .volume_of_disk(&Consumer::Vm(vm.clone()), disk)
            .map(str::to_owned),
        Condition::Call {
            point: Point::Csi { volume, .. },
            ..
        } => volume.clone(),
        Condition::Detached(volume)
        | Condition::Object {
            object: Object::Claim(volume) | Object::Pv(volume) | Object::Attachment(volume),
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
