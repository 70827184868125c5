//! What a run found, for people and for programs. All of it derives from the histories.

mod attempts;
mod conformance;
mod course;
pub mod junit;
mod latency;
mod layout;
pub mod markdown;
mod merge;
pub mod page;
mod run;
mod scope;
mod stored;
mod story;
pub mod terminal;
mod tested;
mod text;
mod timeline;

pub use self::conformance::Statement;
pub use self::layout::*;
pub use self::merge::{Unmergeable, merge};
pub use self::run::{Parting, Run};
pub use self::scope::{Profile, Scope, Suite, UnderTest};
pub use self::stored::{Driver, Environment, Exit, Outcome, Report};
pub use self::tested::{Class, Tested};
pub use self::text::{counted, harmless};
pub use self::timeline::text::Focus;
pub use crate::invariant::Verdict;

#[cfg(test)]
mod tests;
