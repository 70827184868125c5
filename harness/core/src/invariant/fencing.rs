//! Whether a guest that Kubernetes has given up can still write, once its disk is on another node.
//!
//! CSI does not demand that it cannot, so the answer is a note and no violation.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::{IoReport, Outcome};

use crate::history::{Event, Intent, Session, SessionKey, World};
use crate::scenario::CsiMethod;

pub const FENCES: &str =
    "the driver fenced the old writer: its writes failed once its disk was taken from its node";
pub const DOES_NOT_FENCE: &str =
    "the driver did not fence the old writer: it went on writing after another node had its disk";
/// Reports from two nodes have no order. This many writes take longer than one can be late.
const SURELY_LATER: usize = 5;

#[derive(Default)]
pub(super) struct Fencing(BTreeMap<SessionKey, OldWriter>);

struct OldWriter {
    session: Session,
    /// Its detach has been asked for, or another node has written to its disk.
    is_deposed: bool,
    /// Its writes since another node's first.
    later_writes: Option<usize>,
}

impl Fencing {
    /// Nothing is promised of such a guest's writes.
    pub fn is_deposed(&self, key: &SessionKey) -> bool {
        self.0.get(key).is_some_and(|it| it.is_deposed)
    }

    pub fn see(&mut self, world: &World, event: &Event, notes: &mut BTreeSet<String>) {
        match event {
            Event::Intent(Intent::Lose(consumer) | Intent::Stop(consumer)) => {
                let is_given_up = |it: &Session| {
                    it.consumer == *consumer
                        && (world.desired.partitioned.contains(&it.node)
                            || world.desired.out_of_service.contains(&it.node))
                };
                for (key, it) in world.sessions.iter().filter(|it| is_given_up(it.1)) {
                    let writer = OldWriter {
                        session: it.clone(),
                        is_deposed: false,
                        later_writes: None,
                    };
                    self.0.insert(key.clone(), writer);
                }
            }
            Event::Call(call) if call.method == CsiMethod::ControllerUnpublishVolume => {
                for it in self
                    .0
                    .values_mut()
                    .filter(|it| it.session.node == call.node)
                {
                    it.is_deposed |=
                        world.volumes.handle_of(&it.session.volume) == Some(&call.volume);
                }
            }
            Event::Io { node, pod, report } => self.io(world, node, pod, report, notes),
            _ => {}
        }
    }

    fn io(
        &mut self,
        world: &World,
        node: &str,
        pod: &str,
        report: &IoReport,
        notes: &mut BTreeSet<String>,
    ) {
        for (key, it) in &mut self.0 {
            if world.volumes.identity_of(&it.session.volume) != report.identity {
                continue;
            }
            // On a node that is back, kubelet ends the guest, which is no fence.
            let is_cut_off = world.desired.partitioned.contains(&it.session.node);
            match (&report.outcome, &mut it.later_writes) {
                (Outcome::Wrote { .. }, later) if node != it.session.node => {
                    it.is_deposed = true;
                    later.get_or_insert(0);
                }
                _ if key.0 != pod || !it.is_deposed || !is_cut_off => {}
                (Outcome::Wrote { .. }, Some(later)) => {
                    *later += 1;
                    if *later >= SURELY_LATER {
                        notes.remove(FENCES);
                        notes.insert(DOES_NOT_FENCE.to_owned());
                    }
                }
                (Outcome::Failed { .. } | Outcome::Damaged { .. }, _)
                    if !notes.contains(DOES_NOT_FENCE) =>
                {
                    notes.insert(FENCES.to_owned());
                }
                _ => {}
            }
        }
    }
}
