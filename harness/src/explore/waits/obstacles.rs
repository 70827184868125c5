//! What can be in a wait's way.

use super::{Model, WaitExpectation, Wants, hindered_if, unknown_if};
use crate::scenario::{
    AccessMode, Action, Binding, Component, Consumer, CsiMethod, Effect, Gate, Point, Process, Verb,
};

/// Kubernetes doubles its pause after each failure, so more would use up the wait.
const MOST_FAILURES: usize = 3;

pub(super) enum Obstacle {
    Anything,
    /// It keeps old attachment pods from going, which holds up no new disk.
    OldPods,
    Busy(String),
    /// It has yet to fire.
    Crash(Process),
}

/// Nothing for a fault that passes by itself.
pub(super) fn obstacle(gate: &Gate) -> Option<Obstacle> {
    let deletes_pods = matches!(&gate.point, Point::Api { verb: Verb::Delete, resource, from }
        if resource == "pods" && from.component == Component::Controller);
    Some(match gate.effect {
        Effect::CrashBefore(victim) | Effect::CrashAfter(victim) => Obstacle::Crash(victim),
        Effect::Fail(_) | Effect::Lose | Effect::LoseEarly
            if gate.times.is_some_and(|it| it <= MOST_FAILURES) =>
        {
            return None;
        }
        Effect::Fail(_) if deletes_pods => Obstacle::OldPods,
        Effect::Hold if gate.point == Point::Terminating => Obstacle::OldPods,
        _ => Obstacle::Anything,
    })
}

impl Model<'_> {
    /// Of a wait for a consumer to run, or for one of its hotplugged volumes to work.
    pub(super) fn arrival(
        &self,
        consumer: &Consumer,
        hotplugged: Option<&String>,
    ) -> WaitExpectation {
        let state = &self.state;
        let Some(wants) = state.consumers.get(consumer).filter(|it| !it.has_failed) else {
            return WaitExpectation::Hindered;
        };
        let can_pass_old_pods = hotplugged.is_some()
            && self.plan.nodes == 1
            && !state.has_reused_a_name
            && state.deleted.is_empty()
            && (self.plan.volumes.values())
                .all(|it| it.access_mode != AccessMode::ReadWriteOncePod);
        let is_in_the_way = |it: &Obstacle| match it {
            Obstacle::OldPods => !can_pass_old_pods,
            _ => true,
        };
        let awake = (state.obstacles.iter()).filter(|(gate, _)| !self.is_dormant(gate));
        let is_hindered = !state.down.is_empty()
            || awake.map(|(_, it)| it).any(is_in_the_way)
            || (wants.fixed.iter().chain(hotplugged)).any(|it| state.missing.contains(it));
        (hindered_if(is_hindered).max(self.contention())).max(unknown_if(state.is_obscure))
    }

    /// It is on the creation of a volume that waits for its first consumer, and has had none.
    fn is_dormant(&self, gate: &str) -> bool {
        let waits = |volume: &String| {
            (self.plan.volumes.get(volume)).is_some_and(|it| it.binding == Binding::Wffc)
                && !self.state.ever_wanted.contains(volume)
        };
        self.plan.all_steps().into_iter().any(|step| {
            matches!(&step.action, Action::Arm(Gate { name, point: Point::Csi { method: CsiMethod::CreateVolume, volume: Some(volume), .. }, .. })
                if name == gate && waits(volume))
        })
    }

    /// Of a wait for something to go. An old attachment pod stays while a disk in it has no other.
    pub(super) fn departure(&self) -> WaitExpectation {
        let state = &self.state;
        let is_stranded = |it: &String| state.deleted.contains(it) && self.is_wanted(it);
        let is_unclear = state.is_obscure || state.missing.iter().any(is_stranded);
        (hindered_if(!state.down.is_empty() || !state.obstacles.is_empty()))
            .max(self.contention())
            .max(unknown_if(is_unclear))
    }

    /// A volume that is wanted where it cannot be holds up every other in its pod.
    pub(super) fn contention(&self) -> WaitExpectation {
        let is_contended = |(name, volume): (&String, &crate::scenario::Volume)| {
            let nodes: Vec<_> = self.users(name).map(|it| it.node).collect();
            match volume.access_mode {
                AccessMode::ReadWriteMany => false,
                AccessMode::ReadWriteOnce => nodes.windows(2).any(|it| it[0] != it[1]),
                AccessMode::ReadWriteOncePod => !nodes.is_empty(),
            }
        };
        hindered_if(self.plan.volumes.iter().any(is_contended))
    }

    fn users(&self, volume: &String) -> impl Iterator<Item = &Wants> {
        self.state.consumers.values().filter(move |it| {
            let has = it.fixed.contains(volume) || it.disks.iter().any(|it| it.volume == *volume);
            has && !it.has_failed
        })
    }

    pub(super) fn is_wanted(&self, volume: &String) -> bool {
        self.users(volume).next().is_some()
    }

    pub(super) fn vm(&self, name: &str) -> Option<&Wants> {
        self.state.consumers.get(&Consumer::Vm(name.to_owned()))
    }
}
