//! Finds and runs programs on this machine.

use std::path::PathBuf;

use crate::error::Result;
use crate::system::{self, find_program};

/// It gets only the variables that lead to programs and to the network: others may hold a secret.
pub fn run(program: &str, command: &duct::Expression) -> Result<String> {
    let is_passed = |name: &str| {
        ["PATH", "LD_LIBRARY_PATH", "APT_CONFIG"].contains(&name)
            || name.to_lowercase().ends_with("_proxy")
    };
    let variables = std::env::vars_os().filter(|(name, _)| is_passed(&name.to_string_lossy()));
    system::run(program, &command.full_env(variables))
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    std::path::absolute(find_program(name)?).ok()
}
