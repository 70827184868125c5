//! `DataVolume`: a claim of the same name, which somebody else fills.

use serde::{Deserialize, Serialize};

super::kind!(
    DataVolume,
    "DataVolume",
    "datavolumes",
    serde_json::Value,
    DataVolumeStatus
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DataVolumeStatus {
    pub phase: DataVolumePhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataVolumePhase {
    WaitForFirstConsumer,
    PendingPopulation,
    Succeeded,
    #[default]
    #[serde(other)]
    Unfinished,
}
