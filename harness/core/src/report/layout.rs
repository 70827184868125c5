//! The names in a folder of results. They are relative to that folder.

use sha2::{Digest, Sha256};

pub const JSON_FILE: &str = "report.json";
pub const JUNIT_FILE: &str = "junit.xml";
pub const STATEMENT_FILE: &str = "conformance.md";
pub const PAGE_FILE: &str = "index.html";
/// All that a run writes beside its folders.
pub const REPORT_FILES: [&str; 4] = [JSON_FILE, JUNIT_FILE, STATEMENT_FILE, PAGE_FILE];

pub const HISTORY_FILE: &str = "history.jsonl";
pub const SCENARIO_FILE: &str = "scenario.yaml";
/// Has a numbered folder for each cluster. No trial's folder has such a name.
pub const STORAGE_LOGS: &str = "storage_logs";

pub const EXPLORE_FILE: &str = "explore.json";
pub const FOUND: &str = "found";
pub const RANDOM: &str = "random";

const LONGEST_FOLDER: usize = 120;
const ATTEMPT: &str = ".attempt_";

/// A name that every system and every CI service's artifact store takes. No two trials share one.
pub fn folder_of(trial: &str) -> String {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let plain = |part: &str| part.replace(|it| !is_plain(it), "_");
    let whole = Vec::from_iter(trial.split("::").map(plain)).join(".");
    let name: String = whole.chars().take(LONGEST_FOLDER).collect();
    match name.replace('.', "::") == trial {
        true => name,
        false => format!("{name}.{}", hex::encode(&Sha256::digest(trial)[..3])),
    }
}

/// The trial's own folder, and then those for its later attempts, without end.
pub fn folders_of(trial: &str) -> impl Iterator<Item = String> + use<> {
    let first = folder_of(trial);
    std::iter::once(first.clone()).chain((2..).map(move |it| format!("{first}{ATTEMPT}{it}")))
}

/// The folder of a history that a report names, if that is one of the trial's own.
pub fn folder_with<'a>(history: &'a str, trial: &str) -> Option<&'a str> {
    let (folder, file) = history.split_once('/')?;
    let attempt = folder.rsplit_once(ATTEMPT);
    let attempt = attempt.filter(|it| it.1.parse::<u32>().is_ok());
    let is_own = attempt.map_or(folder, |it| it.0) == folder_of(trial);
    (is_own && file == HISTORY_FILE && !["", ".", ".."].contains(&folder)).then_some(folder)
}

/// Those that every trial writes. A log takes another name if its own is taken.
pub fn files_of_trial(folder: &str) -> [String; 2] {
    [HISTORY_FILE, SCENARIO_FILE].map(|it| format!("{folder}/{it}"))
}
