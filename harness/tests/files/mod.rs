//! The files that users give, through the commands that read them.
#![expect(clippy::unwrap_used, reason = "a test may panic")]

use rstest::rstest;
use serde_json::Value;

use crate::common::{Ended, Folder, PLUGFEST, command};

const SCENARIO: &str = "version: 1\ndescription: d\nmodes: block\nsteps: [observe: 1s]\n";
const HISTORY: &str = include_str!("../histories/one-disk.jsonl");

fn shell(folder: &Folder, script: &str) -> Ended {
    let shell = duct::cmd!("bash", "-c", script, PLUGFEST);
    folder.around(shell).run().unwrap().into()
}

/// `list.json` is what that release printed for them.
#[test]
fn scenarios_of_the_first_release_give_the_same_trials() {
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
    let listed = command("list --json scenarios").dir(released).read();
    let listed: Value = listed.unwrap().parse().unwrap();
    let expected = include_str!("../released/list.json");
    assert_eq!(listed, expected.parse::<Value>().unwrap());
}

#[test]
fn results_among_the_scenarios_are_left_out_with_one_line() {
    let folder = Folder::new();
    folder.write("all/mine/report.json", "{}");
    folder.write("all/mine/x.yaml", SCENARIO);
    folder.write("all/out/.plugfest-results", "");
    for trial in ["one", "two"] {
        folder.write(&format!("all/out/{trial}/history.jsonl"), HISTORY);
        folder.write(&format!("all/out/{trial}/scenario.yaml"), SCENARIO);
    }
    insta::assert_snapshot!(folder.plugfest("list all all").is(0, "").printed, @r"
    left out, plugfest's results in all/out
    left out, not a scenario: all/mine/report.json
    mine::x::block
    ");
}

#[rstest]
#[case("lint pipe", "nothing writes to it")]
#[case("lint --driver pipe", "nothing writes to it")]
#[case("lint --driver names-it.yaml", "nothing writes to it")]
#[case("check pipe", "nothing writes to it")]
#[case("lint /dev/zero", "the limit of 1 MiB")]
#[case("lint --driver /dev/zero", "the limit of 1 MiB")]
#[case("run --known-failures /dev/zero", "the limit of 1 MiB")]
#[case("check /dev/zero", "is not a trial's history")]
fn an_input_that_never_ends_is_refused(#[case] args: &str, #[case] says: &str) {
    let folder = Folder::new();
    folder.write("names-it.yaml", "version: 1\nmanifests: pipe\n");
    shell(&folder, &format!("mkfifo pipe && \"$0\" {args}")).is_one_error(2, says);
}

#[test]
fn a_pipe_with_a_writer_is_read_like_a_file() {
    let folder = Folder::new();
    folder.write("x.yaml", SCENARIO);
    shell(&folder, "\"$0\" lint <(cat x.yaml)").is(0, "trials: 1");
}

#[test]
fn neither_a_failed_history_nor_an_unreadable_one_hides_the_other() {
    let folder = Folder::new();
    let lines = HISTORY
        .lines()
        .filter(|it| !it.contains("NodeUnstageVolume"));
    folder.write("failed", &Vec::from_iter(lines).join("\n"));
    folder.write("passed", HISTORY);
    for order in ["failed absent passed", "passed absent failed"] {
        (folder.plugfest(&format!("check {order}")))
            .is(1, "cannot read absent")
            .is(1, "of 3 files, 1 failed and 1 could not be read");
    }
    (folder.plugfest("check absent passed")).is(2, "0 failed and 1 could not be read");
}
