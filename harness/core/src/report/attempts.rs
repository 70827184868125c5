//! Completes a report with the results of a rerun. Every attempt stays in it.

use std::collections::BTreeMap;

use super::tested::Tested;
use super::{Environment, Outcome, Report, Scope, Verdict, text};

impl Report {
    pub fn completed_by(self, rerun: Self) -> Self {
        let scope = (self.scope.zip(rerun.scope)).map(|(first, second)| {
            let mut scope = first.before(second);
            for it in &rerun.results {
                scope.other_shards.remove(it.trial());
            }
            scope
        });
        let mut trials = BTreeMap::<_, Vec<Outcome>>::new();
        for outcome in self.results.into_iter().chain(rerun.results) {
            let attempts = trials.entry(outcome.name.clone()).or_default();
            attempts.push(outcome);
        }
        let results = trials.into_values().filter_map(Outcome::of_attempts);
        let (first, second) = (self.environment, rerun.environment);
        Self {
            environment: Environment {
                kubernetes: first.kubernetes.or(second.kubernetes),
                cluster_seconds: first.cluster_seconds.max(second.cluster_seconds),
                driver: first.driver.or(second.driver),
                tested: (first.tested.into_iter().chain(second.tested)).reduce(Tested::unite),
                left_in_backend: &first.left_in_backend | &second.left_in_backend,
                new_in_backend: &first.new_in_backend | &second.new_in_backend,
                undeleted: [first.undeleted, second.undeleted].concat(),
            },
            seconds: self.seconds + rerun.seconds,
            scope,
            results: results.collect(),
            ..self
        }
    }
}

impl Environment {
    /// What keeps results from `other` from completing these. What never started matches anything.
    pub fn mismatch(&self, other: &Self) -> Option<String> {
        let facts = |it: &Self| {
            let release = it.kubernetes.as_ref().map(|it| format!("Kubernetes {it}"));
            [release, it.driver.as_ref().map(|it| text::driver(Some(it)))]
        };
        let pairs = facts(self).into_iter().zip(facts(other));
        let (first, second) = pairs.flat_map(|(a, b)| a.zip(b)).find(|(a, b)| a != b)?;
        Some(format!(
            "the first run had {first}, and this one has {second}"
        ))
    }
}

impl Scope {
    /// A rerun makes up for an interruption, but cannot undo a driver's crash or a failed clean-up.
    fn before(mut self, mut rerun: Self) -> Self {
        let interruptions = std::mem::take(&mut self.interruptions);
        let lasting = (self.troubles.drain(..)).filter(|it| !interruptions.contains(it));
        self.earlier_troubles.extend(lasting);
        if self.under_test.is_empty() {
            (self.earlier_troubles).push("what was under test was not recorded".to_owned());
        }
        rerun.other_shards.clear();
        self.extend(rerun);
        self
    }
}

impl Outcome {
    /// Joins a trial's outcomes, oldest first. The last failure stands for it, since a race that showed
    /// once is there. Without one, the last attempt that showed the most does.
    pub fn of_attempts(outcomes: Vec<Self>) -> Option<Self> {
        let mut attempts = Vec::from_iter(outcomes.into_iter().flat_map(|mut outcome| {
            let mut all = std::mem::take(&mut outcome.other_attempts);
            all.push(outcome);
            all.sort_by_key(|it| it.attempt);
            all
        }));
        if attempts.len() == 1 {
            return attempts.pop();
        }
        for (number, it) in (1..).zip(&mut attempts) {
            (it.attempt, it.flaky) = (Some(number), false);
        }
        let rank = |it: &Self| match it.verdict {
            Verdict::Failed => 6,
            _ if it.has_failed() => 5,
            Verdict::KnownFailure => 4,
            Verdict::Passed => 3,
            // It could run once, so to skip it later settles nothing.
            Verdict::Inconclusive if it.history.is_some() => 2,
            Verdict::Skipped => 1,
            Verdict::Inconclusive => 0,
        };
        let (index, _) = attempts.iter().enumerate().max_by_key(|it| rank(it.1))?;
        let deciding = attempts.remove(index);
        Some(Self {
            flaky: deciding.has_failed() && attempts.iter().any(|it| it.verdict == Verdict::Passed),
            other_attempts: attempts,
            ..deciding
        })
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.other_attempts)
    }
}
