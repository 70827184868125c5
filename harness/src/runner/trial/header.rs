//! The first line of a trial's history.

use plugfest_contract::layout::identity;

use crate::history::{self, Header, VolumeInfo};
use crate::invariant::{Invariant, known_bugs};
use crate::runner::job::Job;
use crate::runner::test_environment::TestEnvironment;
use crate::scenario::{Action, KnownFailure, Step};

pub fn header(env: &TestEnvironment, job: &Job, namespace: &str) -> Header {
    let (plan, release, driver) = (&job.plan, &env.probed.release, &env.storage.driver);
    let (subject, cluster) = (&env.implementation, env.probed.cluster.facts());
    let volumes = plan.volumes.iter().map(|(name, volume)| {
        let origin = (volume.same_disk_as.as_ref()).and_then(|it| plan.volumes.get(it));
        let identity = identity(namespace, &origin.unwrap_or(volume).claim);
        let claim = volume.claim.clone();
        (name.clone(), VolumeInfo { claim, identity })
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
        },
        volumes: volumes.collect(),
        allow: plan.allow.clone(),
        known_failures: known_failures.map(|it| it.waiver.clone()).collect(),
        waived_bugs: known_bugs::of(&[subject.capabilities.waived, job.waived].concat()),
        nodes: cluster.nodes.clone(),
        pods_with_a_claim_twice: pods.collect(),
        not_checked: not_checked.collect(),
        partly_checked: subject.capabilities.partly_checked.clone(),
        nodes_not_checked: cluster.capabilities.reach_nodes.clone().err(),
    }
}
