//! `csi-contract`. A driver may fail a call for reasons of its own, so only what the specification
//! rules out is held against it.

use std::collections::{BTreeMap, BTreeSet};

use super::check::{Breaches, Check};
use crate::history::{Answer, Answered, AtPath, Call, Detail, Event, Intent, RuleBreach, World};
use crate::rule::Level;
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
    /// The size that each place was last expanded to.
    expanded: BTreeMap<Place, u64>,
    /// Since a step last killed the backend, which makes any call fail until the driver finds it again.
    outage: Option<Outage>,
}

#[derive(Default)]
struct Outage {
    has_ended: bool,
    /// The calls that have succeeded since its end, each with its node.
    working: BTreeSet<(CsiMethod, String)>,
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
                let way = (call.method, call.node.clone());
                let is_excused =
                    (self.outage.as_ref()).is_some_and(|it| !it.working.contains(&way));
                let is_repeat = repeat.as_ref() == Some(&call.id) && !is_excused;
                if let Some(outage) = self.outage.as_mut().filter(|it| it.has_ended) {
                    (outage.working).extend((answer.code == GrpcCode::Ok).then_some(way));
                }
                let volume = world.volumes.of_call(call);
                let answered = Answered {
                    method: call.method,
                    volume: volume.unwrap_or(&call.volume).to_owned(),
                    code: answer.code,
                };
                let fault = match answer.code {
                    GrpcCode::Ok => self.success(world, call, answer, answered),
                    _ => {
                        self.unknown.insert(place_of(call));
                        failure(answer, answered, is_repeat)
                    }
                };
                if let Some(detail) = fault {
                    breaches.add(volume, detail);
                }
            }
            Event::Intent(intent @ (Intent::Crash(it) | Intent::Restart(it)))
                if it.component == Component::Backend =>
            {
                self.outage = Some(Outage {
                    has_ended: matches!(intent, Intent::Restart(_)),
                    ..Default::default()
                });
            }
            Event::Untested { what } => drop(breaches.notes.insert(format!("not tested: {what}"))),
            Event::Tested {
                rule,
                volume,
                code,
                message,
                flaw,
            } if flaw.is_some() || !rule.demand().takes(*code) => {
                let breach = RuleBreach {
                    rule: *rule,
                    code: *code,
                    message: message.clone(),
                    flaw: flaw.clone(),
                };
                match rule.demand().level {
                    Level::Must => breaches.add(Some(volume), Detail::BrokenRule { breach }),
                    Level::Should => {
                        breaches.broken_shoulds.insert(*rule);
                        breaches.notes.insert(breach.to_string());
                    }
                }
            }
            _ => {}
        }
    }
}

impl CsiContract {
    fn is_done(&self, world: &World, call: &Call) -> bool {
        let held = world.ledger.held_for(call);
        let exists = !self.deleted.contains(&call.volume);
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
            // A driver that expands only offline may refuse a volume that has been attached since.
            CsiMethod::ControllerExpandVolume if world.header.driver.expands_offline => false,
            CsiMethod::ControllerExpandVolume => exists && self.has_expanded(call),
            CsiMethod::NodeExpandVolume => !held.published.is_empty() && self.has_expanded(call),
        }
    }

    fn has_expanded(&self, call: &Call) -> bool {
        (self.expanded.get(&place_of(call)))
            .is_some_and(|it| call.bytes.is_some_and(|bytes| bytes <= *it))
    }

    fn success(
        &mut self,
        world: &World,
        call: &Call,
        answer: &Answer,
        answered: Answered,
    ) -> Option<Detail> {
        self.unknown.remove(&place_of(call));
        self.expanded
            .extend(call.bytes.map(|it| (place_of(call), it)));
        let is_wrong = match (call.method, answer.at_path) {
            (CsiMethod::CreateVolume, _) => return self.created(&call.volume, answer, answered),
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
                world.ledger.held_for(call).published.contains(&call.path)
                    && !kubelet_makes_targets(&world.header.kubernetes)
            }
            _ => false,
        };
        is_wrong.then_some(Detail::WrongAtPath {
            call: answered,
            found: answer.at_path?,
            path: call.path.clone(),
        })
    }

    fn created(&mut self, name: &str, answer: &Answer, call: Answered) -> Option<Detail> {
        let Some(handle) = answer.handle.clone() else {
            return Some(Detail::NoVolumeId { call });
        };
        self.deleted.remove(&handle);
        if let Some(earlier) = self.volumes.get(name) {
            (self.names.get_mut(earlier)).map(|it| it.remove(name));
        }
        let names = self.names.entry(handle.clone()).or_default();
        let (shared, longest) = (!names.is_empty(), LONGEST_HANDLE);
        names.insert(name.to_owned());
        match self.volumes.insert(name.to_owned(), handle.clone()) {
            Some(first) if first != handle => Some(Detail::DuplicateVolume {
                call,
                handle,
                first,
            }),
            _ if shared => Some(Detail::SharedVolumeId { call, handle }),
            _ => (handle.len() > longest).then_some(Detail::LongVolumeId { call, longest }),
        }
    }
}

fn failure(answer: &Answer, call: Answered, is_repeat: bool) -> Option<Detail> {
    let message = answer.message.clone();
    match answer.code {
        _ if answer.cut_off || answer.code.is_uncertain() => None,
        GrpcCode::Unimplemented => Some(Detail::Unimplemented { call }),
        _ if is_repeat => Some(Detail::NotIdempotent { call, message }),
        _ => message.is_empty().then_some(Detail::NoMessage { call }),
    }
}

/// Before 1.20, so the target was not the driver's to remove.
fn kubelet_makes_targets(release: &str) -> bool {
    semver::Version::parse(release).is_ok_and(|release| release.minor < 20)
}
