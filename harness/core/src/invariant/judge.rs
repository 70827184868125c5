//! Feeds a history to every invariant, and gives the verdict.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::blame::{Case, Trail};
use super::check::{Breach, Breaches, Check};
use super::known_bugs::Triggers;
use super::stopwatch::{Stopwatch, Timings};
use super::violation::{Cause, Violation};
use super::{
    bounded_churn, claim_before_launch, converges, csi_contract, csi_order, data_intact,
    fresh_pod_uid, no_orphans, no_sync_failed, phase_order, stays_attached,
};
use crate::history::{Event, Header, Record, World};
use crate::kind::Invariant;
use crate::scenario::Waiver;

/// A fault that lasts breaks an invariant again and again, in slightly different words.
const MOST_PER_VOLUME: usize = 8;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Passed,
    KnownFailure,
    Skipped,
    Failed,
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub violations: Vec<Violation>,
    pub not_checked: BTreeMap<Invariant, String>,
    pub timings: Timings,
}

fn checks() -> Vec<(Invariant, Box<dyn Check>)> {
    fn check<C: Check + Default + 'static>(invariant: Invariant) -> (Invariant, Box<dyn Check>) {
        (invariant, Box::<C>::default())
    }
    vec![
        check::<no_sync_failed::NoSyncFailed>(Invariant::NoSyncFailed),
        check::<no_orphans::NoOrphans>(Invariant::NoOrphans),
        check::<stays_attached::StaysAttached>(Invariant::StaysAttached),
        check::<data_intact::DataIntact>(Invariant::DataIntact),
        check::<fresh_pod_uid::FreshPodUid>(Invariant::FreshPodUid),
        check::<phase_order::PhaseOrder>(Invariant::PhaseOrder),
        check::<claim_before_launch::ClaimBeforeLaunch>(Invariant::ClaimBeforeLaunch),
        check::<csi_order::CsiOrder>(Invariant::CsiOrder),
        check::<csi_contract::CsiContract>(Invariant::CsiContract),
        check::<bounded_churn::BoundedChurn>(Invariant::BoundedChurn),
        check::<converges::Converges>(Invariant::Converges),
    ]
}

/// An invariant, a volume, and the known failure if any: repeats of that must leave room for a new one.
type Topic = (Invariant, Option<String>, Option<String>);

pub struct Judge {
    world: World,
    checks: Vec<(Invariant, Box<dyn Check>)>,
    breaches: Breaches,
    trail: Trail,
    triggers: Triggers,
    stopwatch: Stopwatch,
    violations: Vec<Violation>,
    said: BTreeMap<Topic, BTreeSet<String>>,
    /// The history reached its end, by way of both checks for orphans.
    milestones: [bool; 3],
    doubt: Option<String>,
    first_skipped: Option<usize>,
}

impl Judge {
    pub fn new(header: Header) -> Self {
        // With part of its evidence missing, an invariant would blame a correct system.
        let mut checks = checks();
        checks.retain(|(invariant, _)| !header.not_checked.contains_key(invariant));
        Self {
            world: World::new(header),
            checks,
            breaches: Breaches::default(),
            trail: Trail::default(),
            triggers: Triggers::default(),
            stopwatch: Stopwatch::default(),
            violations: Vec::new(),
            said: BTreeMap::new(),
            milestones: [false; 3],
            doubt: None,
            first_skipped: None,
        }
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    pub fn needs_snapshot(&self) -> bool {
        self.world.broken.is_none() && self.checks.iter().any(|(_, it)| it.needs_snapshot())
    }

    pub fn see(&mut self, record: &Record) {
        self.breaches.now.t = record.t;
        self.breaches.now.record += 1;
        match record.event {
            Event::Step { line, .. } => self.breaches.now.line = line,
            Event::Relisted { after, until } => {
                self.breaches.unseen.add(after.saturating_add(1), until)
            }
            Event::Rest { .. } => self.milestones[0] = true,
            Event::Cleaned {} => self.milestones[1] = true,
            Event::Doubt { ref reason, .. } => {
                self.doubt.get_or_insert_with(|| reason.clone());
            }
            Event::Skipped { line } => self.first_skipped = self.first_skipped.or(Some(line)),
            Event::End {} => self.milestones[2] = true,
            _ => {}
        }
        if self.world.broken.is_none() {
            self.trail
                .see(&self.world, &record.event, self.breaches.now);
            self.triggers.see(&self.world, record);
            for index in 0..self.checks.len() {
                let (invariant, check) = &mut self.checks[index];
                let invariant = *invariant;
                check.see(&self.world, &record.event, &mut self.breaches);
                for breach in std::mem::take(&mut self.breaches.found) {
                    self.note(invariant, breach, &record.event);
                }
            }
        }
        self.stopwatch.start(&self.world, record);
        self.world.apply(record);
        self.stopwatch.stop(&self.world);
    }

    fn note(&mut self, invariant: Invariant, breach: Breach, event: &Event) {
        let (header, finding) = (&self.world.header, &breach.finding);
        let covers = |waiver: &&Waiver| {
            waiver.invariant == invariant
                && (waiver.volume.is_none() || waiver.volume == finding.volume)
                && waiver.kind.is_none_or(|it| it == finding.detail.kind())
        };
        let known = header.known_failures.iter().find(covers);
        let (world, t) = (&self.world, breach.moment.t);
        let bug = self.triggers.recognise(world, finding, t);
        let waived = bug.filter(|it| header.waived_bugs.contains(*it));
        let known = known.map(|it| &*it.why).or(waived).map(str::to_owned);
        let message = finding.detail.to_string();
        let topic = (invariant, finding.volume.clone(), known.clone());
        let said = self.said.entry(topic).or_default();
        if header.allow.iter().any(|it| covers(&it))
            || said.len() >= MOST_PER_VOLUME
            || !said.insert(message.clone())
        {
            return self.trail.note(invariant, finding.volume.clone(), None);
        }
        let case = Case {
            world: &self.world,
            trail: &self.trail,
            event,
            breach: &breach,
        };
        let blame = case.blame(invariant);
        self.trail
            .note(invariant, finding.volume.clone(), blame.clone());
        self.violations.push(Violation {
            invariant,
            cause: Some(Cause::of(&finding.detail, bug)),
            line: breach.moment.line,
            t: breach.moment.t,
            known,
            volume: breach.finding.volume,
            message,
            blame,
        });
    }

    /// A violation outranks a broken environment: it was seen while the evidence was still good.
    pub fn judgement(&self) -> Judgement {
        let header = &self.world.header;
        let cut_off = (self.milestones != [true; 3])
            .then(|| "the history ends before the trial does".to_owned());
        let unfired = self.world.gates.unfired();
        let unfired = unfired.map(|gate| format!("gate `{gate}` never fired"));
        let blind = header.not_checked.get(&Invariant::NoOrphans);
        let blind = blind.map(|why| format!("no-orphans was not checked: {why}"));
        // A wait that is allowed to run out still ends the steps.
        let is_explained = (self.violations.iter()).any(|it| it.invariant == Invariant::Converges);
        let skipped = self.first_skipped.filter(|_| !is_explained);
        let skipped = skipped.map(|line| format!("the steps from line {line} on were not taken"));
        let (broken, doubt) = (self.world.broken.clone(), self.doubt.clone());
        let doubts = [broken, cut_off, unfired, doubt, blind, skipped];
        let doubt = doubts.into_iter().flatten().next();
        let mut violations = self.violations.clone();
        violations.sort_by_key(|violation| violation.t);
        let is_unseen =
            |it: &&Waiver| (violations.iter()).all(|seen| seen.known.as_ref() != Some(&it.why));
        let (verdict, reason) = match doubt {
            doubt if violations.iter().any(|it| it.known.is_none()) => (Verdict::Failed, doubt),
            Some(doubt) => (Verdict::Inconclusive, Some(doubt)),
            None if violations.is_empty() => {
                let unseen = header.known_failures.iter().find(is_unseen);
                let reason = unseen.map(|it| format!("the known failure {} did not show", it.why));
                (Verdict::Passed, reason)
            }
            None => (Verdict::KnownFailure, None),
        };
        let mut not_checked = BTreeMap::from_iter(header.partly_checked.clone());
        if let Some(why) = &header.nodes_not_checked {
            not_checked.insert(Invariant::NoOrphans, format!("on the nodes, since {why}"));
        }
        not_checked.extend(header.not_checked.clone());
        Judgement {
            verdict,
            reason,
            violations,
            not_checked,
            timings: self.stopwatch.timings(),
        }
    }
}
