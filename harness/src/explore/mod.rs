//! Finds failures that nobody has written down, and shrinks each to a scenario file.
//!
//! Only `lab`, `findings` and `search` do I/O. What to run, and what a run has shown, are functions
//! of scenarios and histories.

mod case;
mod cuts;
mod draft;
mod findings;
mod generate;
mod inject;
mod lab;
mod points;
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
pub use self::generate::Generator;
pub use self::lab::{Earlier, Lab};
pub use self::search::{Explorer, Limit, Settings, Sweep};
