//! A volume that holds data, through repeated, wrong and failing calls, busy mounts and lost ones.

use plugfest_core::rule::Rule::{self, *};
use plugfest_fixtures::csi::volume_capability::{AccessType, Mount};
use plugfest_fixtures::csi::{Empty, NodeCapability, NodeStageRequest};

use super::caller::{Caller, unless, with};
use super::controller::{NOTHING, queries, wrong_attaches, wrong_creates};
use super::node::{
    PUBLISH, STAGE, UNPUBLISH, UNSTAGE, look_at, prepare, stage, stats, take_down, undo,
};
use super::options::OTHER_FILESYSTEM;
use super::volume::{DETACH, attach, create, detach};
use crate::error::Result;
use crate::history::AtPath;
use crate::probe::Request;
use crate::runner::trial::current_step::{Halt, Taken};
use crate::storage::{Reply, Rpc};

pub struct Paths {
    /// Empty if the driver does not stage.
    pub staging: String,
    pub target: String,
}

pub async fn test(it: &mut Caller<'_>) -> Taken {
    let (name, node) = (it.name(Create), it.node);
    create(it, Create, &name).await?;
    attach(it, Attach, node).await?;
    let at = &bring_up(it, Publish).await?;
    it.restart_if_asked().await?;
    needless_calls(it, &name, at).await?;
    second_target(it, at).await?;
    lost_mounts(it, at).await?;
    full_and_busy(it, at).await?;
    detach(it, Detach, node).await?;
    wrong_creates(it, &name).await?;
    queries(it).await?;
    detach(it, DetachAgain, node).await?;
    attach(it, Attach, node).await?;
    failing_stage(it, at, |it| it.mount_flags.push(NOTHING.to_owned())).await?;
    failing_stage(it, at, |it| it.fs_type = OTHER_FILESYSTEM.to_owned()).await?;
    use_once(it, Publish).await?;
    odd_paths(it).await?;
    delete_too_soon(it).await?;

    it.expect_a_new_volume();
    create(it, CreateAnew, &name).await?;
    attach(it, Attach, node).await?;
    overtaken_calls(it, at).await?;
    use_once(it, CreateAnew).await?;
    detach(it, Detach, node).await?;
    it.delete().await?;
    never_staged(it, at).await
}

/// Harm to the data counts against `rule`.
pub async fn bring_up(it: &Caller<'_>, rule: Rule) -> Result<Paths, Halt> {
    let (staging, target) = prepare(it).await?;
    let at = Paths { staging, target };
    stage(it, Stage, &at.staging).await?;
    publish(it, rule, &at).await.map(|()| at)
}

async fn use_once(it: &Caller<'_>, rule: Rule) -> Taken {
    let at = bring_up(it, rule).await?;
    it.stop_using().await?;
    take_down(it, &at.staging, &at.target).await
}

async fn publish(it: &Caller<'_>, rule: Rule, at: &Paths) -> Taken {
    let reply = it
        .call::<Empty>(rule, PUBLISH, &it.requests.publish(&at.staging, &at.target))
        .await?;
    it.must_succeed(rule, reply, None)?;
    it.use_at(rule, &at.target).await
}

/// Nothing for a block volume, which a driver would format if it were asked to mount it.
fn stage_with(
    it: &Caller<'_>,
    at: &Paths,
    change: impl FnOnce(&mut Mount),
) -> Option<NodeStageRequest> {
    let mut request = it.requests.stage(&at.staging);
    let AccessType::Mount(mount) = request.volume_capability.as_mut()?.access_type.as_mut()? else {
        return None;
    };
    change(mount);
    (!at.staging.is_empty()).then_some(request)
}

async fn needless_calls(it: &mut Caller<'_>, name: &str, at: &Paths) -> Taken {
    wrong_creates(it, name).await?;
    queries(it).await?;
    if it.storage().driver.attaches {
        wrong_attaches(it).await?;
        attach(it, AttachAgain, it.node).await?;
    }
    stage(it, StageAgain, &at.staging).await?;
    if let Some(request) = stage_with(it, at, |it| it.fs_type = OTHER_FILESYSTEM.to_owned()) {
        it.test(StageOtherwise, STAGE, request).await?;
    }
    it.test(
        PublishAgain,
        PUBLISH,
        it.requests.publish(&at.staging, &at.target),
    )
    .await?;
    if it
        .can(Rpc::NodeGetCapabilities, NodeCapability::VolumeStats)
        .await?
    {
        stats(it, &at.staging, &at.target).await?;
    }
    Ok(())
}

/// Its path begins with the first one's.
async fn second_target(it: &Caller<'_>, at: &Paths) -> Taken {
    let second = format!("{}-2", at.target);
    it.may_hold(it.node, |held| held.published.extend([second.clone()]));
    // A driver may make a block volume read-only by a flag that the whole device has.
    let ways = [false, true]
        .into_iter()
        .filter(|it_is| !it_is || !it.requests.capability.is_block());
    for readonly in ways {
        let request = with(it.requests.publish(&at.staging, &second), |it| {
            it.readonly = readonly
        });
        // A file that is open for writing would keep a driver from making the whole filesystem read-only.
        it.stop_using().await?;
        if it.test(PublishBeside, PUBLISH, request).await?.is_ok() && !readonly {
            it.use_at(PublishBeside, &second).await?;
        }
        it.use_at(PublishBeside, &at.target).await?;
        undo(it, UNPUBLISH, &second).await?;
        it.test(UnpublishAgain, UNPUBLISH, it.requests.undo(&second))
            .await?;
    }
    it.stop_using().await?;
    undo(it, UNPUBLISH, &at.target).await?;
    publish(it, Publish, at).await
}

/// As after a reboot: the paths are there, and whatever the driver has written down.
async fn lost_mounts(it: &Caller<'_>, at: &Paths) -> Taken {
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
async fn full_and_busy(it: &Caller<'_>, at: &Paths) -> Taken {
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

/// kubelet sends no unstage after a stage that has failed for good.
async fn failing_stage(it: &Caller<'_>, at: &Paths, change: impl FnOnce(&mut Mount)) -> Taken {
    let Some(request) = stage_with(it, at, change) else {
        return Ok(());
    };
    prepare(it).await?;
    let first = it.test(StageAfterFailure, STAGE, request.clone()).await?;
    let second = it.test(StageAfterFailure, STAGE, request).await?;
    let is_there = look_at(it, &at.staging).await?.at_path == Some(AtPath::Mount);
    if !first.is_ok() && !second.code.is_uncertain() && second.is_ok() != is_there {
        let left = if is_there { "a mount" } else { "no mount" };
        let flaw = format!(
            "it refused a stage, answered {} to its repeat, and left {left}",
            second.code
        );
        it.record_flaw(StageAfterFailure, second.code, flaw);
    }
    match first.is_ok() || second.is_ok() || is_there {
        true => undo(it, UNSTAGE, &at.staging).await,
        false => Ok(()),
    }
}

/// What a stage has set up before it failed must go with the volume.
async fn never_staged(it: &mut Caller<'_>, at: &Paths) -> Taken {
    create(it, Create, &it.name(StageAfterFailure)).await?;
    attach(it, Attach, it.node).await?;
    failing_stage(it, at, |it| it.mount_flags.push(NOTHING.to_owned())).await?;
    if !at.staging.is_empty() {
        it.test(UnstageAgain, UNSTAGE, it.requests.undo(&at.staging))
            .await?;
    }
    detach(it, Detach, it.node).await?;
    it.delete().await
}

/// Many clusters keep kubelet's folder behind a link, and the mount table spells a space in octal.
async fn odd_paths(it: &mut Caller<'_>) -> Taken {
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
async fn overtaken_calls(it: &Caller<'_>, at: &Paths) -> Taken {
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

/// Kubernetes does this when a claim goes right after its pod.
async fn delete_too_soon(it: &Caller<'_>) -> Taken {
    if it.storage().driver.attaches {
        match it
            .test(DeleteAttached, Rpc::DeleteVolume, it.requests.delete())
            .await?
            .is_ok()
        {
            true => drop(
                it.test(
                    DetachUnknown,
                    DETACH,
                    it.requests.detach(it.node_id(it.node)),
                )
                .await?,
            ),
            false => {
                use_once(it, DeleteRefused).await?;
                detach(it, Detach, it.node).await?
            }
        }
    }
    it.delete().await
}
