//! A call that the driver keeps failing, or never answers.

use super::case::{Case, undone_by};
use super::trail::Exchange;
use super::{Blame, Party};
use crate::history::{Change, ClaimPhase, Life, NodeResource, Pod, Time};
use crate::scenario::{CsiMethod, GrpcCode, PodPhase};

/// Fewer could be a passing fault, unless they took up much of the wait.
const MANY_ERRORS: usize = 3;
const SHORTEST_HANG: Time = 5000;

impl<'a> Case<'a> {
    pub(super) fn stuck_call(&self) -> Option<Blame> {
        let mut calls = self.trail.calls.iter().rev();
        calls.find_map(|last| {
            // The streak comes first, since few calls have one and the rest looks at every pod.
            let blame = (!last.is_ok()).then(|| self.streak(last))?;
            blame.filter(|_| self.is_in_the_way(last) && self.could_succeed(last))
        })
    }

    /// The attempts since the last success, if `last` is the newest and they are too many or too long.
    fn streak(&self, last: &'a Exchange) -> Option<Blame> {
        let beside = || self.trail.beside(last).rev();
        (beside().next()?.asked == last.asked).then_some(())?;
        let counts = |it: &&Exchange| {
            let is_cut_off = it.answer.as_ref().is_some_and(|it| it.cut_off);
            let is_excused = it.is_excused || (is_cut_off && self.trail.has_crashed_the_driver());
            it.call.method == last.call.method && !it.is_ok() && !is_excused
        };
        let mut streak: Vec<_> = beside().take_while(counts).collect();
        streak.reverse();
        let now = self.breach.moment.t;
        let lasted = now.saturating_sub(streak.first()?.asked.t);
        let is_long = lasted >= SHORTEST_HANG.max(now.saturating_sub(self.trail.waiting_since) / 2);
        let errors = streak.iter().filter(|it| it.answer.is_some()).count();
        let method = last.call.method;
        let why = if errors >= MANY_ERRORS || (is_long && errors > 1) {
            format!("it failed {method} {errors} times in a row")
        } else if is_long && last.answer.is_none() {
            format!("it kept {method} waiting for {}s", lasted / 1000)
        } else {
            return None;
        };
        self.accuse(Party::Driver, why, streak)
    }

    /// Something still waits for the call, and that is what the violation is about.
    fn is_in_the_way(&self, it: &Exchange) -> bool {
        let is_related = self.volume().is_none() || self.is_about_its_volume(it);
        if undone_by(it.call.method).is_some() || it.call.bytes.is_some() {
            return is_related;
        }
        let (world, volume) = (self.world, self.world.volumes.of_call(&it.call));
        let claim = world.volumes.claim_of(volume.unwrap_or_default());
        if it.call.method == CsiMethod::CreateVolume {
            let claim = world.claims.get(claim);
            return is_related && claim.is_some_and(|it| it.phase == ClaimPhase::Pending);
        }
        // One volume that cannot be set up keeps all the others of its pod waiting.
        let own = world.volumes.claim_of(self.volume().unwrap_or_default());
        let waits = |pod: &Change<Pod>| {
            (pod.life, pod.phase) == (Life::Live, PodPhase::Pending)
                && pod.node == it.call.node
                && pod.claims.contains(claim)
                && (is_related || pod.claims.contains(own))
                && !self.is_for_another_pod(it, pod)
        };
        world.pods.values().any(waits)
    }

    fn is_for_another_pod(&self, it: &Exchange, pod: &Change<Pod>) -> bool {
        let mut parts = it.call.path.split('/');
        parts.any(|part| part != pod.uid && self.world.all_pods.contains_key(part))
    }

    /// A correct driver would have no reason to refuse it.
    fn could_succeed(&self, it: &Exchange) -> bool {
        let (handle, code) = (&it.call.volume, it.answer.as_ref().map(|it| it.code));
        let is_busy = match it.call.method {
            CsiMethod::DeleteVolume => self.world.ledger.is_held(handle),
            CsiMethod::NodeUnpublishVolume => self.is_in_a_launcher(handle) && self.is_last(it),
            method => undone_by(method).is_some() && self.is_in_a_launcher(handle),
        };
        // A node or a backend may be full.
        !is_busy && code != Some(GrpcCode::ResourceExhausted) && self.was_treated_well(handle)
    }

    fn is_last(&self, unpublish: &Exchange) -> bool {
        self.world.ledger.held_for(&unpublish.call).published.len() <= 1
    }

    /// By the last look at the nodes, the subject may still have a mount or a device node of it.
    pub(super) fn is_in_a_launcher(&self, handle: &str) -> bool {
        let world = self.world;
        let mut resources = world.snapshots.values().flat_map(|it| &it.resources);
        resources.any(|resource| match resource {
            NodeResource::Target { pod, name, .. } => {
                world.owner_of(pod).is_none_or(|(owner, _)| {
                    let volume = world.volume_of_disk(owner, name);
                    volume.is_none_or(|it| world.volumes.handle_of(it) == Some(handle))
                })
            }
            _ => false,
        })
    }
}
