//! Asks an installed KubeVirt's own virt-api, as `virtctl` and `kubectl` do.

use async_trait::async_trait;
use kube::api::Patch;
use plugfest_reference::api::{RunStrategy as Strategy, VirtualMachine, VmPhase, Vmi};
use plugfest_reference::requests::{self, Eviction};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::subresources::{Call, calls_for};
use crate::error::{Error, Result};
use crate::objects::{Kind, Object, Objects, PODS, status_of};
use crate::scenario::{Hotplug, RunStrategy};
use crate::subject::kinds::KUBEVIRT_KINDS;
use crate::subject::specs::{BlankVolume, Edit, VmApi};
use crate::subject::stand_in::StandIn;
use crate::subject::virt_api::{Edited, VirtApi, edited};

const INSTANCES: Kind = KUBEVIRT_KINDS.instances;
const VIRTUAL_MACHINES: Kind = KUBEVIRT_KINDS.virtual_machines;

pub struct Served<'a> {
    pub client: &'a kube::Client,
    pub namespace: &'a str,
}

impl Served<'_> {
    fn objects(&self, kind: Kind) -> Objects {
        kind.within(self.client, self.namespace)
    }

    async fn read<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<Option<T>> {
        let objects = self.objects(kind);
        let Some(mut vm) = objects.get(name).await? else {
            return Ok(None);
        };
        BlankVolume::take(&mut vm);
        objects.parse(&vm).map(Some)
    }

    async fn version(&self, kind: Kind, name: &str) -> Result<Edited> {
        Ok(edited(name, self.objects(kind).read::<Object>(name).await?))
    }

    /// virt-api reads the object and then patches it, which fails if it has changed in between. So
    /// only a failure on an object that stayed as it was is the answer. The answer has no version, and
    /// one that is read later may never be in the history. So this gives the least that it can be.
    async fn call(&self, kind: Kind, name: &str, call: &Call) -> Result<Edited> {
        let mut before = self.version(kind, name).await?;
        while before.is_ok() {
            let answer = call.send(self.client, self.namespace, kind, name).await?;
            let after = self.version(kind, name).await?;
            if answer.status.is_success() || after == before {
                return Ok(answer.verdict()?.and(before.map(|it| it + 1)));
            }
            before = after;
        }
        Ok(before)
    }

    async fn edit(&self, kind: Kind, name: &str, edit: Edit) -> Result<Edited> {
        let mut edited = Ok(0);
        for call in calls_for(edit) {
            edited = self.call(kind, name, &call).await?;
            if edited.is_err() {
                break;
            }
        }
        Ok(edited)
    }

    async fn instance_on(&self, name: &str, node: &str) -> Result<Option<Vmi>> {
        let vm: Option<Vmi> = self.read(INSTANCES, name).await?;
        Ok(vm.filter(|it| it.status.node_name == node))
    }
}

#[async_trait]
impl VirtApi for Served<'_> {
    async fn edit_instance(&self, name: &str, edit: Edit) -> Result<Edited> {
        let vm: Option<Vmi> = self.read(INSTANCES, name).await?;
        if vm.is_some_and(|it| it.status.phase != VmPhase::Running) {
            return Err(Error::unmet(
                "KubeVirt takes no change to the volumes of a VM that is not Running",
                "await that phase first",
            ));
        }
        self.edit(INSTANCES, name, edit).await
    }

    async fn edit_virtual_machine(&self, name: &str, edit: Edit, way: Hotplug) -> Result<Edited> {
        let (api, client, namespace) = (VmApi::Installed, self.client, self.namespace);
        let user = StandIn {
            api,
            client,
            namespace,
        };
        match way {
            Hotplug::Requests => self.edit(VIRTUAL_MACHINES, name, edit).await,
            // That is a plain edit of the template, with any subject.
            Hotplug::Declarative => user.edit_virtual_machine(name, edit, way).await,
        }
    }

    async fn start(&self, name: &str, strategy: RunStrategy) -> Result<Edited> {
        let vm: Option<VirtualMachine> = self.read(VIRTUAL_MACHINES, name).await?;
        let is_halted = vm.is_some_and(|it| it.spec.run_strategy == Strategy::Halted);
        // The subresource gives a halted VM the strategy Always.
        if is_halted && strategy != RunStrategy::Always {
            let patch = json!({"spec": {"runStrategy": strategy}});
            self.objects(VIRTUAL_MACHINES)
                .patch(name, Patch::Merge(&patch))
                .await?;
            return self.version(VIRTUAL_MACHINES, name).await;
        }
        self.call(VIRTUAL_MACHINES, name, &Call::bare("start"))
            .await
    }

    async fn stop(&self, name: &str, _: &str) -> Result<Edited> {
        let vm: Option<VirtualMachine> = self.read(VIRTUAL_MACHINES, name).await?;
        let instance: Option<Vmi> = self.read(INSTANCES, name).await?;
        let has_ended = |it: Vmi| matches!(it.status.phase, VmPhase::Succeeded | VmPhase::Failed);
        // The subresource refuses that, and leaves the instance that has ended.
        if vm.is_some_and(|it| it.spec.run_strategy == Strategy::Manual)
            && instance.is_some_and(has_ended)
        {
            self.objects(INSTANCES).delete(name, false).await?;
            return self.version(VIRTUAL_MACHINES, name).await;
        }
        self.call(VIRTUAL_MACHINES, name, &Call::bare("stop")).await
    }

    async fn restart(&self, name: &str, _: &str) -> Result<Edited> {
        self.call(VIRTUAL_MACHINES, name, &Call::bare("restart"))
            .await
    }

    async fn admit_migration(&self, _: &str, manifest: &Value) -> Result<Result<(), String>> {
        match self
            .objects(KUBEVIRT_KINDS.migrations)
            .dry_run(manifest)
            .await
        {
            Err(error) if matches!(status_of(&error), Some(400 | 422)) => Ok(Err(error.explain())),
            admitted => admitted.map(Ok),
        }
    }

    /// The VM's strategy says what must happen. If the webhook lets more through, the guest's end shows it.
    async fn admit_eviction(&self, name: &str, pod: &str, node: &str) -> Result<bool> {
        let Some(vm) = self.instance_on(name, node).await? else {
            return Ok(false);
        };
        let is_allowed = requests::eviction(&vm) == Eviction::Allowed;
        if !is_allowed {
            self.objects(PODS).evict(pod).await?;
        }
        Ok(is_allowed)
    }

    async fn cancel_evacuation(&self, name: &str, node: &str) -> Result {
        let vm = self.instance_on(name, node).await?;
        if vm.is_some_and(|it| it.status.evacuation_node_name == node) {
            let (verb, body) = ("evacuate/cancel", json!({"evacuationNodeName": node}));
            // It is turned down for a VM that has left meanwhile.
            let _refusal = self.call(INSTANCES, name, &Call { verb, body }).await?;
        }
        Ok(())
    }
}
