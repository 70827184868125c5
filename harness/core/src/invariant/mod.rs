//! The invariants: pure functions of the history, fed live and again by `plugfest check`.
//!
//! Each sees every record together with the world as it was just before. Where the order of two
//! things is ambiguous, there is no violation.

mod blame;
mod bounded_churn;
mod claim_before_launch;
mod converges;
mod csi_contract;
mod csi_order;
mod data_intact;
mod fresh_pod_uid;
mod judge;
pub mod known_bugs;
mod no_orphans;
mod no_sync_failed;
mod phase_order;
mod stays_attached;
mod stopwatch;
#[cfg(test)]
mod tests;
mod unseen;
mod violation;

pub use self::blame::{Blame, Evidence, Party};
pub use self::judge::{Judge, Judgement, Verdict};
pub use self::stopwatch::Timings;
pub use self::violation::{Cause, Symptom, Violation};
use crate::history::{Detail, Event, Finding, World};
pub use crate::kind::{Invariant, Kind};

trait Check: Send {
    /// `world` does not have `event` in it yet.
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches);

    /// It has a suspicion that only a new snapshot of the nodes can confirm.
    fn needs_snapshot(&self) -> bool {
        false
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
        check::<fresh_pod_uid::FreshPodUid>(Invariant::FreshPodUid),
        check::<phase_order::PhaseOrder>(Invariant::PhaseOrder),
        check::<claim_before_launch::ClaimBeforeLaunch>(Invariant::ClaimBeforeLaunch),
        check::<csi_order::CsiOrder>(Invariant::CsiOrder),
        check::<csi_contract::CsiContract>(Invariant::CsiContract),
        check::<bounded_churn::BoundedChurn>(Invariant::BoundedChurn),
        check::<converges::Converges>(Invariant::Converges),
    ]
}

/// Where in the trial something happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    /// How many records had come by then.
    record: usize,
    line: usize,
    t: crate::history::Time,
}

struct Breach {
    moment: Moment,
    finding: Finding,
}

/// What a check finds in one record.
#[derive(Default)]
struct Breaches {
    now: Moment,
    found: Vec<Breach>,
    unseen: unseen::Unseen,
}

impl Breaches {
    fn add(&mut self, volume: Option<&str>, detail: Detail) {
        self.add_at(self.now, volume, detail);
    }

    fn add_at(&mut self, moment: Moment, volume: Option<&str>, detail: Detail) {
        let finding = Finding::new(volume, detail);
        self.found.push(Breach { moment, finding });
    }

    /// Whether every version that came shortly before this one was seen.
    fn saw_up_to(&self, version: u64) -> bool {
        !self.unseen.contains(version)
    }
}
