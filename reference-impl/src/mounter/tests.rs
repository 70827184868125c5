use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::subsequence;
use rstest::rstest;

use super::plan::{self, Change, Target, Targets};
use super::pod_dir::Backing;
use super::record::{Entry, Record};
use crate::api::VolumePhase::{AttachedToNode, Bound, MountedToPod, Ready, UnMountedFromPod};
use crate::api::{Source, VmPhase, Vmi, Volume, VolumePhase, VolumeStatus};
use crate::guest::protocol::Domain;
use plugfest_contract::Device;

const DEVICE: Device = Device(7, 1);
const DISK: Backing = Backing::Block(DEVICE);
const OTHER: Backing = Backing::Block(Device(7, 2));
const IMAGE: Backing = Backing::Image {
    filesystem: DEVICE,
    inode: 12,
};

fn target(backing: Backing, usable: bool) -> Target {
    let backing = Some(backing);
    Target { backing, usable }
}

fn names(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

/// One VM as the mounter finds it.
struct World {
    vm: Vmi,
    record: Record,
    targets: Targets,
    in_guest: BTreeSet<String>,
}

impl World {
    fn new() -> Self {
        Self {
            vm: Vmi::default(),
            record: Record::new("launcher"),
            targets: Targets::new(),
            in_guest: BTreeSet::new(),
        }
    }

    fn wants(mut self, name: &str, claim: &str) -> Self {
        self.vm.spec.volumes.push(Volume {
            name: name.to_owned(),
            source: Source::of_claim(claim, true),
        });
        self
    }

    fn reports(mut self, name: &str, claim: &str, phase: VolumePhase, target: &str) -> Self {
        let mut entry = VolumeStatus {
            name: name.to_owned(),
            target: target.to_owned(),
            phase,
            ..Default::default()
        };
        entry.persistent_volume_claim_info.claim_name = claim.to_owned();
        self.vm.status.volume_status.push(entry);
        self
    }

    fn records(mut self, name: &str, claim: &str) -> Self {
        let (claim, device) = (claim.to_owned(), Some(DEVICE));
        (self.record.volumes).insert(name.to_owned(), Entry { claim, device });
        self
    }

    fn has(mut self, name: &str, backing: Backing) -> Self {
        self.targets.insert(name.to_owned(), target(backing, true));
        self
    }

    fn open(mut self, name: &str) -> Self {
        self.in_guest.insert(name.to_owned());
        self
    }

    fn wanted(&self) -> Vec<&VolumeStatus> {
        plan::wanted(&self.vm, &self.record)
    }

    fn domain(&self) -> Domain {
        plan::domain(&self.vm, &self.wanted(), &self.targets)
    }

    fn unwanted(&self) -> BTreeSet<String> {
        plan::unwanted(&self.wanted(), &self.record, &self.targets, &self.in_guest)
    }

    fn status(&self) -> crate::api::Status {
        plan::status(&self.vm, &self.record, &self.targets, &self.in_guest)
    }

    /// The next phase and target of the first entry.
    fn next(&self) -> (VolumePhase, String) {
        let entry = self.status().volume_status.remove(0);
        (entry.phase, entry.target)
    }
}

fn plugging(phase: VolumePhase) -> World {
    World::new().wants("a", "c").reports("a", "c", phase, "")
}

fn unplugging() -> World {
    World::new().reports("a", "c", Ready, "sdc")
}

#[rstest]
#[case::no_source_yet(None, None, Change::AwaitSource)]
#[case::placeholder(Some(Target { backing: None, usable: true }), None, Change::AwaitSource)]
#[case::half_made(Some(Target { backing: None, usable: true }), Some(IMAGE), Change::Mount)]
#[case::new(None, Some(DISK), Change::Mount)]
#[case::another_device(Some(target(OTHER, true)), Some(DISK), Change::Mount)]
#[case::done(Some(target(DISK, true)), Some(DISK), Change::Nothing)]
#[case::handover(Some(target(DISK, true)), None, Change::Nothing)]
#[case::no_rule(Some(target(DISK, false)), Some(DISK), Change::Grant)]
#[case::no_rule_in_a_handover(Some(target(DISK, false)), None, Change::Grant)]
fn a_target_is_remade_only_from_a_source_that_differs(
    #[case] target: Option<Target>,
    #[case] source: Option<Backing>,
    #[case] change: Change,
) {
    assert_eq!(plan::change(target, source), change);
}

#[rstest]
#[case::the_controller_s(plugging(Bound), Bound, "")]
#[case::no_source_yet(plugging(AttachedToNode), AttachedToNode, "")]
#[case::only_recorded(plugging(AttachedToNode).records("a", "c"), AttachedToNode, "")]
#[case::mounted(plugging(AttachedToNode).has("a", DISK), MountedToPod, "")]
#[case::not_open(plugging(MountedToPod).has("a", DISK), MountedToPod, "")]
#[case::open(plugging(MountedToPod).has("a", DISK).open("a"), Ready, "sda")]
#[case::lost(plugging(MountedToPod).records("a", "c"), UnMountedFromPod, "")]
#[case::still_open(unplugging().open("a"), Ready, "sdc")]
#[case::still_mounted(unplugging().has("a", DISK), Ready, "sdc")]
#[case::rule_may_be_left(unplugging().records("a", "c"), Ready, "sdc")]
#[case::gone(unplugging(), UnMountedFromPod, "")]
#[case::never_mounted(World::new().reports("a", "c", AttachedToNode, ""), UnMountedFromPod, "")]
fn the_phase_says_what_is_on_the_node(
    #[case] world: World,
    #[case] phase: VolumePhase,
    #[case] target: &str,
) {
    assert_eq!(world.next(), (phase, target.to_owned()));
}

#[rstest]
#[case::not_reported(plugging(AttachedToNode).has("a", DISK), None)]
#[case::block(plugging(MountedToPod).has("a", DISK), Some("a"))]
#[case::image(plugging(MountedToPod).has("a", IMAGE), Some("a.img"))]
#[case::removed(unplugging().has("a", DISK).open("a"), None)]
fn the_guest_gets_a_wanted_disk_once_its_mount_is_reported(
    #[case] world: World,
    #[case] file: Option<&str>,
) {
    let paths: Vec<_> = world.domain().open.into_iter().map(|it| it.path).collect();
    let path =
        file.map(|file| std::path::Path::new(plugfest_contract::layout::HOTPLUG_PATH).join(file));
    assert_eq!(paths, Vec::from_iter(path));
}

#[test]
fn no_new_disk_reaches_the_guest_once_a_migration_is_handed_off() {
    let mut world = plugging(AttachedToNode).has("a", DISK);
    world.vm.status.migration_state = Some(Default::default());
    assert_eq!(world.next().0, AttachedToNode);
}

#[test]
fn the_guest_keeps_a_wanted_disk_whose_target_is_gone() {
    let domain = plugging(Ready).open("a").domain();
    assert_eq!((domain.open, domain.keep), (vec![], names(&["a"])));
}

#[rstest]
#[case::target_gone(World::new().records("a", "c"))]
#[case::record_lost(World::new().has("a", DISK))]
fn the_record_or_the_target_alone_is_enough_to_clean_up(#[case] world: World) {
    assert_eq!(world.unwanted(), names(&["a"]));
    let rule = plan::rule_to_remove("a", &world.record, &world.targets, &BTreeSet::new());
    assert_eq!(rule, Some(DEVICE));
}

#[test]
fn a_volume_wanted_again_while_it_is_unmounted_keeps_its_target() {
    let world = unplugging().records("a", "c").has("a", DISK);
    assert_eq!(world.unwanted(), names(&["a"]));
    let world = world.wants("a", "c");
    assert_eq!(world.unwanted(), names(&[]));
    assert_eq!(world.domain().open[0].name, "a");
    assert_eq!(world.open("a").next(), (Ready, "sdc".to_owned()));
}

#[rstest]
#[case::another_target(World::new().has("b", DISK), None, None)]
#[case::another_record(World::new().records("b", "c"), None, None)]
#[case::boot_disk(World::new(), Some(DEVICE), None)]
#[case::another_device(World::new().has("b", OTHER), None, Some(DEVICE))]
fn a_device_keeps_its_rule_while_it_has_another_name(
    #[case] world: World,
    #[case] fixed: Option<Device>,
    #[case] rule: Option<Device>,
) {
    let World {
        record, targets, ..
    } = world.records("a", "c").has("a", DISK);
    let fixed = fixed.into_iter().collect();
    assert_eq!(plan::rule_to_remove("a", &record, &targets, &fixed), rule);
}

#[rstest]
#[case::old_entry("c", Ready)]
#[case::new_entry("other", AttachedToNode)]
fn a_name_that_returns_with_another_claim_is_unplugged_first(
    #[case] claim: &str,
    #[case] phase: VolumePhase,
) {
    let world = World::new()
        .wants("a", "other")
        .reports("a", claim, phase, "");
    let world = world.records("a", "c").has("a", DISK);
    assert_eq!(world.domain(), Domain::default());
    assert_eq!(world.unwanted(), names(&["a"]));
    assert_eq!(world.next().0, phase);
}

#[test]
fn one_claim_in_two_vms_is_unmounted_for_each_alone() {
    let leaving = unplugging().records("a", "c").has("a", DISK);
    let staying = World::new().wants("b", "c").reports("b", "c", Ready, "sda");
    let staying = staying.records("b", "c").has("b", DISK);
    assert_eq!(leaving.unwanted(), names(&["a"]));
    assert_eq!(staying.unwanted(), names(&[]));
}

#[test]
fn no_two_disks_get_one_target() {
    let mut world = World::new()
        .reports("first", "c", Ready, "sdb")
        .open("first");
    for name in (0..27).map(|number| number.to_string()) {
        world = world.reports(&name, &name, MountedToPod, "").open(&name);
    }
    let entries = world.status().volume_status;
    let targets: BTreeSet<_> = entries.iter().map(|it| &it.target).collect();
    assert_eq!((targets.len(), &*entries[27].target), (28, "sdab"));
}

#[test]
fn a_vm_runs_once_its_guest_has_its_fixed_disks() {
    let mut world = World::new();
    world.vm.status.phase = VmPhase::Scheduled;
    world.vm.spec.domain.devices.tpm.persistent = true;
    assert_eq!(world.status().phase, VmPhase::Scheduled);
    assert_eq!(world.open("vm-state").status().phase, VmPhase::Running);
}

fn some_names() -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(&["a", "b", "c"], 0..=3)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn all_is_unmounted_but_what_is_wanted_or_open(
        wanted in some_names(), recorded in some_names(), there in some_names(),
        open in some_names(),
    ) {
        let mut world = World::new();
        world = wanted.iter().fold(world, |it, name| it.wants(name, name));
        world = recorded.iter().fold(world, |it, name| it.records(name, name));
        world = there.iter().fold(world, |it, name| it.has(name, DISK));
        world = open.iter().fold(world, |it, name| it.open(name));
        for name in ["a", "b", "c"] {
            world = world.reports(name, name, Ready, name);
        }
        let present = &names(&recorded) | &names(&there);
        prop_assert_eq!(world.unwanted(), &(&present - &names(&wanted)) - &names(&open));
        for entry in world.status().volume_status {
            let held = open.contains(&&*entry.name) || there.contains(&&*entry.name);
            prop_assert!(!held || entry.phase == Ready, "{entry:?}");
        }
    }
}
