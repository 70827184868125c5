//! The episodes with a fault in them. Each gives nothing if it does not fit.

use std::time::Duration;

use serde_json::json;

use super::builder::{Builder, Change, Name, Progress};
use super::changes::take_the_pod_from;
use crate::explore::inject::{STALE_FOR, TIMEOUT_WITHOUT_API};
use crate::scenario::Component::{
    self, ApiServer, Attacher, Backend, Controller, ControllerManager, CsiController, CsiNode,
    Kubelet, Mounter, Provisioner, Scheduler,
};
use crate::scenario::write::duration;
use crate::scenario::{
    Action, Code, CsiMethod, DamageKind, DeleteTarget, Effect, Gate, GrpcCode, Point, Verb,
    VolumePhase,
};

const STATUS: &str = "virtualmachineinstances/status";
pub const A_MOMENT: Action = Action::Observe(Duration::from_secs(1));

pub fn csi(method: CsiMethod, volume: Name) -> Point {
    let (volume, node) = (Some(volume.to_owned()), None);
    Point::Csi {
        method,
        volume,
        node,
    }
}

/// The component that a gate at this point tries.
pub fn component_at(point: &Point) -> Component {
    match point {
        Point::Api { from, .. } => from.component,
        Point::Csi { method, .. } if method.is_of_a_node() => CsiNode,
        Point::Csi { .. } => CsiController,
        Point::Transfer(_) => Mounter,
        Point::Scheduling
        | Point::SchedulingLauncher
        | Point::Terminating
        | Point::Importing(_) => Controller,
    }
}

/// The calls that a change cannot be made without, so that a gate on one fires. Each has its weight.
fn points_of(it: &Builder, change: &Change) -> Vec<(usize, Point)> {
    use CsiMethod::*;
    use Verb::{Create, Delete, Patch, Update};
    let volume = change.volumes[0];
    // Only the first consumer has it attached and staged, and only the last has that undone.
    let alone = usize::from(it.users(volume).iter().all(|it| *it == change.vm));
    let new = usize::from(it.volumes[volume].is_unprovisioned);
    let api = |from, verb, resource| Point::api(verb, resource, it.process(from, change.vm));
    let attaching = |verb| api(ControllerManager, verb, "volumeattachments");
    let mut points = vec![
        (3, api(Controller, Update, STATUS)),
        (6, api(Mounter, Update, STATUS)),
        (2, api(Kubelet, Patch, "pods/status")),
    ];
    points.extend(match change.is_plug {
        true => vec![
            (4, api(Controller, Create, "pods")),
            (3, Point::Scheduling),
            (2, api(Scheduler, Create, "pods/binding")),
            (2 * alone, attaching(Create)),
            (4 * new, csi(CreateVolume, volume)),
            (2 * alone, csi(ControllerPublishVolume, volume)),
            (3 * alone, csi(NodeStageVolume, volume)),
            (2, csi(NodePublishVolume, volume)),
        ],
        false => vec![
            (6, api(Controller, Delete, "pods")),
            (4, Point::Terminating),
            (2 * alone, attaching(Delete)),
            (2, csi(NodeUnpublishVolume, volume)),
            (2 * alone, csi(NodeUnstageVolume, volume)),
            (2 * alone, csi(ControllerUnpublishVolume, volume)),
        ],
    });
    points.retain(|(_, point)| it.components.contains(&component_at(point)));
    points
}

pub fn gated_change(it: &mut Builder) -> Option<()> {
    let change = it.any_change(10)?;
    let points = points_of(it, &change);
    let point = it.dice.weighted(points)?;
    let (vm, volume) = (change.vm, change.volumes[0]);
    // A disk that never arrived makes no calls as it leaves.
    (change.is_plug || it.progress[&(vm, volume)] != Progress::Unsure).then_some(())?;
    it.settle(vm);
    if it.users(volume).is_empty() {
        it.await_detach(volume);
    }
    // A crash of a shared component needs a cluster to itself, which is slow.
    let is_shared = component_at(&point).is_shared();
    let crashes = if is_shared { 10 } else { 25 };
    match (&point, it.dice.below(100)) {
        (Point::Terminating, _) => keep_old_pods(it, "hold", point, Effect::Hold, &change),
        (_, 50..) if point.is_the_deletion_of_pods() => {
            keep_old_pods(it, "fail", point, Effect::Fail(Code::Http(500)), &change)
        }
        (Point::Scheduling, _) => hold(it, point, &change),
        (_, roll) if roll < crashes => crash_at(it, point, &change),
        (_, 75..) => stumble(it, &point, &change),
        _ => hold(it, point, &change),
    }
    Some(())
}

/// Arms a gate, makes the change, and waits until the gate has it.
pub fn open_window(
    it: &mut Builder,
    word: &str,
    point: Point,
    effect: Effect,
    change: &Change,
) -> String {
    let gate = it.new_gate(word);
    it.step(Action::Arm(Gate::new(&gate, point, effect)));
    it.make(change, false);
    it.step(Action::await_gate(&gate));
    gate
}

fn hold(it: &mut Builder, point: Point, change: &Change) {
    let is_a_call = point != Point::Scheduling;
    let effect = match is_a_call && it.dice.chance(25) {
        true => Effect::HoldReply,
        false => Effect::Hold,
    };
    let gate = open_window(it, "hold", point.clone(), effect, change);
    it.hurry(1, 2);
    if it.dice.chance(30) {
        it.step(A_MOMENT);
    }
    let answer = Some(error_at(it, &point)).filter(|_| is_a_call && it.dice.chance(20));
    it.step(Action::Release { gate, answer });
}

fn error_at(it: &mut Builder, point: &Point) -> Code {
    use GrpcCode::{Aborted, DeadlineExceeded, Internal, Unavailable};
    match point {
        Point::Csi { .. } => {
            Code::Grpc([Internal, Unavailable, DeadlineExceeded, Aborted][it.dice.below(4)])
        }
        _ => Code::Http([409, 500, 503][it.dice.below(3)]),
    }
}

/// The one fault under which a plug has to succeed all the same.
fn keep_old_pods(it: &mut Builder, word: &str, point: Point, effect: Effect, change: &Change) {
    let gate = open_window(it, word, point, effect, change);
    if let Some(next) = it.any_change(75) {
        // Its name is not chosen yet, and a shared one may be another volume's.
        let wait = next.is_plug && it.is_plain && !it.has_used_the_slot();
        it.make(&next, wait);
    }
    it.step(Action::release(&gate));
}

fn crash_at(it: &mut Builder, point: Point, change: &Change) {
    let component = match component_at(&point) {
        CsiNode if it.components.contains(&Kubelet) && it.dice.chance(50) => Kubelet,
        component => component,
    };
    let victim = it.process(component, change.vm);
    let effect = match it.dice.chance(50) {
        true => Effect::CrashBefore(victim),
        false => Effect::CrashAfter(victim),
    };
    let gate = open_window(it, "crash", point, effect, change);
    it.hurry(0, 2);
    it.step(Action::release(&gate));
    it.step(Action::Restart(victim));
}

/// A call fails once or twice, and the change has to be made all the same.
fn stumble(it: &mut Builder, point: &Point, change: &Change) {
    let (fails, times) = (it.dice.chance(50), it.dice.between(1, 2));
    // Only a call that never arrived is sure to be made again.
    let retry = (fails && times == 1 && it.dice.chance(50)).then(|| trip(it, point, false, 2, 1));
    let gate = trip(it, point, fails, 1, times);
    it.make(change, true);
    (Some(gate).into_iter().chain(retry)).for_each(|gate| lift_once_fired(it, &gate));
}

/// Arms a gate that fails or else loses calls, and returns its name.
pub fn trip(it: &mut Builder, point: &Point, fails: bool, first: usize, times: usize) -> String {
    let (word, effect) = match fails {
        true => ("fail", Effect::Fail(error_at(it, point))),
        false if it.dice.chance(30) => ("lose", Effect::LoseEarly),
        false => ("lose", Effect::Lose),
    };
    let mut gate = Gate::new(&it.new_gate(word), point.clone(), effect);
    (gate.first, gate.times) = (first, Some(times));
    it.step(Action::Arm(gate.clone()));
    gate.name
}

pub fn lift_once_fired(it: &mut Builder, gate: &str) {
    it.step(Action::await_gate(gate));
    it.step(Action::release(gate));
}

/// A disk is asked for while it has no claim, or has a new one.
pub fn renew_claim(it: &mut Builder) -> Option<()> {
    let (volume, vm) = (it.any_free_volume()?, it.any_vm()?);
    let plug = it.toggle(vm, volume)?;
    let create = Action::CreateClaim(volume.to_owned());
    if it.draft.uses(volume) {
        it.await_detach(volume);
        delete_claim(it, volume);
        it.step(create);
        it.is_plain = false;
        it.make(&plug, true);
    } else {
        it.draft.head["volumes"][volume]["create"] = json!(false);
        it.make(&plug, false);
        it.step(create);
    }
    Some(())
}

/// Sometimes the deletion of its disk stumbles.
fn delete_claim(it: &mut Builder, volume: Name) {
    let has_a_disk = !it.volumes[volume].is_unprovisioned;
    let gate =
        (has_a_disk && it.components.contains(&CsiController) && it.dice.chance(50)).then(|| {
            let fails = it.dice.chance(50);
            trip(it, &csi(CsiMethod::DeleteVolume, volume), fails, 1, 1)
        });
    let (what, force) = (DeleteTarget::Claim(volume.to_owned()), false);
    it.step(Action::Delete { what, force });
    gate.iter().for_each(|gate| lift_once_fired(it, gate));
}

pub fn outage(it: &mut Builder) -> Option<()> {
    #[rustfmt::skip]
    let mut victims = vec![
        (8, Controller), (8, Mounter), (1, CsiController), (1, CsiNode), (3, Kubelet),
        (3, ControllerManager), (1, Scheduler), (1, ApiServer), (1, Backend), (2, Provisioner), (2, Attacher),
    ];
    victims.retain(|(_, victim)| it.components.contains(victim));
    let (component, change) = (it.dice.weighted(victims)?, it.any_change(10)?);
    let victim = it.process(component, change.vm);
    // No change can be asked for while the API server is down.
    if component == ApiServer {
        (it.draft.head).insert("timeout".into(), duration(TIMEOUT_WITHOUT_API));
    } else if it.dice.chance(75) {
        it.step(Action::Crash(victim));
    }
    it.make(&change, false);
    it.hurry(0, 1);
    if it.dice.chance(30) {
        it.step(A_MOMENT);
    }
    it.step(Action::Restart(victim));
    Some(())
}

pub fn stale_view(it: &mut Builder) -> Option<()> {
    #[rustfmt::skip]
    let mut views = vec![
        (5, (Mounter, "virtualmachineinstances")), (2, (Controller, "virtualmachineinstances")),
        (3, (Controller, "pods")), (2, (Kubelet, "pods")), (2, (ControllerManager, "pods")),
    ];
    views.retain(|(_, (watcher, _))| it.components.contains(watcher));
    let ((component, resource), change) = (it.dice.weighted(views)?, it.any_change(10)?);
    let robbed = it.any_disk().filter(|_| it.dice.chance(35));
    let vm = robbed.map_or(change.vm, |(vm, _)| vm);
    it.settle(vm);
    let point = Point::api(Verb::Watch, resource, it.process(component, vm));
    let gate = it.new_gate("stale");
    it.step(Action::Arm(Gate::new(&gate, point, Effect::Hold)));
    match robbed {
        Some(_) => take_the_pod_from(it, vm, false),
        None => it.make(&change, false),
    }
    it.step(Action::await_gate(&gate));
    it.hurry(0, 1);
    it.step(Action::Observe(STALE_FOR));
    it.step(Action::release(&gate));
    Some(())
}

pub fn damage(it: &mut Builder) -> Option<()> {
    it.components.contains(&Mounter).then_some(())?;
    let (vm, volume) = it.any_disk()?;
    it.settle(vm);
    let (is_busy, gate) = (it.dice.chance(50), it.new_gate("damage"));
    // A mounter that runs would soon put a removed disk back.
    let mounter = (!is_busy && it.dice.chance(60)).then(|| it.process(Mounter, vm));
    if let Some(mounter) = mounter {
        it.step(Action::Crash(mounter));
    }
    let harm = match is_busy {
        true => DamageKind::Busy,
        false => DamageKind::Removed,
    };
    it.step(Action::Damage {
        gate: gate.clone(),
        vm: vm.to_owned(),
        disk: it.disk(vm, volume),
        harm,
    });
    it.progress.insert((vm, volume), Progress::Unsure);
    if is_busy || it.dice.chance(75) {
        let others = it.volumes_of(vm).into_iter().filter(|it| *it != volume);
        let other = it.dice.pick(others).filter(|_| it.dice.chance(75));
        let volumes = [volume].into_iter().chain(other).collect();
        let other = other.map(|other| it.disk(vm, other));
        it.make(&Change::new(vm, volumes, false), false);
        match other {
            Some(other) if is_busy => it.await_phase(vm, other, VolumePhase::Detaching),
            None if is_busy => it.step(A_MOMENT),
            _ => {}
        }
    }
    mounter
        .iter()
        .for_each(|mounter| it.step(Action::Restart(*mounter)));
    if is_busy {
        it.step(Action::release(&gate));
    }
    Some(())
}
