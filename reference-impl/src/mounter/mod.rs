//! The node mounter: brings each volume from its attachment pod into the launcher, and out again.
//!
//! Every pass reads the actual state afresh from its record and the launcher's directory, so a
//! restart is just another pass.

mod defect;
mod gone;
mod launcher;
mod migration;
mod pass;
mod plan;
mod pod_dir;
mod record;
mod served;
mod source;
#[cfg(test)]
mod tests;
mod transfers;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::{Client, ResourceExt};

use self::defect::Hooks;
use self::gone::unless_gone;
use self::migration::Part;
use self::pass::{Node, Progress};
use self::record::Records;
use self::served::{KubevirtVmi, Served};
pub use self::source::image_in;
use self::transfers::Transfers;
use crate::api::Vmi;
use crate::cache::{Watches, is_outdated};
use crate::defect::Defect;
use crate::events::Events;

/// How soon a failure is tried again, and a lost target or device rule is put back.
const RESYNC: Duration = Duration::from_secs(1);
const WHILE_WAITING: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Serve only this namespace
    #[arg(long)]
    namespace: Option<String>,
    /// The name of this node
    #[arg(long)]
    node: String,
    #[arg(long, default_value = "/var/lib/kubelet/pods")]
    pods_dir: PathBuf,
    /// Where the record of mounts is kept
    #[arg(long)]
    state_dir: PathBuf,
    /// Serve the VMs of KubeVirt's controller
    #[arg(long)]
    kubevirt: bool,
    /// Put this bug back
    #[arg(long)]
    defect: Option<Defect>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the API server")]
    Connect(#[from] kube::Error),
    #[error("cannot read the record of mounts in {}", .0.display())]
    Records(PathBuf, #[source] io::Error),
}

pub async fn run(options: Options) -> Result<(), Error> {
    match options.kubevirt {
        true => serve::<KubevirtVmi>(options).await,
        false => serve::<Vmi>(options).await,
    }
}

async fn serve<K: Served>(options: Options) -> Result<(), Error> {
    let unreadable = |error| Error::Records(options.state_dir.clone(), error);
    let records = Records::open(&options.state_dir).map_err(unreadable)?;
    let client = Client::try_default().await?;
    let watches = Watches::new(&client, options.namespace.as_deref());
    let (vms, claims) = tokio::join!(
        watches.of::<K>(Default::default()),
        watches.of(Default::default()),
    );
    let mut node = Node {
        name: &options.node,
        transfers: None,
        pods: &options.pods_dir,
        records: &records,
        claims: &claims,
        hooks: Hooks::new(options.defect),
        serves_kubevirt: options.kubevirt,
    };
    let component = "virt-handler";
    let events = Events { client, component };
    tracing::info!("{}", crate::READY_LINE);
    let mut replaced = BTreeMap::new();
    loop {
        let recorded = records.list().map_err(unreadable)?;
        let mut known: BTreeMap<_, _> = recorded.into_iter().map(|uid| (uid, None)).collect();
        let here = (vms.state().into_iter()).filter(|it| Part::of(it.vm(), node.name).is_some());
        known.extend(here.map(|it| (it.vm().uid().to_owned(), Some(it))));
        replaced.retain(|uid, _| known.contains_key(uid));
        let has_migrated = |it: &Arc<K>| it.vm().status.migration_state.is_some();
        if node.transfers.is_none() && known.values().flatten().any(has_migrated) {
            node.transfers = Some(Transfers::watch(&events.client, &watches, node.name).await);
        }
        let mut waiting = false;
        for (uid, vm) in known {
            let mut progress = match unless_gone(pass::run(&node, &uid, vm.as_deref().map(K::vm))) {
                Ok(progress) => progress.unwrap_or(Progress {
                    waiting: true,
                    ..Default::default()
                }),
                Err(error) => Progress {
                    failures: vec![error.to_string()],
                    ..Default::default()
                },
            };
            waiting |= progress.waiting;
            if let (Some(transfer), Some(transfers), Some(vm)) =
                (progress.transfer.take(), &node.transfers, &vm)
                && let Some(state) = vm.vm().status.migration()
                && let Err(error) = transfers.carry_out(vm.vm(), state, transfer).await
                && !is_outdated(&error)
            {
                tracing::warn!(uid, %error, "cannot copy the guest's memory");
            }
            let is_home = vm
                .as_ref()
                .is_some_and(|it| it.vm().status.node_name == node.name);
            match vm.filter(|it| progress.status.is_some() || (is_home && !it.vm().has_ended())) {
                // The watch has yet to show the last report, so another could only conflict.
                Some(vm) if replaced.get(&uid) == Some(&vm.resource_version()) => {}
                Some(vm) => {
                    if report(&events, &*vm, progress, is_home).await {
                        replaced.insert(uid, vm.resource_version());
                    }
                }
                None => progress
                    .failures
                    .iter()
                    .for_each(|it| tracing::warn!(uid, "{it}")),
            }
        }
        let pause = if waiting { WHILE_WAITING } else { RESYNC };
        watches.change_or(pause).await;
    }
}

/// Returns whether it made a new version of the VM. The condition is only for the node that has the guest.
async fn report(events: &Events, served: &impl Served, progress: Progress, is_home: bool) -> bool {
    const SYNC_FAILED: &str = "SyncFailed";
    let vm = served.vm();
    let mut status = progress.status.unwrap_or_else(|| vm.status.clone());
    let failure = (!progress.failures.is_empty()).then(|| progress.failures.join("; "));
    // The condition says that a failure lasts, so the event is sent only when it is new.
    if let Some(failure) = &failure
        && (vm.status.sync_failure()).is_none_or(|known| known.message != *failure)
    {
        events.warning(vm, SYNC_FAILED, failure).await;
    }
    if is_home {
        status.set_sync_failure(failure.map(|message| (SYNC_FAILED, message)));
    }
    if status == vm.status {
        return false;
    }
    match served.write(&events.client, status).await {
        Ok(written) => {
            let written = written.vm();
            let entries = (written.status.volume_status.iter()).zip(&vm.status.volume_status);
            for (entry, _) in entries.filter(|(new, old)| new.phase != old.phase) {
                events.normal(vm, &entry.reason, &entry.message).await;
            }
            return written.resource_version() != vm.resource_version();
        }
        Err(error) if is_outdated(&error) => {}
        Err(error) => tracing::warn!(vm = vm.name(), %error, "cannot write the status"),
    }
    false
}
