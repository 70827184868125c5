//! Deletes released volumes, and takes both sidecars' finalizers off PersistentVolumes.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use kube::runtime::reflector::Store;
use plugfest_fixtures::csi::DeleteVolumeRequest;

use super::api::{Clients, has_finalizer, tolerate};
use super::failure::{Failure, Outcome};
use super::volume::{self, FINALIZER, Job};
use crate::scenario::Component;

const FAILED: &str = "VolumeFailedDelete";

pub struct Reclaimer {
    pub clients: Arc<Clients>,
    pub attachments: Store<VolumeAttachment>,
    /// The one sidecar whose jobs it does, if not both.
    pub only: Option<Component>,
}

impl Reclaimer {
    pub fn volume_job(&self, volume: &PersistentVolume) -> Option<Job> {
        let names_it =
            |it: &VolumeAttachment| it.spec.source.persistent_volume_name == volume.metadata.name;
        let is_attached = self.attachments.find(names_it).is_some();
        let owner = |job: &Job| match job {
            Job::RemoveFinalizer(it) if it != FINALIZER => Component::Attacher,
            _ => Component::Provisioner,
        };
        let job = volume::job(volume, is_attached, &self.clients.driver.plugin);
        job.filter(|job| self.only.is_none_or(|it| it == owner(job)))
    }

    /// Does one job. Each changes the object, so its watch brings the next.
    pub async fn reclaim(&self, name: &str) -> Outcome {
        let Some(volume) = self.clients.find(name, "read the PersistentVolume").await? else {
            return Ok(());
        };
        match self.volume_job(&volume) {
            None => Ok(()),
            Some(Job::RemoveFinalizer(it)) => self.clients.remove_finalizer(&volume, &it).await,
            Some(Job::Delete) => {
                let outcome = self.delete(&volume).await;
                if let Err(failure) = &outcome {
                    self.clients.warn(&volume, FAILED, failure).await;
                }
                outcome
            }
        }
    }

    async fn delete(&self, volume: &PersistentVolume) -> Outcome {
        let (name, spec) = (volume.name_any(), volume.spec.clone().unwrap_or_default());
        let source = volume::source(&spec, &self.clients.driver.plugin)?;
        let secret = volume::deletion_secret(volume);
        let request = DeleteVolumeRequest {
            volume_id: source.volume_handle.clone(),
            secrets: self.clients.secrets(secret.as_ref()).await?,
        };
        self.clients.driver.delete(request).await?;
        let this_one = DeleteParams::default().preconditions(Preconditions {
            uid: volume.uid(),
            resource_version: None,
        });
        let volumes = self.clients.all::<PersistentVolume>();
        let deleted = volumes.delete(&name, &this_one).await;
        tolerate(404, deleted).map_err(Failure::api("delete the PersistentVolume"))?;
        if has_finalizer(volume, FINALIZER) {
            self.clients.remove_finalizer(volume, FINALIZER).await?;
        }
        tracing::info!(volume = name, "deleted");
        Ok(())
    }
}
