//! What the rules of blame ask about a violation.

use super::party::{Blame, Evidence, Party};
use super::trail::{Cause, Exchange, Trail};
use crate::history::{Event, World};
use crate::invariant::check::Breach;
use crate::kind::Invariant;
use crate::scenario::CsiMethod;

const MOST_CALLS: usize = 4;
const LONGEST_MESSAGE: usize = 400;

/// A violation, and all that the history says up to the record that showed it.
pub(in crate::invariant) struct Case<'a> {
    /// It does not have `event` in it yet.
    pub world: &'a World,
    /// It does.
    pub trail: &'a Trail,
    pub event: &'a Event,
    pub breach: &'a Breach,
}

impl<'a> Case<'a> {
    /// The blame for the first such violation on this volume, of which this one is a consequence.
    pub(super) fn earlier(&self, invariant: Invariant) -> Option<Blame> {
        let key = (invariant, Some(self.volume()?.to_owned()));
        self.trail.broken.get(&key)?.clone()
    }

    pub(super) fn volume(&self) -> Option<&'a str> {
        self.breach.finding.volume.as_deref()
    }

    pub(super) fn handle(&self) -> Option<&'a str> {
        self.world.volumes.handle_of(self.volume()?)
    }

    pub(super) fn is_about_its_volume(&self, it: &Exchange) -> bool {
        self.handle() == Some(&it.call.volume)
            || self.world.volumes.of_call(&it.call) == self.volume()
    }

    /// The call whose arrival or answer showed the violation.
    pub(super) fn prompting_call(&self) -> Option<&'a Exchange> {
        match self.trail.causes.get(&self.breach.moment.record)? {
            Cause::Call(index) => self.trail.calls.get(*index),
            Cause::AttachmentPodDeleted => None,
        }
    }

    pub(super) fn calls_on(
        &self,
        handle: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + use<'a> {
        self.trail.calls_on(handle)
    }

    /// A driver owes nothing for a volume on which its callers broke the rules.
    pub(super) fn was_treated_well(&self, handle: &str) -> bool {
        let volume = self.world.volumes.of_handle(handle).map(str::to_owned);
        let not_checked = &self.world.header.not_checked;
        !not_checked.contains_key(&Invariant::CsiOrder)
            && !(self.trail.broken).contains_key(&(Invariant::CsiOrder, volume))
            && !self.trail.pulled.contains(handle)
    }

    pub(super) fn accuse(
        &self,
        party: Party,
        why: impl Into<String>,
        calls: impl IntoIterator<Item = &'a Exchange>,
    ) -> Option<Blame> {
        let calls: Vec<_> = calls.into_iter().collect();
        let last = calls.iter().skip(calls.len().saturating_sub(MOST_CALLS));
        Some(Blame {
            party,
            why: why.into(),
            calls: last.map(|it| self.evidence(it)).collect(),
        })
    }

    fn evidence(&self, it: &Exchange) -> Evidence {
        let volume = self.world.volumes.of_call(&it.call);
        let message = it.answer.iter().flat_map(|it| it.message.chars());
        Evidence {
            t: it.asked.t,
            method: it.call.method,
            volume: volume.unwrap_or(&it.call.volume).to_owned(),
            node: it.call.node.clone(),
            code: it
                .answer
                .as_ref()
                .filter(|it| !it.cut_off)
                .map(|it| it.code),
            message: message.take(LONGEST_MESSAGE).collect(),
        }
    }
}

/// The call that this one undoes.
pub(super) fn undone_by(method: CsiMethod) -> Option<CsiMethod> {
    match method {
        CsiMethod::DeleteVolume => Some(CsiMethod::CreateVolume),
        CsiMethod::ControllerUnpublishVolume => Some(CsiMethod::ControllerPublishVolume),
        CsiMethod::NodeUnstageVolume => Some(CsiMethod::NodeStageVolume),
        CsiMethod::NodeUnpublishVolume => Some(CsiMethod::NodePublishVolume),
        _ => None,
    }
}
