//! A volume that holds data, through repeated, wrong and failing calls, busy mounts and lost ones.

use plugfest_core::rule::Rule::*;
use plugfest_fixtures::csi::volume_capability::{AccessType, Mount};
use plugfest_fixtures::csi::{Empty, NodeCapability, NodeStageRequest};

use super::caller::{Caller, with};
use super::controller::{NOTHING, queries, wrong_attaches, wrong_creates};
use super::mounts::{full_and_busy, linked_paths, lost_mounts, overtaken_calls, spaced_paths};
use super::node::{
    PUBLISH, Paths, STAGE, UNPUBLISH, UNSTAGE, bring_up, look_at, prepare, publish, stage, stats,
    take_down, undo, use_once,
};
use super::options::OTHER_FILESYSTEM;
use super::volume::{DETACH, attach, create, detach, keep};
use crate::history::{AtPath, Event};
use crate::probe::Request;
use crate::runner::trial::current_step::Taken;
use crate::scenario::GrpcCode;
use crate::storage::Rpc;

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
    linked_paths(it).await?;
    spaced_paths(it).await?;
    delete_too_soon(it).await?;

    create_anew(it, &name).await?;
    attach(it, Attach, node).await?;
    overtaken_calls(it, at).await?;
    use_once(it, CreateAnew).await?;
    if it.requests.capability.is_block() {
        guests_filesystem(it).await?;
    }
    detach(it, Detach, node).await?;
    it.delete().await?;
    never_staged(it, at).await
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

/// kubelet sends no unstage after a stage that has failed for good.
async fn failing_stage(it: &Caller<'_>, at: &Paths, change: impl FnOnce(&mut Mount)) -> Taken {
    let Some(request) = stage_with(it, at, change) else {
        return Ok(());
    };
    prepare(it).await?;
    let first = it.test(StageAfterFailure, STAGE, request.clone()).await?;
    let second = it.test(StageAfterFailure, STAGE, request.clone()).await?;
    let is_there = look_at(it, &at.staging).await?.at_path == Some(AtPath::Mount);
    let is_unsure = first.code.is_uncertain() || second.code.is_uncertain();
    if !first.is_ok() && !is_unsure && second.is_ok() != is_there {
        let left = if is_there { "a mount" } else { "no mount" };
        let flaw = format!(
            "it refused a stage, answered {} to its repeat, and left {left}",
            second.code
        );
        it.record_flaw(StageAfterFailure, second.code, flaw);
    }
    let publish = with(it.requests.publish(&at.staging, &at.target), |it| {
        it.volume_capability = request.volume_capability
    });
    if second.is_ok() {
        if it.test(StageAfterFailure, PUBLISH, publish).await?.is_ok() {
            it.use_at(StageAfterFailure, &at.target).await?;
            it.stop_using().await?;
        }
        undo(it, UNPUBLISH, &at.target).await?;
    }
    match first.is_ok() || second.is_ok() || is_there || is_unsure {
        true => undo(it, UNSTAGE, &at.staging).await,
        false => Ok(()),
    }
}

/// A driver that mounts, checks or grows it would corrupt a VM's disk.
async fn guests_filesystem(it: &Caller<'_>) -> Taken {
    let at = bring_up(it, Publish).await?;
    it.stop_using().await?;
    let made: Option<String> = it
        .probe()
        .ask(Request::MakeFilesystem(at.target.clone().into()))
        .await?;
    take_down(it, &at.staging, &at.target).await?;
    let Some(made) = made else {
        let what =
            "a guest's filesystem on a block volume, since the probe has no mkfs.ext4".to_owned();
        it.step.cx.history.record(Event::Untested { what });
        return Ok(());
    };
    prepare(it).await?;
    stage(it, StageRawDisk, &at.staging).await?;
    let reply = it
        .call::<Empty>(
            StageRawDisk,
            PUBLISH,
            &it.requests.publish(&at.staging, &at.target),
        )
        .await?;
    it.must_succeed(StageRawDisk, reply, None)?;
    let found: String = it
        .probe()
        .ask(Request::DigestFilesystem(at.target.clone().into()))
        .await?;
    if found != made {
        it.record_flaw(
            StageRawDisk,
            GrpcCode::Ok,
            "it had changed after the next publish".to_owned(),
        );
    }
    take_down(it, &at.staging, &at.target).await
}

/// What a stage has set up before it failed must go with the volume.
async fn never_staged(it: &mut Caller<'_>, at: &Paths) -> Taken {
    it.expect_a_new_volume();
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

/// Old provisioners do this when a claim goes right after its pod.
async fn delete_too_soon(it: &Caller<'_>) -> Taken {
    if !it.storage().driver.attaches {
        return it.delete().await;
    }
    let reply = it
        .test(DeleteAttached, Rpc::DeleteVolume, it.requests.delete())
        .await?;
    if !reply.is_ok() {
        use_once(it, DeleteRefused).await?;
        detach(it, Detach, it.node).await?;
        return it.delete().await;
    }
    it.forget();
    if it.has_random_ids() {
        it.test(
            DetachUnknown,
            DETACH,
            it.requests.detach(it.node_id(it.node)),
        )
        .await?;
    }
    Ok(())
}

/// A backend may take its time to free the name.
async fn create_anew(it: &mut Caller<'_>, name: &str) -> Taken {
    it.expect_a_new_volume();
    let look = || async {
        let reply = it.create(CreateAnew, &it.requests.create(name)).await?;
        Ok((reply.is_ok(), reply))
    };
    let (_, reply) = it.step.cx.history.poll(it.step.timeout(), look).await?;
    keep(it, CreateAnew, reply)
}
