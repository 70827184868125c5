//! `as-requested`. A guest reports on a block device. A gate reports on a filesystem, since a guest
//! sees only its image there, through mounts that are not the driver's.

use std::collections::BTreeSet;

use plugfest_contract::{IoReport, Outcome, Unlabelled};

use super::check::{Breaches, Check};
use crate::history::{Detail, Event, Filesystem, Life, Mount, OldContent, World};
use crate::kind::Invariant;

const NOISE: &str = "whether a new disk holds data, since it reads as noise: if the driver encrypts, say `capabilities.encryption: true`";
const ENCRYPTED: &str =
    "new disks read as noise, as encrypted ones do, so old data on them would not be seen";

#[derive(Default)]
pub(super) struct AsRequested {
    /// The identities of the disks that have taken a write. What they hold is for `data-intact` to judge.
    written: BTreeSet<String>,
    /// The handles that have been published.
    published: BTreeSet<String>,
}

impl Check for AsRequested {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        match event {
            Event::Claim(claim) if claim.life == Life::Gone => {
                let is_its_own = |identity: &str| identity.rsplit('/').next() == Some(&claim.name);
                self.written.retain(|it| !is_its_own(it));
            }
            Event::Io { pod, report, .. } => {
                if let Some((_, Some(volume))) = world.disk_in(pod, report) {
                    self.io(world, volume, report, breaches);
                }
                if let Outcome::Wrote { .. } = report.outcome {
                    self.written.insert(report.identity.clone());
                }
            }
            Event::Answer(answer) => {
                if let Some(call) = world.in_flight.get(&answer.id)
                    && let Some((volume, asked)) = world.volumes.of_call(call).zip(call.bytes)
                {
                    let filesystem = answer.filesystem.as_ref().map(|it| it.bytes);
                    let short = (answer.bytes.filter(|it| *it < asked))
                        .or(filesystem.filter(|it| (1..least_usable(asked)).contains(it)));
                    short
                        .into_iter()
                        .for_each(|it| breaches.add(Some(volume), too_small(volume, it, asked)));
                }
                if let Some(call) = world.in_flight.get(&answer.id)
                    && let Some(volume) = world.volumes.of_call(call)
                    && let Some((asked, found)) =
                        call.mount.as_ref().zip(answer.filesystem.as_ref())
                {
                    let is_new = self.published.insert(call.volume.clone());
                    compare(world, volume, asked, found, breaches);
                    if let Some(file) = found.file.clone().filter(|_| is_new) {
                        not_blank(volume, OldContent::File(file), breaches);
                    }
                }
            }
            Event::NoRoom {
                volume,
                bytes,
                error,
            } => {
                let (bytes, error) = (*bytes, error.clone());
                breaches.add(
                    Some(volume),
                    Detail::NoRoom {
                        volume: volume.clone(),
                        bytes,
                        error,
                    },
                )
            }
            // A driver with no node expansion may take a moment, and so may the second node.
            Event::Unmet { .. } | Event::Rest { .. } => {
                for it in world
                    .sessions
                    .values()
                    .filter(|it| world.is_expanded(&it.volume))
                {
                    let asked = world.expansions.of(&it.volume).map(|it| it.bytes);
                    if let Some((bytes, asked)) = it.bytes.zip(asked).filter(|it| it.0 < it.1)
                        && world.desired.users(&it.volume).count() == 1
                        && world
                            .shortfalls()
                            .iter()
                            .any(|lack| lack.volume.as_ref() == Some(&it.volume))
                        && !matches!(event, Event::Unmet { volume, .. } if volume.as_ref() != Some(&it.volume))
                    {
                        breaches.add(Some(&it.volume), too_small(&it.volume, bytes, asked));
                    }
                }
            }
            Event::Mounted {
                volume,
                asked,
                found,
            } => compare(world, volume, asked, found, breaches),
            _ => {}
        }
    }
}

impl AsRequested {
    fn io(&self, world: &World, name: &str, report: &IoReport, breaches: &mut Breaches) {
        let (asked, volume) = (&world.header.volumes[name], name.to_owned());
        let (bytes, unlabelled) = match report.outcome {
            Outcome::Wrote { .. } if asked.read_only => {
                return breaches.add(Some(name), Detail::Writable { volume });
            }
            Outcome::Read {
                bytes, unlabelled, ..
            } => (bytes, unlabelled),
            _ => return,
        };
        if let Some((bytes, asked)) = bytes.zip(asked.bytes).filter(|it| it.0 < it.1) {
            breaches.add(Some(name), too_small(name, bytes, asked));
        }
        match unlabelled.filter(|_| !self.written.contains(&report.identity)) {
            Some(Unlabelled::Bytes(at)) => not_blank(name, OldContent::Bytes(at), breaches),
            Some(Unlabelled::Noise) if world.header.driver.encrypts => {
                breaches.notes.insert(ENCRYPTED.to_owned());
            }
            Some(Unlabelled::Noise) => {
                (breaches.partly_checked).insert(Invariant::AsRequested, NOISE.to_owned());
            }
            Some(Unlabelled::Zeros) | None => {}
        }
    }
}

fn compare(world: &World, name: &str, asked: &Mount, found: &Filesystem, breaches: &mut Breaches) {
    let (volume, mount) = (|| name.to_owned(), &found.mount);
    let mut add = |detail| breaches.add(Some(name), detail);
    let size = world.header.volumes.get(name).and_then(|it| it.bytes);
    if let Some(size) = size.filter(|it| (1..least_usable(*it)).contains(&found.bytes)) {
        add(too_small(name, found.bytes, size));
    }
    // Any other type, such as `nfs`, is the storage's own, and a request for a type does not apply.
    if found.is_a_whole_disk()
        && !asked.fs_type.is_empty()
        && !asked.fs_type.eq_ignore_ascii_case(&mount.fs_type)
    {
        add(Detail::WrongFilesystem {
            volume: volume(),
            found: mount.fs_type.clone(),
            asked: asked.fs_type.clone(),
        });
    }
    if asked.read_only && !mount.read_only {
        add(Detail::Writable { volume: volume() });
    }
    // The usual way to make a bind mount read-only resets its other flags.
    for option in asked
        .options
        .difference(&mount.options)
        .filter(|_| !asked.read_only)
    {
        let (volume, option) = (volume(), option.clone());
        add(Detail::MissingMountOption { volume, option });
    }
}

/// A filesystem does not count its journal and tables, which take up to a third of a small one.
fn least_usable(size: u64) -> u64 {
    size - (size / 5 * 2).min(size / 10 + (128 << 20))
}

fn too_small(volume: &str, bytes: u64, asked: u64) -> Detail {
    let volume = volume.to_owned();
    Detail::TooSmall {
        volume,
        bytes,
        asked,
    }
}

fn not_blank(name: &str, content: OldContent, breaches: &mut Breaches) {
    let volume = name.to_owned();
    breaches.add(Some(name), Detail::NotBlank { volume, content });
}
