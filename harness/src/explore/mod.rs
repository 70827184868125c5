//! Finds failures that nobody has written down, and shrinks each to a scenario file.
//!
//! Only `case_runner`, `findings` and `search` do I/O. What to run, and what a run has shown, are functions
//! of scenarios and histories.

mod case;
mod case_runner;
mod cuts;
mod draft;
mod findings;
mod generate;
mod inject;
mod points;
mod power_loss;
mod refinement;
mod run;
mod search;
mod shrink;
mod summary;
#[cfg(test)]
mod tests;
mod waits;
mod write;

#[cfg(test)]
pub use self::case::Case;
pub use self::case_runner::{CaseRunner, Earlier};
pub use self::generate::Generator;
pub use self::search::{Explorer, Limit, Settings, Sweep};
