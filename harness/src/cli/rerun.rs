//! `--rerun-failed`: what it runs, and when its results could not be joined with the earlier ones.

use std::fmt::Display;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::history;
use crate::report::{
    Outcome, Report, Scope, Suite, UnderTest, Verdict, files_of_trial, folders_of,
};
use crate::runner::Job;
use crate::scenario::Plan;

pub struct Earlier {
    pub report: Report,
    scope: Scope,
    out: PathBuf,
}

impl Earlier {
    /// A rerun must not pass where the last run went wrong in a way that it does not try again.
    pub fn read(out: &Path, suite: &Suite) -> Result<Self> {
        let (mut report, place) = (Report::read(out)?, out.display());
        let Some(scope) = report.scope.clone() else {
            return refuse(format!("the results in {place} are not of `plugfest run`"));
        };
        if !report.results.iter().any(went_wrong) {
            return refuse(format!("no trial in {place} failed or was inconclusive"));
        }
        if !report.environment.undeleted.is_empty() {
            return refuse(format!("the run in {place} left volumes behind"));
        }
        if let Some(unmet) = scope.unmet.first() {
            return refuse(format!("in the run in {place}, {unmet}"));
        }
        if scope.suite != *suite {
            let which = format!("other scenarios ({}) than these ({suite})", scope.suite);
            return refuse(format!("the run in {place} was of {which}"));
        }
        if scope.troubles.len() > scope.interruptions.len() {
            let results = report.results.drain(..);
            report.results = results
                .filter_map(|it| with_unreported_failures(it, out))
                .collect();
        }
        let out = out.to_owned();
        Ok(Self { report, scope, out })
    }

    /// A round of an earlier `--repeat` gets one more attempt, and any other trial `repeat`.
    pub fn jobs(&self, plans: &[Plan], repeat: NonZeroU16) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for outcome in self.report.results.iter().filter(|it| went_wrong(it)) {
            let Some(plan) = plans.iter().find(|it| it.name == outcome.trial()) else {
                let what = format!("{} went wrong in {}", outcome.trial(), self.out.display());
                return refuse(what + ", and these paths and options do not choose it");
            };
            let is_unused = |it: &String| {
                self.out.join(it).symlink_metadata().is_err()
                    && outcome.attempts().all(|other| other.folder() != Some(it))
            };
            let attempts = outcome.trial.as_ref().map_or(repeat.get().into(), |_| 1);
            let folders = folders_of(&outcome.name).filter(is_unused).take(attempts);
            jobs.extend(folders.map(|folder| Job {
                name: outcome.name.clone(),
                folder: Some(folder),
                ..plan.clone().into()
            }));
        }
        Ok(jobs)
    }

    /// The release and the driver's name and version are compared later, once a cluster is up.
    pub fn must_have_tested(&self, ours: &UnderTest) -> Result {
        let mut recorded = self.scope.under_test.clone();
        if recorded.is_empty() {
            recorded.extend(self.under_test_by_its_histories(ours));
        }
        let place = self.out.display();
        let differences = recorded.iter().map(|it| it.difference(ours));
        match differences.min() {
            Some(None) => Ok(()),
            Some(Some(what)) => refuse(format!("the run in {place} had another {what}")),
            None => refuse(format!(
                "the report in {place} does not say what was tested"
            )),
        }
    }

    /// A report of release 0.1.0 has no more than this.
    fn under_test_by_its_histories(&self, ours: &UnderTest) -> Option<UnderTest> {
        let mut histories = self.report.results.iter().flat_map(|it| &it.history);
        let header = histories.find_map(|it| Some(history::read(&self.out.join(it)).ok()?.0))?;
        Some(UnderTest {
            subject: header.subject,
            defect: header.defect,
            ..ours.clone()
        })
    }
}

/// A run that was killed can have seen a failure that is in its history and not yet in its report.
fn with_unreported_failures(outcome: Outcome, out: &Path) -> Option<Outcome> {
    let folders = folders_of(&outcome.name).take_while(|it| out.join(it).exists());
    let unreported =
        folders.filter(|it| outcome.attempts().all(|other| other.folder() != Some(it)));
    let failures = Vec::from_iter(unreported.filter_map(|folder| {
        let [history, _] = files_of_trial(&folder);
        let judged = Outcome::of_history(&out.join(&history)).ok()?;
        (judged.verdict == Verdict::Failed).then(|| Outcome {
            history: Some(history),
            tags: outcome.tags.clone(),
            defect: outcome.defect.clone(),
            trial: outcome.trial.clone(),
            ..judged
        })
    }));
    Outcome::of_attempts([vec![outcome], failures].concat())
}

fn went_wrong(outcome: &Outcome) -> bool {
    matches!(outcome.verdict, Verdict::Failed | Verdict::Inconclusive)
}

pub fn refuse<T>(why: impl Display) -> Result<T> {
    let remedy = "give the first run's paths and options, or leave out --rerun-failed";
    Err(Error::Usage(format!("{why}: {remedy}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("s.fails.block", Verdict::Failed, 2)]
    #[case("s.passes.block", Verdict::Inconclusive, 1)]
    fn a_failure_that_a_killed_run_had_not_yet_reported_stands(
        #[case] folder: &str,
        #[case] verdict: Verdict,
        #[case] attempts: usize,
    ) {
        let out = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/results/run");
        let name = folder.replace('.', "::");
        let open = Outcome::unrun(&name, Verdict::Inconclusive, String::new());
        let outcome = with_unreported_failures(open, &out).unwrap();
        assert_eq!(outcome.verdict, verdict);
        assert_eq!(outcome.attempts().count(), attempts);
    }
}
