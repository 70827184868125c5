//! Which files of a folder are read.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use rstest::rstest;
use tempfile::TempDir;

use crate::error::Exit;
use crate::results::Folder;
use crate::scenario::{load, search};

const CLEAN: &str = "version: 1\ndescription: d\nmodes: block\nsteps: [observe: 1s]";
const JSON: &str =
    r#"{"version": 1, "description": "d", "modes": "block", "steps": {"observe": "1s"}}"#;
const HISTORY: &str = include_str!("../../../tests/histories/one-disk.jsonl");
const REPORT: &str = include_str!("../../../tests/reports/without-scope.json");

fn folder(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn trials(paths: &[&Path]) -> Result<Vec<String>, String> {
    let paths: Vec<_> = paths.iter().map(|it| it.to_path_buf()).collect();
    match load(&paths) {
        Ok(plans) => Ok(plans.into_iter().map(|it| it.name).collect()),
        Err(error) if error.exit() == Exit::Usage => Err(error.to_string()),
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_folder_gives_its_scenarios_and_nothing_else() {
    let root = folder(&[
        ("a/deep/one.yaml", CLEAN),
        ("a/three.json", JSON),
        ("a/two.YML", CLEAN),
        ("mes scénarios/déjà vu.yml", CLEAN),
        ("a/README.md", "Words."),
        ("a/.two.yaml", "An editor's copy."),
        ("killed/trial/history.jsonl", HISTORY),
        ("killed/trial/scenario.yaml", CLEAN),
    ]);
    let stems = ["deep::one", "a::three", "a::two", "mes scénarios::déjà vu"];
    let names = stems.map(|stem| format!("{stem}::block"));
    assert_eq!(trials(&[root.path()]).unwrap(), names);
}

#[test]
fn a_file_that_is_named_twice_runs_once() {
    let root = folder(&[("a/one.yaml", CLEAN)]);
    let again = root.path().join("a/../a/one.yaml");
    assert_eq!(trials(&[root.path(), &again]).unwrap(), ["a::one::block"]);
}

#[rstest]
#[case(&[("notes.txt", "")], "holds no .yaml, .yml or .json file")]
#[case(&[("a/x.yaml", CLEAN), ("a/x.json", JSON)], "both give the trial a::x::block")]
fn a_folder_that_cannot_run_says_why(#[case] files: &[(&str, &str)], #[case] why: &str) {
    let message = trials(&[folder(files).path()]).unwrap_err();
    assert!(message.contains(why), "{message}");
}

#[test]
fn every_bad_file_is_reported() {
    let root = folder(&[("a.yaml", "x: 1"), ("b.yaml", CLEAN), ("c.yaml", "x: 1")]);
    let message = trials(&[root.path()]).unwrap_err();
    assert!(message.contains("a.yaml:1:1") && message.contains("c.yaml:1:1"));
}

#[test]
fn a_broken_link_is_named_rather_than_its_folder() {
    let root = folder(&[("a/one.yaml", CLEAN)]);
    std::os::unix::fs::symlink("moved", root.path().join("a/link.yaml")).unwrap();
    let message = trials(&[root.path()]).unwrap_err();
    assert!(message.contains("a/link.yaml: No such file"), "{message}");
}

/// What is read, and then what is left out and why.
fn fates(root: &Path, given: &str) -> Vec<String> {
    let found = search::find(&root.join(given)).unwrap();
    let short = |it: &Path| it.strip_prefix(root).unwrap().display().to_string();
    let left_out = (found.left_out.iter())
        .flat_map(|(why, paths)| paths.iter().map(move |it| format!("{why:?} {}", short(it))));
    (found.files.iter().map(|it| short(it)).chain(left_out)).collect()
}

#[rstest]
#[case::a_report_of_the_users(&[("a/report.json", "{\"version\": 1}"), ("a/x.yaml", CLEAN)], &["a/x.yaml", "NoScenario a/report.json"])]
#[case::a_scenario_of_that_name(&[("a/report.json", JSON)], &["a/report.json"])]
#[case::a_history_of_the_users(&[("a/history.jsonl", "{}"), ("a/scenario.yaml", CLEAN)], &["a/scenario.yaml"])]
#[case::a_saved_trial(&[("a/history.jsonl", HISTORY), ("a/scenario.yaml", CLEAN), ("a/x.yaml", CLEAN)], &["a/x.yaml", "Results a"])]
#[case::hidden(&[(".a/x.yaml", CLEAN), (".x.yaml", CLEAN), (".gitignore", "")], &["Hidden .a", "Hidden .x.yaml"])]
#[case::misnamed(&[("x.yaml.txt", CLEAN), ("yaml", CLEAN), ("notes.txt", "Words.")], &["Misnamed x.yaml.txt", "Misnamed yaml"])]
#[case::a_folder_named_like_a_file(&[("a.yaml/X.YAML", CLEAN)], &["a.yaml/X.YAML"])]
fn each_file_that_could_be_a_scenario_is_read_or_named(
    #[case] files: &[(&str, &str)],
    #[case] expected: &[&str],
) {
    assert_eq!(fates(folder(files).path(), ""), expected);
}

#[rstest]
fn a_folder_of_results_gives_the_users_scenarios_and_none_of_its_own(
    #[values(("o/report.json", REPORT), ("o/explore.json", r#"{"runs": {}, "findings": []}"#))]
    sign: (&str, &str),
    #[values("", "o")] given: &str,
) {
    let root = folder(&[
        sign,
        ("o/a.x.block/history.jsonl", HISTORY),
        ("o/a.x.block/scenario.yaml", CLEAN),
        ("o/found/no-orphans.yaml", CLEAN),
        ("o/random/1-1.yaml", CLEAN),
        ("o/sub/scenario.yaml", CLEAN),
        ("o/x.yaml", CLEAN),
    ]);
    let expected = ["o/sub/scenario.yaml", "o/x.yaml", "Results o"];
    assert_eq!(fates(root.path(), given), expected);
    assert_eq!(fates(root.path(), "o/found"), ["o/found/no-orphans.yaml"]);
    let saved = fates(root.path(), "o/a.x.block");
    assert_eq!(saved, ["o/a.x.block/scenario.yaml"]);
}

#[test]
fn with_a_record_a_file_that_the_user_has_put_among_the_generated_ones_is_read() {
    let root = folder(&[("o/random/mine.yaml", CLEAN)]);
    let results = Folder::reserve(&root.path().join("o")).unwrap();
    results.write("random/1-1.yaml", CLEAN).unwrap();
    assert_eq!(fates(root.path(), ""), ["o/random/mine.yaml", "Results o"]);
}

#[test]
fn links_are_followed_once_and_one_that_leads_nowhere_is_named() {
    let root = folder(&["a/x.yaml", "b/y.yaml", "c/z.yaml"].map(|it| (it, CLEAN)));
    let links = [
        ("b", "../b"),
        ("z.yaml", "../c/z.yaml"),
        ("here", "."),
        ("gone", "moved"),
        ("ring", "ring"),
    ];
    for (link, target) in links {
        symlink(target, root.path().join("a").join(link)).unwrap();
    }
    let read = ["a/b/y.yaml", "a/x.yaml", "a/z.yaml"];
    let named = ["Dangling a/gone", "Dangling a/ring"];
    assert_eq!(fates(root.path(), "a"), [&read[..], &named].concat());
}

#[test]
fn names_that_are_not_utf8_stay_apart() {
    let root = folder(&[("a/notes.txt", "")]);
    for name in [b"a/caf\xe8.yaml", b"a/caf\xe9.yaml"] {
        fs::write(root.path().join(OsStr::from_bytes(name)), CLEAN).unwrap();
    }
    let names = [r"a::caf\xe8::block", r"a::caf\xe9::block"];
    assert_eq!(trials(&[root.path()]).unwrap(), names);
}
