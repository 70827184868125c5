//! The controller's calls that the other rules build on.

use plugfest_agent::protocol::Strings;
use plugfest_core::rule::Rule::{self, Detach};
use plugfest_fixtures::csi;

use super::caller::{Caller, unless};
use crate::runner::trial::current_step::Taken;
use crate::scenario::NodeNumber;
use crate::storage::{Reply, Rpc};

const LARGEST_MAP: usize = 4096;
pub const ATTACH: Rpc = Rpc::ControllerPublishVolume;
pub const DETACH: Rpc = Rpc::ControllerUnpublishVolume;

pub async fn create(it: &mut Caller<'_>, rule: Rule, name: &str) -> Taken {
    let reply = it.create(rule, &it.requests.create(name)).await?;
    keep(it, rule, reply)
}

/// The later calls are about this volume.
pub fn keep(it: &mut Caller<'_>, rule: Rule, reply: Reply<csi::CreateVolumeResponse>) -> Taken {
    let volume = reply.response.volume.clone().unwrap_or_default();
    let has_an_id = !volume.volume_id.is_empty();
    it.must_succeed(rule, reply, flaw_of(&volume, &it.requests.create("")))?;
    it.requests.volume = volume;
    has_an_id
        .then_some(())
        .ok_or_else(|| it.step.impossible("the volume has no id"))
}

/// A capacity of 0 is unknown, and a volume with no topology can be reached from everywhere.
pub fn flaw_of(volume: &csi::Volume, request: &csi::CreateVolumeRequest) -> Option<String> {
    let (bytes, range) = (
        volume.capacity_bytes,
        request.capacity_range.unwrap_or_default(),
    );
    let (least, limit) = (range.required_bytes, range.limit_bytes);
    let (places, asked) = (
        &volume.accessible_topology,
        &request.accessibility_requirements,
    );
    let mut requisite = asked.iter().flat_map(|it| &it.requisite).peekable();
    let reaches = |from: &csi::Topology, place: &csi::Topology| {
        (place.segments.iter()).all(|(key, it)| from.segments.get(key).is_none_or(|own| own == it))
    };
    let is_reached = places.is_empty()
        || requisite.peek().is_none()
        || requisite.any(|from| places.iter().any(|it| reaches(from, it)));
    unless(!volume.volume_id.is_empty(), "it gave no id")
        .or(unless(
            bytes == 0 || bytes >= least,
            format!("it gave {bytes} bytes for {least}"),
        ))
        .or(unless(
            limit == 0 || bytes <= limit,
            format!("it gave {bytes} bytes for a limit of {limit}"),
        ))
        .or(unless(
            is_reached,
            "it made one that no requisite topology can reach",
        ))
        .or(oversize(&volume.volume_context))
}

fn oversize(context: &Strings) -> Option<String> {
    let bytes: usize = context.iter().map(|it| it.0.len() + it.1.len()).sum();
    unless(
        bytes <= LARGEST_MAP,
        format!("its context has {bytes} bytes, and may have {LARGEST_MAP}"),
    )
}

pub async fn attach(it: &mut Caller<'_>, rule: Rule, node: NodeNumber) -> Taken {
    if it.storage().driver.attaches {
        it.may_hold(node, |held| held.attached = true);
        let request = it.requests.attach(it.node_id(node));
        let reply = it
            .call::<csi::ControllerPublishResponse>(rule, ATTACH, &request)
            .await?;
        let flaw = oversize(&reply.response.publish_context);
        it.requests.publish_context = it.must_succeed(rule, reply, flaw)?.publish_context;
    }
    Ok(())
}

pub async fn detach(it: &Caller<'_>, rule: Rule, node: NodeNumber) -> Taken {
    if it.storage().driver.attaches {
        let request = it.requests.detach(it.node_id(node));
        let reply = it.call::<csi::Empty>(rule, DETACH, &request).await?;
        match rule {
            Detach => drop(it.must_succeed(rule, reply, None)?),
            _ => it.record(rule, &reply, None),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zone(name: &str) -> Vec<csi::Topology> {
        let segments = [("zone".to_owned(), name.to_owned())].into();
        Vec::from_iter((!name.is_empty()).then_some(csi::Topology { segments }))
    }

    #[rstest::rstest]
    #[case(0, "", 0, "")]
    #[case(8, "a", 4095, "")]
    #[case(3, "a", 0, "it gave 3 bytes for 4")]
    #[case(9, "a", 0, "it gave 9 bytes for a limit of 8")]
    #[case(4, "b", 0, "it made one that no requisite topology can reach")]
    #[case(4, "a", 4096, "its context has 4097 bytes, and may have 4096")]
    fn a_volume_keeps_to_its_request(
        #[case] capacity_bytes: i64,
        #[case] place: &str,
        #[case] context: usize,
        #[case] flaw: &str,
    ) {
        let (requisite, preferred) = (zone("a"), Vec::new());
        let request = csi::CreateVolumeRequest {
            capacity_range: Some(csi::CapacityRange {
                required_bytes: 4,
                limit_bytes: 8,
            }),
            accessibility_requirements: Some(csi::TopologyRequirement {
                requisite,
                preferred,
            }),
            ..Default::default()
        };
        let volume = csi::Volume {
            capacity_bytes,
            volume_id: "id".to_owned(),
            volume_context: [("k".to_owned(), "v".repeat(context))].into(),
            accessible_topology: zone(place),
        };
        assert_eq!(flaw_of(&volume, &request).unwrap_or_default(), flaw);
    }
}
