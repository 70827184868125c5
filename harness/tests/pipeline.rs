//! The options for pipelines, and a machine that gives a run no time or no room, on a local cluster.

mod common;

use std::fs;
use std::time::Duration;

use common::{Ended, Folder, PLUGFEST, command, eventually};
use rustix::process::{Pid, Signal, kill_process};

/// It has no pod, so that it costs next to nothing.
fn scenario(folder: &Folder, name: &str, body: &str) {
    let text = format!("version: 1\ndescription: d\nmodes: [block]\n{body}\n");
    folder.write(&format!("s/{name}.yaml"), &text);
}

#[test]
#[ignore = "needs root"]
fn a_failure_can_be_run_again_and_waived_and_a_skip_can_be_forbidden() {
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
        .is(1, "plugfest run --trial s::fails::block s\n");
    folder.plugfest("run s --rerun-failed").is(1, "1 trial in");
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
    let pid = Pid::from_raw(run.pids()[0].cast_signed()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    // The longest that such a wait lasts.
    std::thread::sleep(Duration::from_secs(4 * 8 + 1));
    kill_process(pid, Signal::CONT).unwrap();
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
        .is_one_error(3, "report.json: No space left on device");
    folder.plugfest("check history.jsonl").is(3, "inconclusive");
}
