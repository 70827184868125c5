//! Damaged entries, and files of the user's in the cache.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;
use crate::cache::record::{RECORD, Record};

const RELEASE: &str = "1.21.2";
const NODE: &str = "kubernetes-node-1.21.2-h_1";

fn write(mirror: &Mirror, file: &str, content: &str) -> PathBuf {
    let path = mirror.cache.root().join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// With one release in its cache. `is_old` leaves that as version 0.1.0 would have.
async fn filled(is_old: bool, later: &[Reply]) -> (Mirror, PathBuf) {
    let mirror = Mirror::new([&[repodata(&[RELEASE]), whole()], later].concat()).await;
    kubelet(&mirror, RELEASE).await.unwrap();
    let (root, entry) = (mirror.cache.root(), mirror.cache.root().join(NODE));
    if is_old {
        fs::remove_file(entry.join(RECORD)).unwrap();
        let index = root.join("kubernetes-index");
        fs::rename(index.join("index.json"), index.with_extension("json")).unwrap();
        fs::remove_dir_all(index).unwrap();
        write(&mirror, "locks/kubernetes-index.json", "");
    }
    // File times move in ticks.
    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    (mirror, entry)
}

async fn findings(mirror: &Mirror) -> Vec<String> {
    let found = mirror.cache.doctor().await.into_iter();
    found.filter_map(|it| Some(it.err()?.explain())).collect()
}

fn cut_short(file: &Path) {
    fs::write(file, "a pro").unwrap();
}

/// With its size and its time of modification kept.
fn alter(file: &Path) {
    let time = file.metadata().unwrap().modified().unwrap();
    fs::write(file, "a pr0gram").unwrap();
    fs::File::open(file).unwrap().set_modified(time).unwrap();
}

fn remove(file: &Path) {
    fs::remove_dir_all(file.parent().unwrap()).unwrap();
}

fn disarm(file: &Path) {
    fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap();
}

#[rstest]
#[tokio::test]
async fn a_damaged_entry_is_named_and_fetched_again(
    #[values(cut_short, alter, remove, disarm)] damage: fn(&Path),
    #[values(false, true)] is_old: bool,
) {
    let (mirror, entry) = filled(is_old, &[Status(404), whole()]).await;
    damage(&entry.join("bin/kubelet"));
    let offline = kubelet(&mirror, RELEASE).await.unwrap_err().explain();
    for said in [&offline, &findings(&mirror).await[0]] {
        let damage = format!("{NODE} is damaged: bin/kube");
        assert!(said.contains(&damage), "{said}");
        assert!(said.contains("remedy: "), "{said}");
    }
    let program = kubelet(&mirror, RELEASE).await.unwrap();
    assert_eq!(fs::read_to_string(&program).unwrap(), "a program");
    assert!(is_executable(&program));
    assert_eq!((findings(&mirror).await, mirror.requests()), (vec![], 4));
}

#[tokio::test]
async fn a_cache_without_records_serves_offline_and_is_read_only_once() {
    let (mirror, entry) = filled(true, &[]).await;
    kubelet(&mirror, RELEASE).await.unwrap();
    assert!(Record::read(&entry).unwrap().unwrap().is_untouched(&entry));
    assert_eq!((findings(&mirror).await, mirror.requests()), (vec![], 2));
}

#[tokio::test]
async fn fetch_mends_what_no_time_stamp_shows() {
    let (mirror, entry) = filled(false, &[whole()]).await;
    let record = fs::read_to_string(entry.join(RECORD)).unwrap();
    let rotten = record.replace(&sha256(b"a program"), &sha256(b"another"));
    fs::write(entry.join(RECORD), rotten).unwrap();
    kubelet(&mirror, RELEASE).await.unwrap();
    assert_eq!(mirror.requests(), 2);
    mirror.cache.mend().await.unwrap();
    assert_eq!((findings(&mirror).await, mirror.requests()), (vec![], 3));
}

#[tokio::test]
async fn mending_replaces_the_damaged_file_and_no_other() {
    let (mirror, entry) = filled(false, &[whole()]).await;
    let notes = write(&mirror, &format!("{NODE}/bin/notes"), "mine");
    let in_use = || entry.join("bin/kubeadm").metadata().unwrap().ino();
    let before = in_use();
    cut_short(&entry.join("bin/kubelet"));
    mirror.cache.mend().await.unwrap();
    assert_eq!((findings(&mirror).await, in_use()), (vec![], before));
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[tokio::test]
async fn mending_follows_no_link_to_the_users_files() {
    let (mirror, entry) = filled(false, &[whole()]).await;
    let own = write(&mirror, "build/kubelet", "mine");
    remove(&entry.join("bin/kubelet"));
    std::os::unix::fs::symlink(own.parent().unwrap(), entry.join("bin")).unwrap();
    let said = mirror.cache.mend().await.unwrap_err().explain();
    assert!(said.contains("bin is in the way"), "{said}");
    assert_eq!(fs::read_to_string(own).unwrap(), "mine");
}

#[rstest]
#[case(false, "kubernetes-index/index.json")]
#[case(false, "kubernetes-index/plugfest-entry.json")]
#[case(true, "kubernetes-index.json")]
#[tokio::test]
async fn a_damaged_index_is_named_and_fetched_again(#[case] is_old: bool, #[case] file: &str) {
    let (mirror, _) = filled(is_old, &[Status(404), repodata(&[RELEASE])]).await;
    write(&mirror, file, "[{\"name\":");
    let offline = kubelet(&mirror, RELEASE).await.unwrap_err().explain();
    for said in [&offline, &findings(&mirror).await[0]] {
        assert!(said.contains("kubernetes-index"), "{said}");
        assert!(said.contains("is damaged"), "{said}");
    }
    mirror.cache.mend().await.unwrap();
    kubelet(&mirror, RELEASE).await.unwrap();
    assert_eq!((findings(&mirror).await, mirror.requests()), (vec![], 4));
}

#[tokio::test]
async fn a_record_of_a_later_version_is_refused_by_name() {
    let (mirror, entry) = filled(false, &[]).await;
    fs::write(entry.join(RECORD), r#"{"version": 99}"#).unwrap();
    let said = unmet(kubelet(&mirror, RELEASE).await);
    let refusal = format!("{NODE}/{RECORD} has version 99");
    assert!(said.contains(&refusal), "{said}");
    assert_eq!(findings(&mirror).await, [said]);
}

#[rstest]
#[case("node-1-0")]
#[case("node-1-0/bin/kubelet")]
#[tokio::test]
async fn a_users_file_in_the_way_stops_it_before_any_change(#[case] file: &str) {
    let mirror = Mirror::new([whole()]).await;
    let own = write(&mirror, file, "mine");
    assert!(unmet(fetch(&mirror).await).contains("node-1-0 is in the way"));
    assert_eq!(fs::read_to_string(own).unwrap(), "mine");
    assert_eq!(fs::read_dir(mirror.cache.root()).unwrap().count(), 1);
}

#[tokio::test]
async fn only_what_a_killed_run_left_is_removed() {
    let mirror = Mirror::new([repodata(&[RELEASE]), whole()]).await;
    let own = [
        &format!("{NODE}.partial/notes"),
        &format!("{NODE}.partial-abc123/notes"),
        &format!("locks/{NODE}"),
        "kubernetes-index.json",
    ]
    .map(|it| write(&mirror, it, "mine"));
    let mark = format!("{NODE}.partial-def456/{}", scratch::MARK);
    let left = write(&mirror, &mark, "");
    kubelet(&mirror, RELEASE).await.unwrap();
    assert!(own.iter().all(|it| fs::read(it).unwrap() == b"mine"));
    assert!(!left.parent().unwrap().exists());
}

#[test]
fn a_new_entry_is_open_to_all_whatever_the_umask_took() {
    let tree = tempfile::tempdir().unwrap();
    let (folder, program) = (tree.path().join("bin"), tree.path().join("bin/runc"));
    fs::create_dir(&folder).unwrap();
    fs::write(&program, "").unwrap();
    let both = [folder, program];
    for path in &both {
        fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
    }
    Record::of_new(tree.path()).unwrap();
    let modes = both.map(|it| it.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o755; 2]);
}

#[tokio::test]
async fn a_runtime_without_a_record_is_damaged_once_it_is_cut_short() {
    let mirror = Mirror::new([]).await;
    let entry = runtime::entry(mirror.cache.root());
    write(&mirror, &format!("locks/{}", entry.name), "");
    let programs =
        runtime::PROGRAMS.map(|it| write(&mirror, &format!("{}/usr/bin/{it}", entry.name), ""));
    for program in &programs {
        fs::copy("/bin/sh", program).unwrap();
    }
    assert_eq!(entry.state().await.unwrap(), entry::State::Whole);
    let runc = fs::File::options().write(true).open(&programs[3]).unwrap();
    runc.set_len(runc.metadata().unwrap().len() / 2).unwrap();
    assert!(matches!(entry.state().await, Ok(entry::State::Damaged(how)) if how.contains("runc")));
}
