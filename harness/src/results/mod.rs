//! The folder that `--out` names: what is ours there, and what is written to it.

mod folder;
mod migration;
mod record;
mod reports;
#[cfg(test)]
mod tests;

pub use self::folder::Folder;
pub use self::record::{RECORD_FILE, may_be_ours};
pub use self::reports::{write_json, write_reports};
