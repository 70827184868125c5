//! The YAML files that people write: read with the position of every value, so that a mistake can be
//! shown in its line.

mod diagnostic;
mod encoding;
mod json;
mod read;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

pub use self::diagnostic::{Diagnostic, Mistake, suggestion};
pub use self::encoding::{decode, open, read_file, to_text, unreadable};
pub use self::read::{Fields, Read, parse_duration};
#[cfg(test)]
pub use self::tests::LOOKALIKES;
pub use self::tree::{Node, Value};
pub use self::yaml::{MOST_MIB, parse, parse_manifests};
