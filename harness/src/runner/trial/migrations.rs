//! Asks for live migrations, and waits for their ends.

use super::context::Context;
use super::current_step::{CurrentStep, Taken};
use crate::error::Result;
use crate::history::{Life, World};
use crate::objects::Object;
use crate::scenario::{Consumer, MigrationPhase, NodeNumber};

/// As KubeVirt's webhook does. The inner error says why it is turned down.
pub async fn admit(cx: &Context, vm: &str) -> Result<Result<(), String>> {
    if cx
        .history
        .look(|world| world.unfinished_migration(vm).is_some())
    {
        return Ok(Err("the VM is migrating already".to_owned()));
    }
    let manifest = cx.subject.api().migration(vm, None, None);
    cx.subject.virt_api().admit_migration(vm, &manifest).await
}

pub async fn migrate(
    step: &CurrentStep,
    vm: &str,
    node: Option<NodeNumber>,
    name: Option<&str>,
) -> Taken {
    let (cx, consumer) = (&step.cx, Consumer::Vm(vm.to_owned()));
    await_settled(step, &consumer, "its last migration to end").await?;
    let (home, disks) = cx.history.look(|world| {
        let open = world.sessions.iter().filter(|it| it.1.consumer == consumer);
        let disks = Vec::from_iter(open.map(|(key, it)| (key.1.clone(), it.volume.clone())));
        (world.vm(vm).and_then(|it| cx.node_number(&it.node)), disks)
    });
    if node.is_some() && node == home {
        return Err(step.impossible("the VM is on that node already"));
    }
    step.accepted(admit(cx, vm).await?)?;
    step.intend(&[]);
    let manifest = (cx.subject.api()).migration(vm, name, node.map(|it| &cx.env.selectors[it - 1]));
    let migrations = cx.objects(cx.kinds().migrations);
    let created = migrations
        .create(&cx.env.probed.run.label(manifest))
        .await?;
    let uid = migrations.parse::<Object>(&created)?.metadata.uid;
    let phase = move |world: &World| Some(world.migration(&uid)?.phase);
    let is_seen = phase.clone();
    step.await_the_watch(move |world| is_seen(world).is_some())
        .await?;
    if !step.wait {
        return Ok(());
    }
    let expected = "the migration to succeed";
    await_settled(step, &consumer, expected).await?;
    if let Some(phase) = cx
        .history
        .look(phase)
        .filter(|it| *it != MigrationPhase::Succeeded)
    {
        return Err(step.unmet(expected, &format!("it is {phase}"), None));
    }
    for (disk, volume) in disks {
        let (expected, consumer, about) = (
            format!("disk {disk} to work on the target"),
            consumer.clone(),
            volume.clone(),
        );
        let works = move |world: &World| match world.desired.consumers.get(&consumer) {
            Some(wanted) if wanted.has(&volume) => Ok(world.disk_works(&consumer, &disk, 0)?),
            _ => Ok(()),
        };
        step.wait_for(&expected, Some(&about), works).await?;
    }
    Ok(())
}

async fn await_settled(step: &CurrentStep, consumer: &Consumer, expected: &str) -> Taken {
    let consumer = consumer.clone();
    step.wait_for(expected, None, move |world: &World| {
        Ok(world.is_settled(&consumer)?)
    })
    .await
}

/// For a migration whose object has been deleted.
pub async fn await_abort(step: &CurrentStep, name: &str) -> Taken {
    let (waits, called) = (step.wait, name.to_owned());
    let has_gone = move |world: &World| match world.migration_called(&called) {
        Some(it) if it.life == Life::Live || (waits && it.life != Life::Gone) => {
            Err(format!("it is {}", it.phase))
        }
        _ => Ok(()),
    };
    step.wait_for(&format!("migration {name} to be gone"), None, has_gone)
        .await
}
