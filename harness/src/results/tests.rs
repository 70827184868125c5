use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rstest::rstest;
use tempfile::TempDir;

use super::record::RECORD_FILE;
use super::*;
use crate::report::*;
use crate::system::write_private;

const OURS: [&str; 4] = [
    JSON_FILE,
    "t/history.jsonl",
    "t/scenario.yaml",
    "t/mounter-1.log",
];

fn after_a_run() -> TempDir {
    let out = tempfile::tempdir().unwrap();
    let results = Folder::reserve(out.path()).unwrap();
    OURS.iter()
        .for_each(|it| results.write(it, "ours").unwrap());
    out
}

fn next_run(out: &TempDir, inputs: &[&str]) -> Folder {
    let results = Folder::reserve(out.path()).unwrap();
    let inputs = Vec::from_iter(inputs.iter().map(|it| out.path().join(it)));
    results.replace_results(inputs.iter().map(|it| &**it));
    results
}

fn write_a_report(results: &Folder) -> crate::error::Result {
    let report = Report::new(Default::default(), Default::default(), Vec::new());
    write_reports(results, "", &report)
}

fn files(folder: impl AsRef<Path>) -> Vec<String> {
    let find = duct::cmd!("find", "-type", "f", "-printf", "%P\n");
    let found = find.dir(folder.as_ref()).read().unwrap();
    let files = found.lines().filter(|it| *it != RECORD_FILE);
    Vec::from_iter(BTreeSet::from_iter(files.map(str::to_owned)))
}

fn read(out: &TempDir, file: &str) -> String {
    fs::read_to_string(out.path().join(file)).unwrap()
}

fn of_the_release(command: &str) -> TempDir {
    let out = tempfile::tempdir().unwrap();
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
    let from = format!("{released}/results/{command}/.");
    duct::cmd!("cp", "-r", from, out.path()).run().unwrap();
    let touch = ["-exec", "touch", "-d", "2026-01-01", "{}", "+"];
    duct::cmd("find", touch).dir(out.path()).run().unwrap();
    out
}

#[test]
fn a_new_run_removes_what_the_last_one_wrote_and_nothing_with_a_like_name() {
    let out = after_a_run();
    let theirs = [
        "bug/history.jsonl",
        "bug/scenario.yaml",
        "junit.xml",
        "storage_logs/1/csi-node-1.log",
        "t/kubelet-1.log",
    ];
    for file in theirs {
        write_private(&out.path().join(file), "ours").unwrap();
    }
    next_run(&out, &[]).begin().unwrap();
    assert_eq!(files(&out), theirs);
}

#[test]
fn a_run_that_never_begins_removes_nothing_and_writes_no_report() {
    let out = after_a_run();
    let results = next_run(&out, &[]);
    results.conclude(|| write_a_report(&results)).unwrap();
    assert_eq!(OURS.map(|it| read(&out, it)), ["ours"; 4]);
    assert_eq!(files(&out).len(), OURS.len());
}

#[rstest]
fn a_file_that_the_user_has_changed_is_in_the_way_and_stays(
    #[values("mine", "ours+", "")] text: &str,
) {
    let out = after_a_run();
    fs::write(out.path().join(JSON_FILE), text).unwrap();
    let results = next_run(&out, &[]);
    let refusal = results.must_allow(OURS).unwrap_err();
    assert!(refusal.exit() == Exit::Usage && refusal.to_string().contains(JSON_FILE));
    results.begin().unwrap();
    results.write(JSON_FILE, "new").unwrap_err();
    assert_eq!(read(&out, JSON_FILE), text);
}

#[test]
fn a_run_of_a_saved_scenario_keeps_the_trials_that_it_starts_from() {
    let out = after_a_run();
    let results = next_run(&out, &["t/scenario.yaml"]);
    results.must_allow(["t/scenario.yaml"]).unwrap_err();
    results.begin().unwrap();
    assert_eq!(
        files(&out),
        ["t/history.jsonl", "t/mounter-1.log", "t/scenario.yaml"]
    );
}

#[test]
fn no_link_is_followed_to_remove_or_to_write() {
    let (out, elsewhere) = (after_a_run(), tempfile::tempdir().unwrap());
    fs::rename(out.path().join("t"), elsewhere.path().join("t")).unwrap();
    symlink(elsewhere.path().join("t"), out.path().join("t")).unwrap();
    let results = next_run(&out, &[]);
    results.begin().unwrap();
    results.write("t/new", "").unwrap_err();
    results.write("../new", "").unwrap_err();
    assert_eq!(files(&elsewhere).len(), 3);
}

#[test]
fn the_history_of_a_killed_run_is_still_ours_and_an_extended_whole_one_is_not() {
    let out = tempfile::tempdir().unwrap();
    let results = Folder::reserve(out.path()).unwrap();
    let mut histories =
        ["killed", "whole"].map(|it| results.start(it, |it| it.write_all(b"head")).unwrap());
    results.seal("whole").unwrap();
    for history in &mut histories {
        std::io::Write::write_all(history, b"more").unwrap();
    }
    drop(results);
    next_run(&out, &[]).begin().unwrap();
    assert_eq!(files(&out), ["whole"]);
}

#[test]
fn a_log_is_private_and_takes_another_name_than_the_user_s() {
    let out = after_a_run();
    fs::write(out.path().join("t/kubelet-1.log"), "mine").unwrap();
    let results = next_run(&out, &[]);
    results.write_log("t", "kubelet-1", "new").unwrap();
    let log = out.path().join("t/kubelet-1.2.log");
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(read(&out, "t/kubelet-1.log"), "mine");
}

#[rstest]
#[case("\n{\"version\":2}", Some("format version 2"))]
#[case("\nmy notes", Some("is damaged"))]
#[case("\n{\"version\":1,\"pa", None)]
fn only_a_line_that_was_cut_short_is_passed_over(
    #[case] line: &str,
    #[case] refusal: Option<&str>,
) {
    let out = after_a_run();
    let record = out.path().join(RECORD_FILE);
    fs::write(&record, fs::read_to_string(&record).unwrap() + line).unwrap();
    match Folder::reserve(out.path()) {
        Ok(results) => assert!(refusal.is_none() && results.owns(JSON_FILE)),
        Err(error) => assert!(error.to_string().contains(refusal.unwrap()), "{error}"),
    }
}

#[test]
fn a_folder_serves_one_run_at_a_time_and_any_number_of_tests() {
    let out = tempfile::tempdir().unwrap();
    let tests = [(), ()].map(|()| Folder::share(out.path(), &[]).unwrap());
    let refusal = Folder::reserve(out.path()).err().unwrap().to_string();
    let why = "another run is writing there";
    assert!(refusal.contains(why), "{refusal}");
    tests[0].write("a/log", "").unwrap();
    tests[1].write("b/log", "").unwrap();
    let later = Folder::share(out.path(), &[]).unwrap();
    assert!(later.owns("a/log") && later.owns("b/log"));
}

#[test]
fn a_page_of_the_user_s_is_left_alone() {
    let out = tempfile::tempdir().unwrap();
    fs::write(out.path().join(PAGE_FILE), "mine").unwrap();
    write_a_report(&next_run(&out, &[])).unwrap();
    assert_eq!(fs::read(out.path().join(PAGE_FILE)).unwrap(), b"mine");
}

#[rstest]
#[case("run", &[])]
#[case("explore", &[EXPLORE_FILE, "found/converges-7dc910.yaml"])]
fn the_results_of_the_first_release_are_known_by_their_report(
    #[case] command: &str,
    #[case] left: &[&str],
) {
    let out = of_the_release(command);
    let results = next_run(&out, &[]);
    let reports = REPORT_FILES.into_iter().chain([EXPLORE_FILE]);
    results.must_allow(reports).unwrap();
    results.begin().unwrap();
    assert_eq!(files(&out), left);
}

#[test]
fn what_the_user_added_to_the_results_of_the_first_release_stays() {
    let out = of_the_release("run");
    let copy = duct::cmd!("cp", "-a", "s.passes.block", "bug");
    copy.dir(out.path()).run().unwrap();
    let mine = [
        JUNIT_FILE,
        "s.fails.block/backend-notes.log",
        "s.fails.block/scenario.yaml",
        "s.fails.block/scheduler.log",
    ];
    for file in mine {
        fs::write(out.path().join(file), "mine").unwrap();
    }
    next_run(&out, &[]).begin().unwrap();
    let copied = ["bug/history.jsonl", "bug/scenario.yaml"];
    assert_eq!(files(&out), [&copied, &mine[..]].concat());
}

#[test]
fn a_run_of_a_finding_keeps_its_evidence_whoever_wrote_the_file_last() {
    let out = of_the_release("explore");
    let results = next_run(&out, &["found/converges-7dc910.yaml"]);
    results.begin().unwrap();
    assert!(results.has("again.converges-7dc910.1/history.jsonl"));
}
