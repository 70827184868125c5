//! Whose loop devices go with a cluster.

use std::os::unix::fs::MetadataExt;

use plugfest_fixtures::loops;

use super::*;

/// Each device of `$1/ours` is the cluster's. The last is from a mount namespace that then ends, as
/// a container's does.
const DRIVER: &str = r#"#!/bin/bash
set -eu
shared=$1 hidden=$2
attach() {
  mkdir -p "${1%/*}" && truncate -s 1M "$1"
  device=$(losetup --find --show "$1")
  echo "${device#/dev/} $(losetup --noheadings --raw --output BACK-MAJ:MIN,BACK-INO "$device")" >> "$shared/ours"
}
for file in "$hidden/same" /var/lib/x/disk /run/disk /dev/shm/"${shared##*/}"/disk "$shared"/{same,deleted}; do attach "$file"; done
rm -r "$shared/deleted" /dev/shm/"${shared##*/}"
export -f attach && export shared
unshare --mount bash -c 'mkdir /run/volume && mount --bind "$shared" /run/volume && attach /run/volume/bound
  until grep -qs "\"inode\":$(stat -c %i /run/volume/bound)}" /run/plugfest/cluster/*.devices.json; do sleep 0.1; done'
touch "$shared/done"
exec sleep 1000
"#;

/// A device of the machine's own.
struct Bystander(loops::Attachment);

impl Bystander {
    fn of(file: &Path) -> Self {
        fs::write(file, [0; 4096]).unwrap();
        let attachment = loops::attach(file).unwrap().attachment().unwrap();
        assert_eq!(attachment.inode, file.metadata().unwrap().ino());
        Self(attachment)
    }

    fn is_attached(&self) -> bool {
        let now = loops::Loop(self.0.name.clone()).attachment();
        now.is_ok_and(|it| it == self.0)
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        loops::detach(|it| *it == self.0).unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_killed_run_leaves_no_device_of_its_driver_and_all_of_the_machines() {
    let folder = Folder::new();
    let cache = cache_in(&folder);
    let shared = tempfile::tempdir_in("/var/tmp").unwrap();
    let files = [shared.path().join("same"), folder.path().join("same")];
    let bystanders = files.each_ref().map(|it| Bystander::of(it));
    folder.write("driver", DRIVER);
    let (on_both, hidden) = (shared.path().display(), folder.path().display());
    let driver = format!("version: 1\ncommand: ./driver {on_both} {hidden} {{socket}}\n");
    folder.write("driver.yaml", &driver);
    folder.write("s/hold.yaml", HOLDS_A_DISK);
    let run = start(&folder, &cache, "run s --driver driver.yaml");
    eventually(|| shared.path().join("done").exists() || run.try_wait().unwrap().is_some());
    let ours = fs::read_to_string(shared.path().join("ours")).unwrap();
    let still_attached = || {
        let columns = "--output=NAME,BACK-MAJ:MIN,BACK-INO";
        let all = duct::cmd!("/sbin/losetup", "--raw", columns)
            .read()
            .unwrap();
        let is_listed = |ours: &&str| all.lines().any(|it| it == format!("/dev/{ours}"));
        ours.lines().filter(is_listed).count()
    };
    let before = still_attached();
    end(run, Signal::KILL);
    eventually(|| clusters_in(&cache).is_empty());
    assert_eq!((before, still_attached()), (7, 0));
    assert!(bystanders.iter().all(Bystander::is_attached));
}
