//! Writes steps as a file has them, so that the reader gives the same steps back.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::desired::Desired;
use super::intent::Intent;
use super::plan::Vm;
use super::step::*;
use super::steps::{GATES, short_key};

/// It follows the steps, since a disk's name can mean another disk after each.
pub struct StepWriter {
    vms: BTreeMap<String, Vm>,
    desired: Desired,
}

impl StepWriter {
    pub fn new(vms: BTreeMap<String, Vm>) -> Self {
        let desired = Desired::default();
        let mut writer = Self { vms, desired };
        for vm in writer.vms.clone().into_keys() {
            writer.follow(&Action::Start(vm));
        }
        writer
    }

    fn follow(&mut self, action: &Action) {
        let intents = Intent::of(action, &self.vms, &self.desired, |node| node.to_string());
        intents.iter().for_each(|it| self.desired.apply(it));
    }

    /// The key and the value of the next step, in its shortest form. The branches of a `parallel` are the caller's to write.
    pub fn write(&mut self, step: &Step) -> (&'static str, Json) {
        let (name, body) = self.action(&step.action);
        self.follow(&step.action);
        let body = with(body, "wait", (!step.wait).then_some(false));
        let body = with(body, "within", step.within.map(duration));
        let is_short = body.as_object().is_some_and(|it| it.len() == 1);
        let short = short_key(name).and_then(|key| body.get(key).filter(|_| is_short));
        (name, short.unwrap_or(&body).clone())
    }

    fn action(&self, action: &Action) -> (&'static str, Json) {
        match action {
            Action::Plug {
                vm,
                disks,
                refused,
                persist,
            } => {
                let alias = disks.iter().find(|it| it.name != it.volume);
                let volumes = disks.iter().map(|it| &it.volume);
                ("plug", self.request(vm, volumes, alias, *refused, *persist))
            }
            Action::Unplug {
                vm,
                disks,
                refused,
                persist,
            } => {
                let meant =
                    |word: &str| self.desired.disk_called(vm, word).or(Some(Disk::of(word)));
                let alias = disks.first().filter(|it| {
                    *refused && disks.len() == 1 && meant(&it.volume).as_ref() != Some(it)
                });
                let word = |it| alias.map_or(word_for(it, meant), |it| &it.volume);
                let words = disks.iter().map(word);
                ("unplug", self.request(vm, words, alias, *refused, *persist))
            }
            Action::Start(vm) => ("start", json!({"vm": vm})),
            Action::Stop(vm) => ("stop", json!({"vm": vm})),
            Action::RestartVm(vm) => ("restart", json!({"vm": vm})),
            Action::Migrate {
                vm,
                node,
                name,
                refused,
            } => {
                let body = with(with(json!({"vm": vm}), "node", *node), "as", name.clone());
                ("migrate", flag(body, "refused", *refused))
            }
            Action::Drain { gate, node } => ("drain", on_node(json!({"as": gate}), *node)),
            Action::Partition { gate, node } => ("partition", json!({"as": gate, "node": node})),
            Action::OutOfService { gate, node } => {
                ("outOfService", json!({"as": gate, "node": node}))
            }
            Action::Resize { volume, size } => ("resize", json!({"volume": volume, "size": size})),
            Action::Pod {
                name,
                volumes,
                twice,
                node,
                fill,
            } => {
                let body = on_node(json!({"name": name, "volumes": list(volumes)}), *node);
                ("pod", flag(with(body, "twice", list(twice)), "fill", *fill))
            }
            Action::Delete { what, force } => {
                let body = match what {
                    DeleteTarget::Pod(it) => json!({"pod": it}),
                    DeleteTarget::Claim(it) => json!({"claim": it}),
                    DeleteTarget::Pv(it) => json!({"pv": it}),
                    DeleteTarget::AttachmentPodOf(it, node) => {
                        with(json!({"attachmentPod": it}), "node", *node)
                    }
                    DeleteTarget::LauncherPodOf(it, node) => {
                        with(json!({"launcherPod": it}), "node", *node)
                    }
                    DeleteTarget::Migration(it) => json!({"migration": it}),
                    DeleteTarget::Node(it) => json!({"node": it}),
                };
                ("delete", flag(body, "force", *force))
            }
            Action::CreateClaim(volume) => ("create", json!({"claim": volume})),
            Action::Patch { object: it, merge } => {
                ("patch", json!({"object": object(it), "merge": merge}))
            }
            Action::Crash(it) => ("crash", process("component", *it)),
            Action::Restart(it) => ("restart", process("component", *it)),
            Action::Arm(it) => gate(it),
            Action::Damage {
                gate,
                vm,
                disk,
                harm,
            } => (
                "damage",
                self.about(vm, disk, json!({"as": gate, "target": harm})),
            ),
            Action::Release { gate, answer } => (
                "release",
                with(json!({"gate": gate}), "answer", answer.map(code)),
            ),
            Action::Contract {
                rules,
                volume,
                pod,
                restart,
            } => {
                let body = json!({"rules": rules, "volume": volume});
                (
                    "contract",
                    flag(with(body, "pod", pod.clone()), "restart", *restart),
                )
            }
            Action::Await(it) => ("await", self.condition(it)),
            Action::Expect(it) => ("expect", self.condition(it)),
            Action::Observe(time) => ("observe", duration(*time)),
            Action::Parallel(_) => ("parallel", Json::Null),
        }
    }

    fn request<'a>(
        &self,
        vm: &str,
        words: impl Iterator<Item = &'a String>,
        alias: Option<&Disk>,
        refused: bool,
        persist: bool,
    ) -> Json {
        let body = self.of_vm(vm, json!({"volumes": list(words)}));
        let body = with(body, "as", alias.map(|it| &*it.name));
        let body = with(body, "persist", (!persist).then_some(false));
        flag(body, "refused", refused)
    }

    fn of_vm(&self, vm: &str, body: Json) -> Json {
        with(body, "vm", self.vms.keys().ne([vm]).then_some(vm))
    }

    fn about(&self, vm: &str, disk: &Disk, mut body: Json) -> Json {
        let meant = |word: &str| self.desired.record(vm)?.plugged.get(word).cloned();
        body["volume"] = json!(word_for(disk, meant));
        self.of_vm(vm, body)
    }

    fn condition(&self, condition: &Condition) -> Json {
        let counted = |body, hits: &usize| with(body, "hits", (*hits != 1).then_some(*hits));
        match condition {
            Condition::Gate { name, hits } => counted(json!({"gate": name}), hits),
            Condition::Call { point: it, hits } => counted(json!({"call": point(it)}), hits),
            Condition::Volume { vm, disk, phase } => self.about(vm, disk, json!({"phase": phase})),
            Condition::Detached(volume) => json!({"volume": volume, "detached": true}),
            Condition::Deleted(volume) => json!({"volume": volume, "deleted": true}),
            Condition::VmOn(vm, node) => json!({"vm": vm, "node": node}),
            Condition::Migration(name, phase) => json!({"migration": name, "phase": phase}),
            Condition::Vm(vm, phase) => json!({"vm": vm, "phase": phase}),
            Condition::Pod(pod, phase) => json!({"pod": pod, "phase": phase}),
            Condition::Event(reason) => json!({"event": reason}),
            Condition::Object {
                object: it,
                path,
                test,
            } => match &**test {
                Test::Equals(value) => json!({"object": object(it), "path": path, "equals": value}),
                Test::Exists(value) => json!({"object": object(it), "path": path, "exists": value}),
            },
        }
    }
}

/// Its volume, unless that means another disk and its name does not.
fn word_for(disk: &Disk, meant: impl Fn(&str) -> Option<Disk>) -> &String {
    let means_it = |word: &&String| meant(word).as_ref() == Some(disk);
    let word = [&disk.volume, &disk.name].into_iter().find(means_it);
    word.unwrap_or(&disk.volume)
}

fn gate(gate: &Gate) -> (&'static str, Json) {
    let nth = (gate.first > 1).then_some(gate.first);
    let at = with(point(&gate.point), "nth", nth);
    let times = gate.times.filter(|it| nth.is_none() || *it > 1);
    let crash = |victim, when| with(process("component", victim), when, Some(at.clone()));
    let counted = with(at.clone(), "times", times);
    let (name, body) = match gate.effect {
        Effect::CrashBefore(victim) => ("crash", crash(victim, "before")),
        Effect::CrashDuring(victim) => ("crash", crash(victim, "during")),
        Effect::CrashAfter(victim) => ("crash", crash(victim, "after")),
        Effect::Fail(it) => ("fail", with(counted, "code", Some(code(it)))),
        effect => match GATES.iter().find(|it| it.2 == effect) {
            Some(&(name, Some(key), _)) => (name, flag(counted, key, true)),
            row => (row.map_or("", |it| it.0), counted),
        },
    };
    (name, with(body, "as", Some(&*gate.name)))
}

fn point(point: &Point) -> Json {
    match point {
        Point::Csi {
            method,
            volume,
            node,
        } => {
            let body = with(json!({"csi": method}), "volume", volume.clone());
            with(body, "node", *node)
        }
        Point::Api {
            verb,
            resource,
            from,
        } => on_node(
            json!({"api": verb, "resource": resource, "from": from.component}),
            from.node,
        ),
        Point::Scheduling => json!({"scheduling": "attachment-pod"}),
        Point::SchedulingLauncher => json!({"scheduling": "launcher-pod"}),
        Point::Transfer(vm) => json!({"transfer": vm}),
        Point::Importing(volume) => json!({"importing": volume}),
        Point::Terminating => json!({"terminating": "attachment-pod"}),
    }
}

fn object(object: &Object) -> String {
    match object {
        Object::Node(it) => format!("node/{it}"),
        Object::Vm(it) => format!("vm/{it}"),
        Object::VirtualMachine(it) => format!("virtualMachine/{it}"),
        Object::Migration(it) => format!("migration/{it}"),
        Object::DataVolume(it) => format!("dataVolume/{it}"),
        Object::Pod(it) => format!("pod/{it}"),
        Object::Claim(it) => format!("claim/{it}"),
        Object::Pv(it) => format!("pv/{it}"),
        Object::Attachment(it) => format!("attachment/{it}"),
        Object::AttachmentPodOf(it) => format!("attachmentPod/{it}"),
        Object::LauncherPodOf(it) => format!("launcherPod/{it}"),
        Object::DefaultServiceAccount => "serviceaccount/default".to_owned(),
    }
}

fn code(code: Code) -> Json {
    match code {
        Code::Grpc(it) => json!(it),
        Code::Http(it) => json!(it),
    }
}

pub fn duration(time: Duration) -> Json {
    json!(match time.subsec_nanos() {
        0 => format!("{}s", time.as_secs()),
        nanos if nanos % 1_000_000 == 0 => format!("{}ms", time.as_millis()),
        _ => format!("{}s", time.as_secs_f64()),
    })
}

fn process(key: &str, process: Process) -> Json {
    on_node(json!({key: process.component}), process.node)
}

fn on_node(body: Json, node: NodeNumber) -> Json {
    with(body, "node", (node > 1).then_some(node))
}

/// One name stands for a list of one.
fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<Json> {
    match &Vec::from_iter(names)[..] {
        [] => None,
        [only] => Some(json!(only)),
        names => Some(json!(names)),
    }
}

fn flag(body: Json, key: &str, is_set: bool) -> Json {
    with(body, key, is_set.then_some(true))
}

/// `body`, with this key if there is a value for it.
pub fn with(mut body: Json, key: &str, value: Option<impl Into<Json>>) -> Json {
    if let Some(value) = value {
        body[key] = value.into();
    }
    body
}
