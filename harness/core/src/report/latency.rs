//! The figures that stand for many timings.

use serde::Serialize;

use crate::history::Time;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub median_seconds: f64,
    pub p95_seconds: f64,
    pub samples: usize,
}

impl Latency {
    /// By nearest rank, so each figure is a time that was measured.
    pub fn of(samples: impl Iterator<Item = Time>) -> Option<Self> {
        let mut samples: Vec<_> = samples.collect();
        samples.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (samples.len() * percent).div_ceil(100);
            Some(*samples.get(rank.checked_sub(1)?)? as f64 / 1000.0)
        };
        Some(Self {
            median_seconds: percentile(50)?,
            p95_seconds: percentile(95)?,
            samples: samples.len(),
        })
    }
}
