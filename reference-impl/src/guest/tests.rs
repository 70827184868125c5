//! A guest's I/O on real files.

use std::os::unix::fs::FileExt;

use plugfest_contract::block::{BLOCK, IMAGE_SIZE};
use plugfest_contract::layout::DISK_IMAGE;
use plugfest_contract::{Found, Outcome, Unlabelled};
use rstest::rstest;
use tempfile::TempDir;

use plugfest_contract::block::Region;

use super::*;

const LAST: u64 = IMAGE_SIZE - BLOCK as u64;
const FILL: Usage = Usage {
    is_read_only: false,
    fill: Some(16 << 20),
};

struct Volume(TempDir);

impl Volume {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn disk(&self, identity: &str, index: u32, usage: Usage) -> Disk {
        let spec = DiskSpec {
            name: "a".into(),
            path: self.0.path().into(),
            identity: identity.into(),
        };
        Disk::new(spec, Region { index, count: 2 }, usage)
    }

    fn written(&self, usage: Usage) -> Disk {
        let mut disk = self.disk("one", 0, usage);
        disk.reopen().unwrap();
        disk.write().unwrap();
        disk.write().unwrap();
        disk
    }

    fn read_by_another(&self) -> Outcome {
        let read = self.disk("one", 1, Usage::default()).reopen();
        read.unwrap_or_else(|it| it)
    }

    fn image(&self) -> File {
        let mut options = File::options();
        let path = self.0.path().join(DISK_IMAGE);
        let image = options.create(true).write(true).open(path).unwrap();
        prepare_image(&image).unwrap();
        image
    }

    fn overwrite(&self, offset: u64, bytes: &[u8]) {
        self.image().write_all_at(bytes, offset).unwrap();
    }

    #[track_caller]
    fn assert_damaged(&self, expected: (u64, Found)) {
        match self.read_by_another() {
            Outcome::Damaged { offset, found, .. } => assert_eq!((offset, found), expected),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_later_guest_sees_an_earlier_one_s_writes() {
    let volume = Volume::new();
    volume.written(Usage::default());
    let read = volume.read_by_another();
    let ring = [(0, [0, 1, 2, 0, 0, 0, 0, 0])];
    assert!(matches!(read, Outcome::Read { regions, unlabelled: None, .. } if regions == ring));
}

#[test]
fn another_disk_is_recognised_even_without_its_label() {
    let volume = Volume::new();
    volume.written(Usage::default());
    for lost in [0, BLOCK] {
        volume.overwrite(0, &vec![0; lost]);
        let read = volume.disk("two", 1, Usage::default()).reopen();
        assert!(matches!(read, Err(Outcome::Foreign { found, .. }) if found == "one"));
    }
}

#[test]
fn a_lost_write_is_noticed_before_it_is_overwritten() {
    let volume = Volume::new();
    let mut disk = volume.written(Usage::default());
    (3..=8).for_each(|_| drop(disk.write().unwrap()));
    volume.overwrite(IMAGE_SIZE / 8 * 7 + BLOCK as u64 + 100, b"damage");
    let (expected, found) = ([8, 1, 2, 3, 4, 5, 6, 7], [8, 0, 2, 3, 4, 5, 6, 7]);
    assert_eq!(disk.write(), Err(Outcome::Changed { expected, found }));
}

#[rstest]
fn the_first_and_the_last_block_are_checked_and_what_is_there_is_named(
    #[values(0, LAST)] offset: u64,
    #[values((0, 0, Found::Zeros), (0, 7, Found::ForeignBytes), (100, 7, Found::CorruptBlock))]
    damage: (usize, u8, Found),
) {
    let (volume, (skipped, byte, found)) = (Volume::new(), damage);
    volume.written(Usage::default());
    volume.overwrite(offset + skipped as u64, &[byte; BLOCK][skipped..]);
    volume.assert_damaged((offset, found));
}

#[test]
fn an_image_that_was_cut_short_is_not_made_whole_again() {
    let volume = Volume::new();
    volume.written(Usage::default());
    volume.image().set_len(LAST).unwrap();
    volume.assert_damaged((LAST, Found::EndOfDisk));
}

#[rstest]
fn the_loss_of_any_byte_of_a_filled_disk_is_noticed(#[values(false, true)] was_used: bool) {
    let (volume, offset) = (Volume::new(), 1234 * BLOCK as u64);
    was_used.then(|| volume.written(Usage::default()));
    volume.written(FILL);
    volume.overwrite(offset + 3000, &[0]);
    volume.assert_damaged((offset, Found::CorruptBlock));
}

fn noise() -> Vec<u8> {
    let words = (0..IMAGE_SIZE / 8).map(|it| {
        let hasher = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default();
        std::hash::BuildHasher::hash_one(&hasher, it)
    });
    words.flat_map(u64::to_le_bytes).collect()
}

#[rstest]
#[case::blank(0, Vec::new(), Unlabelled::Zeros)]
#[case::a_few_bytes(LAST + 9, b"payroll".to_vec(), Unlabelled::Bytes(LAST))]
#[case::some_noise(0, noise()[..1 << 20].to_vec(), Unlabelled::Bytes(0))]
#[case::a_pattern(0, vec![0xAA; IMAGE_SIZE as usize], Unlabelled::Bytes(0))]
#[case::encrypted(0, noise(), Unlabelled::Noise)]
fn a_new_disk_is_read_before_it_is_written(
    #[case] offset: u64,
    #[case] bytes: Vec<u8>,
    #[case] expected: Unlabelled,
) {
    let volume = Volume::new();
    volume.overwrite(offset, &bytes);
    let read = volume.read_by_another();
    assert!(matches!(read, Outcome::Read { unlabelled, .. } if unlabelled == Some(expected)));
}

#[test]
fn a_write_that_a_read_only_disk_takes_is_reported() {
    let usage = Usage {
        is_read_only: true,
        fill: None,
    };
    let volume = Volume::new();
    let mut disk = volume.disk("one", 0, usage);
    disk.reopen().unwrap();
    assert!(matches!(disk.write(), Ok(Outcome::Wrote { .. })));
}

#[rstest]
#[case::as_it_was_left(0)]
#[case::written_since(1)]
fn a_guest_that_takes_over_goes_on_only_from_what_the_other_left(#[case] later_writes: usize) {
    let volume = Volume::new();
    let mut source = volume.written(Usage::default());
    let left = source.ring().unwrap();
    (0..later_writes).for_each(|_| drop(source.write().unwrap()));
    let mut target = volume.disk("one", 0, Usage::default());
    target.reopen().unwrap();
    let next = target.go_on_from(left).and_then(|()| target.write());
    let (region, sequence, found) = (0, 3, source.ring().unwrap());
    let expected = match later_writes {
        0 => Ok(Outcome::Wrote { region, sequence }),
        _ => Err(Outcome::Changed {
            expected: left,
            found,
        }),
    };
    assert_eq!(next, expected);
}

#[test]
fn an_imported_disk_has_a_label_and_no_numbered_write() {
    let volume = Volume::new();
    let mut importer = volume.disk("one", 0, FILL);
    importer.reopen().and_then(|_| importer.mark()).unwrap();
    let read = volume.read_by_another();
    assert!(matches!(read, Outcome::Read { regions, unlabelled: None, .. } if regions.is_empty()));
}

#[test]
fn a_paused_guest_keeps_its_disks_and_writes_nothing_until_it_is_told_to() {
    let volume = Volume::new();
    let options = Options {
        region: Region { index: 0, count: 2 },
        disks: vec![volume.disk("one", 0, Usage::default()).spec],
        read_only: Vec::new(),
        fill: None,
        print: false,
    };
    let mut disks = Disks::new(&options, Results(Arc::new(tempfile::tempfile().unwrap())));
    let mut tell = |run| {
        let open = options.disks.clone();
        let state = disks.apply(Domain {
            open,
            run,
            ..Default::default()
        });
        assert_eq!(Vec::from_iter(state.open), ["a"]);
        state.memory.map(|it| it["one"])
    };
    assert_eq!((tell(Run::Write), tell(Run::AsBefore)), (None, None));
    let paused = tell(Run::Pause).unwrap();
    assert_eq!(tell(Run::AsBefore), Some(paused));
    assert!(
        matches!(volume.read_by_another(), Outcome::Read { regions, .. } if regions == [(0, paused)])
    );
    tell(Run::Write);
    assert!(tell(Run::Pause).unwrap().iter().max() > paused.iter().max());
}
