//! The YAML files that people write: read with the position of every value, so that a mistake can be
//! shown in its line.

mod diagnostic;
mod encoding;
mod read;
mod tree;

pub use self::diagnostic::{Diagnostic, Mistake, suggestion};
pub use self::encoding::{decode, read_file, to_text, unreadable};
pub use self::read::{Fields, Read, parse_duration};
pub use self::tree::{MOST_MIB, Node, Value, explain, parse};
