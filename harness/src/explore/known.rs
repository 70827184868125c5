//! The bugs that are open upstream, recognised by what brought them about.
//!
//! A `knownFailures` entry waives an invariant in one scenario. Here any scenario may run into the
//! bug, and the invariant alone would hide a new one. So each rule asks for the bug's trigger, in the
//! history or the plan, and explains only what that bug does.

use std::collections::{BTreeMap, BTreeSet};

use super::points::node_numbers;
use super::run::History;
use crate::history::{Event, Intent, Life, World};
use crate::invariant::{Invariant, Violation};
use crate::scenario::{
    Action, Component, CsiMethod, Mode, NodeNumber, Plan, PodPhase, Point, Process, Verb,
};

type Rule = fn(&Plan, &Past, &Violation) -> bool;

pub const RULES: [(&str, Rule); 6] = [
    (
        "https://github.com/kubernetes/kubernetes/issues/121937",
        unstage_forgotten,
    ),
    (
        "https://github.com/kubernetes/kubernetes/issues/120150",
        claim_unreadable,
    ),
    (
        "https://github.com/kubernetes/kubernetes/issues/127004",
        claim_named_twice,
    ),
    (
        "https://github.com/kubernetes/kubernetes/issues/105899",
        two_staging_paths,
    ),
    (
        "https://github.com/kubernetes/kubernetes/pull/120595",
        attach_lost_to_a_detach,
    ),
    (
        "https://github.com/kubernetes/kubernetes/pull/124334",
        moved_past_a_failed_detach,
    ),
];

pub fn explain(
    plan: &Plan,
    (header, records): &History,
    violation: &Violation,
) -> Option<&'static str> {
    let mut past = Past {
        world: World::new(header.clone()),
        nodes: node_numbers(plan, records),
        ..Default::default()
    };
    for record in records.iter().take_while(|it| it.t <= violation.t) {
        past.see(&record.event);
        past.world.apply(record);
    }
    let mut rules = RULES.into_iter();
    rules
        .find(|(_, rule)| rule(plan, &past, violation))
        .map(|(url, _)| url)
}

/// What had happened by the time of a violation. The sets hold volume handles, some with a node.
#[derive(Default)]
pub struct Past {
    world: World,
    nodes: BTreeMap<String, NodeNumber>,
    /// A node's kubelet died while they were staged there for no pod, and has made no call for them since.
    forgotten: BTreeSet<(String, String)>,
    /// They were published on a node when its kubelet died, and it has not taken them up again.
    unclaimed: BTreeSet<(String, String)>,
    /// The gates on kubelet's reads of claims.
    claim_gates: BTreeSet<String>,
    has_missed_a_claim: bool,
    /// Their last VolumeAttachment failed to detach at first.
    slow_to_detach: BTreeSet<String>,
    /// Likewise, but the next VolumeAttachment does not end it: only a detach that works does.
    failed_to_detach: BTreeSet<String>,
}

impl Past {
    fn see(&mut self, event: &Event) {
        use CsiMethod::{
            NodePublishVolume, NodeStageVolume, NodeUnpublishVolume, NodeUnstageVolume,
        };
        let is_kubelet = |it: &Process| it.component == Component::Kubelet;
        match event {
            Event::Intent(Intent::Crash(it) | Intent::Restart(it)) if is_kubelet(it) => {
                self.has_missed_a_claim = false;
                let ledger = self.world.ledger.iter();
                for (key, held) in
                    ledger.filter(|(key, _)| self.nodes.get(&key.1) == Some(&it.node))
                {
                    let leaving = self
                        .world
                        .in_flight
                        .values()
                        .filter(|it| it.method == NodeUnpublishVolume);
                    let leaving: Vec<_> = leaving.map(|it| &it.path).collect();
                    match held.published.iter().any(|it| !leaving.contains(&it)) {
                        true => drop(self.unclaimed.insert(key.clone())),
                        false if held.staged.is_empty() => {}
                        false => drop(self.forgotten.insert(key.clone())),
                    }
                }
            }
            Event::Call(call)
                if matches!(
                    call.method,
                    NodeStageVolume | NodeUnstageVolume | NodePublishVolume
                ) =>
            {
                let key = (call.volume.clone(), call.node.clone());
                self.forgotten.remove(&key);
                if call.method == NodePublishVolume {
                    self.unclaimed.remove(&key);
                }
            }
            Event::Armed(gate) => {
                if matches!(&gate.point, Point::Api { verb: Verb::Get, resource, from }
                    if resource == "persistentvolumeclaims" && is_kubelet(from))
                {
                    self.claim_gates.insert(gate.name.clone());
                }
            }
            Event::Hit { gate, .. } => self.has_missed_a_claim |= self.claim_gates.contains(gate),
            Event::Attachment(it) => {
                let handle = self.world.handle_of_pv(&it.pv).to_owned();
                match (it.life, &it.error) {
                    (Life::Terminating, Some(_)) => self.failed_to_detach.insert(handle.clone()),
                    (Life::Gone, _) => self.failed_to_detach.remove(&handle),
                    _ => false,
                };
                match it.life {
                    Life::Live => drop(self.slow_to_detach.remove(&handle)),
                    _ => self
                        .slow_to_detach
                        .extend(it.error.is_some().then_some(handle)),
                }
            }
            _ => {}
        }
    }

    fn has<'a>(
        &self,
        handles: impl IntoIterator<Item = &'a String>,
        violation: &Violation,
    ) -> bool {
        let handle = violation
            .volume
            .as_ref()
            .and_then(|it| self.world.handle_of(it));
        handles.into_iter().any(|it| Some(it.as_str()) == handle)
    }
}

fn says(violation: &Violation, invariant: Invariant, any_of: &[&str]) -> bool {
    violation.invariant == invariant && any_of.iter().any(|it| violation.message.contains(it))
}

fn unstage_forgotten(_: &Plan, past: &Past, violation: &Violation) -> bool {
    let left = [
        "is still staged at",
        "is still mounted on",
        "is still attached to",
    ];
    past.has(past.forgotten.iter().map(|it| &it.0), violation)
        && (says(
            violation,
            Invariant::CsiOrder,
            &["while it was still staged"],
        ) || says(violation, Invariant::NoOrphans, &left))
}

fn claim_unreadable(_: &Plan, past: &Past, violation: &Violation) -> bool {
    past.has_missed_a_claim
        && past.has(past.unclaimed.iter().map(|it| &it.0), violation)
        && says(
            violation,
            Invariant::StaysAttached,
            &["was unpublished", "was unstaged"],
        )
}

fn claim_named_twice(plan: &Plan, past: &Past, violation: &Violation) -> bool {
    plan.all_steps().into_iter().any(|step| match &step.action {
        Action::Pod { name, twice, .. } if !twice.is_empty() => {
            let mut pods = past.world.pods.values();
            pods.any(|it| it.name == *name && it.phase == PodPhase::Pending)
                && says(
                    violation,
                    Invariant::Converges,
                    &[&format!("pod {name} "), &format!("pod: {name},")],
                )
        }
        _ => false,
    })
}

fn two_staging_paths(plan: &Plan, _: &Past, violation: &Violation) -> bool {
    let mut twins = plan.volumes.values().filter(|it| it.mode == Mode::Block);
    twins.any(|it| it.same_disk_as.is_some() && it.same_disk_as == violation.volume)
        && says(
            violation,
            Invariant::CsiOrder,
            &["while it was not staged at", "with a second staging path"],
        )
}

/// The failure makes the first attachment "uncertain", and such a one does not hold up a second.
fn moved_past_a_failed_detach(_: &Plan, past: &Past, violation: &Violation) -> bool {
    past.has(&past.failed_to_detach, violation)
        && says(
            violation,
            Invariant::CsiOrder,
            &["with an access mode for one node"],
        )
}

/// A pod waits for a disk, and the controller manager has not so much as asked for it.
fn attach_lost_to_a_detach(_: &Plan, past: &Past, violation: &Violation) -> bool {
    let world = &past.world;
    let is_unasked = |claim: &String| {
        let handle = world
            .volume_of_claim(claim)
            .and_then(|it| world.handle_of(it));
        handle.is_some_and(|handle| {
            past.slow_to_detach.contains(handle)
                && !(world.attachments.values()).any(|it| world.handle_of_pv(&it.pv) == handle)
        })
    };
    violation.invariant == Invariant::Converges
        && world.pods.values().any(|pod| {
            pod.phase == PodPhase::Pending
                && !pod.node.is_empty()
                && violation
                    .message
                    .contains(&format!("pod {} is Pending", pod.name))
                && pod.claims.iter().any(is_unasked)
        })
}
