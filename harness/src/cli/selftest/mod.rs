//! `plugfest selftest`: every defect must be caught, and its scenario must pass without it.

mod table;

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::Path;

use self::table::{Row, table};
use super::batch::{Batch, repeated};
use crate::console::say;
use crate::error::{Doing, Exit, Result};
use crate::report::{Outcome, Verdict, terminal};
use crate::runner::{self, Job};
use crate::scenario;

#[derive(Debug, clap::Args)]
#[command(mut_arg("defect", |it| it.help("Test only this defect").hide_possible_values(false).conflicts_with("filter")))]
pub struct Options {
    /// Test only the defects whose trial has this text in its name. May be given several times
    #[arg(long, value_name = "TEXT", value_parser = in_some_trial)]
    filter: Vec<String>,
    /// Run each trial this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    #[command(flatten)]
    runner: runner::Options,
}

fn in_some_trial(text: &str) -> Result<String, &'static str> {
    match table().iter().any(|it| it.trial.contains(text)) {
        true => Ok(text.to_owned()),
        false => Err("no defect's trial has that in its name"),
    }
}

pub async fn run(mut options: Options) -> Result<Exit> {
    // Left among the runner's options, it would reach the controls too.
    let only = options.runner.defect.take();
    let mut rows = table();
    rows.retain(|row| only.is_none_or(|it| it == row.defect));
    let filters = &options.filter;
    rows.retain(|row| filters.is_empty() || filters.iter().any(|it| row.trial.contains(it)));
    let jobs = repeated(jobs_for(&rows)?, options.repeat);
    let batch = Batch {
        jobs,
        ..Default::default()
    };
    let finished = batch.run(&options.runner, |it| it).await?;
    let (report, out) = (&finished.report, &options.runner.out);
    let lines = Vec::from_iter(rows.iter().map(|row| Line::of(row, &report.results)));
    say(surprises(&lines, out));
    say(matrix(&lines));
    Ok(finished.conclude(exit(&lines)))
}

/// Each defect's trial, and then each of those trials once without.
fn jobs_for(rows: &[Row]) -> Result<Vec<Job>> {
    let plans = scenario::load(&[])?.into_iter();
    let suite: BTreeMap<_, _> = plans.map(|it| (it.name.clone(), Job::from(it))).collect();
    let (mut jobs, mut controls) = (Vec::new(), BTreeMap::new());
    for row in rows {
        let control = suite.get(row.trial).ok_or("the suite has no such trial");
        let control = control.doing(format!("test a defect with {}", row.trial))?;
        controls.insert(row.trial, control.clone());
        jobs.push(Job {
            name: row.job_name(),
            defect: Some(row.defect),
            ends_at: row.symptom().cloned(),
            ..control.clone()
        });
    }
    jobs.extend(controls.into_values());
    Ok(jobs)
}

/// A row's runs, each with the exit status that it calls for.
struct Line<'a> {
    row: &'a Row,
    with: Vec<(&'a Outcome, Exit)>,
    without: Vec<(&'a Outcome, Exit)>,
}

impl<'a> Line<'a> {
    fn of(row: &'a Row, results: &'a [Outcome]) -> Self {
        let runs = |name: String| {
            results.iter().filter(move |it| {
                let round = it.name.rsplit_once("::");
                it.name == name
                    || round.is_some_and(|it| it.0 == name && it.1.parse::<u16>().is_ok())
            })
        };
        let with = |it: &Outcome| match it.verdict {
            _ if row.is_caught_in(it) => Exit::Passed,
            Verdict::Inconclusive | Verdict::Skipped => Exit::Inconclusive,
            _ => Exit::Failed,
        };
        let without = |it: &Outcome| match it.verdict {
            Verdict::Passed => Exit::Passed,
            Verdict::Inconclusive | Verdict::Skipped => Exit::Inconclusive,
            Verdict::Failed | Verdict::KnownFailure => Exit::Failed,
        };
        Self {
            row,
            with: runs(row.job_name()).map(|it| (it, with(it))).collect(),
            without: (runs(row.trial.to_owned()).map(|it| (it, without(it)))).collect(),
        }
    }

    fn runs(&self) -> impl Iterator<Item = &(&'a Outcome, Exit)> {
        self.with.iter().chain(&self.without)
    }
}

fn exit(lines: &[Line]) -> Exit {
    let is_called_for = |exit: &Exit| lines.iter().flat_map(Line::runs).any(|it| it.1 == *exit);
    let mut worst_first = [Exit::Failed, Exit::Inconclusive].into_iter();
    worst_first.find(is_called_for).unwrap_or(Exit::Passed)
}

/// The details of each run that began and did not go as the table says.
fn surprises(lines: &[Line], out: &Path) -> String {
    let runs = lines.iter().flat_map(Line::runs);
    let odd = runs.filter(|(it, exit)| *exit != Exit::Passed && it.history.is_some());
    let odd: BTreeMap<_, _> = odd.map(|(it, exit)| (&it.name, (it, exit))).collect();
    let section = |(name, (it, exit)): (_, (&&Outcome, &Exit))| {
        let what = match (&it.defect, exit) {
            (Some(_), Exit::Failed) => "was not caught and blamed as expected".to_owned(),
            _ => it.verdict.to_string(),
        };
        format!("\n--- {name} {what}\n{}", terminal::details(it, Some(out)))
    };
    odd.into_iter().map(section).collect()
}

fn matrix(lines: &[Line]) -> String {
    let score = |runs: &[(&Outcome, Exit)]| {
        let good = runs.iter().filter(|it| it.1 == Exit::Passed).count();
        format!("{good}/{}", runs.len())
    };
    let format = |[defect, invariant, caught, control, trial]: [&str; 5]| {
        format!("{defect:<30} {invariant:<20} {caught:>7} {control:>8}  {trial}\n")
    };
    let mut text = format(["defect", "invariant", "caught", "control", "trial"]);
    for Line { row, with, without } in lines {
        let defect = row.defect.to_string();
        let invariant = row.symptom().map_or("(a note)", |it| it.invariant.into());
        text += &format([&defect, invariant, &score(with), &score(without), row.trial]);
    }
    text + match exit(lines) {
        Exit::Passed => "\nevery defect was caught, and every control passed",
        Exit::Failed => "\na defect was missed, or a control failed",
        _ => "\nsome trials reached no verdict",
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::invariant::{Invariant, Kind, Violation};
    use crate::report::Verdict::{Failed, Inconclusive, Passed, Skipped};
    use crate::subject::Defect;

    #[test]
    fn the_table_names_only_built_in_trials() {
        assert!(jobs_for(&table()).unwrap().len() > table().len());
    }

    #[test]
    fn the_table_has_every_defect() {
        for defect in Defect::all() {
            assert!(table().iter().any(|it| it.defect == defect), "{defect}");
        }
    }

    #[test]
    fn the_table_trips_every_invariant_that_a_defect_can() {
        let tripped = Vec::from_iter(
            table()
                .iter()
                .filter_map(|it| Some(it.symptom()?.invariant)),
        );
        let is_spared = |it: &&Invariant| !tripped.contains(it);
        let spared: Vec<_> = Invariant::VARIANTS.iter().filter(is_spared).collect();
        assert_eq!(spared, [&Invariant::CsiOrder]);
    }

    #[rstest::rstest]
    #[case(Failed, Kind::DetachedInUse, Passed, Exit::Passed)]
    #[case(Failed, Kind::UnstagedInUse, Passed, Exit::Failed)]
    #[case(Passed, Kind::NoHolder, Inconclusive, Exit::Failed)]
    #[case(Failed, Kind::DetachedInUse, Failed, Exit::Failed)]
    #[case(Inconclusive, Kind::NoHolder, Passed, Exit::Inconclusive)]
    #[case(Failed, Kind::DetachedInUse, Skipped, Exit::Inconclusive)]
    fn only_the_expected_violation_beside_a_passed_control_will_do(
        #[case] with: Verdict,
        #[case] kind: Kind,
        #[case] without: Verdict,
        #[case] expected: Exit,
    ) {
        let rows = &table()[..1];
        let jobs = repeated(jobs_for(rows).unwrap(), 2.try_into().unwrap());
        let outcome = |job: &Job| {
            let verdict = job.defect.map_or(without, |_| with);
            let mut outcome = job.unjudged(verdict, String::new());
            let violation = job.ends_at.as_ref().map(|it| Violation {
                invariant: it.invariant,
                line: 1,
                t: 0,
                volume: None,
                cause: Some(kind.into()),
                message: String::new(),
                known: None,
                blame: None,
            });
            outcome.violations.extend(violation);
            outcome
        };
        let results: Vec<_> = jobs.iter().map(outcome).collect();
        let line = Line::of(&rows[0], &results);
        assert_eq!((line.with.len(), line.without.len()), (2, 2));
        assert_eq!(exit(&[line]), expected);
    }
}
