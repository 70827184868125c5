//! Feeds a history to every invariant, and gives the verdict.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::blame::{Case, Trail};
use super::check::{Breach, Breaches, Check};
use super::evidence::Evidence;
use super::known_bugs::Triggers;
use super::stopwatch::{Stopwatch, Timings};
use super::violation::{Cause, Violation};
use super::waivers::Waivers;
use super::{
    as_requested, bounded_churn, claim_before_launch, converges, csi_contract, csi_order,
    data_intact, fresh_pod_uid, no_orphans, no_sync_failed, one_writer, phase_order,
    stays_attached,
};
use crate::history::{Event, Header, Record, World};
use crate::kind::Invariant;
use crate::rule::Rule;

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
    /// What was excused, or is worth knowing, and does not change the verdict.
    pub notes: BTreeSet<String>,
    pub broken_shoulds: BTreeSet<Rule>,
    /// The addresses of the known failures that should have shown and did not.
    pub unshown: Vec<String>,
}

impl Judgement {
    /// Of a trial that saw nothing.
    pub fn bare(verdict: Verdict, reason: Option<String>) -> Self {
        Self {
            verdict,
            reason,
            violations: Vec::new(),
            not_checked: BTreeMap::new(),
            timings: Timings::default(),
            notes: BTreeSet::new(),
            broken_shoulds: BTreeSet::new(),
            unshown: Vec::new(),
        }
    }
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
        check::<as_requested::AsRequested>(Invariant::AsRequested),
        check::<one_writer::OneWriter>(Invariant::OneWriter),
        check::<fresh_pod_uid::FreshPodUid>(Invariant::FreshPodUid),
        check::<phase_order::PhaseOrder>(Invariant::PhaseOrder),
        check::<claim_before_launch::ClaimBeforeLaunch>(Invariant::ClaimBeforeLaunch),
        check::<csi_order::CsiOrder>(Invariant::CsiOrder),
        check::<csi_contract::CsiContract>(Invariant::CsiContract),
        check::<bounded_churn::BoundedChurn>(Invariant::BoundedChurn),
        check::<converges::Converges>(Invariant::Converges),
    ]
}

/// An invariant, a volume, a rule and a known failure: repeats of one must leave room for a new one.
type Topic = (Invariant, Option<String>, Option<Rule>, Option<String>);

pub struct Judge {
    world: World,
    checks: Vec<(Invariant, Box<dyn Check>)>,
    breaches: Breaches,
    trail: Trail,
    triggers: Triggers,
    evidence: Evidence,
    waivers: Waivers,
    stopwatch: Stopwatch,
    violations: Vec<Violation>,
    said: BTreeMap<Topic, BTreeSet<String>>,
    /// The history reached its end, by way of both checks for orphans.
    milestones: [bool; 4],
    doubt: Option<String>,
    first_skipped: Option<usize>,
}

impl Judge {
    pub fn new(header: Header) -> Self {
        // With part of its evidence missing, an invariant would blame a correct system.
        let mut checks = checks();
        checks.retain(|(invariant, _)| !header.not_checked.contains_key(invariant));
        Self {
            waivers: Waivers::new(&header),
            evidence: Evidence::default(),
            world: World::new(header),
            checks,
            breaches: Breaches::default(),
            trail: Trail::default(),
            triggers: Triggers::default(),
            stopwatch: Stopwatch::default(),
            violations: Vec::new(),
            said: BTreeMap::new(),
            milestones: [false; 4],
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
        let is_asked_for = self.checks.iter().any(|(_, it)| it.needs_snapshot());
        self.world.broken.is_none() && (is_asked_for || self.evidence.needs_snapshot(&self.world))
    }

    pub fn see(&mut self, record: &Record) {
        self.breaches.now.t = record.t;
        self.breaches.now.record += 1;
        match record.event {
            Event::Step { line, .. } => self.breaches.now.line = line,
            Event::Relisted { after, until } => {
                self.breaches.unseen.add(after.saturating_add(1), until)
            }
            Event::Rest { .. } => {
                self.milestones[0] = true;
                self.waivers.end_the_steps(record.t);
            }
            Event::Cleaned {} => self.milestones[1] = true,
            Event::Doubt { ref reason, .. } => {
                self.doubt.get_or_insert_with(|| reason.clone());
            }
            Event::Skipped { line } => self.first_skipped = self.first_skipped.or(Some(line)),
            Event::End {} => self.milestones[2] = true,
            Event::CleanUp {} => self.milestones[3] = true,
            _ => {}
        }
        let ends_a_wait = matches!(record.event, Event::Unmet { .. } | Event::Rest { .. });
        if ends_a_wait && self.world.broken.is_none() {
            self.world.broken = self.world.sandbox_failure();
        }
        if self.world.broken.is_none() {
            self.trail
                .see(&self.world, &record.event, self.breaches.now);
            self.triggers.see(&self.world, record);
            self.evidence.see(&self.world, &record.event);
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
        self.waivers.see(&self.world, record);
    }

    fn note(&mut self, invariant: Invariant, breach: Breach, event: &Event) {
        let (header, finding) = (&self.world.header, &breach.finding);
        let (world, t) = (&self.world, breach.moment.t);
        let bug = self.triggers.recognise(world, finding, t);
        let waived = bug.filter(|it| header.waived_bugs.contains(*it));
        let known = (self.waivers.know(finding, t)).or(waived.map(str::to_owned));
        let (message, detail) = (finding.detail.to_string(), &finding.detail);
        let topic = (
            invariant,
            finding.volume.clone(),
            detail.rule(),
            known.clone(),
        );
        let said = self.said.entry(topic).or_default();
        let allowed = self.waivers.allow(finding, t);
        let note = |why| format!("{invariant} / {} was allowed: {why}", detail.kind());
        self.breaches.notes.extend(allowed.as_ref().map(note));
        if allowed.is_some() || said.len() >= MOST_PER_VOLUME || !said.insert(message.clone()) {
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

    pub fn judgement(&self) -> Judgement {
        self.judgement_given(self.evidence.lack(&self.world))
    }

    /// A violation outranks a broken environment: it was seen while the evidence was still good.
    pub(super) fn judgement_given(&self, lack: Option<String>) -> Judgement {
        let header = &self.world.header;
        let cut_off = (self.milestones != [true; 4])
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
        let doubts = [broken, cut_off, unfired, doubt, blind, skipped, lack];
        let doubt = doubts.into_iter().flatten().next();
        let mut violations = self.violations.clone();
        violations.sort_by_key(|violation| violation.t);
        let has_shown = |url: &str| violations.iter().any(|it| it.known.as_deref() == Some(url));
        // A trial that did not run as written says nothing about a failure that it did not reach.
        let mut unshown = self.waivers.unshown(has_shown);
        unshown.retain(|_| doubt.is_none() && self.first_skipped.is_none());
        let (verdict, reason) = match doubt {
            doubt if violations.iter().any(|it| it.known.is_none()) => (Verdict::Failed, doubt),
            Some(doubt) => (Verdict::Inconclusive, Some(doubt)),
            None => {
                let reason =
                    (unshown.first()).map(|it| format!("the known failure {it} did not show"));
                match violations.is_empty() {
                    true => (Verdict::Passed, reason),
                    false => (Verdict::KnownFailure, reason),
                }
            }
        };
        let mut not_checked = self.breaches.partly_checked.clone();
        not_checked.extend(header.partly_checked.clone());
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
            notes: self.breaches.notes.clone(),
            broken_shoulds: self.breaches.broken_shoulds.clone(),
            unshown,
        }
    }
}
