//! A single-node volume that two nodes ask for.

use plugfest_core::rule::Rule::*;
use plugfest_fixtures::csi::Empty;

use super::caller::{Caller, unless};
use super::volume::{ATTACH, DETACH, attach, create, detach};
use crate::runner::trial::current_step::Taken;

pub async fn test(it: &mut Caller<'_>) -> Taken {
    create(it, Create, &it.name(Create)).await?;
    attach(it, Attach, 1).await?;
    it.restart_if_asked().await?;
    it.may_hold(2, |held| held.attached = true);
    let [first, second] = [1, 2].map(|node| it.requests.attach(it.node_id(node)));
    let fences = !it
        .test(AttachSecondNode, ATTACH, second.clone())
        .await?
        .is_ok();
    detach(it, DetachAgain, 2).await?;
    if fences
        && it
            .test(DetachOnlyOne, ATTACH, second.clone())
            .await?
            .is_ok()
    {
        detach(it, Detach, 2).await?;
    }
    detach(it, Detach, 1).await?;
    // Its OK said that the volume is free.
    attach(it, Attach, 2).await?;
    let everywhere = it
        .test(DetachEverywhere, DETACH, it.requests.detach(""))
        .await?;
    if everywhere.is_ok() {
        let reply = it.call::<Empty>(Attach, ATTACH, &first).await?;
        it.record(
            DetachEverywhere,
            &everywhere,
            unless(reply.is_ok(), "another node could not attach it then"),
        );
        detach(it, Detach, 1).await?;
    }
    detach(it, Detach, 2).await?;
    let undo = it.requests.detach(it.node_id(1));
    if let Some(reply) = it
        .overtake(DetachOvertakes, (ATTACH, &first), (DETACH, &undo))
        .await?
    {
        let other = it.call::<Empty>(Attach, ATTACH, &second).await?;
        it.record(
            DetachOvertakes,
            &reply,
            unless(other.is_ok(), "another node could not attach it then"),
        );
        detach(it, Detach, 2).await?;
    }
    detach(it, Detach, 1).await?;
    let (one, other) = tokio::try_join!(
        it.call::<Empty>(AttachAtOnce, ATTACH, &first),
        it.call::<Empty>(AttachAtOnce, ATTACH, &second)
    )?;
    it.record(
        AttachAtOnce,
        &one,
        unless(!fences || !other.is_ok(), "it attached it to both"),
    );
    detach(it, Detach, 1).await?;
    detach(it, Detach, 2).await?;
    it.delete().await
}
