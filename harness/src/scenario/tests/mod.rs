mod counts;
mod files;
mod fuzz;
mod limits;
mod mistakes;
mod plans;
mod profiles;
mod schema;
mod search;
mod spelling;
mod steps;

use super::{Plan, suite};
use crate::document::Diagnostic;

const HEAD: &str = "version: 1\ndescription: A claim.\n";
/// Uses every key of the file, and every step.
const EVERYTHING: &str = include_str!("everything.yaml");

fn compile(bytes: impl AsRef<[u8]>) -> Result<Vec<Plan>, Diagnostic> {
    suite::compile("folder::file", "file.yaml".to_owned(), bytes.as_ref())
}

#[track_caller]
fn plans(bytes: impl AsRef<[u8]>) -> Vec<Plan> {
    compile(bytes).unwrap_or_else(|mistake| panic!("{mistake}"))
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
