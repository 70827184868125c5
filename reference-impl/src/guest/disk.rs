//! I/O on one disk: verify, write, read back. A disk that is not as it should be gets no write, so
//! nothing is repaired.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use plugfest_contract::block::{self, BLOCK, RING, Region};
use plugfest_contract::{Device, Geometry, Outcome, Ring};

use super::medium::{Blocks, Medium, offset, ownership};
use super::protocol::DiskSpec;
use super::reading::{Reading, Step};

/// How a guest uses a disk, beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub is_read_only: bool,
    /// Fill it with marks. This is the size that its volume was asked to have.
    pub fill: Option<u64>,
}

pub struct Disk {
    pub spec: DiskSpec,
    region: Region,
    usage: Usage,
    /// Kept until its successor is open, which pins the device's number while the disk is gone.
    open: Option<Open>,
    /// What this guest's region must hold; unknown before the first read.
    ring: Option<Ring>,
    /// A write that failed, and so may or may not be on the disk.
    in_doubt: Option<u64>,
}

struct Open {
    medium: Medium,
    geometry: Geometry,
    /// It has the marks and the label of that geometry.
    is_marked: bool,
}

impl Disk {
    pub fn new(spec: DiskSpec, region: Region, usage: Usage) -> Self {
        Self {
            spec,
            region,
            usage,
            open: None,
            ring: None,
            in_doubt: None,
        }
    }

    /// Device rules are checked only when a device is opened, so an old handle proves nothing.
    pub fn reopen(&mut self) -> Step {
        let (path, usage) = (&self.spec.path, self.usage);
        let medium = match Medium::open(path, !usage.is_read_only, usage.fill) {
            // Nobody has written to this filesystem, and this guest may not.
            Err(error) if usage.is_read_only && error.kind() == io::ErrorKind::NotFound => {
                return Ok(Outcome::Read {
                    device: Device::from_raw(path.metadata()?.dev()),
                    regions: Vec::new(),
                    bytes: None,
                    unlabelled: None,
                });
            }
            Err(error) if error.raw_os_error() == Some(libc::EACCES) => {
                let error = format!("{error}: {}", ownership(path));
                return Err(Outcome::Failed {
                    error,
                    errno: Some(libc::EACCES),
                });
            }
            medium => medium?,
        };
        let reading = self.reading(&medium);
        let fresh = Geometry {
            blocks: medium.bytes / BLOCK as u64,
            regions: self.region.count,
            is_filled: usage.fill.is_some(),
        };
        let mut label = reading.label()?.ok();
        if label.is_none() && fresh.has_room() && !used(&reading.rings(fresh)?).is_empty() {
            // A guest labels a disk before its first write, which may have been just now.
            label = Some(reading.label()?.map_err(|it| reading.damaged(0, it))?);
        }
        let rings = match label {
            // All the marks of a filled disk are too many to read again and again.
            Some(it) if self.ring.is_some() => reading.verify(&it.samples()).and(reading.rings(it)),
            Some(it) => reading.verify(&it.marks()).and(reading.rings(it)),
            None => Ok(Vec::new()),
        }?;
        let read = Outcome::Read {
            device: medium.device,
            regions: used(&rings),
            bytes: medium.is_block.then_some(medium.bytes),
            unlabelled: (label.is_none().then(|| reading.survey(fresh))).transpose()?,
        };
        let own = rings.get(self.region.index as usize).copied();
        self.accept(own.unwrap_or_default())?;
        let mut geometry = label.unwrap_or(fresh);
        geometry.is_filled |= fresh.is_filled;
        self.open = Some(Open {
            is_marked: label == Some(geometry),
            geometry,
            medium,
        });
        Ok(read)
    }

    /// Keeps what it knows of the disk.
    pub fn close(&mut self) {
        self.open = None;
    }

    /// What its region holds, unless that is unknown.
    pub fn ring(&self) -> Option<Ring> {
        self.ring.filter(|_| self.in_doubt.is_none())
    }

    /// After its first read: it must have found what the guest on another node left.
    pub fn go_on_from(&mut self, left: Ring) -> Step<()> {
        let found = self.ring.replace(left);
        self.accept(found.unwrap_or(left))
    }

    /// Gives a disk that is open its marks and its label, and no numbered write.
    pub fn mark(&mut self) -> Step<()> {
        let mut open = self.open.take().ok_or(io::Error::other("not open"))?;
        self.mark_with(&mut open, &mut put)
    }

    /// Marks the last block of a disk that is larger than its label says. Nothing if that is done already.
    pub fn extend(&self) -> Option<Step> {
        let Open {
            medium,
            geometry,
            is_marked,
        } = self.open.as_ref().filter(|_| !self.usage.is_read_only)?;
        let blocks = medium.bytes / BLOCK as u64;
        let (last, reading) = (blocks.checked_sub(1)?..blocks, self.reading(medium));
        let is_new = *is_marked && blocks > geometry.blocks;
        match is_new.then(|| reading.verify(std::slice::from_ref(&last)))? {
            Ok(()) => None,
            Err(Outcome::Damaged { .. }) => {
                let stored = self
                    .store(medium, last.clone(), 0, &mut put)
                    .map_err(Outcome::from);
                let verified = stored.and_then(|()| reading.verify(&[last]));
                Some(verified.map(|()| Outcome::Extended {
                    bytes: medium.bytes,
                }))
            }
            Err(trouble) => Some(Err(trouble)),
        }
    }

    pub fn write(&mut self) -> Step {
        if !self.usage.is_read_only {
            return self.write_with(put);
        }
        self.usage.is_read_only = false;
        let wrote = self.reopen().and_then(|_| self.write_with(put));
        self.usage.is_read_only = true;
        match wrote {
            Err(Outcome::Failed {
                errno: Some(libc::EROFS | libc::EPERM | libc::EACCES),
                ..
            }) => Ok(Outcome::Refused {}),
            wrote => wrote,
        }
    }

    /// `put` stores blocks at an offset, durably. They are then read back from this disk's own path.
    pub fn write_with(&mut self, mut put: impl FnMut(&File, &[u8], u64) -> io::Result<()>) -> Step {
        let mut open = self.open.take().ok_or(io::Error::other("not open"))?;
        let wrote = self.write_to(&mut open, &mut put);
        self.open = Some(open);
        wrote
    }

    fn store(
        &self,
        medium: &Medium,
        run: Range<u64>,
        number: u64,
        put: &mut impl Put,
    ) -> io::Result<()> {
        let mut blocks = Blocks::new(&run);
        for (block, bytes) in run.clone().zip(&mut *blocks) {
            block::encode(bytes, offset(block), &self.spec.identity, number);
        }
        put(&medium.file, blocks.as_flattened(), offset(run.start))
    }

    fn mark_with(&self, open: &mut Open, put: &mut impl Put) -> Step<()> {
        let (medium, geometry) = (&open.medium, open.geometry);
        if !geometry.has_room() || self.region.index >= geometry.regions {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC).into());
        }
        if !open.is_marked {
            // The label comes last, so that a disk which has it has every mark.
            let marks = geometry.marks();
            (marks.iter()).try_for_each(|it| self.store(medium, it.clone(), 0, put))?;
            self.store(medium, 0..1, geometry.pack(), put)?;
            self.reading(medium).verify(&marks)?;
            open.is_marked = true;
        }
        Ok(())
    }

    fn write_to(&mut self, open: &mut Open, put: &mut impl Put) -> Step {
        self.mark_with(open, put)?;
        let (medium, geometry, region) = (&open.medium, open.geometry, self.region.index);
        let mut ring = self.ring.unwrap_or_default();
        let sequence = ring.iter().max().map_or(1, |newest| newest + 1);
        let block = geometry.slots(slot(sequence)).start + u64::from(region);
        let mut check = |disk: &mut Self| {
            ring[slot(sequence)] = disk.reading(medium).slot(block)?;
            disk.accept(ring)
        };
        check(self)?;
        self.in_doubt = Some(sequence);
        self.store(medium, block..block + 1, sequence, put)?;
        self.in_doubt = None;
        self.ring.get_or_insert_default()[slot(sequence)] = sequence;
        check(self)?;
        Ok(Outcome::Wrote { region, sequence })
    }

    fn reading<'a>(&'a self, medium: &'a Medium) -> Reading<'a> {
        let identity = &self.spec.identity;
        Reading { medium, identity }
    }

    fn accept(&mut self, found: Ring) -> Step<()> {
        let mut expected = self.ring.unwrap_or(found);
        if let Some(sequence) = self.in_doubt {
            expected[slot(sequence)] = found[slot(sequence)];
        }
        if found != expected {
            return Err(Outcome::Changed { expected, found });
        }
        (self.ring, self.in_doubt) = (Some(found), None);
        Ok(())
    }
}

trait Put: FnMut(&File, &[u8], u64) -> io::Result<()> {}

impl<F: FnMut(&File, &[u8], u64) -> io::Result<()>> Put for F {}

fn put(file: &File, blocks: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(blocks, offset)?;
    file.sync_data()
}

fn slot(sequence: u64) -> usize {
    (sequence % RING as u64) as usize
}

fn used(rings: &[Ring]) -> Vec<(u32, Ring)> {
    let numbered = (0..).zip(rings.iter().copied());
    numbered.filter(|it| it.1 != Ring::default()).collect()
}
