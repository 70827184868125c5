//! `csi-contract`. A driver may fail a call for reasons of its own, so only what the specification
//! rules out is held against it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Breaches, Check};
use crate::history::{Answer, AtPath, Call, Event, Intent, World};
use crate::scenario::{Component, CsiMethod, GrpcCode};

const LONGEST_HANDLE: usize = 128;

#[derive(Default)]
pub(super) struct CsiContract {
    /// The handle of each volume that exists, by the name that it was created under.
    volumes: BTreeMap<String, String>,
    /// The same, the other way round.
    names: BTreeMap<String, BTreeSet<String>>,
    deleted: BTreeSet<String>,
    /// The ids of the calls in flight, by volume.
    in_flight: BTreeMap<String, BTreeSet<String>>,
    /// By volume, the call in flight that had nothing left to do when it came, and overlaps no other.
    repeats: BTreeMap<String, String>,
    /// Where a call has failed since the last success, and so may have done part of its work.
    unknown: BTreeSet<Place>,
    /// Nothing says when the driver has found it again, and until then any call may fail.
    has_lost_its_backend: bool,
}

/// A volume, a node and a path: what a call and its reverse have in common.
type Place = (String, String, String);

fn place_of(call: &Call) -> Place {
    (call.volume.clone(), call.node.clone(), call.path.clone())
}

impl Check for CsiContract {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Call(call) => {
                let in_flight = self.in_flight.entry(call.volume.clone()).or_default();
                let is_alone = in_flight.is_empty();
                in_flight.insert(call.id.clone());
                self.repeats.remove(&call.volume);
                if is_alone && !self.unknown.contains(&place_of(call)) && self.is_done(world, call)
                {
                    self.repeats.insert(call.volume.clone(), call.id.clone());
                }
            }
            Event::Answer(answer) => {
                let Some(call) = world.in_flight.get(&answer.id) else {
                    return;
                };
                (self.in_flight.get_mut(&call.volume)).map(|it| it.remove(&call.id));
                let repeat = self.repeats.remove(&call.volume);
                let is_repeat = repeat.as_ref() == Some(&call.id) && !self.has_lost_its_backend;
                let fault = match answer.code {
                    GrpcCode::Ok => self.success(world, call, answer),
                    _ => self.failure(call, answer, is_repeat),
                };
                if let Some(fault) = fault {
                    let volume = world.volume_of_call(call);
                    let text = format!(
                        "{} for volume {} answered {}{fault}",
                        call.method,
                        volume.unwrap_or(&call.volume),
                        answer.code
                    );
                    breaches.add(volume, text);
                }
            }
            Event::Intent(Intent::Crash(process) | Intent::Restart(process)) => {
                self.has_lost_its_backend |= process.component == Component::Backend;
            }
            _ => {}
        }
    }
}

impl CsiContract {
    fn is_done(&self, world: &World, call: &Call) -> bool {
        let (held, exists) = (world.held_for(call), !self.deleted.contains(&call.volume));
        match call.method {
            CsiMethod::CreateVolume => self.volumes.contains_key(&call.volume),
            CsiMethod::DeleteVolume => !exists,
            CsiMethod::ControllerPublishVolume => held.attached,
            CsiMethod::ControllerUnpublishVolume => exists && !held.attached,
            // After a detach that came too early, the driver cannot be expected to cope.
            CsiMethod::NodeStageVolume | CsiMethod::NodePublishVolume
                if world.header.driver.attaches && !held.attached =>
            {
                false
            }
            CsiMethod::NodeStageVolume => held.staged.contains(&call.path),
            CsiMethod::NodeUnstageVolume => exists && !held.staged.contains(&call.path),
            CsiMethod::NodePublishVolume => {
                held.published.contains(&call.path)
                    && (!world.header.driver.stages || held.staged.contains(&call.staging))
            }
            CsiMethod::NodeUnpublishVolume => exists && !held.published.contains(&call.path),
        }
    }

    fn failure(&mut self, call: &Call, answer: &Answer, is_repeat: bool) -> Option<String> {
        self.unknown.insert(place_of(call));
        match answer.code {
            _ if answer.cut_off || answer.is_uncertain() => None,
            GrpcCode::Unimplemented => {
                Some(", although the driver's capabilities promise that call".to_owned())
            }
            _ if is_repeat => Some(format!(
                " ({}), although there was nothing left to do: the call must be idempotent",
                answer.message
            )),
            _ => answer
                .message
                .is_empty()
                .then(|| ", with no message".to_owned()),
        }
    }

    fn success(&mut self, world: &World, call: &Call, answer: &Answer) -> Option<String> {
        self.unknown.remove(&place_of(call));
        let is_wrong = match (call.method, answer.at_path) {
            (CsiMethod::CreateVolume, _) => return self.created(call, answer),
            (CsiMethod::DeleteVolume, _) => {
                for name in self.names.remove(&call.volume).unwrap_or_default() {
                    self.volumes.remove(&name);
                }
                self.deleted.insert(call.volume.clone());
                false
            }
            (CsiMethod::NodePublishVolume, Some(AtPath::Nothing)) => true,
            (CsiMethod::NodeUnstageVolume, Some(AtPath::Mount)) => true,
            (CsiMethod::NodeUnpublishVolume, Some(AtPath::Mount | AtPath::Device)) => true,
            (CsiMethod::NodeUnpublishVolume, Some(AtPath::Plain)) => {
                world.held_for(call).published.contains(&call.path)
                    && !kubelet_makes_targets(&world.header.kubernetes)
            }
            _ => false,
        };
        answer
            .at_path
            .filter(|_| is_wrong)
            .map(|found| format!(", but left {found} at {}", call.path))
    }

    fn created(&mut self, call: &Call, answer: &Answer) -> Option<String> {
        let Some(handle) = &answer.handle else {
            return Some(", with no volume id".to_owned());
        };
        self.deleted.remove(handle);
        if let Some(earlier) = self.volumes.get(&call.volume) {
            (self.names.get_mut(earlier)).map(|it| it.remove(&call.volume));
        }
        let names = self.names.entry(handle.clone()).or_default();
        let shared = !names.is_empty();
        names.insert(call.volume.clone());
        match self.volumes.insert(call.volume.clone(), handle.clone()) {
            Some(first) if first != *handle => {
                Some(format!(" with a second volume, {handle}, beside {first}"))
            }
            _ if shared => Some(format!(" with {handle}, which is the id of another volume")),
            _ => (handle.len() > LONGEST_HANDLE)
                .then(|| format!(" with an id of more than {LONGEST_HANDLE} bytes")),
        }
    }
}

/// Before 1.20, so the target was not the driver's to remove.
fn kubelet_makes_targets(release: &str) -> bool {
    semver::Version::parse(release).is_ok_and(|release| release.minor < 20)
}
