//! Scenario files: found, parsed with their positions, checked, and expanded into plans before any
//! cluster is touched.

mod conditions;
mod file;
mod flow;
mod plan;
mod search;
mod size;
mod steps;
mod suite;
#[cfg(test)]
mod tests;
mod waivers;
mod words;

pub use self::plan::*;
pub use self::suite::{compile, load};
pub use self::waivers::OwnWaiver;
pub use self::words::*;

pub const SCHEMA: &str = include_str!("schema.json");
