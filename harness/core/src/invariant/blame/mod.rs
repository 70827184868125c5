//! Who is at fault for a violation, where the history shows it. A wrong accusation is worse than
//! none, so every rule here gives up at the first other explanation.

mod case;
mod data;
mod leftovers;
mod party;
mod rules;
mod stuck;
mod trail;

pub(super) use self::case::Case;
pub use self::party::{Blame, Evidence, Party};
pub(super) use self::trail::Trail;
