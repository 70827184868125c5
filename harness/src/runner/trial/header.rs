//! The first line of a trial's history.

use plugfest_contract::layout::{STATE_SIZE, identity};

use crate::document::parse_quantity;
use crate::history::{self, Header, VolumeInfo};
use crate::invariant::{Invariant, known_bugs};
use crate::runner::job::Job;
use crate::runner::test_environment::TestEnvironment;
use crate::scenario::{Action, KnownFailure, Mode, Step, Volume};
use crate::storage::inventory;

pub fn bytes_of(env: &TestEnvironment, volume: &Volume) -> u64 {
    // The controller makes such a claim, with a size of its own.
    let size = match volume.state_of.is_some() && !volume.create {
        true => STATE_SIZE,
        false => env.storage.size(&volume.size),
    };
    parse_quantity(size).map_or(0, i64::cast_unsigned)
}

pub fn header(env: &TestEnvironment, job: &Job, namespace: &str) -> Header {
    let (plan, release, driver) = (&job.plan, &env.probed.release, &env.storage.driver);
    let (subject, cluster) = (&env.implementation, env.probed.cluster.facts());
    let volumes = plan.volumes.iter().map(|(name, volume)| {
        let origin = (volume.same_disk_as.as_ref()).and_then(|it| plan.volumes.get(it));
        let identity = identity(namespace, &origin.unwrap_or(volume).claim);
        let info = VolumeInfo {
            claim: volume.claim.clone(),
            identity,
            bytes: Some(bytes_of(env, volume)),
            read_only: volume.is_read_only,
            is_imported: volume.import.is_some(),
            is_tampered_with: plan.tampers_with().any(|it| it == name),
        };
        (name.clone(), info)
    });
    // A range never takes in a pre-release by itself, and a vendor's suffix would read as one.
    let plain_release = semver::Version::new(release.major, release.minor, release.patch);
    let applies = |it: &&KnownFailure| {
        (it.kubernetes.as_ref()).is_none_or(|range| range.matches(&plain_release))
            && it.subject.is_none_or(|it| it == subject.choice.name())
    };
    let known_failures = plan.known_failures.iter().filter(applies);
    let with_a_claim_twice = |step: &Step| match &step.action {
        Action::Pod { name, twice, .. } if !twice.is_empty() => Some(name.clone()),
        _ => None,
    };
    let pods = plan.all_steps().into_iter().filter_map(with_a_claim_twice);
    let no_gate = env.storage.capabilities.gated.as_ref().err();
    let of_calls = [Invariant::CsiOrder, Invariant::CsiContract].into_iter();
    let not_checked = of_calls.filter_map(|it| Some((it, no_gate?.clone())));
    let mut partly_checked = subject.capabilities.partly_checked.clone();
    let has_a_filesystem = plan.volumes.values().any(|it| it.mode == Mode::Filesystem);
    if let Some(why) = no_gate.filter(|_| has_a_filesystem) {
        partly_checked.insert(
            Invariant::AsRequested,
            format!("on filesystems, since {why}"),
        );
    }
    Header {
        version: history::VERSION,
        trial: job.name.clone(),
        file: plan.source.label.clone(),
        kubernetes: release.to_string(),
        subject: subject.choice.name(),
        defect: job.defect.map(|it| it.to_string()),
        driver: history::Driver {
            attaches: driver.attaches,
            stages: driver.stages,
            encrypts: env.storage.spec.capabilities.encryption,
            expands_offline: driver.expands_offline,
            limit: env.storage.nodes.iter().filter_map(|it| it.limit).max(),
        },
        volumes: volumes.collect(),
        allow: plan.allow.clone(),
        known_failures: known_failures.map(|it| it.waiver.clone()).collect(),
        waived_bugs: known_bugs::of(&[subject.capabilities.waived, job.waived].concat()),
        nodes: cluster.nodes.clone(),
        pods_with_a_claim_twice: pods.collect(),
        not_checked: not_checked.collect(),
        partly_checked,
        backend: Some(inventory::view(&env.storage)),
        nodes_not_checked: cluster.capabilities.reach_nodes.clone().err(),
    }
}
