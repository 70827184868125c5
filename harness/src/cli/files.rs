//! The commands that need no cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::selection::Selection;
use crate::console::{complain, say};
use crate::error::{Doing, Error, Exit, Result};
use crate::report::{
    Focus, HISTORY_FILE, Outcome, Parting, Report, Run, Verdict, counted, harmless, terminal,
};
use crate::scenario::{self, Plan};

pub fn list(selection: &Selection, as_json: bool) -> Result {
    let plans = selection.plans()?;
    if as_json {
        let listed: Vec<_> = plans.iter().map(describe).collect();
        say(serde_json::to_string_pretty(&listed).doing("put the list into JSON")?);
        return Ok(());
    }
    let widths = plans.iter().map(|plan| plan.name.chars().count());
    let width = widths.max().unwrap_or(0);
    for plan in plans {
        let line = format!("{:width$}  {}", plan.name, plan.tags.join(" "));
        say(harmless(line.trim_end()));
    }
    Ok(())
}

/// It borrows, since a tree of JSON values would take many times the memory of the plans.
#[derive(Serialize)]
struct Listed<'a> {
    description: &'a str,
    disruptive: bool,
    file: &'a str,
    name: &'a str,
    nodes: usize,
    source: Option<&'a str>,
    steps: Vec<ListedStep<'a>>,
    tags: &'a [String],
}

#[derive(Serialize)]
struct ListedStep<'a> {
    line: usize,
    text: &'a str,
}

fn describe(plan: &Plan) -> Listed<'_> {
    let steps = plan.steps.iter().map(|step| ListedStep {
        line: step.line,
        text: &step.text,
    });
    Listed {
        name: &plan.name,
        file: &plan.source.label,
        description: &plan.description,
        source: plan.link.as_deref(),
        tags: &plan.tags,
        nodes: plan.nodes,
        disruptive: plan.is_disruptive(),
        steps: steps.collect(),
    }
}

pub fn lint(paths: &[PathBuf], driver: Option<PathBuf>) -> Result {
    if driver.is_some() {
        crate::storage::Options {
            driver,
            ..Default::default()
        }
        .load()?;
        say("no mistakes in the driver file");
    }
    if paths.is_empty() {
        return Ok(());
    }
    let plans = scenario::load(paths)?;
    let files: BTreeSet<_> = plans.iter().map(|plan| &plan.source.label).collect();
    let (files, trials) = (files.len(), plans.len());
    say(format!("no mistakes (files: {files}, trials: {trials})"));
    Ok(())
}

/// A trial's folder stands for its history.
fn history_at(path: &Path) -> PathBuf {
    match path.is_dir() {
        true => path.join(HISTORY_FILE),
        false => path.to_owned(),
    }
}

pub fn show(history: &Path, focus: &Focus) -> Result {
    let text = Run::read(&history_at(history))?.show(focus);
    say(text.map_err(|it| Error::Usage(harmless(&it.to_string())))?);
    Ok(())
}

/// The exit status is that of diff(1).
pub fn diff(a: &Path, b: &Path) -> Result<Exit> {
    let (a, b) = (Run::read(&history_at(a))?, Run::read(&history_at(b))?);
    if a.scenario() != b.scenario() {
        let (a, b) = (harmless(a.scenario()), harmless(b.scenario()));
        return Err(Error::Usage(format!(
            "these are runs of {a} and of {b}: give two runs of one scenario"
        )));
    }
    let parting = Parting::of(&a, &b);
    say(&parting);
    Ok(match parting.is_none() {
        true => Exit::Passed,
        false => Exit::Failed,
    })
}

pub fn check(histories: &[PathBuf], strict: bool) -> Result<Exit> {
    let (mut outcomes, mut unreadable) = (Vec::new(), None);
    for path in histories {
        let outcome = match Outcome::of_history(&history_at(path)).map_err(Error::from) {
            Ok(outcome) if strict => outcome.without_known_failures(),
            Ok(outcome) => outcome,
            Err(error) => {
                complain(error.explain());
                unreadable = Some(error.exit());
                continue;
            }
        };
        let (name, details) = (harmless(&outcome.name), terminal::details(&outcome, None));
        say(format!("{} {name}\n{details}", outcome.verdict).trim_end());
        outcomes.push(outcome);
    }
    let report = Report::new(Default::default(), Duration::ZERO, outcomes);
    let Some(unreadable) = unreadable else {
        return Ok(report.exit());
    };
    // One exit status cannot tell both, and each message may be far up.
    let failed = report.count(Verdict::Failed);
    if histories.len() > 1 {
        let unread = histories.len() - report.results.len();
        let counts = format!("{failed} failed and {unread} could not be read");
        let files = counted(histories.len(), "file");
        say(format!("of {files}, {counts}"));
    }
    Ok(if failed > 0 { Exit::Failed } else { unreadable })
}
