//! The episodes with a fault in them.

use serde_json::{Value as Json, json};

use super::changes::Change;
use super::{Disk, ScenarioBuilder, set};
use crate::explore::inject::{STALE_FOR, TIMEOUT_WITHOUT_API, api, process, seconds};
use crate::scenario::Component::{
    self, ApiServer, Backend, Controller, ControllerManager, CsiController, CsiNode, Kubelet,
    Mounter, Scheduler,
};
use crate::scenario::{CsiMethod, Process, Verb};

const STATUS: &str = "virtualmachineinstances/status";

/// A call that a change cannot be made without, so that a gate on it fires.
#[derive(Clone, Copy, PartialEq)]
enum Crossing {
    Api(Component, Verb, &'static str),
    Csi(Component, CsiMethod),
    Scheduling,
    Terminating,
}

const POD_DELETION: Crossing = Crossing::Api(Controller, Verb::Delete, "pods");

impl Crossing {
    fn component(self) -> Component {
        match self {
            Self::Api(component, ..) | Self::Csi(component, _) => component,
            Self::Scheduling | Self::Terminating => Controller,
        }
    }
}

impl ScenarioBuilder<'_> {
    fn new_gate(&mut self, word: &str) -> String {
        self.gates += 1;
        format!("{word}-{}", self.gates)
    }

    fn process(&self, component: Component, vm: usize) -> Process {
        let node = if component.is_on_every_node() {
            self.vms[vm].node
        } else {
            1
        };
        Process { component, node }
    }

    fn crossings(&self, change: &Change) -> Vec<(usize, Crossing)> {
        use Crossing::{Api, Csi, Scheduling, Terminating};
        use CsiMethod::*;
        let volume = change.volumes[0];
        // Only the first consumer has it attached and staged, and only the last has that undone.
        let is_alone = usize::from(self.users(volume).all(|it| it == change.vm));
        let is_new = usize::from(self.volumes[volume].is_unprovisioned);
        let mut crossings = vec![
            (3, Api(Controller, Verb::Update, STATUS)),
            (6, Api(Mounter, Verb::Update, STATUS)),
            (2, Api(Kubelet, Verb::Patch, "pods/status")),
        ];
        crossings.extend(match change.is_plug {
            true => vec![
                (4, Api(Controller, Verb::Create, "pods")),
                (3, Scheduling),
                (2, Api(Scheduler, Verb::Create, "pods/binding")),
                (
                    2 * is_alone,
                    Api(ControllerManager, Verb::Create, "volumeattachments"),
                ),
                (4 * is_new, Csi(CsiController, CreateVolume)),
                (2 * is_alone, Csi(CsiController, ControllerPublishVolume)),
                (3 * is_alone, Csi(CsiNode, NodeStageVolume)),
                (2, Csi(CsiNode, NodePublishVolume)),
            ],
            false => vec![
                (6, POD_DELETION),
                (4, Terminating),
                (
                    2 * is_alone,
                    Api(ControllerManager, Verb::Delete, "volumeattachments"),
                ),
                (2, Csi(CsiNode, NodeUnpublishVolume)),
                (2 * is_alone, Csi(CsiNode, NodeUnstageVolume)),
                (2 * is_alone, Csi(CsiController, ControllerUnpublishVolume)),
            ],
        });
        crossings.retain(|(_, it)| self.components.contains(&it.component()));
        crossings
    }

    pub(super) fn gated_change(&mut self) -> Option<()> {
        let change = self.any_change(10)?;
        let crossing = self.dice.weighted(self.crossings(&change))?;
        let (vm, volume) = (change.vm, change.volumes[0]);
        // A disk that never arrived makes no calls as it leaves.
        (change.is_plug || self.vms[vm].disks.get(&volume) != Some(&Disk::Unsure)).then_some(())?;
        self.settle(vm);
        if self.users(volume).next().is_none() {
            self.await_detach(volume);
        }
        let point = match crossing {
            Crossing::Api(from, verb, resource) => api(verb, resource, self.process(from, vm)),
            Crossing::Csi(_, method) => json!({"csi": method, "volume": self.volumes[volume].name}),
            Crossing::Scheduling => json!({"scheduling": "attachment-pod"}),
            Crossing::Terminating => json!({"terminating": "attachment-pod"}),
        };
        // A crash of a shared component needs a cluster to itself, which is slow.
        let crashes = if crossing.component().is_shared() {
            10
        } else {
            25
        };
        match (crossing, self.dice.below(100)) {
            (Crossing::Terminating, _) => self.keep_old_pods("hold", point, &change),
            (POD_DELETION, 50..) => self.keep_old_pods("fail", point, &change),
            (Crossing::Scheduling, _) => self.hold(point, crossing, &change),
            (_, roll) if roll < crashes => self.crash_at(point, crossing, &change),
            (_, 75..) => self.stumble(point, crossing, &change),
            _ => self.hold(point, crossing, &change),
        }
        Some(())
    }

    /// Arms a gate, makes the change, and waits until the gate has it.
    fn open_window(&mut self, verb: &str, mut body: Json, change: &Change) -> String {
        let gate = self.new_gate(verb);
        body["as"] = json!(gate);
        self.step(verb, body);
        self.make(change, false);
        self.step("await", json!({"gate": gate}));
        gate
    }

    fn hold(&mut self, mut point: Json, crossing: Crossing, change: &Change) {
        let is_a_call = crossing != Crossing::Scheduling;
        set(
            &mut point,
            "reply",
            (is_a_call && self.dice.chance(25)).then_some(true),
        );
        let gate = self.open_window("hold", point, change);
        self.hurry(1, 2);
        if self.dice.chance(30) {
            self.step("observe", json!("1s"));
        }
        let mut release = json!({"gate": gate});
        let answer = self.error_at(crossing);
        set(
            &mut release,
            "answer",
            (is_a_call && self.dice.chance(20)).then_some(answer),
        );
        self.step("release", release);
    }

    fn error_at(&mut self, crossing: Crossing) -> Json {
        match crossing {
            Crossing::Csi(..) => {
                json!(
                    self.dice
                        .pick(["Internal", "Unavailable", "DeadlineExceeded", "Aborted"])
                )
            }
            _ => json!(self.dice.pick([409, 500, 503])),
        }
    }

    /// The one fault under which a plug has to succeed all the same.
    fn keep_old_pods(&mut self, verb: &str, mut point: Json, change: &Change) {
        set(&mut point, "code", (verb == "fail").then_some(500));
        let gate = self.open_window(verb, point, change);
        if let Some(next) = self.any_change(75) {
            // Its name is not chosen yet, and a shared one may be another volume's.
            let has_own_names = self.vms.iter().all(|it| {
                it.names
                    .iter()
                    .all(|(name, volume)| *name == self.volumes[*volume].name)
            });
            self.make(&next, next.is_plug && self.is_plain && has_own_names);
        }
        self.step("release", json!(gate));
    }

    fn crash_at(&mut self, point: Json, crossing: Crossing, change: &Change) {
        let is_kubelets =
            matches!(crossing, Crossing::Csi(CsiNode, _)) && self.components.contains(&Kubelet);
        let victim = if is_kubelets && self.dice.chance(50) {
            Kubelet
        } else {
            crossing.component()
        };
        let victim = process("component", self.process(victim, change.vm));
        let mut crash = victim.clone();
        crash[if self.dice.chance(50) {
            "before"
        } else {
            "after"
        }] = point;
        let gate = self.open_window("crash", crash, change);
        self.hurry(0, 2);
        self.step("release", json!(gate));
        self.step("restart", victim);
    }

    /// A call fails once or twice, and the change has to be made all the same.
    fn stumble(&mut self, mut point: Json, crossing: Crossing, change: &Change) {
        let verb = if self.dice.chance(50) { "fail" } else { "lose" };
        let times = self.dice.between(1, 2);
        let mut gates = Vec::new();
        // Only a call that never arrived is sure to be made again.
        if verb == "fail" && times == 1 && self.dice.chance(50) {
            let mut retry = point.clone();
            retry["nth"] = json!(2);
            gates.push(self.trip("lose", retry, crossing));
        }
        point["times"] = json!(times);
        gates.insert(0, self.trip(verb, point, crossing));
        self.make(change, true);
        gates.iter().for_each(|it| self.lift_once_fired(it));
    }

    /// Arms a gate that fails or loses calls, and returns its name.
    fn trip(&mut self, verb: &str, mut point: Json, crossing: Crossing) -> String {
        let gate = self.new_gate(verb);
        point["as"] = json!(gate);
        match verb {
            "fail" => point["code"] = self.error_at(crossing),
            _ => set(&mut point, "early", self.dice.chance(30).then_some(true)),
        }
        self.step(verb, point);
        gate
    }

    fn lift_once_fired(&mut self, gate: &str) {
        self.step("await", json!({"gate": gate}));
        self.step("release", json!(gate));
    }

    /// Sometimes the deletion of its disk stumbles.
    pub(super) fn delete_claim(&mut self, volume: usize) {
        let name = self.volumes[volume].name;
        let is_gated = !self.volumes[volume].is_unprovisioned
            && self.components.contains(&CsiController)
            && self.dice.chance(50);
        let gate = is_gated.then(|| {
            let verb = if self.dice.chance(50) { "fail" } else { "lose" };
            let point = json!({"csi": CsiMethod::DeleteVolume, "volume": name, "times": 1});
            let crossing = Crossing::Csi(CsiController, CsiMethod::DeleteVolume);
            self.trip(verb, point, crossing)
        });
        self.step("delete", json!({"claim": name}));
        gate.iter().for_each(|it| self.lift_once_fired(it));
    }

    pub(super) fn outage(&mut self) -> Option<()> {
        #[rustfmt::skip]
        let victims = [
            (8, Controller), (8, Mounter), (1, CsiController), (1, CsiNode), (3, Kubelet),
            (3, ControllerManager), (1, Scheduler), (1, ApiServer), (1, Backend),
        ];
        let component = self.dice.weighted(
            victims
                .into_iter()
                .filter(|it| self.components.contains(&it.1)),
        )?;
        let change = self.any_change(10)?;
        let victim = process("component", self.process(component, change.vm));
        if component == ApiServer {
            self.head
                .insert("timeout".into(), seconds(TIMEOUT_WITHOUT_API.as_secs()));
        }
        // No change can be asked for while the API server is down.
        if component != ApiServer && self.dice.chance(75) {
            self.step("crash", victim.clone());
        }
        self.make(&change, false);
        self.hurry(0, 1);
        if self.dice.chance(30) {
            self.step("observe", json!("1s"));
        }
        self.step("restart", victim);
        Some(())
    }

    pub(super) fn stale_view(&mut self) -> Option<()> {
        #[rustfmt::skip]
        let views = [
            (5, (Mounter, "virtualmachineinstances")), (2, (Controller, "virtualmachineinstances")),
            (3, (Controller, "pods")), (2, (Kubelet, "pods")), (2, (ControllerManager, "pods")),
        ];
        let (component, resource) = self.dice.weighted(
            views
                .into_iter()
                .filter(|it| self.components.contains(&it.1.0)),
        )?;
        let change = self.any_change(10)?;
        let robbed = self
            .any_disk()
            .map(|(vm, _)| vm)
            .filter(|_| self.dice.chance(35));
        let vm = robbed.unwrap_or(change.vm);
        self.settle(vm);
        let (gate, mut hold) = (
            self.new_gate("stale"),
            api(Verb::Watch, resource, self.process(component, vm)),
        );
        hold["as"] = json!(gate);
        self.step("hold", hold);
        match robbed {
            Some(vm) => self.take_the_pod_from(vm, false),
            None => self.make(&change, false),
        }
        self.step("await", json!({"gate": gate}));
        self.hurry(0, 1);
        self.step("observe", json!(STALE_FOR));
        self.step("release", json!(gate));
        Some(())
    }

    pub(super) fn damage(&mut self) -> Option<()> {
        self.components.contains(&Mounter).then_some(())?;
        let (vm, volume) = self.any_disk()?;
        self.settle(vm);
        let (is_busy, gate) = (self.dice.chance(50), self.new_gate("damage"));
        // A mounter that runs would soon put a removed disk back.
        let mounter = (!is_busy && self.dice.chance(60))
            .then(|| process("component", self.process(Mounter, vm)));
        mounter.iter().for_each(|it| self.step("crash", it.clone()));
        let target = if is_busy { "busy" } else { "removed" };
        self.step(
            "damage",
            self.of_vm(
                vm,
                json!({"as": gate, "volume": self.volumes[volume].name, "target": target}),
            ),
        );
        self.vms[vm].disks.insert(volume, Disk::Unsure);
        if is_busy || self.dice.chance(75) {
            let others = Vec::from_iter(
                self.vms[vm]
                    .disks
                    .keys()
                    .copied()
                    .filter(|it| *it != volume),
            );
            let other = self.dice.pick(others).filter(|_| self.dice.chance(75));
            let volumes = [volume].into_iter().chain(other).collect();
            self.make(
                &Change {
                    vm,
                    volumes,
                    is_plug: false,
                },
                false,
            );
            match other {
                Some(other) if is_busy => {
                    let leaves = json!({"volume": self.volumes[other].name, "phase": "Detaching"});
                    self.step("await", self.of_vm(vm, leaves));
                }
                _ if is_busy => self.step("observe", json!("1s")),
                _ => {}
            }
        }
        mounter.into_iter().for_each(|it| self.step("restart", it));
        if is_busy {
            self.step("release", json!(gate));
        }
        Some(())
    }
}
