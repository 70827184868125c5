//! The node plugin's rules.

use plugfest_agent::protocol::Target;
use plugfest_core::rule::Rule::{self, *};
use plugfest_fixtures::csi::{self, Empty, NodeCapability};

use super::caller::{Caller, unless, with};
use crate::error::Result;
use crate::history::AtPath;
use crate::probe::Request;
use crate::runner::trial::current_step::{Halt, Taken};
use crate::storage::Rpc;

pub const STAGE: Rpc = Rpc::NodeStageVolume;
pub const UNSTAGE: Rpc = Rpc::NodeUnstageVolume;
pub const PUBLISH: Rpc = Rpc::NodePublishVolume;
pub const UNPUBLISH: Rpc = Rpc::NodeUnpublishVolume;
pub const STATS: Rpc = Rpc::NodeGetVolumeStats;
/// The unit of a usage.
const BYTES: i32 = 1;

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
pub async fn prepare(it: &Caller<'_>) -> Result<(String, String)> {
    let (staging, target) = paths(it);
    let folder = if staging.is_empty() {
        &it.folder
    } else {
        &staging
    };
    it.probe().run([Request::MakeFolder(folder.into())]).await?;
    it.may_hold(it.node, |held| {
        held.staged
            .extend(Some(staging.clone()).filter(|it| !it.is_empty()));
        held.published.insert(target.clone());
    });
    Ok((staging, target))
}

pub async fn look_at(it: &Caller<'_>, path: &str) -> Result<Target> {
    it.probe().ask(Request::LookAt(path.into())).await
}

/// Behind the driver's back. Returns whether there was a mount at the path or below it.
pub async fn unmount(it: &Caller<'_>, path: &str) -> Result<bool> {
    // A link that the driver has made could lead out of this step's folder.
    let own = it
        .folder
        .trim_start_matches(&*it.step.cx.env.probed.kubelet_dir().to_string_lossy());
    let mount = look_at(it, path).await?.mount_point;
    let Some(mount) = mount.filter(|it| it.contains(own)) else {
        return Ok(false);
    };
    it.probe().run([Request::Unmount(mount.into())]).await?;
    Ok(true)
}

pub async fn lifecycle(it: &Caller<'_>) -> Taken {
    let ((staging, target), requests) = (prepare(it).await?, &it.requests);
    let publish = || requests.publish(&staging, &target);
    if !staging.is_empty() {
        let stage = || requests.stage(&staging);
        publish_unstaged(it, &staging, &target).await?;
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

/// Kubernetes has done this after a reboot.
async fn publish_unstaged(it: &Caller<'_>, staging: &str, target: &str) -> Taken {
    if !it.requests.capability.is_block() {
        let reply = it
            .call::<Empty>(PublishBare, PUBLISH, &it.requests.publish(staging, target))
            .await?;
        let [found, own] = [look_at(it, target).await?, look_at(it, staging).await?];
        // A driver may stage the volume by itself.
        let is_staged = own.at_path == Some(AtPath::Mount);
        let is_bare = found.inode.is_some() && found.inode == own.inode && !is_staged;
        it.record(
            PublishBare,
            &reply,
            unless(!is_bare, "it published the node's own folder"),
        );
        undo(it, UNPUBLISH, target).await?;
    }
    Ok(())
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
        it.test(again, rpc, it.requests.undo(&format!("{path}-gone")))
            .await?;
    }
    Ok(())
}

pub async fn undo(it: &Caller<'_>, rpc: Rpc, path: &str) -> Taken {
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
        Some(_) => {
            // Or the sweep would detach a disk that is mounted.
            unmount(it, path).await?;
            Err(it.step.impossible("the volume is still on the node"))
        }
    }
}

pub async fn stats(it: &Caller<'_>, staging: &str, target: &str) -> Taken {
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
    let flaw = figures.find(|it| *it < 0).map(|it| format!("it gave {it}"));
    // A driver may count a filesystem's own tables, or not.
    let found = look_at(it, target).await?.filesystem;
    let size = found.filter(|it| it.is_a_whole_disk()).map(|it| it.bytes);
    let total = reply
        .response
        .usage
        .iter()
        .find(|it| it.unit == BYTES)
        .map(|it| it.total.unsigned_abs());
    let far_off = size
        .zip(total)
        .filter(|(size, total)| !(size / 2..=size * 2).contains(total));
    let far_off =
        far_off.map(|(size, total)| format!("it gave {total} bytes for a filesystem of {size}"));
    it.record(Stats, &reply, flaw.or(far_off));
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

pub async fn stage(it: &Caller<'_>, rule: Rule, staging: &str) -> Taken {
    if !staging.is_empty() {
        let reply = it
            .call::<Empty>(rule, STAGE, &it.requests.stage(staging))
            .await?;
        it.must_succeed(rule, reply, None)?;
    }
    Ok(())
}

pub async fn take_down(it: &Caller<'_>, staging: &str, target: &str) -> Taken {
    undo(it, UNPUBLISH, target).await?;
    match staging.is_empty() {
        true => Ok(()),
        false => undo(it, UNSTAGE, staging).await,
    }
}

pub struct Paths {
    /// Empty if the driver does not stage.
    pub staging: String,
    pub target: String,
}

/// Harm to the data counts against `rule`.
pub async fn bring_up(it: &Caller<'_>, rule: Rule) -> Result<Paths, Halt> {
    let (staging, target) = prepare(it).await?;
    let at = Paths { staging, target };
    stage(it, Stage, &at.staging).await?;
    publish(it, rule, &at).await.map(|()| at)
}

pub async fn use_once(it: &Caller<'_>, rule: Rule) -> Taken {
    let at = bring_up(it, rule).await?;
    it.stop_using().await?;
    take_down(it, &at.staging, &at.target).await
}

pub async fn publish(it: &Caller<'_>, rule: Rule, at: &Paths) -> Taken {
    let reply = it
        .call::<Empty>(rule, PUBLISH, &it.requests.publish(&at.staging, &at.target))
        .await?;
    it.must_succeed(rule, reply, None)?;
    it.use_at(rule, &at.target).await
}
