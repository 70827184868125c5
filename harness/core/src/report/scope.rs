//! What a run set out to do, and what kept it from that. With this, a report shows what it lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::VariantArray;

use crate::scenario::{Plan, Subject};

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
    Contract,
    Migration,
    NodeLoss,
    Expansion,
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
    /// Those of `troubles` that only kept trials from running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interruptions: Vec<String>,
    /// The other troubles of the runs that a rerun has completed. They count against conformance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_troubles: Vec<String>,
    /// There are several after a merge of shards that differ in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub under_test: Vec<UnderTest>,
}

/// What the options chose, as far as it is known before a cluster starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnderTest {
    pub subject: Subject,
    /// A digest of the program.
    pub virt_controller: Option<String>,
    pub defect: Option<String>,
    /// A digest of the driver's programs and settings.
    pub storage: String,
    /// The release or the build of Kubernetes, its timers, and the context.
    pub cluster: String,
}

impl UnderTest {
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let has_another_program = self.virt_controller != other.virt_controller;
        let has_another_cluster = self.cluster != other.cluster;
        let has_another_driver = self.storage != other.storage;
        let differences = [
            (self.subject != other.subject, "subject"),
            (has_another_program, "virt-controller"),
            (self.defect != other.defect, "--defect"),
            (has_another_cluster, "Kubernetes, --timers or --context"),
            (has_another_driver, "driver, or other settings for it"),
        ];
        differences.into_iter().find(|it| it.0).map(|it| it.1)
    }
}

impl Scope {
    pub fn of(suite: Suite) -> Self {
        Self {
            suite,
            other_shards: BTreeMap::new(),
            timeout_scales: Vec::new(),
            troubles: Vec::new(),
            unmet: Vec::new(),
            own_waivers: BTreeSet::new(),
            interruptions: Vec::new(),
            earlier_troubles: Vec::new(),
            under_test: Vec::new(),
        }
    }

    /// Takes in all that is known of another shard's run.
    pub(super) fn extend(&mut self, other: Self) {
        self.other_shards.extend(other.other_shards);
        self.unmet.extend(other.unmet);
        self.own_waivers.extend(other.own_waivers);
        unite(&mut self.timeout_scales, other.timeout_scales);
        unite(&mut self.troubles, other.troubles);
        unite(&mut self.interruptions, other.interruptions);
        unite(&mut self.earlier_troubles, other.earlier_troubles);
        unite(&mut self.under_test, other.under_test);
    }

    /// What keeps the run from passing, whatever its trials did.
    pub fn doubts(&self) -> impl Iterator<Item = &String> {
        self.troubles.iter().chain(&self.unmet)
    }
}

fn unite<T: PartialOrd>(ours: &mut Vec<T>, theirs: Vec<T>) {
    ours.extend(theirs);
    ours.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    ours.dedup();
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
