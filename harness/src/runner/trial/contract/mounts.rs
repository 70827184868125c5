//! Mounts that are lost, busy, at an odd path, or taken back while they are being made.

use plugfest_core::rule::Rule::{self, *};
use plugfest_fixtures::csi::Empty;

use super::caller::{Caller, unless};
use super::node::{
    PUBLISH, Paths, STAGE, UNPUBLISH, UNSTAGE, look_at, prepare, publish, stage, undo,
};
use crate::history::AtPath;
use crate::probe::Request;
use crate::runner::trial::current_step::Taken;
use crate::storage::{Reply, Rpc};

/// As after a reboot: the paths are there, and whatever the driver has written down.
pub async fn lost_mounts(it: &Caller<'_>, at: &Paths) -> Taken {
    let lose = |path: &str| it.probe().run([Request::Unmount(path.into())]);
    it.stop_using().await?;
    lose(&at.target).await?;
    publish(it, PublishLostMount, at).await?;
    it.stop_using().await?;
    lose(&at.target).await?;
    let reply = it
        .call::<Empty>(UnpublishLostMount, UNPUBLISH, &it.requests.undo(&at.target))
        .await?;
    it.must_succeed(UnpublishLostMount, reply, None)?;
    if !at.staging.is_empty() {
        lose(&at.staging).await?;
        stage(it, StageLostMount, &at.staging).await?;
        return publish(it, StageLostMount, at).await;
    }
    publish(it, Publish, at).await
}

/// It leaves the volume unstaged, and a filesystem with no room.
pub async fn full_and_busy(it: &Caller<'_>, at: &Paths) -> Taken {
    it.stop_using().await?;
    let found = look_at(it, &at.target).await?.filesystem;
    let is_a_disk = found.is_some_and(|it| it.is_a_whole_disk());
    if is_a_disk {
        let size = it.requests.bytes.max(it.requests.volume.capacity_bytes);
        let (path, most) = (at.target.clone().into(), size.unsigned_abs());
        it.probe().run([Request::FillUp { path, most }]).await?;
    }
    while_busy(it, UnpublishBusy, UNPUBLISH, &at.target, false).await?;
    if at.staging.is_empty() {
        return Ok(());
    }
    // Other filesystems are rightly unmounted lazily, since no disk is then pulled from under them.
    let staged = look_at(it, &at.staging).await?.filesystem;
    match is_a_disk && staged.is_some_and(|it| it.is_a_whole_disk()) {
        true => while_busy(it, UnstageBusy, UNSTAGE, &at.staging, true).await,
        false => undo(it, UNSTAGE, &at.staging).await,
    }
}

async fn while_busy(
    it: &Caller<'_>,
    rule: Rule,
    rpc: Rpc,
    path: &str,
    must_cut_off: bool,
) -> Taken {
    if !it
        .probe()
        .ask::<bool>(Request::HoldOpen(path.into()))
        .await?
    {
        return undo(it, rpc, path).await;
    }
    let reply = it.call::<Empty>(rule, rpc, &it.requests.undo(path)).await;
    let is_writable: bool = it.probe().ask(Request::LetGo(path.into())).await?;
    let is_there = look_at(it, path).await?.at_path == Some(AtPath::Mount);
    let reply = reply?;
    let flaw = match reply.is_ok() {
        true if is_there => Some("left the mount"),
        true => (must_cut_off && is_writable)
            .then_some("a file that was open there could still be written"),
        false => (!is_writable).then_some("a file that was open there could no longer be written"),
    };
    if let Some(flaw) = flaw {
        it.record_flaw(
            rule,
            reply.code,
            format!("it answered {}, and {flaw}", reply.code),
        );
    }
    undo(it, rpc, path).await
}

/// Many clusters keep kubelet's folder behind a link, and the mount table spells a space in octal.
pub async fn odd_paths(it: &mut Caller<'_>) -> Taken {
    let link = format!("{}/link", it.folder);
    it.probe()
        .run([Request::MakeLink(link.clone().into())])
        .await?;
    let usual = std::mem::replace(&mut it.folder, format!("{link}/two words"));
    let (staging, target) = prepare(it).await?;
    it.folder = usual;
    let is_staged = staging.is_empty()
        || it
            .test(PublishOddPath, STAGE, it.requests.stage(&staging))
            .await?
            .is_ok();
    if is_staged
        && it
            .test(
                PublishOddPath,
                PUBLISH,
                it.requests.publish(&staging, &target),
            )
            .await?
            .is_ok()
    {
        it.use_at(PublishOddPath, &target).await?;
        it.stop_using().await?;
        undo(it, UNPUBLISH, &target).await?;
    }
    match is_staged && !staging.is_empty() {
        true => undo(it, UNSTAGE, &staging).await,
        false => Ok(()),
    }
}

/// As when kubelet gives up on a slow call because its pod has gone.
pub async fn overtaken_calls(it: &Caller<'_>, at: &Paths) -> Taken {
    let must_be_undone = async |rule, reply: Option<Reply<Empty>>, rpc, path: &str| {
        let is_there = matches!(
            look_at(it, path).await?.at_path,
            Some(AtPath::Mount | AtPath::Device)
        );
        reply.inspect(|reply| {
            it.record(
                rule,
                reply,
                unless(!is_there, "the volume was there afterwards"),
            )
        });
        undo(it, rpc, path).await
    };
    let (requests, Paths { staging, target }) = (&it.requests, at);
    prepare(it).await?;
    if !staging.is_empty() {
        let (first, second) = (requests.stage(staging), requests.undo(staging));
        let reply = it
            .overtake(UnstageOvertakes, (STAGE, &first), (UNSTAGE, &second))
            .await?;
        must_be_undone(UnstageOvertakes, reply, UNSTAGE, staging).await?;
        prepare(it).await?;
        stage(it, Stage, staging).await?;
    }
    let (first, second) = (requests.publish(staging, target), requests.undo(target));
    let reply = it
        .overtake(UnpublishOvertakes, (PUBLISH, &first), (UNPUBLISH, &second))
        .await?;
    must_be_undone(UnpublishOvertakes, reply, UNPUBLISH, target).await
}
