//! A hotplug implementation that follows KubeVirt's contract: a controller, a node mounter, and a
//! guest that stands where QEMU would.
//!
//! This crate is an internal part of `plugfest`. Its items are public for that crate alone and
//! change without notice.

pub mod api;
mod cache;
pub mod controller;
pub mod defect;
pub mod device_rules;
mod events;
pub mod guest;
pub mod mounter;
pub mod requests;

/// The definitions of the kinds in [`api`].
pub const CRD: &str = include_str!("../manifests/crd.yaml");
/// The cluster roles of the controller and the mounter.
pub const ROLES: &str = include_str!("../manifests/roles.yaml");

/// What the controller and the mounter log once they have seen all that there is.
pub const READY_LINE: &str = "the watches have caught up";

/// Every run of a property test tries the same cases.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 2000,
        failure_persistence: None,
        ..Default::default()
    }
}
