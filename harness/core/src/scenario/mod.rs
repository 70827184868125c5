//! Scenario files: parsed with their positions, checked, and expanded into plans before any
//! cluster is touched.

mod conditions;
mod desired;
mod file;
mod intent;
mod meaning;
mod node_steps;
mod past;
mod plan;
mod reader;
mod resize;
mod size;
mod step;
mod steps;
#[cfg(test)]
mod tests;
mod vm_steps;
mod vms;
mod volumes;
mod waivers;
mod words;
pub mod write;

use std::sync::Arc;

pub use self::desired::*;
pub use self::intent::Intent;
pub use self::meaning::OUT_OF_SERVICE;
pub use self::plan::*;
pub use self::reader::DEFAULT_VM;
pub use self::step::*;
pub use self::waivers::OwnWaiver;
pub use self::words::*;
use crate::document::{self, Diagnostic};

pub fn compile(stem: &str, label: String, bytes: &[u8]) -> Result<Vec<Plan>, Diagnostic> {
    let text = document::decode(&label, bytes)?;
    let source = Arc::new(Source { label, text });
    file::compile(stem, &source).map_err(|it| Diagnostic::new(&source.label, &source.text, it))
}
