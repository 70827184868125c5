//! The YAML files that people write: read with the position of every value, so that a mistake can be
//! shown in its line.

mod diagnostic;
mod encoding;
mod json;
pub mod placeholder;
mod quantity;
mod read;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

pub use self::diagnostic::{Diagnostic, Mistake, suggestion};
pub use self::encoding::{Unreadable, WrongFormat, decode, open, read_file, to_text, versioned};
pub use self::placeholder::refuse_secrets;
pub use self::quantity::parse_quantity;
pub use self::read::{Fields, Read, parse_duration};
pub use self::tree::{Node, Value};
pub use self::yaml::{MOST_MIB, parse, parse_manifests};
