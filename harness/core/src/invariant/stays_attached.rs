//! `stays-attached`.
//!
//! News of a detach can overtake the guest's word that it closed the disk. So each is only a
//! suspicion, until a snapshot that began later still finds the disk open.
//!
//! Likewise, news of what a migration's source gives up can overtake the news that the VM has left.
//! So while a VM moves, that counts only once its guest goes on there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use plugfest_contract::Outcome;

use super::check::{Breaches, Check, Moment};
use crate::history::{
    Call, Change, Detail, Event, Intent, Life, Pod, Role, Session, SessionKey, Snapshot, Time,
    World,
};
use crate::scenario::{Consumer, CsiMethod, VolumePhase};

#[derive(Default)]
pub(super) struct StaysAttached {
    suspicions: Vec<(SessionKey, Moment, Detail)>,
    /// Unplugs that the guest has not yet answered by closing the disk.
    unplugs: BTreeMap<(Consumer, String), VecDeque<Time>>,
    /// The disks whose status has gone back from `MountedToPod` and that have not worked since.
    fallen: BTreeSet<(Consumer, String)>,
    /// When an unplugged disk's status entry went. It was never opened, unless its report is on its way.
    finished: Vec<((Consumer, String), Time)>,
    deferred: Vec<Deferred>,
}

/// What has happened to a disk of a VM that moves.
struct Deferred {
    key: SessionKey,
    session: Session,
    moment: Moment,
    /// The violation, or else the time of the unplug that a close has answered.
    outcome: Result<Time, Detail>,
}

impl Check for StaysAttached {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Intent(Intent::Unplug { vm, name }) => {
                let disk = (Consumer::Vm(vm.clone()), name.clone());
                let unplugs = self.unplugs.entry(disk).or_default();
                unplugs.push_back(breaches.now.t);
            }
            Event::Intent(Intent::Plug { vm, disk }) => {
                (self.fallen).remove(&(Consumer::Vm(vm.clone()), disk.name.clone()));
            }
            Event::Intent(Intent::Start { consumer, .. }) => {
                self.unplugs.retain(|(earlier, _), _| earlier != consumer)
            }
            Event::Vm(vm) => {
                let before = world.vms.get(&vm.uid).into_iter();
                for (name, old) in before.flat_map(|it| &it.entries) {
                    let disk = (Consumer::Vm(vm.name.clone()), name.clone());
                    let was_mounted = old.phase == VolumePhase::MountedToPod;
                    match vm.entries.get(name) {
                        Some(new) if was_mounted && new.phase < VolumePhase::AttachedToNode => {
                            self.fallen.insert(disk);
                        }
                        Some(_) => {}
                        None => self.finished.push((disk, breaches.now.t)),
                    }
                }
            }
            Event::Io { pod, report, .. } if matches!(report.outcome, Outcome::Closed { .. }) => {
                self.closed(world, &(pod.clone(), report.disk.clone()), breaches);
            }
            Event::Migrated { vm, node } => {
                let vm = Consumer::Vm(vm.clone());
                self.settle(
                    |it| it.session.consumer == vm && it.session.node == *node,
                    breaches,
                );
                self.deferred.retain(|it| it.session.consumer != vm);
            }
            Event::Io { pod, report, .. } if matches!(report.outcome, Outcome::Wrote { .. }) => {
                self.settle(|it| it.key.0 == *pod && it.key.1 == report.disk, breaches);
                if let Some((vm, _)) = world.owner_of(pod).filter(|_| !self.fallen.is_empty())
                    && world.disk_works(vm, &report.disk, 0).is_ok()
                {
                    self.fallen.remove(&(vm.clone(), report.disk.clone()));
                }
            }
            Event::Snapshot(snapshot) => self.confirm(world, snapshot, breaches),
            // A relist does not say which of two pods changed first.
            Event::Pod(pod) if !breaches.saw_up_to(pod.version) => {}
            Event::Pod(_) | Event::Attachment(_) | Event::Call(_) => {
                let in_use = (world.sessions.iter())
                    .filter(|(key, it)| it.last_write.is_some() && !world.is_exposed(key));
                for (key, session) in in_use {
                    let threat = threat(world, key, session, event);
                    self.suspicions
                        .extend(threat.map(|what| (key.clone(), breaches.now, what)));
                }
            }
            _ => {}
        }
    }

    fn needs_snapshot(&self) -> bool {
        let is_unanswered = |disk| self.unplugs.get(disk).is_some_and(|it| !it.is_empty());
        !self.suspicions.is_empty() || self.finished.iter().any(|(disk, _)| is_unanswered(disk))
    }
}

impl StaysAttached {
    fn confirm(&mut self, world: &World, snapshot: &Snapshot, breaches: &mut Breaches) {
        let is_answered = |((vm, _), t): &mut ((Consumer, String), Time)| {
            let wanted = world.desired.consumers.get(vm);
            snapshot.began > *t && wanted.is_none_or(|it| it.placement.node() == snapshot.node)
        };
        for (disk, finished) in self.finished.extract_if(.., is_answered) {
            let unplugs = self.unplugs.entry(disk).or_default();
            while unplugs.pop_front_if(|t| *t <= finished).is_some() {}
        }
        self.suspicions.retain(|(key, moment, what)| {
            let Some(session) = world.sessions.get(key) else {
                return false;
            };
            let confirmed = session.node == snapshot.node && snapshot.began > moment.t;
            if confirmed && world.is_moving(&session.consumer) {
                let (key, session, moment) = (key.clone(), session.clone(), *moment);
                let outcome = Err(what.clone());
                self.deferred.push(Deferred {
                    key,
                    session,
                    moment,
                    outcome,
                });
            } else if confirmed {
                breaches.add_at(*moment, Some(&session.volume), what.clone());
            }
            !confirmed
        });
    }

    fn closed(&mut self, world: &World, key: &SessionKey, breaches: &mut Breaches) {
        let Some(session) = world.sessions.get(key) else {
            return;
        };
        self.suspicions.retain(|(other, ..)| other != key);
        let disk = (session.consumer.clone(), key.1.clone());
        let (volume, user) = (session.volume.clone(), session.consumer.clone());
        let outcome = match self.unplugs.get(&disk).and_then(VecDeque::front) {
            Some(asked) => Ok(*asked),
            None if world.is_exposed(key) => return,
            None if self.fallen.contains(&disk) => {
                Err(Detail::TakenOutAfterFallback { volume, user })
            }
            None => Err(Detail::TakenOut { volume, user }),
        };
        let (key, session, moment) = (key.clone(), session.clone(), breaches.now);
        let is_moving = world.is_moving(&session.consumer);
        self.deferred.push(Deferred {
            key,
            session,
            moment,
            outcome,
        });
        self.settle(|it| !is_moving && it.moment == moment, breaches);
    }

    fn settle(&mut self, is_due: impl Fn(&Deferred) -> bool, breaches: &mut Breaches) {
        for it in self.deferred.extract_if(.., |it| is_due(it)) {
            match it.outcome {
                Err(detail) => breaches.add_at(it.moment, Some(&it.session.volume), detail),
                Ok(asked) => {
                    let unplugs = self.unplugs.entry((it.session.consumer, it.key.1));
                    unplugs.or_default().pop_front_if(|it| *it == asked);
                }
            }
        }
    }
}

fn threat(world: &World, key: &SessionKey, session: &Session, event: &Event) -> Option<Detail> {
    let is_this = |handle: &str, node: &str| {
        world.volumes.handle_of(&session.volume) == Some(handle) && node == session.node
    };
    let (volume, user) = (session.volume.clone(), session.consumer.clone());
    let node = session.node.clone();
    Some(match event {
        Event::Pod(pod) if lost_its_holder(world, key, session, pod) => {
            let pod = pod.name.clone();
            Detail::NoHolder { volume, user, pod }
        }
        Event::Attachment(it)
            if it.life != Life::Live && is_this(world.volumes.handle_of_pv(&it.pv), &it.node) =>
        {
            Detail::VolumeAttachmentDeleted { volume, user, node }
        }
        Event::Call(call) if is_this(&call.volume, &call.node) => {
            let undone = match call.method {
                CsiMethod::ControllerUnpublishVolume => {
                    return Some(Detail::DetachedInUse { volume, user, node });
                }
                CsiMethod::NodeUnstageVolume => "unstaged",
                CsiMethod::NodeUnpublishVolume if is_its_publish(world, key, call) => "unpublished",
                _ => return None,
            };
            match call.method {
                _ if world.pods.only_list(world.volumes.claim_of(&volume)) => Detail::OnlyListed {
                    volume,
                    user,
                    node,
                    undone,
                },
                CsiMethod::NodeUnstageVolume => Detail::UnstagedInUse { volume, user, node },
                _ => Detail::UnpublishedInUse { volume, user, node },
            }
        }
        _ => return None,
    })
}

/// Pods come in one ordered stream, so a successor that ran first is already known.
fn lost_its_holder(world: &World, key: &SessionKey, session: &Session, pod: &Change<Pod>) -> bool {
    let claim = world.volumes.claim_of(&session.volume);
    let owner = world.all_pods.get(&key.0).map(|guest| &guest.owner);
    let holds = |pod: &Change<Pod>| {
        pod.is_running()
            && pod.role != Role::Trigger
            && Some(&pod.owner) == owner
            && pod.claims.contains(claim)
            && pod.may_be_on(&session.node)
    };
    world.pods.get(&pod.uid).is_some_and(holds)
        && !holds(pod)
        && !([Role::Launcher, Role::Attachment, Role::Plain].into_iter())
            .flat_map(|role| world.pods.running_holders(&pod.owner, role, claim))
            .any(|other| other.uid != pod.uid && other.may_be_on(&session.node))
}

/// The guest's own pod's, or the last one on the node.
fn is_its_publish(world: &World, key: &SessionKey, call: &Call) -> bool {
    call.path.contains(&key.0) || world.ledger.is_the_last_publish(call)
}
