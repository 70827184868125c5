//! Who is at fault for a violation, where the history shows it. A wrong accusation is worse than
//! none, so every rule here gives up at the first other explanation.

mod data;
mod leftovers;
mod stuck;
mod trail;

use serde::{Deserialize, Serialize};

pub(super) use self::trail::Trail;
use self::trail::{Cause, Exchange};
use super::{Breach, Invariant};
use crate::history::{Event, Time, World};
use crate::scenario::{Consumer, CsiMethod, GrpcCode};

const MOST_CALLS: usize = 4;
const LONGEST_MESSAGE: usize = 400;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    #[strum(to_string = "the driver")]
    Driver,
    Kubernetes,
    #[strum(to_string = "the subject")]
    Subject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blame {
    pub party: Party,
    pub why: String,
    /// The last few that show it, oldest first.
    pub calls: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// When it was called.
    pub t: Time,
    pub method: CsiMethod,
    pub volume: String,
    pub node: String,
    /// Nothing if the driver had not answered by the time of the violation.
    pub code: Option<GrpcCode>,
    pub message: String,
}

/// A violation, and all that the history says up to the record that showed it.
pub(super) struct Case<'a> {
    /// It does not have `event` in it yet.
    pub world: &'a World,
    /// It does.
    pub trail: &'a Trail,
    pub event: &'a Event,
    pub breach: &'a Breach,
}

impl<'a> Case<'a> {
    pub fn blame(&self, invariant: Invariant) -> Option<Blame> {
        let subject = |why| self.accuse(Party::Subject, why, []);
        match invariant {
            Invariant::CsiContract => self.broken_contract(),
            Invariant::CsiOrder => self.wrong_order(),
            Invariant::PhaseOrder => subject("it alone moves the phases and orders an unplug"),
            Invariant::FreshPodUid => subject("it alone writes a VM's status"),
            Invariant::BoundedChurn => subject("it alone creates a VM's pods"),
            Invariant::ClaimBeforeLaunch => subject("it alone creates the launcher"),
            Invariant::StaysAttached => self.taken_away(),
            Invariant::DataIntact => self.bad_data(),
            Invariant::NoOrphans => self.leftover(),
            Invariant::Converges => self.stuck_call().or_else(|| {
                // A disk that is the wrong one, or has lost data, never comes to work.
                self.earlier(Invariant::DataIntact)
            }),
            // The subject reports the faults of others in this way too.
            Invariant::NoSyncFailed => None,
        }
    }

    fn broken_contract(&self) -> Option<Blame> {
        let last = self.prompting_call();
        let calls = (self.trail.calls.iter()).filter(|it| match last {
            Some(last) => it.call.volume == last.call.volume && it.asked <= last.asked,
            None => self.volume().is_some() && self.is_about_its_volume(it),
        });
        self.accuse(Party::Driver, "it broke the CSI specification", calls)
    }

    fn wrong_order(&self) -> Option<Blame> {
        // A driver that gives two volumes one id, for one, leads Kubernetes astray.
        (!self.trail.has_broken(Invariant::CsiContract) && !self.trail.may_have_misled_kubelet)
            .then_some(())?;
        let calls = self.calls_on(&self.prompting_call()?.call.volume);
        self.accuse(
            Party::Kubernetes,
            "it made the last of these calls out of order",
            calls,
        )
    }

    fn taken_away(&self) -> Option<Blame> {
        let mut users = (self.world.sessions.values())
            .filter(|it| Some(&*it.volume) == self.volume())
            .map(|it| &it.consumer);
        match self.trail.causes.get(&self.breach.moment.record) {
            // Kubernetes itself deletes pods when it takes their node for lost.
            Some(Cause::AttachmentPodDeleted) if !self.trail.has_crashed_kubernetes() => {
                let why = "it deleted the attachment pod before another one held the volume";
                self.accuse(Party::Subject, why, [])
            }
            Some(Cause::Call(_))
                if users.all(|it| matches!(it, Consumer::Pod(_)))
                    && !self.trail.has_broken(Invariant::CsiContract)
                    && self.is_held_by_a_running_pod() =>
            {
                let why = "it made this call while a running pod had the volume";
                self.accuse(Party::Kubernetes, why, self.prompting_call())
            }
            Some(Cause::Call(_)) if self.world.is_left_unmounted(self.volume()?) => {
                let why = "its attachment pod lists the volume and does not mount it";
                self.accuse(Party::Subject, why, self.prompting_call())
            }
            _ => self.earlier(Invariant::StaysAttached),
        }
    }

    fn is_held_by_a_running_pod(&self) -> bool {
        let claim = self.world.claim_of(self.volume().unwrap_or_default());
        (self.world.pods.values()).any(|it| it.is_running() && it.claims.contains(claim))
    }

    /// The blame for the first such violation on this volume, of which this one is a consequence.
    fn earlier(&self, invariant: Invariant) -> Option<Blame> {
        let key = (invariant, Some(self.volume()?.to_owned()));
        self.trail.broken.get(&key)?.clone()
    }

    fn volume(&self) -> Option<&'a str> {
        self.breach.finding.volume.as_deref()
    }

    fn handle(&self) -> Option<&'a str> {
        self.world.handle_of(self.volume()?)
    }

    fn is_about_its_volume(&self, it: &Exchange) -> bool {
        self.handle() == Some(&it.call.volume)
            || self.world.volume_of_call(&it.call) == self.volume()
    }

    /// The call whose arrival or answer showed the violation.
    fn prompting_call(&self) -> Option<&'a Exchange> {
        match self.trail.causes.get(&self.breach.moment.record)? {
            Cause::Call(index) => self.trail.calls.get(*index),
            Cause::AttachmentPodDeleted => None,
        }
    }

    fn calls_on(&self, handle: &'a str) -> impl DoubleEndedIterator<Item = &'a Exchange> + use<'a> {
        self.trail.calls_on(handle)
    }

    /// A driver owes nothing for a volume on which its callers broke the rules.
    fn was_treated_well(&self, handle: &str) -> bool {
        let volume = self.world.volume_of_handle(handle).map(str::to_owned);
        let not_checked = &self.world.header.not_checked;
        !not_checked.contains_key(&Invariant::CsiOrder)
            && !(self.trail.broken).contains_key(&(Invariant::CsiOrder, volume))
            && !self.trail.pulled.contains(handle)
    }

    fn accuse(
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
        let volume = self.world.volume_of_call(&it.call);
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
fn undone_by(method: CsiMethod) -> Option<CsiMethod> {
    match method {
        CsiMethod::DeleteVolume => Some(CsiMethod::CreateVolume),
        CsiMethod::ControllerUnpublishVolume => Some(CsiMethod::ControllerPublishVolume),
        CsiMethod::NodeUnstageVolume => Some(CsiMethod::NodeStageVolume),
        CsiMethod::NodeUnpublishVolume => Some(CsiMethod::NodePublishVolume),
        _ => None,
    }
}
