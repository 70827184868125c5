//! Chooses which smaller scenarios to try. Each costs a trial, so it uses all that it has learnt.

use std::collections::BTreeSet;

use super::case::Case;
use super::cuts::{self, Cut};
use super::run::Run;
use super::waits::WaitExpectation;
use crate::invariant::{Invariant, Symptom};

pub struct Shrinker {
    symptom: Symptom,
    best: Run,
    /// The text of every case that was handed out.
    tried: BTreeSet<String>,
    /// A cut that lost the failure will most likely lose it again, so the others come first.
    in_vain: BTreeSet<Cut>,
    /// Each of these kept the failure, or should by the history. They are tried together.
    promising: Vec<Cut>,
}

pub struct Candidate {
    pub cuts: Vec<Cut>,
    pub case: Case,
}

impl Shrinker {
    pub fn new(best: Run, symptom: Symptom) -> Self {
        let mut shrinker = Self {
            symptom,
            best,
            tried: BTreeSet::new(),
            in_vain: BTreeSet::new(),
            promising: Vec::new(),
        };
        shrinker.promising = shrinker.hints();
        shrinker
    }

    fn hints(&self) -> Vec<Cut> {
        let (best, draft) = (&self.best, &self.best.case.draft);
        let bystanders = best.finding_of(&self.symptom).map(|it| best.bystanders(it));
        let volumes = draft.names("volumes").into_iter();
        let unused = volumes.filter(|it| !draft.uses(it));
        let steps = bystanders.filter(|it| !it.is_empty()).map(Cut::Steps);
        steps.into_iter().chain(unused.map(Cut::Volume)).collect()
    }

    /// At most `most` to run at once. None once no cut is left that keeps the failure.
    pub fn candidates(&mut self, most: usize) -> Vec<Candidate> {
        let promising = std::mem::take(&mut self.promising);
        // Whatever else was tried beside it would be smaller by less.
        if let Some(sure) = self.candidate(promising.clone()) {
            return vec![sure];
        }
        let cuts = cuts::cuts(&self.best.case.draft);
        let all = promising.into_iter().chain(cuts);
        let (mut again, fresh): (Vec<_>, Vec<_>) = all.partition(|it| self.in_vain.contains(it));
        // Of those, only the removal of one step is worth another run.
        again.retain(|it| matches!(it, Cut::Steps(steps) if steps.len() == 1));
        let mut try_all = |cuts: Vec<Cut>| -> Vec<_> {
            let candidates = cuts.into_iter().filter_map(|cut| self.candidate(vec![cut]));
            candidates.take(most).collect()
        };
        match try_all(fresh) {
            none if none.is_empty() => try_all(again),
            candidates => candidates,
        }
    }

    fn candidate(&mut self, cuts: Vec<Cut>) -> Option<Candidate> {
        let case = cuts::apply(&self.best.case, &cuts).filter(|it| self.could_count(it))?;
        (self.tried.insert(case.text().to_owned())).then_some(Candidate { cuts, case })
    }

    /// A time-out that counts only on its author's word says nothing once an earlier step has gone.
    fn could_count(&self, smaller: &Case) -> bool {
        let case = &self.best.case;
        let line = self.best.finding_of(&self.symptom).map_or(0, |it| it.line);
        let id = case.steps.get(&line);
        let mut lines = smaller.steps.iter().filter(|it| id == Some(it.1));
        self.symptom.invariant != Invariant::Converges
            || case.waits.at(line) == WaitExpectation::Owed
            || lines.all(|(line, _)| smaller.demands(*line))
    }

    /// Returns the run that has become the best, if one has.
    pub fn learn(&mut self, results: Vec<(Vec<Cut>, Run)>) -> Option<&Run> {
        let has_kept_it = |run: &Run| run.is_on_course && run.finding_of(&self.symptom).is_some();
        let (mut kept, lost): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|it| has_kept_it(&it.1));
        for (cuts, _) in lost {
            match &cuts[..] {
                [only] => drop(self.in_vain.insert(only.clone())),
                // Together they were too much, which says nothing of each.
                _ => self.promising = cuts,
            }
        }
        kept.sort_by_cached_key(|(_, run)| run.case.size());
        let mut kept = kept.into_iter();
        self.best = kept.next()?.1;
        let others = kept.flat_map(|(cuts, _)| cuts);
        self.promising = others.chain(self.hints()).collect();
        Some(&self.best)
    }
}
