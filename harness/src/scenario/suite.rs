//! Finds scenario files, or takes the built-in ones, and turns their bytes into plans.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use include_dir::{Dir, include_dir};

use super::file;
use super::plan::{Plan, Source};
use crate::document::{self, Diagnostic};
use crate::error::{Error, Result};
use crate::report::{HISTORY_FILE, JSON_FILE};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// Links can make a folder contain itself.
const DEEPEST_FOLDER: usize = 16;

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
        let found = find(path, 0)?;
        if found.is_empty() {
            let path = path.display();
            return Err(Error::Usage(format!(
                "{path} holds no .yaml, .yml or .json file"
            )));
        }
        files.extend(
            found
                .into_iter()
                .map(|it| (it.canonicalize().unwrap_or(it.clone()), it)),
        );
    }
    for (absolute, path) in files {
        let bytes = document::read_file(&path)?;
        compiled.push(compile(
            &stem(&absolute),
            path.display().to_string(),
            &bytes,
        ));
    }
    let mistakes: Vec<_> = compiled
        .iter()
        .filter_map(|it| it.as_ref().err())
        .cloned()
        .collect();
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

fn find(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let failed = |error| document::unreadable(path, &error);
    if !fs::metadata(path).map_err(failed)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if depth > DEEPEST_FOLDER {
        return Err(failed(io::Error::other(format!(
            "folders nest deeper than {DEEPEST_FOLDER} levels"
        ))));
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let (path, name) = (
            entry.path(),
            entry.file_name().to_string_lossy().to_lowercase(),
        );
        let is_scenario = [".yaml", ".yml", ".json"]
            .iter()
            .any(|it| name.ends_with(it));
        // Results hold a copy of each scenario. Those of a killed run have no report.
        let has_results = || {
            [JSON_FILE, HISTORY_FILE]
                .iter()
                .any(|it| path.join(it).exists())
        };
        let is_folder = path.is_dir() && !has_results();
        if !name.starts_with('.') && (is_folder || is_scenario) {
            files.extend(find(&path, depth + 1)?);
        }
    }
    Ok(files)
}

fn stem(path: &Path) -> String {
    let parts = [path.parent().and_then(Path::file_name), path.file_stem()];
    let parts: Vec<_> = parts
        .iter()
        .flatten()
        .map(|it| it.to_string_lossy())
        .collect();
    parts.join("::")
}

pub fn compile(stem: &str, label: String, bytes: &[u8]) -> Result<Vec<Plan>, Diagnostic> {
    let text = document::decode(&label, bytes)?;
    let source = Arc::new(Source { label, text });
    file::compile(stem, &source).map_err(|it| Diagnostic::new(&source.label, &source.text, it))
}
