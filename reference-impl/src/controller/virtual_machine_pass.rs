//! One pass over one VirtualMachine.

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use serde_json::json;

use super::view::age_of;
use super::virtual_machine::{Change, View, decide};
use super::writes::only;
use super::{Controller, manifests};
use crate::api::{VirtualMachine, Vmi};
use plugfest_contract::layout::FINALIZER;

impl Controller {
    pub(super) async fn reconcile_virtual_machine(
        &self,
        cached: &VirtualMachine,
    ) -> kube::Result<()> {
        let (name, namespace) = (cached.name_any(), cached.namespace().unwrap_or_default());
        let change_for = |vm: &VirtualMachine, instance: Option<&Vmi>| {
            let view = View {
                vm: vm.clone(),
                instance: instance.cloned(),
                instance_age: instance.map(age_of).unwrap_or_default(),
                is_declarative: self.options.declarative,
            };
            self.hooks.change(view, decide)
        };
        let instance = self
            .instances
            .get(&ObjectRef::new(&name).within(&namespace));
        if change_for(cached, instance.as_deref()).is_none() {
            return Ok(());
        }
        // On an old copy, a request that is done would be carried out again.
        let (vms, instances) = (self.api::<VirtualMachine>(cached), self.api::<Vmi>(cached));
        let (mut vm, instance) = (vms.get(&name).await?, instances.get_opt(&name).await?);
        match (change_for(&vm, instance.as_ref()), instance) {
            (Some(Change::Finalizer(present)), _) => {
                self.set_finalizer(&vm, FINALIZER, present).await
            }
            (Some(Change::Status(status)), _) => {
                vm.status = status;
                (vms.replace_status(&name, &Default::default(), &vm).await).map(drop)
            }
            (Some(Change::TemplateVolumes(spec)), _) => {
                let patch = json!({"spec": {"template": {"spec": spec.volumes_patch()}}});
                self.patch(&vm, patch).await
            }
            (Some(Change::CreateInstance(spec)), _) => (self
                .create::<Vmi>(&vm, manifests::instance(&vm, &spec))
                .await)
                .map(drop),
            (Some(Change::InstanceVolumes(spec)), Some(instance)) => {
                self.patch(&instance, json!({"spec": spec.volumes_patch()}))
                    .await
            }
            (Some(Change::DeleteInstance), Some(instance)) => {
                (instances.delete(&name, &only(instance.uid())).await).map(drop)
            }
            _ => Ok(()),
        }
    }
}
