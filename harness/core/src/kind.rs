//! The names of the invariants.

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Invariant {
    NoSyncFailed,
    NoOrphans,
    StaysAttached,
    DataIntact,
    FreshPodUid,
    PhaseOrder,
    ClaimBeforeLaunch,
    CsiOrder,
    CsiContract,
    BoundedChurn,
    Converges,
}

impl Invariant {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::NoSyncFailed => {
                "A VM gets no SyncFailed or HotplugFailed event, and is not out of sync while it runs."
            }
            Self::NoOrphans => "At rest and after clean-up, nothing is left that nobody wants.",
            Self::StaysAttached => {
                "A volume in use is always held by a running pod, and is never taken from its consumer."
            }
            Self::DataIntact => {
                "Each disk is the one that was asked for, its I/O does not fail, and every acknowledged write reads back."
            }
            Self::FreshPodUid => {
                "A wanted volume's attachPodUID is empty, or belongs to the pod in attachPodName, which has been ready."
            }
            Self::PhaseOrder => {
                "Phases move along legal edges, and an unplug goes guest, mount, pod, status entry."
            }
            Self::ClaimBeforeLaunch => {
                "The launcher pod is created only when the state claim is Bound, or Pending on a WaitForFirstConsumer class."
            }
            Self::CsiOrder => {
                "Calls keep the order that the CSI specification demands of the orchestrator."
            }
            Self::CsiContract => {
                "The driver's answers and effects are those that the CSI specification demands of a driver."
            }
            Self::BoundedChurn => {
                "At most two pods are created for each volume change, deletion or restart, and none at rest."
            }
            Self::Converges => {
                "Every wait ends in time, rest is reached, and from then on the wanted state stays."
            }
        }
    }
}
