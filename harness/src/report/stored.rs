//! A report on disk.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::layout::{JSON_FILE, JUNIT_FILE, PAGE_FILE, STATEMENT_FILE};
use super::{Folder, Report, Statement, VERSION, junit, markdown, page};
use crate::console::warn;
use crate::error::{Doing, Error, Result};

const LARGEST_REPORT: u64 = 256 << 20;

impl Report {
    pub fn write(&self, results: &Folder) -> Result {
        self.write_under("", results)
    }

    /// `prefix` is empty, or a folder and its slash. The report's paths must be relative to that.
    pub fn write_under(&self, prefix: &str, results: &Folder) -> Result {
        let statement = Statement::of(self).map(|it| (STATEMENT_FILE, markdown::render(&it)));
        let files = [
            (JSON_FILE, self.json()?),
            (JUNIT_FILE, junit::render(self)?),
        ];
        for (file, content) in files.into_iter().chain(statement) {
            results.write(&format!("{prefix}{file}"), content)?;
        }
        let (page, out) = (format!("{prefix}{PAGE_FILE}"), results.path());
        if !results.may_write(&page) {
            let page = out.join(page);
            warn(format_args!(
                "{} is not plugfest's, and is left as it is",
                page.display()
            ));
            return Ok(());
        }
        results.write_with(&page, |mut it| {
            page::write(&mut it, self, &out.join(prefix))
        })
    }

    pub fn json(&self) -> Result<String> {
        /// The statement is never read back, but always derived anew.
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            report: &'a Report,
            #[serde(skip_serializing_if = "Option::is_none")]
            conformance: Option<Statement<'a>>,
        }
        let stored = Stored {
            report: self,
            conformance: Statement::of(self),
        };
        Ok(serde_json::to_string_pretty(&stored).doing("put the report into JSON")? + "\n")
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(JSON_FILE);
        let text = match fs::metadata(&path) {
            Ok(it) if !it.is_file() => Err(io::Error::other("it is no plain file")),
            Ok(it) if it.len() > LARGEST_REPORT => Err(io::Error::other("it is over 256 MiB")),
            _ => fs::read_to_string(&path),
        };
        let text = text.map_err(|error| {
            let (folder, path) = (folder.display(), path.display());
            Error::Usage(format!(
                "{folder} is not the --out of a run that has ended: cannot read {path}: {error}"
            ))
        })?;
        Self::parse(&text)
            .map_err(|why| Error::Usage(format!("cannot read {}: {why}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let not_a_report = |error| format!("it is not a report of plugfest's ({error})");
        match serde_json::from_str(text).map_err(not_a_report)? {
            Versioned { version: VERSION } => serde_json::from_str(text).map_err(not_a_report),
            Versioned { version } => {
                Err(format!("format version {version} needs a newer plugfest"))
            }
        }
    }
}
