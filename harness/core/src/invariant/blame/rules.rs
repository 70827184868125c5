//! The rule of blame for each invariant. The long ones have files of their own.

use super::case::Case;
use super::party::{Blame, Party};
use super::trail::Cause;
use crate::history::{Detail, Event, ImportPhase};
use crate::kind::Invariant;
use crate::scenario::Consumer;

impl Case<'_> {
    pub fn blame(&self, invariant: Invariant) -> Option<Blame> {
        let subject = |why| self.accuse(Party::Subject, why, []);
        let import = self.volume().and_then(|it| self.world.imports.get(it));
        match invariant {
            Invariant::DataIntact if import.is_some_and(|it| *it != ImportPhase::Succeeded) => {
                subject("it gave the VM a DataVolume whose import had not succeeded")
            }
            Invariant::NoSyncFailed
                if matches!(self.breach.finding.detail, Detail::RestartRequired { .. }) =>
            {
                subject("it alone sets that condition")
            }
            Invariant::CsiContract => self.broken_contract(),
            Invariant::CsiOrder => self.wrong_order(),
            Invariant::PhaseOrder => subject("it alone moves the phases and orders an unplug"),
            Invariant::FreshPodUid => subject("it alone writes a VM's status"),
            Invariant::BoundedChurn => subject("it alone creates a VM's pods"),
            Invariant::ClaimBeforeLaunch => subject("it alone creates the launcher"),
            Invariant::StaysAttached => self.taken_away(),
            Invariant::DataIntact => self.bad_data(),
            Invariant::AsRequested => self.not_as_requested(),
            Invariant::OneWriter => {
                subject("it alone creates a VM's launchers, and tells them when to write")
            }
            Invariant::NoOrphans => self.leftover(),
            Invariant::Converges => self.stuck_call().or_else(|| {
                // A disk that is the wrong one, or has lost data, never comes to work.
                self.earlier(Invariant::DataIntact)
                    .or_else(|| self.earlier(Invariant::AsRequested))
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

    fn not_as_requested(&self) -> Option<Blame> {
        let why = "it answered OK, and that is what it had mounted at the target";
        let expansions = self
            .calls_on(self.handle().unwrap_or_default())
            .filter(|it| it.call.bytes.is_some());
        match self.event {
            Event::Io { .. } => self.bad_data(),
            Event::Answer(_)
                if self
                    .prompting_call()
                    .is_some_and(|it| it.call.bytes.is_some()) =>
            {
                self.accuse(Party::Driver, "it answered OK to the expansion", expansions)
            }
            // kubelet may have skipped the node that the guest is on.
            Event::Unmet { .. } | Event::Rest { .. } | Event::NoRoom { .. } => {
                self.earlier(Invariant::AsRequested)
            }
            _ => self.accuse(Party::Driver, why, self.prompting_call()),
        }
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
            Some(Cause::Call(_))
                if self
                    .world
                    .pods
                    .only_list(self.world.volumes.claim_of(self.volume()?)) =>
            {
                let why = "its attachment pod lists the volume and does not mount it";
                self.accuse(Party::Subject, why, self.prompting_call())
            }
            _ => self.earlier(Invariant::StaysAttached),
        }
    }

    fn is_held_by_a_running_pod(&self) -> bool {
        let claim = self
            .world
            .volumes
            .claim_of(self.volume().unwrap_or_default());
        (self.world.pods.values()).any(|it| it.is_running() && it.claims.contains(claim))
    }
}
