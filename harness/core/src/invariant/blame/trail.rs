//! What blame needs of the past, which the world forgets.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::Device;
use plugfest_contract::Outcome;

use super::Blame;
use crate::history::{Answer, Call, Event, Intent, Life, Role, Time, World};
use crate::invariant::Invariant;
use crate::invariant::check::Moment;
use crate::scenario::{Component, CsiMethod, Effect, Gate, GrpcCode, Point, Process};

#[derive(Default)]
pub struct Trail {
    pub(super) calls: Vec<Exchange>,
    /// Places in `calls`: by volume, by what [`Exchange::place`] gives, and by id.
    by_volume: BTreeMap<String, Vec<usize>>,
    by_place: BTreeMap<[String; 3], Vec<usize>>,
    by_id: BTreeMap<String, usize>,
    /// How many calls had come when a part of the driver was last killed.
    killed_at: usize,
    /// By the number of the record.
    pub(super) causes: BTreeMap<usize, Cause>,
    /// What has broken on each volume, waived or not, with the blame for the first time.
    pub(super) broken: BTreeMap<(Invariant, Option<String>), Option<Blame>>,
    /// The handles that were taken from a node while a guest there had them open, or were to be
    /// deleted while a node had them.
    pub(super) pulled: BTreeSet<String>,
    /// What each handle was ever published as.
    devices: BTreeMap<String, BTreeSet<Device>>,
    /// A guest has opened a device that was not its volume's, so it may have written anywhere.
    pub(super) has_strayed: bool,
    /// The history does not say what a held answer was replaced with.
    pub(super) may_have_misled_kubelet: bool,
    /// The calls that a gate may have kept from the driver.
    pub(super) withheld: BTreeSet<CsiMethod>,
    pub(super) crashed: BTreeSet<Component>,
    down: BTreeSet<Process>,
    /// When the current step, or the clean-up, began.
    pub(super) waiting_since: Time,
    pub(super) is_cleaning_up: bool,
}

pub(super) enum Cause {
    /// Its place in `calls`.
    Call(usize),
    /// And not by a step.
    AttachmentPodDeleted,
}

pub(super) struct Exchange {
    pub call: Call,
    pub asked: Moment,
    pub answer: Option<Answer>,
    pub answered: Option<Moment>,
    /// A step had taken a part of the driver down, when it was made or before it was answered.
    pub is_excused: bool,
}

impl Exchange {
    pub fn is_ok(&self) -> bool {
        (self.answer.as_ref()).is_some_and(|it| it.code == GrpcCode::Ok)
    }

    pub fn device(&self) -> Option<Device> {
        self.answer.as_ref()?.device
    }

    /// What it has in common with its retries, and with the call that undoes it.
    fn place(&self) -> [String; 3] {
        [&self.call.volume, &self.call.node, &self.call.path].map(String::clone)
    }
}

impl Trail {
    /// Oldest first.
    pub(super) fn calls_on<'a>(
        &'a self,
        handle: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + use<'a> {
        (self.by_volume.get(handle).into_iter().flatten()).map(|it| &self.calls[*it])
    }

    /// Those about the same volume in the same place, oldest first.
    pub(super) fn beside<'a>(
        &'a self,
        one: &Exchange,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + use<'a> {
        (self.by_place.get(&one.place()).into_iter().flatten()).map(|it| &self.calls[*it])
    }

    /// `world` does not have `event` in it yet.
    pub(in crate::invariant) fn see(&mut self, world: &World, event: &Event, now: Moment) {
        match event {
            Event::Step { .. } => self.waiting_since = now.t,
            Event::CleanUp {} => (self.waiting_since, self.is_cleaning_up) = (now.t, true),
            Event::Call(call) => self.call(world, call, now),
            Event::Answer(answer) => {
                if let Some(&index) = self.by_id.get(&answer.id) {
                    let it = &mut self.calls[index];
                    (it.answer, it.answered) = (Some(answer.clone()), Some(now));
                    self.causes.insert(now.record, Cause::Call(index));
                    let devices = self.devices.entry(it.call.volume.clone()).or_default();
                    devices.extend(answer.device);
                }
            }
            Event::Pod(pod)
                if pod.role == Role::Attachment
                    && pod.life != Life::Live
                    && !world.was_deleted_by_a_step(&pod.uid) =>
            {
                self.causes.insert(now.record, Cause::AttachmentPodDeleted);
            }
            Event::Io { pod, report, .. } => {
                if let Outcome::Read { device, .. } = report.outcome
                    && let Some((_, volume)) = world.disk_in(pod, report)
                {
                    let handle = volume.and_then(|it| world.volumes.handle_of(it));
                    let devices = handle.and_then(|it| self.devices.get(it));
                    self.has_strayed |= !devices.is_some_and(|it| it.contains(&device));
                }
            }
            Event::Armed(Gate {
                point: Point::Csi { method, .. },
                effect,
                ..
            }) => {
                if matches!(effect, Effect::Hold | Effect::Fail(_)) {
                    self.withheld.insert(*method);
                }
                self.may_have_misled_kubelet |= *effect == Effect::HoldReply
                    && [CsiMethod::NodeStageVolume, CsiMethod::NodePublishVolume].contains(method);
            }
            Event::Intent(Intent::Crash(process)) => {
                self.kill(*process);
                self.down.insert(*process);
            }
            Event::Intent(Intent::PowerOff(node)) => {
                self.crashed.insert(Component::Node);
                for it in self.calls.iter_mut().filter(|it| it.call.node == *node) {
                    it.is_excused |= it.call.method.is_of_a_node() && it.answer.is_none();
                }
            }
            Event::Intent(Intent::Restart(process)) => {
                self.kill(*process);
                self.down.remove(process);
            }
            _ => {}
        }
    }

    fn call(&mut self, world: &World, call: &Call, now: Moment) {
        let takes_it_away = match call.method {
            CsiMethod::ControllerUnpublishVolume | CsiMethod::NodeUnstageVolume => true,
            CsiMethod::NodeUnpublishVolume => world.ledger.is_the_last_publish(call),
            _ => false,
        };
        let is_open = (world.sessions.values()).any(|it| {
            it.node == call.node && world.volumes.handle_of(&it.volume) == Some(&call.volume)
        });
        let is_deleted_too_soon =
            call.method == CsiMethod::DeleteVolume && world.ledger.is_held(&call.volume);
        if (takes_it_away && is_open) || is_deleted_too_soon {
            self.pulled.insert(call.volume.clone());
        }
        let index = self.calls.len();
        self.causes.insert(now.record, Cause::Call(index));
        self.calls.push(Exchange {
            call: call.clone(),
            asked: now,
            answer: None,
            answered: None,
            is_excused: self.down.iter().any(|it| it.component.is_storage()),
        });
        let place = self.calls[index].place();
        self.by_volume
            .entry(call.volume.clone())
            .or_default()
            .push(index);
        self.by_place.entry(place).or_default().push(index);
        self.by_id.insert(call.id.clone(), index);
    }

    fn kill(&mut self, process: Process) {
        self.crashed.insert(process.component);
        if process.component.is_storage() {
            for it in &mut self.calls[self.killed_at..] {
                it.is_excused |= it.answer.is_none();
            }
            self.killed_at = self.calls.len();
        }
    }

    pub(in crate::invariant) fn note(
        &mut self,
        invariant: Invariant,
        volume: Option<String>,
        blame: Option<Blame>,
    ) {
        self.broken.entry((invariant, volume)).or_insert(blame);
    }

    pub(super) fn has_broken(&self, invariant: Invariant) -> bool {
        self.broken.keys().any(|(it, _)| *it == invariant)
    }

    pub(super) fn has_crashed_the_driver(&self) -> bool {
        self.crashed.iter().copied().any(Component::is_storage)
    }

    pub(super) fn has_crashed_kubernetes(&self) -> bool {
        (self.crashed.iter()).any(|it| it.is_shared() && !it.is_storage() && !it.is_a_sidecar())
    }
}
