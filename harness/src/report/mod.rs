use serde::{Deserialize, Serialize};

pub const JSON_FILE: &str = "report.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Passed,
    KnownFailure,
    Skipped,
    Failed,
    Inconclusive,
}
