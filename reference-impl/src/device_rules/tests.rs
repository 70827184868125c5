//! These use the kernel's real hierarchies, through a child cgroup that they make and remove.

use std::process::{Command, Stdio};

use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::*;

/// Majors for local use, so that no driver answers.
const BOOT_DISK: Device = Device(240, 1);
const PLUGGED: Device = Device(240, 2);

struct Scratch(Cgroup);

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir(self.0.path()).unwrap();
    }
}

/// A cgroup that may open only the boot disk, as a runtime would leave it.
fn confined(hierarchy: Cgroup, extension: &str) -> Scratch {
    let name = format!("plugfest-test-{}.{extension}", std::process::id());
    let scratch = Scratch(hierarchy.child(name.as_ref()));
    let path = scratch.0.path();
    fs::create_dir(path).unwrap();
    if let Cgroup::V1(_) = scratch.0 {
        fs::write(path.join("devices.deny"), "a").unwrap();
        scratch.0.set(BOOT_DISK, true).unwrap();
    } else {
        // The first instruction keeps this from looking like a rule of ours.
        let mut filter = vec![program::answer(false)[0]];
        filter.extend(program::join(&[BOOT_DISK].into(), &program::answer(false)));
        bpf::attach(&fs::File::open(path).unwrap(), &filter, None).unwrap();
    }
    scratch
}

fn may_open(cgroup: &Cgroup, device: Device) -> bool {
    let directory = tempfile::tempdir_in(env!("CARGO_MANIFEST_DIR")).unwrap();
    let node = directory.path().join("disk");
    mknodat(CWD, &node, FileType::BlockDevice, Mode::RWXU, device.raw()).unwrap();
    let output = Command::new("sh")
        .args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec 3<> "$1""#])
        .args([cgroup.path(), &node])
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    let denied = complaint.contains("Operation not permitted");
    assert!(
        denied || complaint.contains("No such device"),
        "{complaint}"
    );
    !denied
}

fn unified() -> Cgroup {
    let hybrid = Path::new(CGROUPS).join("unified");
    Cgroup::V2(if hybrid.exists() {
        hybrid
    } else {
        CGROUPS.into()
    })
}

#[test]
#[ignore = "needs root"]
fn a_rule_opens_one_device_and_takes_none_away() {
    let mut hierarchies = vec![unified(), Cgroup::root()];
    hierarchies.dedup();
    for hierarchy in hierarchies {
        let scratch = confined(hierarchy, "plain");
        let cgroup = &scratch.0;
        for allowed in [false, true, true, false] {
            cgroup.set(PLUGGED, allowed).unwrap();
            assert_eq!(may_open(cgroup, PLUGGED), allowed, "{cgroup:?}");
            assert_eq!(cgroup.allowed().unwrap().contains(&PLUGGED), allowed);
            assert!(may_open(cgroup, BOOT_DISK), "{cgroup:?}");
            assert!(!may_open(cgroup, Device(240, 3)), "{cgroup:?}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_rule_reaches_the_scope_that_crun_filters_above_a_container() {
    let scope = confined(unified(), "scope");
    let leaf = Scratch(scope.0.child("container".as_ref()));
    fs::create_dir(leaf.0.path()).unwrap();
    for allowed in [false, true, false] {
        leaf.0.set(PLUGGED, allowed).unwrap();
        assert_eq!(may_open(&leaf.0, PLUGGED), allowed);
        assert_eq!(leaf.0.allows().unwrap()(PLUGGED), allowed);
    }
}
