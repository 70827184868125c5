//! The node plugin's rules.

use plugfest_agent::protocol::Target;
use plugfest_core::rule::Rule::{self, *};
use plugfest_fixtures::csi::volume_capability::AccessType;
use plugfest_fixtures::csi::{self, Empty, NodeCapability};

use super::caller::{Caller, unless, with};
use super::volume::{attach, create, detach, keep};
use crate::error::Result;
use crate::history::{AtPath, Event, Mount};
use crate::probe::Request;
use crate::runner::trial::current_step::Taken;
use crate::storage::{Reply, Rpc};

const STAGE: Rpc = Rpc::NodeStageVolume;
const UNSTAGE: Rpc = Rpc::NodeUnstageVolume;
const PUBLISH: Rpc = Rpc::NodePublishVolume;
const UNPUBLISH: Rpc = Rpc::NodeUnpublishVolume;
const STATS: Rpc = Rpc::NodeGetVolumeStats;
/// Most kernels can mount it, and no driver has it as its default.
const OTHER_FILESYSTEM: &str = "ext3";
/// These apply to a filesystem of any type.
const FLAGS: [&str; 3] = ["nodiratime", "noexec", "nosuid"];

/// The staging path, which is empty if the driver does not stage, and the target path.
fn paths(it: &Caller<'_>) -> (String, String) {
    let staging = it
        .storage()
        .driver
        .stages
        .then(|| format!("{}/staging", it.folder));
    (staging.unwrap_or_default(), format!("{}/target", it.folder))
}

/// The orchestrator makes the staging path, and the target's parent.
async fn prepare(it: &Caller<'_>) -> Result<(String, String)> {
    let (staging, target) = paths(it);
    let folder = if staging.is_empty() {
        &it.folder
    } else {
        &staging
    };
    let probe = it.step.cx.env.probed.probe(it.node);
    probe.run([Request::MakeFolder(folder.into())]).await?;
    it.may_hold(it.node, |held| {
        held.staged
            .extend(Some(staging.clone()).filter(|it| !it.is_empty()));
        held.published.insert(target.clone());
    });
    Ok((staging, target))
}

async fn look_at(it: &Caller<'_>, path: &str) -> Result<Target> {
    let probe = it.step.cx.env.probed.probe(it.node);
    probe.ask(Request::LookAt(path.into())).await
}

pub async fn lifecycle(it: &Caller<'_>) -> Taken {
    let ((staging, target), requests) = (prepare(it).await?, &it.requests);
    let publish = || requests.publish(&staging, &target);
    if !staging.is_empty() {
        let stage = || requests.stage(&staging);
        it.test(
            StageWithoutId,
            STAGE,
            with(stage(), |it| it.volume_id.clear()),
        )
        .await?;
        it.test(StageWithoutPath, STAGE, requests.stage("")).await?;
        it.test(
            StageWithoutCapability,
            STAGE,
            with(stage(), |it| it.volume_capability = None),
        )
        .await?;
        it.must_succeed(Stage, it.call::<Empty>(Stage, STAGE, &stage()).await?, None)?;
        it.test(StageAgain, STAGE, stage()).await?;
    }
    let mut wrong = vec![
        (PublishWithoutId, with(publish(), |it| it.volume_id.clear())),
        (PublishWithoutPath, requests.publish(&staging, "")),
        (
            PublishWithoutCapability,
            with(publish(), |it| it.volume_capability = None),
        ),
    ];
    wrong.extend((!staging.is_empty()).then(|| (PublishUnstaged, requests.publish("", &target))));
    for (rule, request) in wrong {
        if it.test(rule, PUBLISH, request).await?.is_ok() {
            it.call::<Empty>(Unpublish, UNPUBLISH, &requests.undo(&target))
                .await?;
        }
    }
    let reply = it.call::<Empty>(Publish, PUBLISH, &publish()).await?;
    let is_there = look_at(it, &target).await?.at_path != Some(AtPath::Nothing);
    it.must_succeed(Publish, reply, unless(is_there, "nothing is there"))?;
    it.test(PublishAgain, PUBLISH, publish()).await?;
    if !requests.capability.is_block() {
        it.test(
            PublishReadOnly,
            PUBLISH,
            with(publish(), |it| it.readonly = true),
        )
        .await?;
    }
    if it
        .can(Rpc::NodeGetCapabilities, NodeCapability::VolumeStats)
        .await?
    {
        stats(it, &staging, &target).await?;
    }
    let rules = [UnpublishWithoutId, UnpublishWithoutPath, UnpublishAgain];
    undo_strictly(it, UNPUBLISH, &target, rules).await?;
    let rules = [UnstageWithoutId, UnstageWithoutPath, UnstageAgain];
    undo_strictly(it, UNSTAGE, &staging, rules).await
}

async fn undo_strictly(
    it: &Caller<'_>,
    rpc: Rpc,
    path: &str,
    [no_id, no_path, again]: [Rule; 3],
) -> Taken {
    if !path.is_empty() {
        it.test(
            no_id,
            rpc,
            with(it.requests.undo(path), |it| it.volume_id.clear()),
        )
        .await?;
        it.test(no_path, rpc, it.requests.undo("")).await?;
        undo(it, rpc, path).await?;
        it.test(again, rpc, it.requests.undo(path)).await?;
    }
    Ok(())
}

async fn undo(it: &Caller<'_>, rpc: Rpc, path: &str) -> Taken {
    let (rule, right) = match rpc {
        UNPUBLISH => (Unpublish, &[AtPath::Nothing][..]),
        _ => (Unstage, &[AtPath::Nothing, AtPath::Plain][..]),
    };
    let reply = it.call::<Empty>(rule, rpc, &it.requests.undo(path)).await?;
    let left = look_at(it, path)
        .await?
        .at_path
        .filter(|it| !right.contains(it));
    it.must_succeed(rule, reply, left.map(|it| format!("it left {it}")))?;
    match left {
        None | Some(AtPath::Plain) => Ok(()),
        Some(_) => Err(it.step.impossible("the volume is still on the node")),
    }
}

async fn stats(it: &Caller<'_>, staging: &str, target: &str) -> Taken {
    let at = |path: &str| csi::VolumeStatsRequest {
        volume_id: it.requests.id(),
        volume_path: path.to_owned(),
        staging_target_path: staging.to_owned(),
    };
    let reply = it
        .call::<csi::VolumeStatsResponse>(Stats, STATS, &at(target))
        .await?;
    let mut figures =
        (reply.response.usage.iter()).flat_map(|it| [it.available, it.total, it.used]);
    it.record(
        Stats,
        &reply,
        figures.find(|it| *it < 0).map(|it| format!("it gave {it}")),
    );
    it.test(
        StatsWithoutId,
        STATS,
        with(at(target), |it| it.volume_id.clear()),
    )
    .await?;
    it.test(StatsWithoutPath, STATS, at("")).await?;
    it.test(
        StatsElsewhere,
        STATS,
        at(&format!("{}/elsewhere", it.folder)),
    )
    .await?;
    Ok(())
}

/// No stage or publish is tried: with a device's name that is no longer its own, a driver could mount another's disk.
pub async fn when_gone(it: &Caller<'_>) -> Taken {
    let (staging, target) = paths(it);
    it.test(UnpublishUnknown, UNPUBLISH, it.requests.undo(&target))
        .await?;
    if !staging.is_empty() {
        it.test(UnstageUnknown, UNSTAGE, it.requests.undo(&staging))
            .await?;
    }
    Ok(())
}

/// A driver may refuse a filesystem type or a mount option. One that it accepts, it must apply.
pub async fn options(it: &mut Caller<'_>) -> Taken {
    let Some(AccessType::Mount(usual)) = it.requests.capability.access_type.clone() else {
        return read_only_device(it).await;
    };
    let flagged = with(usual.clone(), |it| {
        it.mount_flags.extend(FLAGS.map(str::to_owned))
    });
    let retyped = with(usual.clone(), |it| it.fs_type = OTHER_FILESYSTEM.to_owned());
    for (number, mount) in [usual, flagged, retyped].into_iter().enumerate() {
        let asked = |read_only| {
            let flags = mount.mount_flags.iter().map(String::as_str);
            Mount::new(&mount.fs_type, flags, read_only)
        };
        it.requests.capability.access_type = Some(AccessType::Mount(mount.clone()));
        let (is_usual, request) = (number == 0, it.requests.create(&it.name(number)));
        let reply = it.create(Create, &request).await?;
        if !is_usual && !reply.is_ok() {
            it.record(RefuseOptions, &reply, None);
            continue;
        }
        keep(it, Create, reply)?;
        attach(it, Attach, it.node).await?;
        // A driver that formats at the first publish cannot do that read-only.
        mount_as_asked(it, asked(false), is_usual).await?;
        if is_usual {
            mount_as_asked(it, asked(true), true).await?;
        }
        detach(it, Detach, it.node).await?;
        it.delete().await?;
    }
    Ok(())
}

/// Kubernetes keeps a pod from writing by itself, so only a direct call shows what the driver does.
async fn read_only_device(it: &mut Caller<'_>) -> Taken {
    create(it, Create, &it.name(Create)).await?;
    attach(it, Attach, it.node).await?;
    let (staging, target) = prepare(it).await?;
    if !staging.is_empty() {
        it.must_succeed(
            Stage,
            it.call::<Empty>(Stage, STAGE, &it.requests.stage(&staging))
                .await?,
            None,
        )?;
    }
    let publish = with(it.requests.publish(&staging, &target), |it| {
        it.readonly = true
    });
    let reply = it
        .call::<Empty>(PublishBlockReadOnly, PUBLISH, &publish)
        .await?;
    let found = look_at(it, &target).await?;
    let has_tried = found.is_mount_read_only || found.is_device_read_only;
    it.record(
        PublishBlockReadOnly,
        &reply,
        unless(has_tried, "both the mount and the device are writable"),
    );
    if reply.is_ok() && has_tried {
        it.record(
            BlockIsReadOnly,
            &reply,
            unless(
                found.is_device_read_only,
                "only the mount of its node is read-only",
            ),
        );
    }
    take_down(it, &staging, &target).await?;
    detach(it, Detach, it.node).await?;
    it.delete().await
}

async fn mount_as_asked(it: &Caller<'_>, asked: Mount, is_usual: bool) -> Taken {
    let (staging, target) = prepare(it).await?;
    let has_worked = |rule, reply: Reply<Empty>| match is_usual {
        true => it.must_succeed(rule, reply, None).map(|_| true),
        false => {
            it.record(RefuseOptions, &reply, None);
            Ok(reply.is_ok())
        }
    };
    let stage = it.requests.stage(&staging);
    let is_staged = staging.is_empty() || has_worked(Stage, it.call(Stage, STAGE, &stage).await?)?;
    let publish = with(it.requests.publish(&staging, &target), |it| {
        it.readonly = asked.read_only
    });
    if is_staged && has_worked(Publish, it.call(Publish, PUBLISH, &publish).await?)? {
        let (volume, found) = (it.volume.to_owned(), look_at(it, &target).await?.filesystem);
        // A plain folder has none of the options.
        let found = found.unwrap_or_default();
        it.step.cx.history.record(Event::Mounted {
            volume,
            asked,
            found,
        });
    }
    take_down(it, &staging, &target).await
}

async fn take_down(it: &Caller<'_>, staging: &str, target: &str) -> Taken {
    undo(it, UNPUBLISH, target).await?;
    match staging.is_empty() {
        true => Ok(()),
        false => undo(it, UNSTAGE, staging).await,
    }
}
