//! Makes the record of a folder that has none: one of release 0.1.0, or a copy without its hidden files.
//!
//! Its `report.json` stands in for the record. A file is ours only if its content agrees with that.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use super::record::Record;
use crate::history;
use crate::report::*;
use plugfest_core::scenario::Component;

/// Files that are written or copied together differ in their times by less.
const SAME_TIME: Duration = Duration::from_millis(500);
/// The page is made from every history, after the other reports.
const PAGE_TIME: Duration = Duration::from_secs(60);

/// Tests write no report, so their `trials` are given.
pub fn record_of(out: &Path, trials: &[&str]) -> Record {
    let mut files =
        Vec::from_iter((trials.iter()).flat_map(|trial| files_of(out, &folder_of(trial), trial)));
    if let Ok(report) = Report::read(out) {
        files.extend(reports(out));
        for it in report.results.iter().flat_map(Outcome::attempts) {
            if let Some(folder) = it.folder() {
                files.extend(files_of(out, folder, &it.name));
            }
        }
        let clusters = (1..).map(|it| format!("{STORAGE_LOGS}/{it}"));
        let clusters = clusters.take_while(|it| out.join(it).is_dir());
        files.extend(clusters.flat_map(|it| logs(out, &it)));
    }
    let mut record = Record::empty(out);
    files.iter().for_each(|it| record.adopt(it));
    record
}

fn reports(out: &Path) -> Vec<String> {
    let xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"plugfest\"";
    let starts = [
        (JSON_FILE, ""),
        (JUNIT_FILE, xml),
        (STATEMENT_FILE, "# Hotplug conformance: "),
        (PAGE_FILE, page::HEAD.lines().next().unwrap_or_default()),
        (EXPLORE_FILE, "{\n  \"version\": 1,\n"),
    ];
    let is_ours = |(file, start): &(&str, &str)| {
        let read = |it: fs::File| io::read_to_string(it.take(start.len() as u64));
        let path = out.join(file);
        let time = match *file {
            PAGE_FILE => PAGE_TIME,
            _ => SAME_TIME,
        };
        path.is_file()
            && (fs::File::open(&path).and_then(read)).is_ok_and(|it| it == *start)
            && !is_newer(&path, &out.join(JSON_FILE), time)
    };
    (starts.into_iter().filter(is_ours).map(|it| it.0.to_owned())).collect()
}

fn files_of(out: &Path, folder: &str, trial: &str) -> Vec<String> {
    let [history, scenario] = files_of_trial(folder);
    let path = out.join(&history);
    if !path.is_file() || !history::read(&path).is_ok_and(|it| it.0.trial == trial) {
        return Vec::new();
    }
    let scenario = Some(scenario).filter(|it| !is_newer(&out.join(it), &path, SAME_TIME));
    (logs(out, folder).into_iter().chain(scenario))
        .chain([history])
        .collect()
}

fn is_newer(file: &Path, beside: &Path, by: Duration) -> bool {
    let time = |it: &Path| it.metadata().and_then(|it| it.modified()).ok();
    (time(file).zip(time(beside))).is_some_and(|(file, beside)| file > beside + by)
}

/// Those of components, sidecars and backends that are older than the report. A log of a driver's pod could be anyone's, and stays.
fn logs(out: &Path, folder: &str) -> Vec<String> {
    let is_ours = |name: &str| {
        let component = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '-');
        component.parse::<Component>().is_ok() || name == "sidecars" || name.starts_with("backend-")
    };
    let entries = fs::read_dir(out.join(folder)).into_iter().flatten();
    (entries.filter_map(|it| it.ok()?.file_name().into_string().ok()))
        .filter(|it| it.strip_suffix(".log").is_some_and(is_ours))
        .map(|it| format!("{folder}/{it}"))
        .filter(|it| !is_newer(&out.join(it), &out.join(JSON_FILE), Duration::ZERO))
        .collect()
}
