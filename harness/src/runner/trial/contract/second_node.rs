//! A single-node volume that two nodes ask for.

use plugfest_core::rule::Rule::*;
use plugfest_fixtures::csi::Empty;

use super::caller::{Caller, unless};
use super::node::{bring_up, take_down};
use super::volume::{ATTACH, DETACH, attach, create, detach};
use crate::runner::trial::current_step::Taken;
use crate::scenario::NodeNumber;

const STILL_ATTACHED: &str = "another node could not attach it then";

pub async fn test(it: &mut Caller<'_>) -> Taken {
    let (own, other) = (it.node, if it.node == 1 { 2 } else { 1 });
    create(it, Create, &it.name(Create)).await?;
    attach(it, Attach, own).await?;
    attach(it, AttachAgain, own).await?;
    let at = bring_up(it, Publish).await?;
    it.restart_if_asked().await?;
    it.may_hold(other, |held| held.attached = true);
    let second = it.requests.attach(it.node_id(other));
    let fences = !it
        .test(AttachSecondNode, ATTACH, second.clone())
        .await?
        .is_ok();
    detach(it, DetachAgain, other).await?;
    if fences && it.test(DetachOnlyOne, ATTACH, second).await?.is_ok() {
        detach(it, Detach, other).await?;
    }
    it.stop_using().await?;
    take_down(it, &at.staging, &at.target).await?;
    detach(it, Detach, own).await?;
    // Its OK said that the volume is free.
    attach(it, Attach, other).await?;
    detach_everywhere(it, own, other).await?;
    races(it, own, other, fences).await?;
    it.delete().await
}

async fn detach_everywhere(it: &Caller<'_>, own: NodeNumber, other: NodeNumber) -> Taken {
    let reply = it
        .test(DetachEverywhere, DETACH, it.requests.detach(""))
        .await?;
    if reply.is_ok() {
        let next = it
            .call::<Empty>(Attach, ATTACH, &it.requests.attach(it.node_id(own)))
            .await?;
        it.record(
            DetachEverywhere,
            &reply,
            unless(next.is_ok(), STILL_ATTACHED),
        );
        detach(it, Detach, own).await?;
    }
    detach(it, Detach, other).await
}

async fn races(it: &Caller<'_>, own: NodeNumber, other: NodeNumber, fences: bool) -> Taken {
    let [first, second] = [own, other].map(|node| it.requests.attach(it.node_id(node)));
    let undo = it.requests.detach(it.node_id(own));
    if let Some(reply) = it
        .overtake(DetachOvertakes, (ATTACH, &first), (DETACH, &undo))
        .await?
    {
        let next = it.call::<Empty>(Attach, ATTACH, &second).await?;
        it.record(
            DetachOvertakes,
            &reply,
            unless(next.is_ok(), STILL_ATTACHED),
        );
        detach(it, Detach, other).await?;
    }
    detach(it, Detach, own).await?;
    let (one, two) = tokio::try_join!(
        it.call::<Empty>(AttachAtOnce, ATTACH, &first),
        it.call::<Empty>(AttachAtOnce, ATTACH, &second)
    )?;
    it.record(
        AttachAtOnce,
        &one,
        unless(!fences || !two.is_ok(), "it attached it to both"),
    );
    detach(it, Detach, own).await?;
    detach(it, Detach, other).await
}
