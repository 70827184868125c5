mod counts;
mod files;
mod fuzz;
mod limits;
mod mistakes;
mod plans;
mod profiles;
mod schema;
mod steps;

use super::Plan;
use crate::document::Diagnostic;

const HEAD: &str = "version: 1\ndescription: A claim.\n";
/// Uses every key of the file, and every step.
const EVERYTHING: &str = include_str!("everything.yaml");

fn compile(bytes: impl AsRef<[u8]>) -> Result<Vec<Plan>, Diagnostic> {
    super::compile("folder::file", "file.yaml".to_owned(), bytes.as_ref())
}

#[track_caller]
fn plans(bytes: impl AsRef<[u8]>) -> Vec<Plan> {
    compile(bytes).unwrap_or_else(|mistake| panic!("{mistake}"))
}

fn built_in() -> Vec<Plan> {
    let entries = |folder| {
        std::fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().path())
    };
    let folders = entries(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../scenarios"));
    let compile = |file: std::path::PathBuf| {
        let label = file.display().to_string();
        super::compile(&label, label.clone(), &std::fs::read(file).unwrap()).unwrap()
    };
    folders.flat_map(entries).flat_map(compile).collect()
}

/// The first trial of a file that goes on like this.
#[track_caller]
fn plan(rest: &str) -> Plan {
    plans(format!("{HEAD}{rest}")).remove(0)
}

#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    match compile(bytes) {
        Ok(_) => panic!("the file was accepted"),
        Err(mistake) => mistake.to_string(),
    }
}

/// Without quotes, which would only have to be escaped.
fn show(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").replace('"', "")
}
