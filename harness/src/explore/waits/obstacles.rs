//! What can be in a wait's way after some steps.

use std::collections::{BTreeMap, BTreeSet};

use crate::scenario::{
    AccessMode, Action, Binding, Component, Consumer, CsiMethod, DamageKind, Desired, Effect,
    Fault, Gate, Plan, Point, Volume,
};

/// Kubernetes doubles its pause after each failure, so more would use up the wait.
const MOST_FAILURES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitExpectation {
    #[default]
    Owed,
    /// It is for a passing state, or for something else that the model does not follow.
    Unknown,
    /// The scenario itself may be keeping it from ending.
    Hindered,
}

impl WaitExpectation {
    /// Otherwise it is owed.
    pub(super) fn only_if(self, is_so: bool) -> Self {
        if is_so { self } else { Self::Owed }
    }
}

use WaitExpectation::{Hindered, Unknown};

pub(super) struct State<'a> {
    pub plan: &'a Plan,
    pub desired: Desired,
    pub ever_wanted: BTreeSet<String>,
    /// The volumes whose claims have ever been deleted.
    pub deleted: BTreeSet<String>,
    pub has_reused_a_name: bool,
    /// A step may have made the last migration fail.
    pub has_spoilt_a_migration: bool,
    /// A VM has been given up on a node that has no power and is out of service.
    pub is_failing_over: bool,
    /// Something was done whose effects the model does not follow.
    pub is_obscure: bool,
    /// A gate can take a node's power at any moment, and not only where the model has it fire.
    pub may_lose_power: bool,
    pub has_a_claim_for_one_pod: bool,
    /// A volume is wanted where it cannot be. Like the next, it is found once for each step.
    pub is_contended: bool,
    /// A volume is wanted, and its claim has been deleted.
    pub is_stranded: bool,
}

pub(super) fn may_lose_power(plan: &Plan) -> bool {
    let mut victims = plan.all_steps().into_iter().map(|it| match &it.action {
        Action::Arm(gate) => gate.effect.victim(),
        _ => None,
    });
    victims.any(|it| it.is_some_and(|it| it.component == Component::Node))
}

/// Otherwise it passes by itself.
fn lasts(fault: &Fault) -> bool {
    match fault {
        Fault::Damage(_, harm) => *harm == DamageKind::Busy,
        Fault::Drain | Fault::OfANode(_) => true,
        Fault::Gate(Gate { effect, times, .. }) => {
            effect.parks() || effect.victim().is_some() || times.is_none_or(|it| it > MOST_FAILURES)
        }
    }
}

/// That holds up no new disk.
fn only_keeps_old_pods(gate: &Gate) -> bool {
    match gate.effect {
        Effect::Fail(_) => gate.point.is_the_deletion_of_pods(),
        effect => effect == Effect::Hold && gate.point == Point::Terminating,
    }
}

impl State<'_> {
    pub fn obstacles(&self) -> impl Iterator<Item = &Fault> {
        self.desired.gates.values().flatten().filter(|it| lasts(it))
    }

    pub fn faults(&self) -> usize {
        self.obstacles().count() + self.down()
    }

    /// Processes and nodes.
    pub fn down(&self) -> usize {
        self.desired.down.len() + self.desired.dead_nodes.len()
    }

    /// The only faults are a node's power loss and its taint.
    pub fn has_only_a_fenced_node(&self) -> bool {
        self.faults() == 2
            && self.desired.dead_nodes.len() == 1
            && self.desired.dead_nodes == self.desired.out_of_service
    }

    /// Of a wait for a consumer to run, or for one of its hotplugged volumes to work.
    pub fn arrival(&self, consumer: &Consumer, hotplugged: Option<&String>) -> WaitExpectation {
        let Some(wanted) = self.desired.consumers.get(consumer) else {
            return Hindered;
        };
        let can_pass_old_pods = hotplugged.is_some()
            && self.plan.nodes == 1
            && !self.has_reused_a_name
            && self.deleted.is_empty()
            && !self.has_a_claim_for_one_pod;
        let is_passed = |it: &Fault| matches!(it, Fault::Gate(gate) if self.is_dormant(gate) || (can_pass_old_pods && only_keeps_old_pods(gate)) || self.is_beside(gate, hotplugged));
        let is_hindered = self.down() > 0
            || !self.obstacles().all(is_passed)
            || (wanted.fixed_volumes().chain(hotplugged)).any(|it| self.is_missing(it));
        Hindered.only_if(is_hindered).max(self.rest())
    }

    /// It keeps another hotplugged volume from arriving, for which this one must not wait.
    fn is_beside(&self, gate: &Gate, volume: Option<&String>) -> bool {
        use CsiMethod::{ControllerPublishVolume, CreateVolume, NodeStageVolume};
        let is_on_the_way_in = matches!(
            gate.point,
            Point::Importing(_)
                | Point::Csi {
                    method: CreateVolume | ControllerPublishVolume | NodeStageVolume,
                    ..
                }
        );
        let is_another = |other: &String| {
            let mut wanted = self.desired.consumers.values();
            volume.is_some_and(|it| it != other)
                && !wanted.any(|it| it.fixed_volumes().any(|it| it == other))
        };
        is_on_the_way_in
            && gate.effect.parks()
            && gate.point.volume().is_some_and(is_another)
            && !self.has_a_claim_for_one_pod
    }

    /// Of a wait for a VM to be on another node. `faults` is how many of those in force are not in its way.
    pub fn migration(&self, vm: &Consumer, faults: usize) -> WaitExpectation {
        let mut volumes = self
            .desired
            .consumers
            .get(vm)
            .into_iter()
            .flat_map(|it| it.disks.values());
        let can_follow = |it: &String| {
            self.plan.volumes[it].access_mode == AccessMode::ReadWriteMany && !self.is_missing(it)
        };
        let is_hindered = self.has_spoilt_a_migration
            || self.may_lose_power
            || self.faults() > faults
            || self.plan.nodes < 2
            || !self.desired.consumers.contains_key(vm)
            || !volumes.all(can_follow);
        Hindered.only_if(is_hindered).max(self.rest())
    }

    /// An abort needs neither the target's launcher nor the end of the transfer.
    pub fn abort(&self) -> WaitExpectation {
        let is_passed = |it: &Fault| {
            matches!(
                it,
                Fault::Gate(Gate {
                    point: Point::Transfer(_) | Point::SchedulingLauncher,
                    effect: Effect::Hold,
                    ..
                })
            )
        };
        Hindered.only_if(self.down() > 0 || !self.obstacles().all(is_passed))
    }

    /// It has no claim that a new pod could use. The subject makes a state claim that was never there.
    pub fn is_missing(&self, volume: &str) -> bool {
        !self.desired.claims.contains(volume)
            && (self.deleted.contains(volume) || self.plan.volumes[volume].state_of.is_none())
    }

    /// It is on the creation or the import of a volume that nobody has wanted yet, and that nothing waits for.
    fn is_dormant(&self, gate: &Gate) -> bool {
        match &gate.point {
            Point::Importing(volume) => !self.ever_wanted.contains(volume),
            Point::Csi {
                method: CsiMethod::CreateVolume,
                volume: Some(volume),
                ..
            } => {
                self.plan.volumes[volume].binding == Binding::Wffc
                    && !self.ever_wanted.contains(volume)
            }
            _ => false,
        }
    }

    /// Of a wait for something to go. An old attachment pod stays while a disk in it has no other.
    pub fn departure(&self) -> WaitExpectation {
        self.departure_of(None)
    }

    pub fn departure_of(&self, hotplugged: Option<&String>) -> WaitExpectation {
        let is_passed =
            |it: &Fault| matches!(it, Fault::Gate(gate) if self.is_beside(gate, hotplugged));
        let is_hindered = self.down() > 0 || !self.obstacles().all(is_passed);
        (Hindered.only_if(is_hindered).max(self.rest())).max(Unknown.only_if(self.is_stranded))
    }

    /// Of the wait for rest. A volume that is wanted where it cannot be holds up every other in its pod.
    pub fn rest(&self) -> WaitExpectation {
        (Hindered.only_if(self.is_contended)).max(Unknown.only_if(self.is_obscure))
    }

    /// After each change to `desired`.
    pub fn survey(&mut self) {
        let mut nodes = BTreeMap::<_, BTreeSet<_>>::new();
        for wanted in self.desired.consumers.values() {
            let node = wanted.placement.node();
            for volume in wanted.disks.values() {
                nodes.entry(volume).or_default().insert(node);
            }
        }
        let is_contended = |volume: &Volume, nodes: usize| match volume.access_mode {
            AccessMode::ReadWriteMany => false,
            AccessMode::ReadWriteOnce => nodes > 1,
            AccessMode::ReadWriteOncePod => true,
        };
        self.is_contended =
            (nodes.iter()).any(|(it, nodes)| is_contended(&self.plan.volumes[*it], nodes.len()));
        self.is_stranded =
            (self.deleted.iter()).any(|it| self.is_missing(it) && nodes.contains_key(it));
    }

    pub fn is_wanted(&self, volume: &str) -> bool {
        self.desired.users(volume).next().is_some()
    }
}
