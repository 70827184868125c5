//! Read-only, filesystem types and mount options.

use plugfest_core::rule::Rule::*;
use plugfest_fixtures::csi::volume_capability::AccessType;
use plugfest_fixtures::csi::{Empty, volume_capability};

use super::caller::{Caller, unless, with};
use super::node::{PUBLISH, STAGE, UNPUBLISH, look_at, prepare, stage, take_down, undo};
use super::volume::{attach, create, detach, keep};
use crate::history::{Event, Mount};
use crate::runner::trial::current_step::Taken;
use crate::storage::Reply;

/// Most kernels can mount it, and no driver has it as its default.
pub const OTHER_FILESYSTEM: &str = "ext3";
/// These apply to a filesystem of any type.
const FLAGS: [&str; 3] = ["nodiratime", "noexec", "nosuid"];

/// A driver may refuse a filesystem type or a mount option. One that it accepts, it must apply.
pub async fn test(it: &mut Caller<'_>) -> Taken {
    let Some(AccessType::Mount(usual)) = it.requests.capability.access_type.clone() else {
        return read_only_device(it).await;
    };
    let flagged = with(usual.clone(), |it| {
        it.mount_flags.extend(FLAGS.map(str::to_owned))
    });
    let retyped = with(usual.clone(), |it| it.fs_type = OTHER_FILESYSTEM.to_owned());
    for (number, mount) in [usual, flagged, retyped].into_iter().enumerate() {
        it.requests.capability.access_type = Some(AccessType::Mount(mount.clone()));
        let (is_usual, request) = (number == 0, it.requests.create(&it.name(number)));
        let reply = it.create(Create, &request).await?;
        if !is_usual && !reply.is_ok() {
            it.record(RefuseOptions, &reply, None);
            continue;
        }
        keep(it, Create, reply)?;
        attach(it, Attach, it.node).await?;
        it.expect_a_new_volume();
        // A driver that formats at the first publish cannot do that read-only.
        mount_as_asked(it, &mount, false, is_usual).await?;
        if is_usual {
            mount_as_asked(it, &mount, true, true).await?;
            let by_flag = with(mount.clone(), |it| it.mount_flags.push("ro".to_owned()));
            mount_as_asked(it, &by_flag, false, false).await?;
            mount_as_asked(it, &mount, false, true).await?;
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
    stage(it, Stage, &staging).await?;
    let publish = with(it.requests.publish(&staging, &target), |it| {
        it.readonly = true
    });
    let reply = it
        .call::<Empty>(PublishBlockReadOnly, PUBLISH, &publish)
        .await?;
    let is_read_only = look_at(it, &target).await?.is_device_read_only;
    it.record(
        PublishBlockReadOnly,
        &reply,
        unless(is_read_only, "the device is writable"),
    );
    undo(it, UNPUBLISH, &target).await?;
    let reply = it
        .call::<Empty>(Publish, PUBLISH, &it.requests.publish(&staging, &target))
        .await?;
    it.must_succeed(Publish, reply, None)?;
    it.use_at(Publish, &target).await?;
    it.stop_using().await?;
    take_down(it, &staging, &target).await?;
    detach(it, Detach, it.node).await?;
    it.delete().await
}

async fn mount_as_asked(
    it: &mut Caller<'_>,
    mount: &volume_capability::Mount,
    readonly: bool,
    is_usual: bool,
) -> Taken {
    it.requests.capability.access_type = Some(AccessType::Mount(mount.clone()));
    let flags = mount.mount_flags.iter().map(String::as_str);
    let (it, asked) = (&*it, Mount::new(&mount.fs_type, flags, readonly));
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
        it.readonly = readonly
    });
    if is_staged && has_worked(Publish, it.call(Publish, PUBLISH, &publish).await?)? {
        let (volume, found) = (it.volume.to_owned(), look_at(it, &target).await?.filesystem);
        // A plain folder has none of the options.
        let found = found.unwrap_or_default();
        let is_writable = !asked.read_only;
        it.step.cx.history.record(Event::Mounted {
            volume,
            asked,
            found,
        });
        if is_writable {
            it.use_at(Publish, &target).await?;
            it.stop_using().await?;
        }
    }
    take_down(it, &staging, &target).await
}
