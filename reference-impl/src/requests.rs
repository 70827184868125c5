//! What users ask of a VM, with the refusals of KubeVirt's subresources and webhooks.

use crate::api::{EvictionStrategy, LIVE_MIGRATABLE, Spec, VmPhase, Vmi, Volume, VolumeRequest};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the VM already has a volume named {0}")]
    NameTaken(String),
    #[error("the VM already has the claim {0}")]
    ClaimTaken(String),
    #[error("the VM has no volume named {0}")]
    Absent(String),
    #[error("the volume {0} was not hotplugged")]
    Fixed(String),
    #[error("the VM is not running")]
    NotRunning,
    #[error("the VM cannot migrate: {0}")]
    NotMigratable(String),
}

pub fn apply(spec: &mut Spec, request: &VolumeRequest) -> Result<(), Refusal> {
    match request.clone() {
        VolumeRequest::Add {
            name,
            mut disk,
            volume_source: source,
        } => {
            if spec.volumes.iter().any(|it| it.name == name) {
                return Err(Refusal::NameTaken(name));
            }
            if spec.volumes.iter().any(|it| it.claim() == source.claim()) {
                return Err(Refusal::ClaimTaken(source.claim().to_owned()));
            }
            disk.name = name.clone();
            spec.volumes.push(Volume { name, source });
            spec.domain.devices.disks.push(disk);
        }
        VolumeRequest::Remove { name } => {
            match spec.volumes.iter().find(|it| it.name == name) {
                None => return Err(Refusal::Absent(name)),
                Some(volume) if !volume.is_hotpluggable() => return Err(Refusal::Fixed(name)),
                Some(_) => spec.volumes.retain(|it| it.name != name),
            }
            spec.domain.devices.disks.retain(|it| it.name != name);
        }
    }
    Ok(())
}

pub fn may_migrate(vm: &Vmi) -> Result<(), Refusal> {
    match vm.status.conditions.if_false(LIVE_MIGRATABLE) {
        _ if vm.has_ended() || vm.status.phase != VmPhase::Running => Err(Refusal::NotRunning),
        Some(condition) => Err(Refusal::NotMigratable(condition.message.clone())),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    Allowed,
    Denied,
    /// It is denied, and the VM gets its `evacuationNodeName`.
    Marks,
}

/// Of this VM's launcher.
pub fn eviction(vm: &Vmi) -> Eviction {
    match (vm.spec.eviction_strategy, may_migrate(vm)) {
        _ if vm.has_ended() => Eviction::Allowed,
        (EvictionStrategy::None, _) | (EvictionStrategy::LiveMigrateIfPossible, Err(_)) => {
            Eviction::Allowed
        }
        (EvictionStrategy::LiveMigrate, Err(_)) => Eviction::Denied,
        _ => Eviction::Marks,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::api::Source;

    fn add(spec: &mut Spec, name: &str, claim: &str, hotpluggable: bool) -> Result<(), Refusal> {
        let request = VolumeRequest::Add {
            name: name.to_owned(),
            disk: Default::default(),
            volume_source: Source::of_claim(claim, hotpluggable),
        };
        apply(spec, &request)
    }

    fn remove_volume(spec: &mut Spec, name: &str) -> Result<(), Refusal> {
        let name = name.to_owned();
        apply(spec, &VolumeRequest::Remove { name })
    }

    #[rstest]
    #[case(EvictionStrategy::None, [Eviction::Allowed, Eviction::Allowed])]
    #[case(EvictionStrategy::LiveMigrate, [Eviction::Marks, Eviction::Denied])]
    #[case(EvictionStrategy::LiveMigrateIfPossible, [Eviction::Marks, Eviction::Allowed])]
    #[case(EvictionStrategy::External, [Eviction::Marks, Eviction::Marks])]
    fn an_eviction_depends_on_the_strategy_and_on_whether_the_vm_can_migrate(
        #[case] strategy: EvictionStrategy,
        #[case] expected: [Eviction; 2],
    ) {
        let evicted = [true, false].map(|can| {
            let mut vm = Vmi::default();
            (vm.spec.eviction_strategy, vm.status.phase) = (strategy, VmPhase::Running);
            (vm.status.conditions).set(LIVE_MIGRATABLE, Some((can, "", String::new())));
            eviction(&vm)
        });
        assert_eq!(evicted, expected);
    }

    fn spec() -> Spec {
        let mut spec = Spec::default();
        add(&mut spec, "boot", "boot-claim", false).unwrap();
        add(&mut spec, "a", "a-claim", true).unwrap();
        spec
    }

    #[test]
    fn a_volume_comes_and_goes_with_its_disk() {
        let mut changed = spec();
        add(&mut changed, "b", "b-claim", true).unwrap();
        assert!(changed.wants("b", "b-claim"));
        assert_eq!(changed.domain.devices.disks[2].name, "b");
        remove_volume(&mut changed, "b").unwrap();
        assert_eq!(changed, spec());
    }

    #[rstest]
    #[case("a", "new", Refusal::NameTaken("a".into()))]
    #[case("boot", "new", Refusal::NameTaken("boot".into()))]
    #[case("new", "a-claim", Refusal::ClaimTaken("a-claim".into()))]
    #[case("new", "boot-claim", Refusal::ClaimTaken("boot-claim".into()))]
    fn a_name_or_a_claim_is_added_only_once(
        #[case] name: &str,
        #[case] claim: &str,
        #[case] refusal: Refusal,
    ) {
        let mut changed = spec();
        assert_eq!(add(&mut changed, name, claim, true), Err(refusal));
        assert_eq!(changed, spec());
    }

    #[rstest]
    #[case("b", Refusal::Absent("b".into()))]
    #[case("a-claim", Refusal::Absent("a-claim".into()))]
    #[case("boot", Refusal::Fixed("boot".into()))]
    fn only_a_hotplugged_volume_is_removed(#[case] name: &str, #[case] refusal: Refusal) {
        let mut changed = spec();
        assert_eq!(remove_volume(&mut changed, name), Err(refusal));
        assert_eq!(changed, spec());
    }
}
