//! What a local cluster does to the machine, and how it fails.
#![expect(clippy::unwrap_used, reason = "a test may panic")]

#[path = "../common/mod.rs"]
mod common;
mod devices;
mod environment;
mod folders;
mod named;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use common::{Ended, Folder, PLUGFEST, command, eventually};
use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process_group};

const HOLDS_A_DISK: &str = "version: 1\ndescription: d\nmodes: [block]\ntimeout: 2m\nvolumes: {a: {}}\nsteps: [plug: a, observe: 10m]\n";

/// A cache of the test's own, so that its clusters are the only ones in it, with the shared downloads.
fn cache_in(folder: &Folder) -> PathBuf {
    cache_at(folder, "cache".as_ref())
}

fn cache_at(folder: &Folder, name: &Path) -> PathBuf {
    let fetched = folder.plugfest("fetch");
    let shared = fetched.is(0, "").printed.lines().last().unwrap();
    let own = folder.path().join(name);
    fs::create_dir_all(&own).unwrap();
    let entries = fs::read_dir(shared).unwrap().flatten();
    for entry in entries.filter(|it| it.file_name() != "clusters") {
        std::os::unix::fs::symlink(entry.path(), own.join(entry.file_name())).unwrap();
    }
    own
}

fn clusters_in(cache: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache.join("clusters")).into_iter().flatten();
    entries.map(|it| it.unwrap().path()).collect()
}

fn mark_of(cluster: &Path) -> String {
    let record: serde_json::Value =
        serde_json::from_slice(&fs::read(cluster.join("cluster.json")).unwrap()).unwrap();
    format!("plugfest-{}", record["id"].as_str().unwrap())
}

/// The cgroups, processes and loop devices of one cluster.
fn traces_of(mark: &str) -> String {
    let script = r#"find /sys/fs/cgroup -name "$0"; grep -l "$0" /proc/[0-9]*/cgroup /sys/block/loop*/loop/backing_file"#;
    let search = duct::cmd!("sh", "-c", script, mark).stderr_null();
    search.unchecked().read().unwrap()
}

fn machine() -> String {
    let script = "cd /proc/sys; cat kernel/panic* kernel/keys/root_max* vm/overcommit_memory vm/panic_on_oom net/ipv4/ip_forward; \
                  cut -d' ' -f5 /proc/self/mountinfo; ls /sys/class/net";
    duct::cmd!("sh", "-c", script).read().unwrap()
}

/// In a process group of its own, as a shell would.
fn start(folder: &Folder, cache: &Path, args: &str) -> duct::Handle {
    let run = command(args)
        .env("PLUGFEST_CACHE", cache)
        .before_spawn(|it| {
            std::os::unix::process::CommandExt::process_group(it, 0);
            Ok(())
        });
    folder.around(run).start().unwrap()
}

fn run_to_end(folder: &Folder, cache: &Path, args: &str) -> Ended {
    start(folder, cache, args).into_output().unwrap().into()
}

/// Our loop driver, as a vendor's binary with a name of its own.
fn vendor_file(state: &str) -> String {
    let driver = format!("{PLUGFEST} internal driver --name vendor.example");
    format!(
        "version: 1\ncommand: {driver} --socket {{socket}} --node {{node}} --state-dir {state}\n"
    )
}

fn end(run: duct::Handle, signal: Signal) -> Ended {
    kill_process_group(Pid::from_raw(run.pids()[0].cast_signed()).unwrap(), signal).unwrap();
    run.into_output().unwrap().into()
}

fn holds_its_disk(folder: &Folder) -> bool {
    let history = (folder.path()).join("plugfest-out/s.hold.block/history.jsonl");
    fs::read_to_string(history).is_ok_and(|it| it.contains("observe: 10m"))
}

#[rstest]
#[ignore = "needs root"]
fn a_run_that_is_ended_while_its_nodes_start_leaves_nothing(
    #[values(Signal::INT, Signal::KILL)] signal: Signal,
) {
    let folder = Folder::new();
    let cache = cache_in(&folder);
    folder.write("s/hold.yaml", HOLDS_A_DISK);
    let run = start(&folder, &cache, "run s");
    let has_cgroups = |cluster: &PathBuf| cluster.join("cgroups.json").exists();
    eventually(|| clusters_in(&cache).iter().any(has_cgroups));
    let mark = mark_of(&clusters_in(&cache)[0]);
    end(run, signal);
    eventually(|| clusters_in(&cache).is_empty());
    assert_eq!(traces_of(&mark), "");
}

#[test]
#[ignore = "needs root"]
fn a_second_run_comes_and_goes_without_disturbing_the_first() {
    let folder = Folder::new();
    let cache = cache_in(&folder);
    folder.write("s/hold.yaml", HOLDS_A_DISK);
    let first = start(&folder, &cache, "run s");
    eventually(|| holds_its_disk(&folder));
    let [same_folder, second] = ["run s", "run --trial basics::one-disk::block --out other"]
        .map(|args| run_to_end(&folder, &cache, args));
    let first = end(first, Signal::INT);
    same_folder.is_one_error(2, "another run is writing there");
    second.is(0, "1 passed");
    first.is(130, "s::hold::block inconclusive\nthe run was stopped");
}

#[rstest]
#[case::interrupted(Signal::INT)]
#[case::terminated(Signal::TERM)]
#[case::killed(Signal::KILL)]
#[ignore = "needs root"]
fn a_run_that_is_ended_with_a_disk_plugged_leaves_the_machine_as_it_was(#[case] signal: Signal) {
    let (folder, before) = (Folder::new(), machine());
    let cache = cache_in(&folder);
    folder.write("s/hold.yaml", HOLDS_A_DISK);
    let run = start(&folder, &cache, "run s");
    eventually(|| holds_its_disk(&folder));
    let mark = mark_of(&clusters_in(&cache)[0]);
    let traces = traces_of(&mark);
    for place in ["/sys/fs/cgroup", "/proc", "/sys/block"] {
        assert!(traces.contains(place), "{traces}");
    }
    assert_eq!(machine(), before);
    let ended = end(run, signal);
    match signal {
        Signal::KILL => eventually(|| clusters_in(&cache).is_empty()),
        _ => drop(ended.is(130, "1 inconclusive")),
    }
    assert_eq!(
        (traces_of(&mark), clusters_in(&cache), machine()),
        (String::new(), Vec::new(), before)
    );
}

#[test]
#[ignore = "needs root"]
fn a_known_failure_that_is_made_to_fail_keeps_its_cluster_and_its_logs() {
    let folder = Folder::new();
    let cache = cache_in(&folder);
    let plugfest = |args: &str| run_to_end(&folder, &cache, args);
    folder.write(
        "s/known.yaml",
        "version: 1\ndescription: d\nmodes: [block]\nsteps: [expect: {event: Never}]\nknownFailures: [{invariant: converges, url: u}]\n",
    );
    let run = plugfest("run s --strict --keep");
    let advice = (run.printed.split('`')).find_map(|it| it.strip_prefix("plugfest "));
    let (listed, down) = (plugfest("cluster list"), advice.map(plugfest));
    run.is(1, "is kept");
    listed.is(0, "running");
    down.unwrap().is(0, "");
    assert_eq!(clusters_in(&cache), Vec::<PathBuf>::new());
    let saved = fs::read_dir(folder.path().join("plugfest-out/s.known.block")).unwrap();
    let names = Vec::from_iter(saved.map(|it| it.unwrap().file_name().into_string().unwrap()));
    assert!(
        names.iter().any(|it| it.starts_with("kubelet")),
        "{names:?}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_component_that_dies_is_reported_with_the_end_of_its_log() {
    let folder = Folder::new();
    let cache = cache_in(&folder);
    let build = |program, script| folder.write(&format!("build/{program}"), script);
    for program in ["kubelet", "kube-controller-manager", "kube-scheduler"] {
        build(program, "#!/bin/sh\necho Kubernetes v1.34.3\n");
    }
    build("kube-apiserver", "#!/bin/sh\necho my last words\nexit 7\n");
    let run = "run --kubernetes-dir build --filter one-disk";
    let says = "kube-apiserver ended by itself (exit status: 7); its log ends:\n    my last words";
    run_to_end(&folder, &cache, run).is_one_error(3, says);
    assert!(clusters_in(&cache).is_empty());
}

#[rstest]
#[case::not_root(
    r#"exec setpriv --reuid=65534 /proc/self/fd/3 "$@" 3< "$0""#,
    "needs root\n  remedy: add --sudo"
)]
#[case::no_loop_devices(
    r#"mount -t tmpfs none /dev && exec "$0" "$@""#,
    "remedy: `modprobe loop`"
)]
#[case::few_open_files(
    r#"ulimit -n 200 && exec setpriv --bounding-set=-sys_resource "$0" "$@""#,
    "is 200, and 1024 are needed\n  remedy: raise it (`ulimit -n 1024`)"
)]
#[case::small_files(
    r#"ulimit -f 9999 && exec setpriv --bounding-set=-sys_resource "$0" "$@""#,
    "remedy: lift it (`ulimit -f unlimited`)"
)]
#[ignore = "needs root"]
fn a_machine_that_lacks_something_gives_the_remedy(#[case] script: &str, #[case] says: &str) {
    let folder = Folder::new();
    fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let shell = ["--mount", "sh", "-c", script, PLUGFEST];
    let run = duct::cmd(
        "unshare",
        shell.iter().chain(&["run", "--cluster", "local"]),
    );
    Ended::from(folder.around(run).run().unwrap()).is_one_error(3, says);
}
