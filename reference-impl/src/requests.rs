//! Adding and removing a volume, with the refusals of KubeVirt's subresources.

use crate::api::{ClaimSource, Disk, Spec, Volume};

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
}

pub fn add_volume(spec: &mut Spec, disk: Disk, source: ClaimSource) -> Result<(), Refusal> {
    if spec.volumes.iter().any(|it| it.name == disk.name) {
        return Err(Refusal::NameTaken(disk.name));
    }
    if (spec.volumes.iter()).any(|it| it.claim() == source.claim_name) {
        return Err(Refusal::ClaimTaken(source.claim_name));
    }
    spec.volumes.push(Volume {
        name: disk.name.clone(),
        persistent_volume_claim: source,
    });
    spec.domain.devices.disks.push(disk);
    Ok(())
}

pub fn remove_volume(spec: &mut Spec, name: &str) -> Result<(), Refusal> {
    let volume = spec.volumes.iter().find(|it| it.name == name);
    let volume = volume.ok_or_else(|| Refusal::Absent(name.to_owned()))?;
    if !volume.persistent_volume_claim.hotpluggable {
        return Err(Refusal::Fixed(name.to_owned()));
    }
    spec.volumes.retain(|it| it.name != name);
    spec.domain.devices.disks.retain(|it| it.name != name);
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn add(spec: &mut Spec, name: &str, claim: &str, hotpluggable: bool) -> Result<(), Refusal> {
        let disk = Disk {
            name: name.to_owned(),
            serial: None,
        };
        let source = ClaimSource {
            claim_name: claim.to_owned(),
            hotpluggable,
        };
        add_volume(spec, disk, source)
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
