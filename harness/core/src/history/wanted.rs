//! Whether the wanted state is there. Each answer is `Err` with what was seen instead.

use std::collections::BTreeMap;

use super::detail::{Aside, DiskOf};
use super::event::Time;
use super::objects::{ClaimPhase, Life, Role};
use super::world::{Session, World};
use crate::scenario::{Consumer, MigrationPhase, PodPhase, VmPhase, VolumePhase};

/// The pods that one message names.
const MOST_PENDING: usize = 8;

pub type Seen = Result<(), String>;

/// What is wanted and not there.
pub struct Shortfall {
    pub consumer: Consumer,
    pub volume: Option<String>,
    pub lack: Lack,
}

/// `warnings` are Kubernetes' own words on what is holding it up.
#[derive(Debug, thiserror::Error)]
pub enum Lack {
    #[error("{consumer} is {state}{warnings}")]
    NotRunning {
        consumer: Consumer,
        state: String,
        warnings: String,
    },
    #[error("{0} is deleted")]
    Deleted(Consumer),
    #[error("{0} is unplugged")]
    Unplugged(DiskOf),
    #[error("{0} has no status")]
    NoStatus(DiskOf),
    #[error("{disk} is {phase} ({reason}){warnings}")]
    NotReady {
        disk: DiskOf,
        phase: VolumePhase,
        reason: String,
        warnings: String,
    },
    #[error("{disk} is Ready, but no running pod holds it{warnings}")]
    NotHeld { disk: DiskOf, warnings: String },
    #[error("{disk} fails: {trouble}")]
    Fails { disk: DiskOf, trouble: String },
    #[error("{0} is open, but no write has completed")]
    NotWritten(DiskOf),
    #[error("{0} is not open in the guest")]
    NotOpen(DiskOf),
    #[error("{disk} is to have {bytes} bytes, and {why}")]
    NotExpanded {
        disk: DiskOf,
        bytes: u64,
        why: String,
    },
    #[error("the migration of {vm} is {phase}{warnings}")]
    Migrating {
        vm: Consumer,
        phase: MigrationPhase,
        warnings: String,
    },
    #[error("the template of {} {what} disk {}", disk.consumer, disk.name)]
    TemplateDiffers { disk: DiskOf, what: &'static str },
}

impl From<Lack> for String {
    fn from(lack: Lack) -> Self {
        lack.to_string()
    }
}

impl World {
    pub fn shortfalls(&self) -> Vec<Shortfall> {
        let mut shortfalls = Vec::new();
        for (consumer, wanted) in &self.desired.consumers {
            let shortfall = |volume: Option<&String>, lack| Shortfall {
                consumer: consumer.clone(),
                volume: volume.cloned(),
                lack,
            };
            if let Err(lack) = self.runs(consumer) {
                if !wanted
                    .fixed_volumes()
                    .any(|volume| self.is_unusable(volume))
                {
                    shortfalls.push(shortfall(None, lack));
                }
                continue;
            }
            for (name, volume) in &wanted.disks {
                let seen = self.disk_is_whole(consumer, name);
                let seen = seen
                    .or_else(|seen| self.waits_with_a_reason(consumer, name, volume).ok_or(seen));
                shortfalls.extend(seen.err().map(|lack| shortfall(Some(volume), lack)));
            }
            shortfalls.extend(
                self.is_settled(consumer)
                    .err()
                    .map(|lack| shortfall(None, lack)),
            );
        }
        let templates = self.virtual_machines.keys();
        shortfalls.extend(templates.filter_map(|it| self.template_shortfall(it)));
        shortfalls
    }

    /// No migration of it is under way.
    pub fn is_settled(&self, consumer: &Consumer) -> Result<(), Lack> {
        let Consumer::Vm(name) = consumer else {
            return Ok(());
        };
        let last = || self.migrations.iter().rfind(|it| it.vm == *name);
        let phase = match self.unfinished_migration(name) {
            Some(migration) => migration.phase,
            None if self.is_moving(consumer) => {
                last().map_or(MigrationPhase::Pending, |it| it.phase)
            }
            None => return Ok(()),
        };
        let (vm, warnings) = (consumer.clone(), self.pod_warnings(self.uid_of(consumer)));
        Err(Lack::Migrating {
            vm,
            phase,
            warnings,
        })
    }

    /// The first disk in which a VirtualMachine's template is not as the steps have asked.
    pub fn template_shortfall(&self, vm: &str) -> Option<Shortfall> {
        let (consumer, found) = (Consumer::Vm(vm.to_owned()), self.virtual_machines.get(vm)?);
        let wanted = BTreeMap::from_iter(self.desired.template_of(&consumer));
        let differs = |name: &&String| {
            wanted.get(name).map(|it| self.volumes.claim_of(it))
                != found.wants.get(*name).map(String::as_str)
        };
        let (name, what) = (wanted.keys().copied().find(differs).map(|it| (it, "lacks")))
            .or(found.wants.keys().find(differs).map(|it| (it, "still has")))
            .or(found
                .requests
                .first()
                .map(|it| (it, "has a request left for")))?;
        let disk = DiskOf::new(name, &consumer);
        Some(Shortfall {
            volume: self
                .desired
                .record(vm)
                .and_then(|it| it.names.get(name).cloned()),
            lack: Lack::TemplateDiffers { disk, what },
            consumer,
        })
    }

    /// No new pod can use its claim, through no fault of the subject's.
    pub fn is_unusable(&self, volume: &str) -> bool {
        let claim = self.claims.get(self.volumes.claim_of(volume));
        claim.is_none_or(|it| it.life != Life::Live || it.phase == ClaimPhase::Lost)
    }

    fn waits_with_a_reason(&self, vm: &Consumer, name: &str, volume: &str) -> Option<()> {
        let entry = self.vms.get(self.uid_of(vm))?.entries.get(name)?;
        (self.is_unusable(volume) && entry.phase != VolumePhase::Ready && !entry.reason.is_empty())
            .then_some(())
    }

    pub fn runs(&self, consumer: &Consumer) -> Result<(), Lack> {
        let uid = self.uid_of(consumer);
        let (vm, pod) = (self.vms.get(uid), self.pods.get(uid));
        let state = match (vm, pod) {
            (Some(vm), _) if vm.phase == VmPhase::Running => return Ok(()),
            (_, Some(pod)) if pod.phase == PodPhase::Running => return Ok(()),
            (Some(vm), _) => format!("{}{}", vm.phase, Aside(vm.unsynchronized.clone())),
            (_, Some(pod)) => pod.phase.to_string(),
            (None, None) => "not there".to_owned(),
        };
        Err(Lack::NotRunning {
            consumer: consumer.clone(),
            state,
            warnings: self.pod_warnings(uid),
        })
    }

    /// It runs, and the disks that it has from its start work.
    pub fn has_started(&self, consumer: &Consumer) -> Result<(), Lack> {
        self.runs(consumer)?;
        let wanted = self.desired.consumers.get(consumer).into_iter();
        let persistent = self.desired.template_of(consumer).map(|it| it.0);
        let mut disks = wanted.flat_map(|it| &it.fixed).chain(persistent);
        disks.try_for_each(|disk| self.disk_works(consumer, disk, 0))
    }

    /// The disk is Ready and held by a running pod, and has taken a verified write since `since`.
    pub fn disk_works(&self, consumer: &Consumer, name: &str, since: Time) -> Result<(), Lack> {
        let wanted = self
            .desired
            .consumers
            .get(consumer)
            .ok_or_else(|| Lack::Deleted(consumer.clone()))?;
        let (disk, uid) = (DiskOf::new(name, consumer), self.uid_of(consumer));
        if !wanted.fixed.contains(name) {
            let volume = wanted
                .disks
                .get(name)
                .ok_or_else(|| Lack::Unplugged(disk.clone()))?;
            let (claim, warnings) = (self.volumes.claim_of(volume), self.pod_warnings(uid));
            let entry = self.vms.get(uid).and_then(|vm| vm.entries.get(name));
            let entry = (entry.filter(|it| it.claim == claim))
                .ok_or_else(|| Lack::NoStatus(disk.clone()))?;
            if entry.phase != VolumePhase::Ready {
                let warning = self
                    .warnings
                    .get(claim)
                    .map(|it| format!("; claim {claim}: {it}"));
                return Err(Lack::NotReady {
                    disk,
                    phase: entry.phase,
                    reason: entry.reason.clone(),
                    warnings: warning.unwrap_or_default() + &warnings,
                });
            }
            let mut holders = self.pods.running_holders(uid, Role::Attachment, claim);
            if !holders.any(|it| it.may_be_on(wanted.placement.node())) {
                return Err(Lack::NotHeld { disk, warnings });
            }
        }
        let session = self
            .session(consumer, name)
            .filter(|it| wanted.disks.get(name) == Some(&it.volume));
        match session {
            Some(Session {
                trouble: Some(trouble),
                ..
            }) => Err(Lack::Fails {
                disk,
                trouble: trouble.clone(),
            }),
            Some(session) if session.last_write >= Some(since) => Ok(()),
            Some(_) => Err(Lack::NotWritten(disk)),
            None => Err(Lack::NotOpen(disk)),
        }
    }

    /// It works, and has the size that a step last asked for.
    pub(super) fn disk_is_whole(&self, consumer: &Consumer, name: &str) -> Result<(), Lack> {
        self.disk_works(consumer, name, 0)?;
        (self.session(consumer, name)).map_or(Ok(()), |it| self.has_grown(name, it))
    }

    /// While a VM moves, that of the launcher which wrote last.
    pub fn session(&self, consumer: &Consumer, name: &str) -> Option<&Session> {
        let sessions = self.sessions.iter().rev();
        let own = sessions.filter(|(key, it)| key.1 == name && it.consumer == *consumer);
        own.map(|it| it.1).max_by_key(|it| it.last_write)
    }

    /// Why its pods have not started, as far as Kubernetes says.
    fn pod_warnings(&self, owner: &str) -> String {
        let pending = self.pods.pending_of(owner).take(MOST_PENDING);
        let describe = pending.map(|pod| match self.warnings.get(&pod.name) {
            Some(warning) => format!("; pod {} is Pending: {warning}", pod.name),
            None => format!("; pod {} is Pending", pod.name),
        });
        describe.collect()
    }

    /// Its claim and its PV are gone, and the driver has deleted its disk if its calls are seen.
    pub fn is_deleted(&self, volume: &str) -> Seen {
        let (claim, handle) = (
            self.volumes.claim_of(volume),
            self.volumes.handle_of(volume),
        );
        let left = [
            ("claim", self.claims.contains_key(claim)),
            ("PV", self.pvs.values().any(|it| it.claim == claim)),
            (
                "disk",
                handle.is_some_and(|it| self.ledger.existing.contains(it)),
            ),
        ];
        (left.iter().find(|it| it.1))
            .map_or(Ok(()), |it| Err(format!("its {} is still there", it.0)))
    }

    /// No node has the volume attached, staged or published, by any account.
    pub fn is_detached(&self, volume: &str) -> Seen {
        let Some(handle) = self.volumes.handle_of(volume) else {
            return Ok(());
        };
        self.hold_of(handle)
            .map_or(Ok(()), |hold| Err(hold.detail.to_string()))
    }
}
