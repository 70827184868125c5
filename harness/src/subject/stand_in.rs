//! Does virt-api's work for a subject that has none.

use async_trait::async_trait;
use kube::api::Patch;
use plugfest_reference::api::{RunStrategy as Strategy, StateChangeRequest, VirtualMachine, Vmi};
use plugfest_reference::requests::{self, Eviction, Refusal, apply};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::specs::{BlankVolume, Edit, VmApi};
use super::virt_api::{Edited, VirtApi, edited};
use crate::error::Result;
use crate::objects::{Kind, Objects, status_of};
use crate::scenario::{Hotplug, RunStrategy};

pub struct StandIn<'a> {
    pub api: VmApi,
    pub client: &'a kube::Client,
    pub namespace: &'a str,
}

impl StandIn<'_> {
    fn objects(&self, kind: Kind) -> Objects {
        kind.within(self.client, self.namespace)
    }

    /// Applies the merge patch that `patch_for` gives for the object's newest version.
    async fn change<T: DeserializeOwned>(
        &self,
        kind: Kind,
        name: &str,
        patch_for: impl Fn(T) -> Result<Value, Refusal>,
    ) -> Result<Edited> {
        let objects = self.objects(kind);
        let has_a_status = kind != self.api.kinds().instances || self.api == VmApi::Reference;
        loop {
            let Some(mut object) = objects.get(name).await? else {
                return Ok(edited(name, None));
            };
            let blank = BlankVolume::take(&mut object);
            let mut patch = match patch_for(objects.parse(&object)?) {
                Ok(patch) => patch,
                Err(refusal) => return Ok(Err(refusal.to_string())),
            };
            blank.into_iter().for_each(|it| it.put_back(&mut patch));
            patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
            let written = match has_a_status && patch.get("status").is_some() {
                true => objects.patch_status(name, Patch::Merge(&patch)).await,
                false => objects.patch(name, Patch::Merge(&patch)).await,
            };
            match written {
                Err(error) if status_of(&error) == Some(409) => {}
                written => {
                    return Ok(edited(
                        name,
                        written?.map(|it| objects.parse(&it)).transpose()?,
                    ));
                }
            }
        }
    }

    /// Sets or removes `evacuationNodeName`, unless the VM has left `node` already.
    async fn mark(&self, name: &str, node: &str, mark: Option<&str>) -> Result {
        let patch_for = |vm: Vmi| match vm.status.node_name == node {
            true => Ok(json!({"status": {"evacuationNodeName": mark}})),
            false => Err(Refusal::NotRunning),
        };
        self.change(self.api.kinds().instances, name, patch_for)
            .await
            .map(drop)
    }
}

#[async_trait]
impl VirtApi for StandIn<'_> {
    async fn edit_instance(&self, name: &str, edit: Edit) -> Result<Edited> {
        let requests = self.api.requests(edit);
        let patch_for = |mut vm: Vmi| {
            requests.iter().try_for_each(|it| apply(&mut vm.spec, it))?;
            Ok(json!({"spec": vm.spec.volumes_patch()}))
        };
        self.change(self.api.kinds().instances, name, patch_for)
            .await
    }

    async fn edit_virtual_machine(&self, name: &str, edit: Edit, way: Hotplug) -> Result<Edited> {
        let requests = self.api.requests(edit);
        let patch_for = |vm: VirtualMachine| {
            let mut spec = vm.spec.template.spec;
            requests.iter().try_for_each(|it| apply(&mut spec, it))?;
            let queue = [vm.status.volume_requests, requests.clone()].concat();
            Ok(match way {
                Hotplug::Declarative => {
                    json!({"spec": {"template": {"spec": spec.volumes_patch()}}})
                }
                Hotplug::Requests => json!({"status": {"volumeRequests": queue}}),
            })
        };
        self.change(self.api.kinds().virtual_machines, name, patch_for)
            .await
    }

    async fn start(&self, name: &str, strategy: RunStrategy) -> Result<Edited> {
        let patch_for = |vm: VirtualMachine| {
            Ok(match vm.spec.run_strategy {
                Strategy::Halted => json!({"spec": {"runStrategy": strategy}}),
                _ => ask(vm, [StateChangeRequest::Start]),
            })
        };
        self.change(self.api.kinds().virtual_machines, name, patch_for)
            .await
    }

    async fn stop(&self, name: &str, uid: &str) -> Result<Edited> {
        let patch_for = |vm: VirtualMachine| {
            let uid = uid.to_owned();
            Ok(match vm.spec.run_strategy {
                Strategy::Manual | Strategy::RerunOnFailure => {
                    ask(vm, [StateChangeRequest::Stop { uid }])
                }
                _ => json!({"spec": {"runStrategy": Strategy::Halted}}),
            })
        };
        self.change(self.api.kinds().virtual_machines, name, patch_for)
            .await
    }

    async fn restart(&self, name: &str, uid: &str) -> Result<Edited> {
        let requests = [
            StateChangeRequest::Stop {
                uid: uid.to_owned(),
            },
            StateChangeRequest::Start,
        ];
        let patch_for = |vm| Ok(ask(vm, requests.clone()));
        self.change(self.api.kinds().virtual_machines, name, patch_for)
            .await
    }

    async fn admit_migration(&self, name: &str, _: &Value) -> Result<Result<(), String>> {
        let vm = self.objects(self.api.kinds().instances).read(name).await?;
        let admitted = vm.map_or(Err(Refusal::NotRunning), |it| requests::may_migrate(&it));
        Ok(admitted.map_err(|it| it.to_string()))
    }

    async fn admit_eviction(&self, name: &str, _: &str, node: &str) -> Result<bool> {
        let vm: Option<Vmi> = self.objects(self.api.kinds().instances).read(name).await?;
        let Some(vm) = vm.filter(|it| it.status.node_name == node) else {
            return Ok(false);
        };
        let eviction = requests::eviction(&vm);
        if eviction == Eviction::Marks && vm.status.evacuation_node_name != node {
            self.mark(name, node, Some(node)).await?;
        }
        Ok(eviction == Eviction::Allowed)
    }

    async fn cancel_evacuation(&self, name: &str, node: &str) -> Result {
        self.mark(name, node, None).await
    }
}

fn ask(mut vm: VirtualMachine, requests: impl IntoIterator<Item = StateChangeRequest>) -> Value {
    vm.status.state_change_requests.extend(requests);
    json!({"status": {"stateChangeRequests": vm.status.state_change_requests}})
}
