//! The options for pipelines, and a machine that gives a run no time or no room, on a local cluster.
#![expect(clippy::unwrap_used, reason = "a test may panic")]

mod common;

use std::collections::BTreeSet;
use std::fs;

use std::time::Duration;

use common::{Ended, Folder, PLUGFEST, command, eventually};
use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// It has no pod, so that it costs next to nothing.
fn scenario(folder: &Folder, name: &str, body: &str) {
    let text = format!("version: 1\ndescription: d\nmodes: [block]\n{body}\n");
    folder.write(&format!("s/{name}.yaml"), &text);
}

/// The name and the digest of each file.
fn contents(folder: &Folder, out: &str) -> BTreeSet<String> {
    let find = format!("{out} -type f ! -name .plugfest-results -exec sha256sum {{}} +");
    let found = duct::cmd("find", find.split(' ')).dir(folder.path()).read();
    found.unwrap().lines().map(str::to_owned).collect()
}

fn send(run: &duct::Handle, signal: Signal) {
    kill_process(Pid::from_raw(run.pids()[0].cast_signed()).unwrap(), signal).unwrap();
}

/// The loop driver, started as a vendor's would be.
fn driver(folder: &Folder, flags: &str) {
    let driver = "internal driver --socket {socket} --node {node} --state-dir {state}";
    let text = format!("version: 1\ncommand: {PLUGFEST} {driver} {flags}");
    folder.write("d.yaml", &text);
}

#[rstest]
#[case("report.json")]
#[case("junit.xml")]
#[case("conformance.md")]
#[case("s.passes.block/scenario.yaml")]
#[case("s.passes.block")]
#[ignore = "needs root"]
fn a_file_of_the_user_s_that_is_in_the_way_stops_the_run_before_it_changes_anything(
    #[case] file: &str,
) {
    let folder = Folder::new();
    scenario(&folder, "passes", "steps: [observe: 1ms]");
    folder.write(&format!("o/{file}"), "mine");
    let before = contents(&folder, "o");
    let ended = folder.plugfest("run s --out o");
    ended.is_one_error(2, &format!("o/{file}\n"));
    assert_eq!(contents(&folder, "o"), before);
}

#[test]
#[ignore = "needs root"]
fn a_stopped_run_is_completed_by_a_rerun_of_the_same_and_by_no_other() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    scenario(&folder, "quick", "steps: [observe: 1ms]");
    scenario(&folder, "slow", "steps: [observe: 10s]");
    let run = command("run s --jobs 2").stdout_path(folder.path().join("log"));
    let run = folder.around(run).start().unwrap();
    eventually(|| folder.read("log").contains("s::quick::block\n"));
    send(&run, Signal::INT);
    Ended::from(run.into_output().unwrap()).is(130, "");
    let first = contents(&folder, "plugfest-out");

    fs::create_dir(folder.path().join("empty")).unwrap();
    let is_refused = |options: &str, status, says| {
        plugfest(&format!("run s {options}")).is(status, says);
        assert_eq!(contents(&folder, "plugfest-out"), first, "{options}");
    };
    for (options, says) in [
        ("--defect pod-storm", "had another --defect"),
        ("--subject kubevirt", "had another subject"),
        ("--storage-class fast", "had another driver"),
        ("--filter quick", "do not choose it"),
        ("--kubernetes 1.32.3", "had another Kubernetes"),
    ] {
        is_refused(&format!("--rerun-failed {options}"), 2, says);
    }
    let says = "still has the results of an earlier run";
    is_refused("--kubernetes-dir empty", 3, says);

    plugfest("run s --rerun-failed").is(0, ": 2 passed");
    let report: Value = folder.read("plugfest-out/report.json").parse().unwrap();
    let slow = &report["results"][1];
    assert_eq!(slow["history"], "s.slow.block.attempt_2/history.jsonl");
    assert_eq!(slow["otherAttempts"][0]["verdict"], "inconclusive");
    let later = contents(&folder, "plugfest-out");
    let mut of_trials = first.iter().filter(|it| it.contains(".block/"));
    assert!(of_trials.all(|it| later.contains(it)));
    plugfest("merge plugfest-out --out merged").is(0, "2 passed");
    assert!(folder.has("merged/s.slow.block.attempt_2"));
}

#[test]
#[ignore = "needs root"]
fn a_report_of_the_first_release_is_completed_on_its_own_driver_only() {
    let folder = Folder::new();
    let from = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/results");
    let copy =
        r#"cp -r "$0/s" . && cp -r "$0/run" plugfest-out && find . -exec touch -d 2026-01-01 {} +"#;
    folder.run(duct::cmd!("sh", "-c", copy, from)).is(0, "");
    let first = contents(&folder, "plugfest-out");
    driver(&folder, "--name other.test");
    (folder.plugfest("run s --rerun-failed --driver d.yaml"))
        .is_one_error(2, "this one has other.test");
    assert_eq!(contents(&folder, "plugfest-out"), first);
    (folder.plugfest("run s --rerun-failed"))
        .is(1, "1 passed, 1 failed")
        .is(1, "attempt 1: failed");
}

#[test]
#[ignore = "needs root"]
fn a_failure_can_be_run_again_and_shrunk_and_waived_and_a_skip_can_be_forbidden() {
    let folder = Folder::new();
    scenario(&folder, "fails", "steps: [expect: {event: Never}]");
    scenario(&folder, "passes", "steps: [observe: 1ms]");
    scenario(&folder, "skips", "tags: [vital]\nsteps: [restart: backend]");
    folder.write(
        "known.yaml",
        "version: 1\nknownFailures:\n- {trial: 's::fails', invariant: converges, url: u}\n- {trial: 's::fail', invariant: converges, url: u}\n",
    );
    let again = "plugfest run --trial s::fails::block --out plugfest-out/again s\n";
    (folder.plugfest("run s"))
        .is(1, "at s/fails.yaml:4 `expect: {event: Never}`")
        .is(1, again);
    let first = contents(&folder, "plugfest-out");
    (folder.plugfest("run --trial s::fails::block --out plugfest-out/again s")).is(1, "1 trial in");
    (folder.plugfest("explore shrink s/fails.yaml --repeat 0"))
        .is(1, "history: plugfest-out/shrink_1/");
    let later = contents(&folder, "plugfest-out");
    assert!(first.is_subset(&later), "{first:#?} {later:#?}");
    assert!(folder.has("plugfest-out/explore.json"));
    (folder.plugfest("run s --known-failures known.yaml --require vital"))
        .is(3, "1 passed, 1 known-failure, 1 skipped")
        .is(3, "names `s::fail`, which is none")
        .is_one_error(3, "vital is required, and s::skips::block was skipped");
    let junit = folder.read("plugfest-out/junit.xml");
    let error = r#"<error message="vital is required"#;
    assert!(junit.contains(error), "{junit}");
}

#[test]
#[ignore = "needs root"]
fn a_run_that_meets_its_deadline_writes_its_reports_and_does_not_pass() {
    let folder = Folder::new();
    scenario(&folder, "long", "steps: [observe: 10m]");
    let ended = folder.plugfest("run s --deadline 10s");
    ended.is_one_error(3, "stopped for its --deadline");
    for file in ["report.json", "junit.xml", "index.html"] {
        let text = folder.read(&format!("plugfest-out/{file}"));
        assert!(text.contains("s::long::block"), "{text}");
        assert!(!text.contains("had not ended"), "{text}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_stopped_run_does_not_wait_for_a_call_that_hangs_and_says_what_it_is_doing() {
    let folder = Folder::new();
    // With parameters of its own, the volume is not tried before the trial.
    let body = "timeout: 60m\nvolumes: {a: {parameters: {tier: gold}}}\nsteps: [pod: {name: p, volumes: a}]";
    scenario(&folder, "hangs", body);
    driver(&folder, "--attach-seconds 3600");
    let run = command("run s --driver d.yaml").stderr_path(folder.path().join("log"));
    let run = folder.around(run).start().unwrap();
    let history = "plugfest-out/s.hangs.block/history.jsonl";
    eventually(|| folder.read(history).contains("ControllerPublishVolume"));
    eventually(|| folder.read("log").contains("still running s::hangs::block"));
    send(&run, Signal::TERM);
    eventually(|| run.try_wait().unwrap().is_some());
    Ended::from(run.into_output().unwrap()).is(130, "1 inconclusive");
}

#[test]
#[ignore = "needs root"]
fn a_wait_that_was_never_given_its_time_is_inconclusive() {
    let folder = Folder::new();
    let steps = "steps: [await: {event: Never, within: 8s}]";
    scenario(&folder, "waits", steps);
    let run = folder.around(command("run s")).start().unwrap();
    let history = "plugfest-out/s.waits.block/history.jsonl";
    eventually(|| folder.read(history).contains("Never"));
    send(&run, Signal::STOP);
    // The longest that such a wait lasts.
    std::thread::sleep(Duration::from_secs(4 * 8 + 1));
    send(&run, Signal::CONT);
    Ended::from(run.into_output().unwrap()).is(3, "the machine was starved");
    let ended = folder.plugfest("check plugfest-out/s.waits.block");
    ended.is(3, "the machine was starved");
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_fills_up_is_named_and_what_was_written_is_no_pass() {
    const SCRIPT: &str = r#"mkdir out && mount -t tmpfs -o size=1m none out || exit
        "$0" run s --out out &
        until grep -qs observe out/*/history.jsonl; do kill -0 $! && sleep 0.1 || exit; done
        cat /dev/zero > out/filling 2> /dev/null
        wait $!; status=$?
        cp out/*/history.jsonl . && exit $status"#;
    let folder = Folder::new();
    let steps = "steps: [repeat: {times: 300, steps: [observe: 100ms]}]";
    scenario(&folder, "long", steps);
    let run = duct::cmd!("unshare", "--mount", "sh", "-c", SCRIPT, PLUGFEST);
    let ended = folder.run(run);
    for what in [
        "cannot write the history",
        "error: cannot write out/report.json",
    ] {
        ended.is(3, &format!("{what}: No space left on device"));
    }
    folder.plugfest("check history.jsonl").is(3, "inconclusive");
}

#[test]
#[ignore = "needs root"]
fn a_duplicated_call_reaches_the_driver_twice_before_it_is_answered() {
    let folder = Folder::new();
    let plugfest = |args: &str| folder.plugfest(args);
    let methods = "CreateVolume ControllerPublishVolume NodeStageVolume NodePublishVolume \
                   NodeUnpublishVolume NodeUnstageVolume ControllerUnpublishVolume DeleteVolume";
    let gates = (0..).zip(methods.split(' '));
    let gates = gates.map(|(name, it)| format!("duplicate: {{as: {name}, csi: {it}}}, "));
    let steps =
        "pod: {name: p, volumes: a}, delete: {pod: p}, delete: {claim: a}, await: {gate: 7}";
    let gates = String::from_iter(gates);
    let body = format!("volumes: {{a: {{}}}}\nsteps: [{gates}{steps}]");
    scenario(&folder, "twice", &body);
    plugfest("run s").is(0, "1 passed");
    let history = "plugfest-out/s.twice.block/history.jsonl";
    let (_, records) = plugfest_core::history::read(&folder.path().join(history)).unwrap();
    let mut world = plugfest_core::history::World::default();
    let overlapping = records.filter_map(|record| {
        world.apply(&record);
        let calls = Vec::from_iter(world.in_flight.values());
        matches!(calls[..], [a, b] if a.method == b.method).then(|| calls[0].method)
    });
    assert_eq!(BTreeSet::from_iter(overlapping).len(), 8);
    plugfest("run s --defect duplicate-volume").is(1, "kind: duplicate-volume");
}
