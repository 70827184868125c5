//! An accusation, as reports store it.

use serde::{Deserialize, Serialize};

use crate::history::Time;
use crate::scenario::{CsiMethod, GrpcCode};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    #[strum(to_string = "the driver")]
    Driver,
    Kubernetes,
    #[strum(to_string = "the subject")]
    Subject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blame {
    pub party: Party,
    pub why: String,
    /// The last few that show it, oldest first.
    pub calls: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// When it was called.
    pub t: Time,
    pub method: CsiMethod,
    pub volume: String,
    pub node: String,
    /// Nothing if the driver had not answered by the time of the violation.
    pub code: Option<GrpcCode>,
    pub message: String,
}
