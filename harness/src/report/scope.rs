//! What a run set out to do, and what kept it from that. With this, a report shows what it lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::VariantArray;

use crate::scenario::Plan;

/// A part of the built-in suite: the trials that have its name as a tag.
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
    clap::ValueEnum,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Profile {
    Basic,
    Handover,
    CrashRecovery,
    LostReplies,
    MultiNode,
}

impl Profile {
    pub fn is_among(self, tags: &[String]) -> bool {
        tags.iter().any(|tag| tag == <&str>::from(self))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub suite: Suite,
    /// The trials that were chosen, and that `--shard` left to other runs, each with its tags.
    pub other_shards: BTreeMap<String, Vec<String>>,
    /// Each `--timeout-scale` other than 1.
    pub timeout_scales: Vec<f64>,
    /// An interruption, or what went wrong with the environment or the clean-up.
    pub troubles: Vec<String>,
    /// What `--require` demanded in vain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmet: Vec<String>,
    /// The addresses in `--known-failures`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub own_waivers: BTreeSet<String>,
}

impl Scope {
    /// What keeps the run from passing, whatever its trials did.
    pub fn doubts(&self) -> impl Iterator<Item = &String> {
        self.troubles.iter().chain(&self.unmet)
    }
}

/// All the trials that there were to choose from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Suite {
    /// plugfest's.
    pub version: String,
    pub digest: String,
    /// A user's files can have any name and any tag, so they never count for a profile.
    pub built_in: bool,
    pub trials: usize,
    /// How many trials each has.
    pub profiles: BTreeMap<Profile, usize>,
}

impl Suite {
    pub fn of(plans: &[Plan], built_in: bool) -> Self {
        let texts: BTreeMap<_, _> = plans.iter().map(|it| (&it.name, &it.source.text)).collect();
        let mut digest = Sha256::new();
        for (name, text) in texts {
            digest.update(Sha256::digest(name));
            digest.update(Sha256::digest(text));
        }
        let size = |profile: &Profile| {
            let trials = plans.iter().filter(|it| profile.is_among(&it.tags));
            (*profile, trials.count())
        };
        let profiles = Profile::VARIANTS.iter().filter(|_| built_in);
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            digest: hex::encode(&digest.finalize()[..6]),
            built_in,
            trials: plans.len(),
            profiles: profiles.map(size).collect(),
        }
    }
}

impl std::fmt::Display for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let whose = if self.built_in { "suite" } else { "own files" };
        write!(f, "plugfest {}, {whose} {}", self.version, self.digest)
    }
}
