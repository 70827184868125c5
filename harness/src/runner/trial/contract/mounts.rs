//! Mounts that are lost, busy, at an odd path, or taken back while they are being made.

use plugfest_core::rule::Rule::{self, *};
use plugfest_fixtures::csi::Empty;

use super::caller::{Caller, unless};
use super::node::{
    PUBLISH, Paths, STAGE, UNPUBLISH, UNSTAGE, look_at, prepare, publish, stage, undo, unmount,
};
use crate::error::Result;
use crate::history::AtPath;
use crate::probe::Request;
use crate::runner::trial::current_step::Taken;
use crate::storage::{Reply, Rpc};

/// As after a reboot: the paths are there, and whatever the driver has written down.
pub async fn lost_mounts(it: &Caller<'_>, at: &Paths) -> Taken {
    it.stop_using().await?;
    unmount(it, &at.target).await?;
    publish(it, PublishLostMount, at).await?;
    it.stop_using().await?;
    unmount(it, &at.target).await?;
    let reply = it
        .call::<Empty>(UnpublishLostMount, UNPUBLISH, &it.requests.undo(&at.target))
        .await?;
    it.must_succeed(UnpublishLostMount, reply, None)?;
    if !at.staging.is_empty() {
        unmount(it, &at.staging).await?;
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
    while_busy(it, UnpublishBusy, UNPUBLISH, [&at.target; 2], false).await?;
    if at.staging.is_empty() {
        return Ok(());
    }
    // Other filesystems are rightly unmounted lazily, since no disk is then pulled from under them.
    match look_at(it, &at.staging)
        .await?
        .mount_point
        .filter(|_| is_a_disk)
    {
        Some(mount) => while_busy(it, UnstageBusy, UNSTAGE, [&at.staging, &mount], true).await,
        None => undo(it, UNSTAGE, &at.staging).await,
    }
}

/// The call is about `path`, and the disk is at `mount`.
async fn while_busy(
    it: &Caller<'_>,
    rule: Rule,
    rpc: Rpc,
    [path, mount]: [&String; 2],
    must_cut_off: bool,
) -> Taken {
    if !it
        .probe()
        .ask::<bool>(Request::HoldOpen(mount.into()))
        .await?
    {
        return undo(it, rpc, path).await;
    }
    let reply = it.call::<Empty>(rule, rpc, &it.requests.undo(path)).await;
    let is_writable: bool = it.probe().ask(Request::LetGo(mount.into())).await?;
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

async fn prepare_in(it: &mut Caller<'_>, subfolder: &str) -> Result<(String, String)> {
    let folder = format!("{}/{subfolder}", it.folder);
    let usual = std::mem::replace(&mut it.folder, folder);
    let paths = prepare(it).await;
    it.folder = usual;
    paths
}

/// Many clusters keep kubelet's folder behind a link. A driver may refuse such a path.
pub async fn linked_paths(it: &mut Caller<'_>) -> Taken {
    let link = Request::MakeLink(format!("{}/link", it.folder).into());
    it.probe().run([link]).await?;
    let (staging, target) = prepare_in(it, "link").await?;
    let may_be_done = |reply: Reply<Empty>| reply.is_ok() || reply.code.is_uncertain();
    if !staging.is_empty()
        && !may_be_done(
            it.test(PublishLinked, STAGE, it.requests.stage(&staging))
                .await?,
        )
    {
        return Ok(());
    }
    let reply = it
        .test(
            PublishLinked,
            PUBLISH,
            it.requests.publish(&staging, &target),
        )
        .await?;
    if reply.is_ok() {
        it.use_at(PublishLinked, &target).await?;
        it.stop_using().await?;
    }
    if may_be_done(reply) {
        undo(it, UNPUBLISH, &target).await?;
    }
    match staging.is_empty() {
        true => Ok(()),
        false => undo(it, UNSTAGE, &staging).await,
    }
}

/// The mount table spells a space in octal. kubelet's paths have none, so this fails nothing.
pub async fn spaced_paths(it: &mut Caller<'_>) -> Taken {
    let (staging, target) = prepare_in(it, "two words").await?;
    if !staging.is_empty() {
        it.call::<Empty>(SpaceInPath, STAGE, &it.requests.stage(&staging))
            .await?;
    }
    it.call::<Empty>(
        SpaceInPath,
        PUBLISH,
        &it.requests.publish(&staging, &target),
    )
    .await?;
    for (rpc, path) in [(UNPUBLISH, target), (UNSTAGE, staging)] {
        let request = it.requests.undo(&path);
        if !path.is_empty() {
            let reply = it.call::<Empty>(SpaceInPath, rpc, &request).await?;
            if unmount(it, &path).await? {
                it.record_flaw(SpaceInPath, reply.code, format!("{rpc} left the mount"));
                it.call::<Empty>(SpaceInPath, rpc, &request).await?;
            }
        }
    }
    Ok(())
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
