//! Watches claims, volumes and attachments, and wakes a worker for each that needs one.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{OptionFuture, join};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::ResourceExt;
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::watcher::{self, Event};

use super::api::{Clients, Object};

use super::provisioner::Provisioner;
use super::reclaimer::Reclaimer;
use super::workers::Workers;
use super::{attacher, attachment, claim, expansion, resizer};
use crate::scenario::Component;

const RECONNECT: Duration = Duration::from_millis(200);

struct Sidecars {
    clients: Arc<Clients>,
    provisioner: Provisioner,
    reclaimer: Reclaimer,
    workers: Workers,
}

/// Never returns.
pub async fn serve(clients: Clients, only: Option<Component>) {
    let is = |sidecar| only.is_none_or(|it| it == sidecar);
    let clients = Arc::new(clients);
    let (store, mut attachments) = reflector::store();
    let sidecars = &Arc::new(Sidecars {
        provisioner: Provisioner::new(clients.clone()),

        reclaimer: Reclaimer {
            clients: clients.clone(),
            attachments: store.clone(),
            only,
        },
        workers: Workers::default(),
        clients,
    });
    let (volumes, mut volume_writer) = reflector::store::<PersistentVolume>();
    let wake_volumes = || (volumes.state().iter()).for_each(|it| wake_volume(sidecars, it));
    let on_claim = |event| {
        if let Event::Apply(claim) | Event::InitApply(claim) = event {
            is(Component::Provisioner).then(|| wake_claim(sidecars, &claim));
            is(Component::Resizer).then(|| wake_expansion(sidecars, &claim));
        }
    };
    let on_volume = |event| {
        volume_writer.apply_watcher_event(&event);
        match event {
            Event::Apply(volume) => wake_volume(sidecars, &volume),
            Event::InitDone => wake_volumes(),
            _ => {}
        }
    };
    let on_attachment = |event| {
        attachments.apply_watcher_event(&event);
        match event {
            Event::Apply(it) | Event::InitApply(it) if is(Component::Attacher) => {
                wake_attachment(sidecars, &it)
            }
            Event::Delete(it) => {
                let name = it.spec.source.persistent_volume_name;
                if let Some(volume) = name.and_then(|name| volumes.get(&ObjectRef::new(&name))) {
                    wake_volume(sidecars, &volume);
                }
            }
            // Attachments may have gone while the watch was down.
            Event::InitDone => wake_volumes(),
            _ => {}
        }
    };
    let follow_volumes = async {
        // With half a list of attachments, a volume that is in use would look free.
        let _ = store.wait_until_ready().await;
        follow(sidecars, on_volume).await;
    };
    let of_claims = (only != Some(Component::Attacher)).then(|| follow(sidecars, on_claim));
    let of_volumes = (only != Some(Component::Resizer))
        .then(|| join(follow(sidecars, on_attachment), follow_volumes));
    join(
        OptionFuture::from(of_claims),
        OptionFuture::from(of_volumes),
    )
    .await;
}

/// Lists afresh after any error: a restarted API server may never accept the old version.
async fn follow<K: Object>(sidecars: &Sidecars, mut handle: impl FnMut(Event<K>)) {
    loop {
        let api = sidecars.clients.all::<K>();
        let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => handle(event),
                Err(error) => {
                    tracing::warn!(kind = %K::kind(&()), %error, "watch failed");
                    break;
                }
            }
        }
        tokio::time::sleep(RECONNECT).await;
    }
}

fn wake_claim(sidecars: &Arc<Sidecars>, claim: &PersistentVolumeClaim) {
    if !claim::is_ours(claim, &sidecars.clients.driver.plugin) {
        return;
    }
    let namespace = claim.namespace().unwrap_or_default();
    let (name, uid) = (claim.name_any(), claim.uid().unwrap_or_default());
    // A claim's worker may outlive it, so its successor of the same name gets another.
    let object = format!("claim {namespace}/{name} {uid}");
    let goal = claim::selected_node(claim).unwrap_or_default().to_owned();
    let this = sidecars.clone();
    sidecars.workers.wake(object, goal, move || {
        let (this, namespace, name, uid) =
            (this.clone(), namespace.clone(), name.clone(), uid.clone());
        async move { this.provisioner.provision(&namespace, &name, &uid).await }
    });
}

fn wake_expansion(sidecars: &Arc<Sidecars>, claim: &PersistentVolumeClaim) {
    let Some(size) = expansion::due_size(claim) else {
        return;
    };
    let (this, namespace, name) = (
        sidecars.clone(),
        claim.namespace().unwrap_or_default(),
        claim.name_any(),
    );
    let object = format!("expansion of claim {namespace}/{name}");
    sidecars.workers.wake(object, size.to_string(), move || {
        let (this, namespace, name) = (this.clone(), namespace.clone(), name.clone());
        async move { resizer::resize(&this.clients, &namespace, &name).await }
    });
}

fn wake_volume(sidecars: &Arc<Sidecars>, volume: &PersistentVolume) {
    let Some(job) = sidecars.reclaimer.volume_job(volume) else {
        return;
    };
    let (this, name) = (sidecars.clone(), volume.name_any());
    let (object, goal) = (format!("volume {name}"), (job, volume.uid()));
    sidecars.workers.wake(object, format!("{goal:?}"), move || {
        let (this, name) = (this.clone(), name.clone());
        async move { this.reclaimer.reclaim(&name).await }
    });
}

fn wake_attachment(sidecars: &Arc<Sidecars>, attachment: &VolumeAttachment) {
    let Some(job) = attachment::job(attachment, &sidecars.clients.driver.plugin) else {
        return;
    };
    let (this, name) = (sidecars.clone(), attachment.name_any());
    let (object, goal) = (format!("attachment {name}"), (job, attachment.uid()));
    sidecars.workers.wake(object, format!("{goal:?}"), move || {
        let (this, name) = (this.clone(), name.clone());
        async move { attacher::reconcile(&this.clients, &name).await }
    });
}
