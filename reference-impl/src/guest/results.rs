//! What the guest saw, as JSON Lines in its private directory.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use plugfest_contract::IoReport;

#[derive(Clone)]
pub(super) struct Results(pub Arc<File>);

impl Results {
    /// One append a line, so that the disks' threads never interleave. A guest that cannot report
    /// must not go on writing, so it ends.
    pub fn append(&self, report: &IoReport) {
        let appended = serde_json::to_string(report)
            .map_err(std::io::Error::other)
            .and_then(|line| (&*self.0).write_all(format!("{line}\n").as_bytes()));
        if let Err(error) = appended {
            tracing::error!(%error, "cannot record a result");
            std::process::exit(1);
        }
    }
}
