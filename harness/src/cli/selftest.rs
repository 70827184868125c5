//! `plugfest selftest`: every defect must be caught, and its scenario must pass without it.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::Path;

use plugfest_fixtures::driver::Defect as OfDriver;
use plugfest_reference::defect::Defect as OfReference;

use super::batch::{Batch, repeated};
use crate::console::say;
use crate::error::{Doing, Exit, Result};
use crate::invariant::{Cause, Invariant, Kind, Party, Symptom};
use crate::report::{Outcome, Verdict, terminal};
use crate::runner::{self, Job};
use crate::scenario::{self, VolumePhase};
use crate::subject::Defect;

#[derive(Debug, clap::Args)]
#[command(mut_arg("defect", |it| it.help("Test only this defect")))]
pub struct Options {
    /// Run each trial this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    #[command(flatten)]
    runner: runner::Options,
}

struct Row {
    defect: Defect,
    trial: &'static str,
    symptom: Symptom,
}

#[rustfmt::skip]
fn table() -> Vec<Row> {
    use Invariant::{BoundedChurn, Converges, DataIntact, PhaseOrder, StaysAttached};
    use Kind::*;
    // Which kind shows first can be a race.
    let any = |invariant| Symptom { invariant, cause: None };
    let only = |kind: Kind| Symptom { invariant: kind.invariant(), cause: Some(kind.into()) };
    let detaching = || Symptom { cause: Some(Cause { phase: Some(VolumePhase::Detaching), ..DiskNotReady.into() }), ..only(DiskNotReady) };
    let reference = |it, trial, symptom| Row { defect: Defect::Reference(it), trial, symptom };
    let driver = |it, trial, symptom| Row { defect: Defect::Driver(it), trial, symptom };
    vec![
        reference(OfReference::DeleteOldPodFirst, "handover::slow-claim::block::immediate", only(DetachedInUse)),
        reference(OfReference::DeleteOldPodFirst, "handover::unscheduled-successor::filesystem", any(StaysAttached)),
        reference(OfReference::StalePodUid, "handover::slow-stage::block::immediate", only(UidOfAnotherPod)),
        reference(OfReference::MissingSourceIsError, "handover::source-gone::filesystem::immediate", only(FailureEvent)),
        reference(OfReference::MissingTargetIsError, "handover::target-gone::block::immediate", only(FailureEvent)),
        reference(OfReference::LaunchBeforeClaimBound, "state::pending-at-start::filesystem", only(ClaimPending)),
        reference(OfReference::WaitForWffcClaim, "state::first-consumer::filesystem", only(NotRunning)),
        reference(OfReference::ForgetOnRestart, "crashes::last-unplug-while-controller-down::block::immediate", only(AttachLeft)),
        reference(OfReference::ForgetOnRestart, "crashes::unplug-while-mounter-down::block::immediate", only(DiskLeftInLauncher)),
        reference(OfReference::SharedVolumeSpec, "sharing::one-claim-two-names::block", only(DiskLeftInLauncher)),
        reference(OfReference::ClearDevicePath, "replug::during-unmount::block::immediate", only(DiskNotReady)),
        reference(OfReference::ReadyRegress, "lifecycle::attachment-pod-deleted::block", only(LeftReady)),
        reference(OfReference::BlockNotMapped, "handover::block-stays-mapped::block::immediate", any(StaysAttached)),
        reference(OfReference::PodStorm, "handover::burst::block::immediate", any(BoundedChurn)),
        reference(OfReference::UnplugOrder, "mounter::late-to-unplug::block::immediate", any(PhaseOrder)),
        reference(OfReference::ReaddTerminating, "replug::old-pod-terminating::block::immediate", detaching()),
        reference(OfReference::ReaddDetaching, "replug::old-pod-running::block::immediate", detaching()),
        reference(OfReference::TokenCount, "handover::no-token-volume::block::immediate", any(BoundedChurn)),
        reference(OfReference::RemountRemoved, "mounter::removed-stays-out::block::immediate", only(NotRemoved)),
        reference(OfReference::UnmountAborts, "mounter::one-busy-disk::block::immediate", only(NotRemoved)),
        reference(OfReference::WrongDisk, "mounter::not-the-boot-disk::block::immediate", any(DataIntact)),
        driver(OfDriver::StageNotIdempotent, "crashes::lost-stage-answer::block::immediate", only(NotIdempotent)),
        driver(OfDriver::UnstageDoesNothing, "basics::one-disk::filesystem", only(WrongAtPath)),
        driver(OfDriver::DetachLeaks, "sharing::move-to-another-node::block", only(DiskNotReady)),
        driver(OfDriver::DuplicateVolume, "driver::lost-create-and-delete::filesystem", only(DuplicateVolume)),
        driver(OfDriver::WrongDevice, "driver::devices-change-hands::block", only(WrongDisk)),
        driver(OfDriver::LostWrites, "driver::devices-change-hands::filesystem", only(LostWrite)),
        driver(OfDriver::SecondPodRefused, "driver::two-pods-one-volume::block", only(NotRunning)),
        driver(OfDriver::SplitBrain, "sharing::two-nodes-at-once::block", any(DataIntact)),
        driver(OfDriver::RestartKillsMounts, "driver::restart-under-a-writer::filesystem", only(IoError)),
        driver(OfDriver::LosesTail, "driver::whole-disk::block", only(DamagedBlock)),
        driver(OfDriver::Tiny, "driver::whole-disk::block", only(TooSmall)),
        driver(OfDriver::Tiny, "driver::read-only::filesystem", only(TooSmall)),
        driver(OfDriver::Dirty, "driver::whole-disk::block", only(NotBlank)),
        driver(OfDriver::Dirty, "driver::whole-disk::filesystem", only(NotBlank)),
        driver(OfDriver::DeleteKeeps, "driver::read-only::filesystem", only(VolumeKept)),
        driver(OfDriver::HiddenTwin, "driver::lost-create-and-delete::filesystem", only(VolumeKept)),
        driver(OfDriver::IgnoresOptions, "driver::read-only::filesystem", only(Writable)),
        driver(OfDriver::IgnoresOptions, "contract::options::filesystem", only(WrongFilesystem)),
        driver(OfDriver::NoFencing, "contract::second-node::block", only(BrokenRule)),
        driver(OfDriver::StaleLock, "driver::killed-during-stage-and-unstage::block", any(Converges)),
        driver(OfDriver::WrongCodes, "contract::lifecycle::block", only(BrokenRule)),
    ]
}

impl Row {
    fn job_name(&self) -> String {
        format!("{}::{}", self.trial, self.defect)
    }

    /// The driver is named for each of its defects, and nobody but the subject for the others.
    fn is_blamed_rightly(&self, outcome: &Outcome) -> bool {
        let parties = outcome.parties();
        match self.defect {
            Defect::Driver(_) => parties.iter().eq([&Party::Driver]),
            Defect::Reference(_) => parties.iter().all(|it| *it == Party::Subject),
        }
    }
}

pub async fn run(mut options: Options) -> Result<Exit> {
    // Left among the runner's options, it would reach the controls too.
    let only = options.runner.defect.take();
    let mut rows = table();
    rows.retain(|row| only.is_none_or(|it| it == row.defect));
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
            ends_at: Some(row.symptom.clone()),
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
            _ if row.symptom.is_among(&it.violations) && row.is_blamed_rightly(it) => Exit::Passed,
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
        format!("{defect:<26} {invariant:<20} {caught:>7} {control:>8}  {trial}\n")
    };
    let mut text = format(["defect", "invariant", "caught", "control", "trial"]);
    for Line { row, with, without } in lines {
        let (defect, invariant) = (row.defect.to_string(), row.symptom.invariant.into());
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
    use crate::invariant::Violation;
    use crate::report::Verdict::{Failed, Inconclusive, Passed, Skipped};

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
        let is_spared = |it: &&Invariant| !table().iter().any(|row| row.symptom.invariant == **it);
        let spared: Vec<_> = Invariant::VARIANTS.iter().filter(is_spared).collect();
        assert_eq!(spared, [&Invariant::OneWriter, &Invariant::CsiOrder]);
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
