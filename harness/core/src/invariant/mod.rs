//! The invariants: pure functions of the history, fed live and again by `plugfest check`.
//!
//! Each sees every record together with the world as it was just before. Where the order of two
//! things is ambiguous, there is no violation.

mod as_requested;
mod blame;
mod bounded_churn;
mod check;
mod claim_before_launch;
mod converges;
mod csi_contract;
mod csi_order;
mod data_intact;
mod evidence;
mod fencing;
mod fresh_pod_uid;
mod judge;
pub mod known_bugs;
mod no_orphans;
mod no_sync_failed;
mod one_writer;
mod phase_order;
mod stays_attached;
mod stopwatch;
#[cfg(test)]
mod tests;
mod unseen;
mod violation;
mod waivers;

pub use self::blame::{Blame, Evidence, Party};
pub use self::judge::{Judge, Judgement, Verdict};
pub use self::stopwatch::Timings;
pub use self::violation::{Cause, Symptom, Violation};
pub use crate::kind::{Invariant, Kind};
