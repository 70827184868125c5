//! Finds scenario files, or takes the built-in ones, and turns their bytes into plans.

mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
pub use plugfest_core::scenario::*;

use self::search::name_of;
use crate::document;
use crate::error::{Error, Result};

pub const SCHEMA: &str = include_str!("schema.json");
static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// Every mistake is reported, one for each file. No paths means the built-in suite.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Plan>> {
    let mut compiled = Vec::new();
    if paths.is_empty() {
        for file in BUILT_IN.dirs().flat_map(Dir::files) {
            let label = format!("scenarios/{}", file.path().display());
            compiled.push(compile(&stem(file.path()), label, file.contents()));
        }
    }
    let mut files = BTreeMap::new();
    for path in paths {
        let found = search::find(path)?;
        found.mention_what_is_left_out();
        let found = found.files;
        if found.is_empty() {
            let path = path.display();
            return Err(Error::Usage(format!(
                "{path} holds no .yaml, .yml or .json file"
            )));
        }
        for file in found {
            files.insert(file.canonicalize().unwrap_or(file.clone()), file);
        }
    }
    for (absolute, path) in files {
        let bytes = document::read_file(&path)?;
        compiled.push(compile(&stem(&absolute), name_of(&path), &bytes));
    }
    let mistakes = Vec::from_iter(compiled.iter().filter_map(|it| it.as_ref().err().cloned()));
    if !mistakes.is_empty() {
        return Err(Error::Scenarios(mistakes));
    }
    let plans: Vec<_> = compiled.into_iter().flatten().flatten().collect();
    let mut files_by_name = BTreeMap::new();
    for plan in &plans {
        if let Some(other) = files_by_name.insert(&plan.name, &plan.source.label) {
            let (name, file) = (&plan.name, &plan.source.label);
            return Err(Error::Usage(format!(
                "{other} and {file} both give the trial {name}: rename one"
            )));
        }
    }
    Ok(plans)
}

fn stem(path: &Path) -> String {
    let parts = [path.parent().and_then(Path::file_name), path.file_stem()];
    let parts = parts.into_iter().flatten().map(|it| name_of(it.as_ref()));
    parts.collect::<Vec<_>>().join("::")
}
