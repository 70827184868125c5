//! The controller: a VirtualMachine's instance, an instance's pods and migrations, and its half of
//! each status.
//!
//! It keeps nothing in memory between passes, so a restart is just another pass.

mod defect;
mod handover;
mod instance_pass;
mod lifecycle;
mod manifests;
mod migration;
mod options;
#[cfg(test)]
mod tests;
mod view;
mod virtual_machine;
mod virtual_machine_pass;
mod volume_status;
mod writes;

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::runtime::reflector::Store;
use kube::runtime::watcher::Config;
use kube::{Client, ResourceExt};

use self::defect::Hooks;
pub use self::manifests::{add_claim, bare_pod};
pub use self::options::Options;
use crate::api::{DataVolume, Migration, VirtualMachine, Vmi};
use crate::cache::{Watches, is_outdated};
use crate::events::Events;
use plugfest_contract::layout::CREATED_BY_LABEL;

/// How soon a failed pass is tried again, and a new storage class or an overdue pod is noticed.
const RESYNC: Duration = Duration::from_secs(1);

struct Controller {
    options: Options,
    client: Client,
    events: Events,
    hooks: Hooks,
    instances: Store<Vmi>,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
    data_volumes: Store<DataVolume>,
    migrations: Store<Migration>,
}

pub async fn run(options: Options) -> kube::Result<()> {
    let client = Client::try_default().await?;
    let watches = Watches::new(&client, options.namespace.as_deref());
    let (virtual_machines, instances, pods, claims, data_volumes, migrations) = tokio::join!(
        watches.of::<VirtualMachine>(Config::default()),
        watches.of(Config::default()),
        watches.of(Config::default().labels(CREATED_BY_LABEL)),
        watches.of(Config::default()),
        watches.of(Config::default()),
        watches.of(Config::default()),
    );
    let events = Events {
        client: client.clone(),
        component: "virtualmachine-controller",
    };
    let controller = Controller {
        hooks: Hooks::new(options.defect),
        options,
        client,
        events,
        instances,
        pods,
        claims,
        data_volumes,
        migrations,
    };
    tracing::info!("{}", crate::READY_LINE);
    loop {
        for vm in virtual_machines.state() {
            log(&*vm, controller.reconcile_virtual_machine(&vm).await);
        }
        for vm in controller.instances.state() {
            log(&*vm, controller.reconcile_instance(&vm).await);
        }
        for migration in controller.migrations.state() {
            log(&*migration, controller.end_if_abandoned(&migration).await);
        }
        watches.change_or(RESYNC).await;
    }
}

fn log(object: &impl ResourceExt, pass: kube::Result<()>) {
    if let Some(error) = pass.err().filter(|it| !is_outdated(it)) {
        tracing::warn!(name = object.name_any(), %error, "pass failed");
    }
}
