//! The controller's calls that the other rules build on.

use plugfest_core::rule::Rule::{self, Detach};
use plugfest_fixtures::csi;

use super::caller::{Caller, unless};
use crate::runner::trial::current_step::Taken;
use crate::scenario::NodeNumber;
use crate::storage::{Reply, Rpc};

pub const ATTACH: Rpc = Rpc::ControllerPublishVolume;
pub const DETACH: Rpc = Rpc::ControllerUnpublishVolume;

pub async fn create(it: &mut Caller<'_>, rule: Rule, name: &str) -> Taken {
    let reply = it.create(rule, &it.requests.create(name)).await?;
    keep(it, rule, reply)
}

/// The later calls are about this volume.
pub fn keep(it: &mut Caller<'_>, rule: Rule, reply: Reply<csi::CreateVolumeResponse>) -> Taken {
    let volume = reply.response.volume.clone().unwrap_or_default();
    let (bytes, required) = (volume.capacity_bytes, it.requests.bytes);
    let flaw = unless(
        bytes == 0 || bytes >= required,
        format!("it gave {bytes} bytes for {required}"),
    );
    let has_an_id = !volume.volume_id.is_empty();
    it.must_succeed(rule, reply, flaw.or(unless(has_an_id, "it gave no id")))?;
    it.requests.volume = volume;
    has_an_id
        .then_some(())
        .ok_or_else(|| it.step.impossible("the volume has no id"))
}

pub async fn attach(it: &mut Caller<'_>, rule: Rule, node: NodeNumber) -> Taken {
    if it.storage().driver.attaches {
        it.may_hold(node, |held| held.attached = true);
        let request = it.requests.attach(it.node_id(node));
        let reply = it
            .call::<csi::ControllerPublishResponse>(rule, ATTACH, &request)
            .await?;
        it.requests.publish_context = it.must_succeed(rule, reply, None)?.publish_context;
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
