//! Shrinks each finding, and sees how well the result reproduces.

use futures::future::join_all;

use super::Explorer;
use crate::error::Result;
use crate::explore::case::Case;
use crate::explore::run::Status;
use crate::explore::shrink::Shrinker;
use crate::report::counted;

/// Most of a larger batch would be wasted, since all but its best result are out of date at once.
const LARGEST_BATCH: usize = 6;

impl Explorer<'_> {
    pub async fn shrink_all(&mut self) -> Result {
        let mut index = 0;
        while index < self.findings.new.len() && !self.case_runner.has_to_stop() {
            self.shrink(index).await?;
            match self.findings.merge(index) {
                Some(twin) => {
                    let name = &twin.name;
                    self.say(format!(
                        "{name} has turned out to be the same as another finding"
                    ));
                    self.case_runner.discard(&twin.best.outcome);
                    self.case_runner.results.remove(&twin.file)?;
                }
                None => index += 1,
            }
            self.save()?;
        }
        Ok(())
    }

    async fn shrink(&mut self, index: usize) -> Result {
        let (case_runner, finding) = (self.case_runner, &self.findings.new[index]);
        let (name, first) = (finding.name.clone(), finding.best.clone());
        let symptom = finding.violation.symptom();
        let mut shrinker = Shrinker::new(first.clone(), symptom.clone());
        let mut runs = 0;
        while runs < self.settings.shrink_runs && !case_runner.has_to_stop() {
            let best = &self.findings.new[index].best.case;
            // Those that need a cluster to themselves would only queue.
            let is_disruptive = best.plan.is_disruptive();
            let batch = if is_disruptive { 2 } else { LARGEST_BATCH };
            let left = self.settings.shrink_runs - runs;
            let candidates = shrinker.candidates(batch.min(case_runner.jobs).min(left));
            if candidates.is_empty() {
                break;
            }
            let (steps, so_far) = (counted(best.steps.len(), "step"), counted(runs, "run"));
            self.say(format!("shrinking {name}: {steps} after {so_far}"));
            let results = join_all(candidates.into_iter().map(|it| {
                runs += 1;
                let run =
                    case_runner.run(format!("shrink::{name}::{runs}"), it.case, Some(&symptom));
                async { (it.cuts, run.await) }
            }))
            .await;
            let mut spare: Vec<_> = results.iter().map(|(_, run)| run.outcome.clone()).collect();
            let finding = &mut self.findings.new[index];
            finding.shrink_runs = runs;
            if let Some(best) = shrinker.learn(results) {
                spare.retain(|it| it.name != best.outcome.name);
                spare.push(finding.replace(best.clone()));
            }
            spare.retain(|it| it.name != first.outcome.name);
            spare.iter().for_each(|it| case_runner.discard(it));
            self.save()?;
        }
        let smallest = self.findings.new[index].best.case.clone();
        let has_shrunk = smallest.text() != first.case.text();
        // A cut may have kept the failure by luck, and made it too rare to be of use.
        if !self.confirm(index, smallest, "again").await && has_shrunk {
            self.confirm(index, first.case, "unshrunk").await;
        }
        if self.findings.new[index].best.outcome.name != first.outcome.name {
            case_runner.discard(&first.outcome);
        }
        Ok(())
    }

    /// Runs a case again, and makes it the finding's if it fails. Returns whether it did.
    async fn confirm(&mut self, index: usize, case: Case, label: &str) -> bool {
        let (case_runner, finding) = (self.case_runner, &self.findings.new[index]);
        let (symptom, repeats) = (finding.violation.symptom(), self.settings.repeats);
        if repeats == 0 || case_runner.has_to_stop() {
            return false;
        }
        let (steps, times) = (counted(case.steps.len(), "step"), counted(repeats, "time"));
        self.say(format!("repeating {}: {steps}, {times}", finding.name));
        // The first goes on to its end, so that there are logs and all the consequences to read.
        let runs = (1..=repeats).map(|round| {
            let name = format!("{label}::{}::{round}", finding.name);
            case_runner.run(name, case.clone(), Some(&symptom).filter(|_| round > 1))
        });
        let (failed, others): (Vec<_>, Vec<_>) =
            (join_all(runs).await.into_iter()).partition(|it| it.finding_of(&symptom).is_some());
        let judged = others
            .iter()
            .filter(|it| !matches!(it.status, Status::Inconclusive | Status::Skipped));
        let (finding, has_failed) = (&mut self.findings.new[index], !failed.is_empty());
        if has_failed || finding.best.case.text() == case.text() {
            finding.reproduced = (failed.len(), failed.len() + judged.count());
        }
        let mut failed = failed.into_iter();
        let replaced = failed.next().map(|it| finding.replace(it));
        (failed.chain(others).map(|it| it.outcome).chain(replaced))
            .for_each(|it| case_runner.discard(&it));
        has_failed
    }
}
