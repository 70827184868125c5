//! Whether the wanted state is there. Each answer is `Err` with what was seen instead.

use super::event::Time;
use super::objects::{ClaimPhase, Life, Role};
use super::world::{Session, Wanted, World};
use crate::scenario::{Consumer, PodPhase, VmPhase, VolumePhase};

/// The pods that one message names.
const MOST_PENDING: usize = 8;

pub type Seen = Result<(), String>;

/// Something that is not as it should be, and the volume that it is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub volume: Option<String>,
    pub text: String,
}

impl World {
    /// What is wanted and not there.
    pub fn shortfalls(&self) -> Vec<Finding> {
        let mut shortfalls = Vec::new();
        for (consumer, wanted) in &self.consumers {
            let mut fixed = wanted
                .fixed
                .iter()
                .filter_map(|name| wanted.disks.get(name));
            if let Err(text) = self.runs(consumer) {
                if !fixed.any(|volume| self.is_unusable(volume)) {
                    shortfalls.push(Finding { volume: None, text });
                }
                continue;
            }
            for (name, volume) in &wanted.disks {
                let seen = self.disk_works(consumer, name, 0);
                let seen =
                    seen.or_else(|seen| self.waits_with_a_reason(wanted, name, volume).ok_or(seen));
                shortfalls.extend(seen.err().map(|text| Finding {
                    volume: Some(volume.clone()),
                    text,
                }));
            }
        }
        shortfalls
    }

    /// No new pod can use its claim, through no fault of the subject's.
    pub fn is_unusable(&self, volume: &str) -> bool {
        let claim = self.claims.get(self.claim_of(volume));
        claim.is_none_or(|it| it.life != Life::Live || it.phase == ClaimPhase::Lost)
    }

    fn waits_with_a_reason(&self, wanted: &Wanted, name: &str, volume: &str) -> Option<()> {
        let entry = self.vms.get(&wanted.uid)?.entries.get(name)?;
        (self.is_unusable(volume) && entry.phase != VolumePhase::Ready && !entry.reason.is_empty())
            .then_some(())
    }

    pub fn runs(&self, consumer: &Consumer) -> Seen {
        let uid = self
            .consumers
            .get(consumer)
            .map_or("", |wanted| &wanted.uid);
        let (vm, pod) = (self.vms.get(uid), self.pods.get(uid));
        let state = match (vm, pod) {
            (Some(vm), _) if vm.phase == VmPhase::Running => return Ok(()),
            (_, Some(pod)) if pod.phase == PodPhase::Running => return Ok(()),
            (Some(vm), _) => match &vm.unsynchronized {
                Some(why) => format!("{} ({why})", vm.phase),
                None => vm.phase.to_string(),
            },
            (_, Some(pod)) => pod.phase.to_string(),
            (None, None) => "not there".to_owned(),
        };
        Err(format!("{consumer} is {state}{}", self.pod_warnings(uid)))
    }

    /// The disk is Ready and held by a running pod, and has taken a verified write since `since`.
    pub fn disk_works(&self, consumer: &Consumer, name: &str, since: Time) -> Seen {
        let wanted = self
            .consumers
            .get(consumer)
            .ok_or(format!("{consumer} is deleted"))?;
        let disk = format!("disk {name} of {consumer}");
        if !wanted.fixed.contains(name) {
            let volume = wanted
                .disks
                .get(name)
                .ok_or(format!("{disk} is unplugged"))?;
            let (claim, warnings) = (self.claim_of(volume), self.pod_warnings(&wanted.uid));
            let entry = self
                .vms
                .get(&wanted.uid)
                .and_then(|vm| vm.entries.get(name));
            let entry =
                (entry.filter(|it| it.claim == claim)).ok_or(format!("{disk} has no status"))?;
            if entry.phase != VolumePhase::Ready {
                let warning = self
                    .warnings
                    .get(claim)
                    .map(|it| format!("; claim {claim}: {it}"));
                let (phase, reason) = (entry.phase, &entry.reason);
                return Err(format!(
                    "{disk} is {phase} ({reason}){}{warnings}",
                    warning.unwrap_or_default()
                ));
            }
            let mut holders = self.running_holders(&wanted.uid, Role::Attachment, claim);
            if holders.next().is_none() {
                return Err(format!(
                    "{disk} is Ready, but no running pod holds it{warnings}"
                ));
            }
        }
        let session = self
            .session(consumer, name)
            .filter(|it| wanted.disks.get(name) == Some(&it.volume));
        match session {
            Some(Session {
                trouble: Some(trouble),
                ..
            }) => Err(format!("{disk} fails: {trouble}")),
            Some(session) if session.last_write >= Some(since) => Ok(()),
            Some(_) => Err(format!("{disk} is open, but no write has completed")),
            None => Err(format!("{disk} is not open in the guest")),
        }
    }

    pub fn session(&self, consumer: &Consumer, name: &str) -> Option<&Session> {
        let mut sessions = self.sessions.iter();
        sessions.find_map(|(key, it)| (key.1 == name && it.consumer == *consumer).then_some(it))
    }

    /// Why its pods have not started, as far as Kubernetes says.
    fn pod_warnings(&self, owner: &str) -> String {
        let pending = self.pending_pods_of(owner).take(MOST_PENDING);
        let describe = pending.map(|pod| match self.warnings.get(&pod.name) {
            Some(warning) => format!("; pod {} is Pending: {warning}", pod.name),
            None => format!("; pod {} is Pending", pod.name),
        });
        describe.collect()
    }

    /// No node has the volume attached, staged or published, by any account.
    pub fn is_detached(&self, volume: &str) -> Seen {
        let Some(handle) = self.handle_of(volume) else {
            return Ok(());
        };
        self.hold_of(handle).map_or(Ok(()), |hold| Err(hold.text))
    }
}
