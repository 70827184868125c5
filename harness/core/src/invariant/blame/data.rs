//! A disk that is the wrong one, fails, or has lost writes.

use plugfest_contract::Device;
use plugfest_contract::Outcome;

use super::trail::Exchange;
use super::{Blame, Case, Party};
use crate::history::{Change, Event, Migration};
use crate::kind::Invariant;
use crate::scenario::{Component, Consumer, CsiMethod};

/// A guest's errors that come from the storage, and not from the way to it: EIO, ENOSPC, ENOTCONN,
/// ESTALE, EUCLEAN, EREMOTEIO and EDQUOT.
const OF_THE_STORAGE: [i32; 7] = [5, 28, 107, 116, 117, 121, 122];
/// kubelet puts this into the target path of a block volume, and of no other.
const OF_A_BLOCK_VOLUME: &str = "/volumeDevices/";

impl<'a> Case<'a> {
    pub(super) fn bad_data(&self) -> Option<Blame> {
        let Event::Io { node, pod, report } = self.event else {
            return None;
        };
        let handle = self.handle().filter(|it| self.was_treated_well(it))?;
        (!self.trail.has_strayed).then_some(())?;
        // Two launchers that write undo each other's work.
        let owner = &self.world.all_pods.get(pod)?.owner;
        let has_migrated =
            |it: &Change<Migration>| self.world.uid_of(&Consumer::Vm(it.vm.clone())) == owner;
        let may_be_the_other_s = report.outcome.foreign_write().is_some()
            && self.world.migrations.iter().any(has_migrated);
        (!may_be_the_other_s && !self.trail.has_broken(Invariant::OneWriter)).then_some(())?;
        let session = self.world.sessions.get(&(pod.clone(), report.disk.clone()));
        // Nothing stands between a plain pod and what the driver has published.
        let is_direct = matches!(self.world.owner_of(pod), Some((Consumer::Pod(_), _)));
        let device = match &report.outcome {
            Outcome::Read { device, .. } | Outcome::Damaged { device, .. } => *device,
            Outcome::Foreign { found, device } => match self.mixed_up(handle, node, found) {
                None => (*device)?,
                blame => return blame,
            },
            Outcome::Changed { .. } | Outcome::Extended { .. } => session?.device,
            Outcome::Failed { errno, .. } if !self.trail.crashed.contains(&Component::Backend) => {
                let is_of_the_storage = errno.is_some_and(|it| OF_THE_STORAGE.contains(&it));
                match session {
                    Some(it) => (is_direct || is_of_the_storage).then_some(it.device)?,
                    None if is_direct => self.publishes(handle, node).next_back()?.device()?,
                    None => return None,
                }
            }
            _ => return None,
        };
        let publish = (self.publishes(handle, node)).rfind(|it| it.device() == Some(device))?;
        (!self.is_one_of_many_folders(publish, device)).then_some(())?;
        // A mounter opens the image on a filesystem itself, and one that starts finds images in use.
        let is_an_image = !is_direct && !publish.call.path.contains(OF_A_BLOCK_VOLUME);
        (!is_an_image || !self.trail.crashed.contains(&Component::Mounter)).then_some(())?;
        let why = format!(
            "the calls were in order, and the guest had the device that it published, {device}"
        );
        let calls = self.calls_on(handle).filter(|it| it.asked <= publish.asked);
        self.accuse(Party::Driver, why, calls)
    }

    /// The driver published the block device of the volume that the guest found.
    fn mixed_up(&self, handle: &'a str, node: &'a str, found: &str) -> Option<Blame> {
        let mut volumes = self.world.header.volumes.iter();
        let (name, _) = volumes.find(|(_, it)| it.identity == found)?;
        let other = self.world.volumes.handle_of(name)?;
        self.was_treated_well(other).then_some(())?;
        let ours = self.publishes(handle, node).next_back()?;
        let device = ours.device()?;
        let theirs = (self.publishes(other, node)).rfind(|it| it.device() == Some(device))?;
        (other != handle && ours.call.path.contains(OF_A_BLOCK_VOLUME)).then_some(())?;
        let why = format!("it published two volumes as one device, {device}");
        let mut calls = [ours, theirs];
        calls.sort_by_key(|it| it.asked);
        self.accuse(Party::Driver, why, calls)
    }

    /// Those that have not been undone.
    fn publishes(
        &self,
        handle: &'a str,
        node: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Exchange> + use<'a> {
        let held = self
            .world
            .ledger
            .held
            .get(&(handle.to_owned(), node.to_owned()));
        self.calls_on(handle).filter(move |it| {
            (it.call.method, &*it.call.node) == (CsiMethod::NodePublishVolume, node)
                && held.is_some_and(|held| held.published.contains(&it.call.path))
        })
    }

    /// Where volumes are folders of one filesystem, the device does not say which the guest had.
    fn is_one_of_many_folders(&self, publish: &Exchange, device: Device) -> bool {
        let mut others =
            (self.world.ledger.held.keys()).filter(|(it, _)| *it != publish.call.volume);
        !publish.call.path.contains(OF_A_BLOCK_VOLUME)
            && others.any(|(handle, node)| {
                (self.publishes(handle, node)).any(|it| it.device() == Some(device))
            })
    }
}
