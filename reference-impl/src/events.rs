//! Events on a VM.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client, Resource};

use crate::api::Vmi;

pub(crate) struct Events {
    pub client: Client,
    pub component: &'static str,
}

impl Events {
    pub async fn normal(&self, vm: &Vmi, reason: &str, message: &str) {
        self.send(vm, "Normal", reason, message).await;
    }

    pub async fn warning(&self, vm: &Vmi, reason: &str, message: &str) {
        self.send(vm, "Warning", reason, message).await;
    }

    async fn send(&self, vm: &Vmi, kind: &str, reason: &str, message: &str) {
        tracing::info!(vm = vm.name(), reason, "{message}");
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", vm.name())),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: vm.types.as_ref().map(|it| it.api_version.clone()),
                ..vm.object_ref(&())
            },
            type_: Some(kind.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            count: Some(1),
            last_timestamp: Some(Time(Timestamp::now())),
            source: Some(EventSource {
                component: Some(self.component.to_owned()),
                host: None,
            }),
            ..Default::default()
        };
        let api = Api::namespaced(self.client.clone(), vm.namespace());
        if let Err(error) = api.create(&Default::default(), &event).await {
            tracing::warn!(%error, "cannot send an event");
        }
    }
}
