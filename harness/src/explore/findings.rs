//! What has been found so far. Each change is on disk at once, so that a stop loses nothing.

use std::collections::BTreeMap;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::run::Run;
use super::write::Written;
use crate::invariant::{Invariant, Violation};
use crate::report::{FOUND, Outcome, counted, harmless};

/// The failures that have one cause.
pub struct Finding {
    pub name: String,
    /// Among the results.
    pub file: String,
    /// The trial that it was first seen in, and that trial's number.
    pub first: (String, usize),
    pub seen: usize,
    pub steps_before: usize,
    /// The smallest scenario that showed it, and its violation there.
    pub best: Run,
    pub violation: Violation,
    pub shrink_runs: usize,
    /// In how many of how many further runs `best` failed again.
    pub reproduced: (usize, usize),
}

#[derive(Default)]
pub struct Findings {
    pub new: Vec<Finding>,
    /// By address: how often, and the first trial.
    pub known: BTreeMap<String, (usize, Outcome)>,
}

impl Finding {
    /// Returns the run that it takes the place of.
    pub fn replace(&mut self, run: Run) -> Outcome {
        if let Some(violation) = run.finding_of(&self.violation.symptom()) {
            self.violation = violation.clone();
        }
        std::mem::replace(&mut self.best, run).outcome
    }

    /// Shrinking can show that two findings are one.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.violation.symptom() == other.violation.symptom() || self.scenario() == other.scenario()
    }

    fn scenario(&self) -> String {
        let mut draft = self.best.case.draft.clone();
        let description = json!(self.violation.invariant.sentence());
        draft.head.insert("description".into(), description);
        Written::of(&draft).text()
    }

    /// The notes come last, so that the lines are those that the history names.
    pub fn text(&self, kubernetes: Option<&str>) -> String {
        let Violation { message, line, .. } = &self.violation;
        let (title, trial) = (self.violation.title(), &self.first.0);
        let place = (*line > 0).then(|| format!(" at line {line}"));
        let release = kubernetes.map(|it| format!(" on Kubernetes {it}"));
        let defect = self.best.outcome.defect.as_ref();
        let defect = defect.map(|it| format!(" with --defect {it}"));
        let [place, release, defect] = [place, release, defect].map(Option::unwrap_or_default);
        let notes = [
            format!("It broke {title}{place}: {message}"),
            format!("Found by {trial}{release}{defect}."),
            reproduction(self.reproduced, self.violation.invariant),
        ];
        let notes = notes.map(|it| format!("# {}\n", harmless(&it).replace('\n', " ")));
        format!("{}\n{}", self.scenario(), notes.concat())
    }
}

impl Findings {
    /// Takes in a run that failed. Returns the run whose results are no longer needed, if any.
    /// `is_free` says whether a new finding may be saved under a name.
    pub fn add(
        &mut self,
        run: Run,
        number: usize,
        is_free: impl Fn(&str) -> bool,
    ) -> Option<Outcome> {
        let violation = run.findings().next()?.clone();
        let name = name_of(&violation);
        let Some(finding) = self.new.iter_mut().find(|it| it.name == name) else {
            let mut files = (1..).map(|number| match number {
                1 => format!("{FOUND}/{name}.yaml"),
                _ => format!("{FOUND}/{name}-{number}.yaml"),
            });
            self.new.push(Finding {
                file: files.find(|it| is_free(it))?,
                name,
                first: (run.outcome.name.clone(), number),
                seen: 1,
                steps_before: run.case.steps.len(),
                best: run,
                violation,
                shrink_runs: 0,
                reproduced: (0, 0),
            });
            return None;
        };
        finding.seen += 1;
        let rank = |it: &Run| {
            let is_disruptive = it.case.plan.is_disruptive();
            (!it.is_on_course, is_disruptive, it.case.size())
        };
        if rank(&run) >= rank(&finding.best) {
            return Some(run.outcome);
        }
        finding.steps_before = run.case.steps.len();
        Some(finding.replace(run))
    }

    /// Returns whether any of them was seen for the first time.
    pub fn add_known(&mut self, outcome: &Outcome) -> bool {
        let urls = outcome.violations.iter().filter_map(|it| it.known.clone());
        let before = self.known.len();
        for url in std::collections::BTreeSet::from_iter(urls) {
            let (seen, _) = self
                .known
                .entry(url)
                .or_insert_with(|| (0, outcome.clone()));
            *seen += 1;
        }
        self.known.len() > before
    }

    /// Joins the finding at `index` with an earlier one that is the same. Returns the one that goes.
    pub fn merge(&mut self, index: usize) -> Option<Finding> {
        let (later, mut before) = (self.new.get(index)?, self.new[..index].iter());
        let earlier = before.position(|it| it.is_same_as(later))?;
        let mut later = self.new.remove(index);
        let kept = &mut self.new[earlier];
        let rank = |it: &Finding| (it.reproduced.0 == 0, it.best.case.size());
        if rank(&later) < rank(kept) {
            std::mem::swap(kept, &mut later);
            std::mem::swap(&mut kept.first, &mut later.first);
        }
        kept.seen += later.seen;
        kept.shrink_runs += later.shrink_runs;
        Some(later)
    }
}

/// The same in every run, so that a cause that is found again replaces its own file.
fn name_of(violation: &Violation) -> String {
    let digest = Sha256::digest(json!(violation.cause).to_string());
    format!("{}-{}", violation.invariant, hex::encode(&digest[..3]))
}

pub fn reproduction((failed, runs): (usize, usize), invariant: Invariant) -> String {
    let hint = match (failed, invariant) {
        (0, Invariant::Converges) => " A starved machine does that too: try --timeout-scale.",
        _ => "",
    };
    match runs {
        0 => "It was not run again.".to_owned(),
        _ => format!(
            "It reproduced in {failed} of {}.{hint}",
            counted(runs, "run")
        ),
    }
}
