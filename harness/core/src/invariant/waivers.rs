//! Which of a trial's `allow` and `knownFailures` entries covers a violation, and until when.

use plugfest_contract::Outcome;

use crate::history::{Event, Finding, Header, Record, Time, World};
use crate::scenario::{Consumer, Until, Waiver};

pub(super) struct Waivers {
    allowed: Vec<Entry>,
    known: Vec<Entry>,
}

struct Entry {
    waiver: Waiver,
    is_used: bool,
    ended: Option<Time>,
}

impl Waivers {
    pub fn new(header: &Header) -> Self {
        let entries = |waivers: &[Waiver]| {
            Vec::from_iter(waivers.iter().map(|it| Entry {
                waiver: it.clone(),
                is_used: false,
                ended: None,
            }))
        };
        Self {
            allowed: entries(&header.allow),
            known: entries(&header.known_failures),
        }
    }

    /// Before the invariants look at the state at rest.
    pub fn end_the_steps(&mut self, t: Time) {
        let all = self.allowed.iter_mut().chain(&mut self.known);
        for it in all.filter(|it| it.waiver.until == Some(Until::Steps)) {
            it.ended = t.checked_sub(1);
        }
    }

    /// `world` has `record` in it.
    pub fn see(&mut self, world: &World, record: &Record) {
        let recovered = || {
            let Event::Io { pod, report, .. } = &record.event else {
                return None;
            };
            let (consumer, volume) = world.disk_in(pod, report)?;
            let works = world.disk_works(consumer, &report.disk, record.t).is_ok();
            let has_written = works && matches!(report.outcome, Outcome::Wrote { .. });
            volume.filter(|it| has_written && is_published(world, it))
        };
        for it in self.allowed.iter_mut().chain(&mut self.known) {
            let ends = match it.waiver.until {
                None | Some(Until::End) => false,
                Some(_) if matches!(record.event, Event::Rest { .. }) => true,
                Some(Until::Steps | Until::Rest) => false,
                Some(Until::Recovery) => it.is_used && recovered() == it.waiver.volume.as_deref(),
            };
            it.ended = it.ended.or(ends.then_some(record.t));
        }
    }

    /// The reason. `t` is when the violation happened, which can be before it was confirmed.
    pub fn allow(&mut self, finding: &Finding, t: Time) -> Option<String> {
        cover(&mut self.allowed, finding, t)
    }

    /// The address.
    pub fn know(&mut self, finding: &Finding, t: Time) -> Option<String> {
        cover(&mut self.known, finding, t)
    }

    /// The known failures that should have shown. Entries with one address are one failure.
    pub fn unshown(&self, has_shown: impl Fn(&str) -> bool) -> Vec<String> {
        let due = self.known.iter().map(|it| &it.waiver);
        let due = due.filter(|it| !it.sometimes && !has_shown(&it.why));
        let addresses = std::collections::BTreeSet::from_iter(due.map(|it| it.why.clone()));
        addresses.into_iter().collect()
    }
}

/// An open disk takes writes until its detach, and its pod can still be reported as running by then.
fn is_published(world: &World, volume: &str) -> bool {
    let handle = world.volumes.handle_of(volume).unwrap_or_default();
    let mut held = world.ledger.held.iter().filter(|it| it.0.0 == handle);
    !world.sees_calls()
        || (held.any(|it| !it.1.published.is_empty())
            && world.in_flight.values().all(|it| it.volume != handle))
}

fn cover(entries: &mut [Entry], finding: &Finding, t: Time) -> Option<String> {
    let (kind, detail) = (finding.detail.kind(), &finding.detail);
    let entry = entries.iter_mut().find(|Entry { waiver, ended, .. }| {
        let pod = waiver.pod.clone().map(Consumer::Pod);
        waiver.invariant == kind.invariant()
            && (waiver.kinds.is_empty() || waiver.kinds.contains(&kind))
            && (waiver.volume.is_none() || waiver.volume == finding.volume)
            && (pod.is_none() || pod.as_ref() == detail.consumer())
            && (waiver.rule.is_none() || waiver.rule == detail.rule())
            && ended.is_none_or(|it| t <= it)
    })?;
    entry.is_used = true;
    Some(entry.waiver.why.clone())
}
