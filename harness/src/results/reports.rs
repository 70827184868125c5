//! A run's reports on disk.

use super::Folder;
use crate::console::warn;
use crate::error::{Doing, Result};
use crate::report::{
    JSON_FILE, JUNIT_FILE, PAGE_FILE, Report, STATEMENT_FILE, Statement, junit, markdown, page,
};

/// `prefix` is empty, or a folder and its slash. The report's paths must be relative to that.
pub fn write_reports(results: &Folder, prefix: &str, report: &Report) -> Result {
    let name = |file| format!("{prefix}{file}");
    write_json(results, prefix, report)?;
    let junit = junit::render(report).doing("put the report into XML")?;
    results.write(&name(JUNIT_FILE), junit)?;
    if let Some(statement) = Statement::of(report) {
        results.write(&name(STATEMENT_FILE), markdown::render(&statement))?;
    }
    let (page, out) = (name(PAGE_FILE), results.path());
    if !results.may_write(&page) {
        let page = out.join(page);
        warn(format_args!(
            "{} is not plugfest's, and is left as it is",
            page.display()
        ));
        return Ok(());
    }
    results.write_with(&page, |mut it| {
        page::write(&mut it, report, &out.join(prefix))
    })
}

pub fn write_json(results: &Folder, prefix: &str, report: &Report) -> Result {
    let json = report.json().doing("put the report into JSON")?;
    results.write(&format!("{prefix}{JSON_FILE}"), json)
}
