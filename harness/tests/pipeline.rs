//! The options for pipelines, and a machine that gives a run no time or no room, on a local cluster.
#![expect(clippy::unwrap_used, reason = "a test may panic")]

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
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

fn report(folder: &Folder) -> Value {
    let text = fs::read(folder.path().join("plugfest-out/report.json")).unwrap();
    serde_json::from_slice(&text).unwrap()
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
    folder
        .plugfest("run s --out o")
        .is_one_error(2, &format!("o/{file}\n"));
    assert_eq!(contents(&folder, "o"), before);
}

#[test]
#[ignore = "needs root"]
fn a_stopped_run_is_completed_by_a_rerun_of_the_same_and_by_no_other() {
    let folder = Folder::new();
    scenario(&folder, "quick", "steps: [observe: 1ms]");
    scenario(&folder, "slow", "steps: [observe: 10s]");
    let log = folder.path().join("log");
    let run = folder
        .around(command("run s --jobs 2").stdout_path(&log))
        .start()
        .unwrap();
    eventually(|| fs::read_to_string(&log).is_ok_and(|it| it.contains("s::quick::block\n")));
    send(&run, Signal::INT);
    Ended::from(run.into_output().unwrap()).is(130, "");
    let first = contents(&folder, "plugfest-out");

    fs::create_dir(folder.path().join("empty")).unwrap();
    for (options, status, says) in [
        (
            "--rerun-failed --defect pod-storm",
            2,
            "had another --defect",
        ),
        (
            "--rerun-failed --subject kubevirt",
            2,
            "had another subject",
        ),
        (
            "--rerun-failed --storage-class fast",
            2,
            "had another driver",
        ),
        ("--rerun-failed --filter quick", 2, "do not choose it"),
        (
            "--rerun-failed --kubernetes 1.32.3",
            2,
            "had another Kubernetes",
        ),
        (
            "--kubernetes-dir empty",
            3,
            "still has the results of an earlier run",
        ),
    ] {
        folder
            .plugfest(&format!("run s {options}"))
            .is(status, says);
        assert_eq!(contents(&folder, "plugfest-out"), first, "{options}");
    }

    folder.plugfest("run s --rerun-failed").is(0, ": 2 passed");
    let slow = &report(&folder)["results"][1];
    assert_eq!(slow["history"], "s.slow.block.attempt_2/history.jsonl");
    assert_eq!(slow["otherAttempts"][0]["verdict"], "inconclusive");
    let later = contents(&folder, "plugfest-out");
    assert!(
        first
            .iter()
            .filter(|it| it.contains(".block/"))
            .all(|it| later.contains(it))
    );
    folder
        .plugfest("merge plugfest-out --out merged")
        .is(0, "2 passed");
    assert!(folder.path().join("merged/s.slow.block.attempt_2").exists());
}

#[test]
#[ignore = "needs root"]
fn a_report_of_the_first_release_is_completed_on_its_own_driver_only() {
    let folder = Folder::new();
    let from = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/results");
    let copy =
        r#"cp -r "$0/s" . && cp -r "$0/run" plugfest-out && find . -exec touch -d 2026-01-01 {} +"#;
    duct::cmd!("sh", "-c", copy, from)
        .dir(folder.path())
        .run()
        .unwrap();
    let first = contents(&folder, "plugfest-out");
    let driver =
        "internal driver --socket {socket} --node {node} --state-dir {state} --name other.test";
    folder.write(
        "d.yaml",
        &format!("version: 1\ncommand: {PLUGFEST} {driver}"),
    );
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
    (folder.plugfest("run s"))
        .is(1, "at s/fails.yaml:4 `expect: {event: Never}`")
        .is(
            1,
            "plugfest run --trial s::fails::block --out plugfest-out/again s\n",
        );
    let first = contents(&folder, "plugfest-out");
    (folder.plugfest("run --trial s::fails::block --out plugfest-out/again s")).is(1, "1 trial in");
    (folder.plugfest("explore shrink s/fails.yaml --repeat 0"))
        .is(1, "history: plugfest-out/shrink_1/");
    let later = contents(&folder, "plugfest-out");
    assert!(first.is_subset(&later), "{first:#?} {later:#?}");
    assert!(folder.path().join("plugfest-out/explore.json").exists());
    (folder.plugfest("run s --known-failures known.yaml --require vital"))
        .is(3, "1 passed, 1 known-failure, 1 skipped")
        .is(3, "names `s::fail`, which is none")
        .is_one_error(3, "vital is required, and s::skips::block was skipped");
    let junit = fs::read_to_string(folder.path().join("plugfest-out/junit.xml")).unwrap();
    assert!(
        junit.contains(r#"<error message="vital is required"#),
        "{junit}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_run_that_meets_its_deadline_writes_its_reports_and_does_not_pass() {
    let folder = Folder::new();
    scenario(&folder, "long", "steps: [observe: 10m]");
    folder
        .plugfest("run s --deadline 10s")
        .is_one_error(3, "stopped for its --deadline");
    for file in ["report.json", "junit.xml", "index.html"] {
        let text = fs::read_to_string(folder.path().join("plugfest-out").join(file)).unwrap();
        assert!(
            text.contains("s::long::block") && !text.contains("had not ended"),
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_stopped_run_does_not_wait_for_a_call_that_hangs_and_says_what_it_is_doing() {
    let folder = Folder::new();
    scenario(
        &folder,
        "hangs",
        "timeout: 60m\nvolumes: {a: {}}\nsteps: [pod: {name: p, volumes: a}]",
    );
    let driver =
        "internal driver --socket {socket} --node {node} --state-dir {state} --attach-seconds 3600";
    folder.write(
        "d.yaml",
        &format!("version: 1\ncommand: {PLUGFEST} {driver}"),
    );
    let log = folder.path().join("log");
    let run = command("run s --driver d.yaml").stderr_path(&log);
    let run = folder.around(run).start().unwrap();
    let has = |path: &Path, text| fs::read_to_string(path).is_ok_and(|it| it.contains(text));
    let history = folder
        .path()
        .join("plugfest-out/s.hangs.block/history.jsonl");
    eventually(|| {
        has(&history, "ControllerPublishVolume") && has(&log, "still running s::hangs::block")
    });
    send(&run, Signal::TERM);
    eventually(|| run.try_wait().unwrap().is_some());
    Ended::from(run.into_output().unwrap()).is(130, "1 inconclusive");
}

#[test]
#[ignore = "needs root"]
fn a_wait_that_was_never_given_its_time_is_inconclusive() {
    let folder = Folder::new();
    scenario(
        &folder,
        "waits",
        "steps: [await: {event: Never, within: 8s}]",
    );
    let run = folder.around(command("run s")).start().unwrap();
    let history = folder
        .path()
        .join("plugfest-out/s.waits.block/history.jsonl");
    eventually(|| fs::read_to_string(&history).is_ok_and(|it| it.contains("Never")));
    send(&run, Signal::STOP);
    // The longest that such a wait lasts.
    std::thread::sleep(Duration::from_secs(4 * 8 + 1));
    send(&run, Signal::CONT);
    Ended::from(run.into_output().unwrap()).is(3, "the machine was starved");
    folder
        .plugfest("check plugfest-out/s.waits.block")
        .is(3, "the machine was starved");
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
    Ended::from(folder.around(run).run().unwrap())
        .is(3, "cannot write the history: No space left on device")
        .is(
            3,
            "error: cannot write out/report.json: No space left on device",
        );
    folder.plugfest("check history.jsonl").is(3, "inconclusive");
}

#[test]
#[ignore = "needs root"]
fn a_duplicated_call_reaches_the_driver_twice_before_it_is_answered() {
    let folder = Folder::new();
    let methods = "CreateVolume ControllerPublishVolume NodeStageVolume NodePublishVolume \
                   NodeUnpublishVolume NodeUnstageVolume ControllerUnpublishVolume DeleteVolume";
    let gates = (0..).zip(methods.split(' '));
    let gates = gates.map(|(name, it)| format!("duplicate: {{as: {name}, csi: {it}}}, "));
    let steps =
        "pod: {name: p, volumes: a}, delete: {pod: p}, delete: {claim: a}, await: {gate: 7}";
    let gates = String::from_iter(gates);
    scenario(
        &folder,
        "twice",
        &format!("volumes: {{a: {{}}}}\nsteps: [{gates}{steps}]"),
    );
    folder.plugfest("run s").is(0, "1 passed");
    let history = folder
        .path()
        .join("plugfest-out/s.twice.block/history.jsonl");
    let (_, records) = plugfest_core::history::read(&history).unwrap();
    let mut world = plugfest_core::history::World::default();
    let overlapping = records.filter_map(|record| {
        world.apply(&record);
        let calls = Vec::from_iter(world.in_flight.values());
        matches!(calls[..], [a, b] if a.method == b.method).then(|| calls[0].method)
    });
    assert_eq!(BTreeSet::from_iter(overlapping).len(), 8);
    folder
        .plugfest("run s --defect duplicate-volume")
        .is(1, "csi-contract / duplicate-volume");
}
