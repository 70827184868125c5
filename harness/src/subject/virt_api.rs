//! What a user asks of KubeVirt's virt-api, through `virtctl` or by an eviction.

use async_trait::async_trait;
use serde_json::Value;

use super::specs::Edit;
use crate::error::Result;
use crate::objects::Object;
use crate::scenario::{Hotplug, RunStrategy};

/// The VM's new version, or why the change was turned down.
pub type Edited = Result<u64, String>;

pub fn edited(name: &str, vm: Option<Object>) -> Edited {
    (vm.map(|it| it.metadata.version)).ok_or_else(|| format!("there is no VM {name}"))
}

/// For the VMs of one namespace, by their names.
#[async_trait]
pub trait VirtApi: Send + Sync {
    async fn edit_instance(&self, name: &str, edit: Edit) -> Result<Edited>;

    async fn edit_virtual_machine(&self, name: &str, edit: Edit, way: Hotplug) -> Result<Edited>;

    /// One that is halted gets this strategy back.
    async fn start(&self, name: &str, strategy: RunStrategy) -> Result<Edited>;

    /// `uid` is its instance's.
    async fn stop(&self, name: &str, uid: &str) -> Result<Edited>;

    async fn restart(&self, name: &str, uid: &str) -> Result<Edited>;

    /// The inner error says why the migration with this manifest would be turned down.
    async fn admit_migration(&self, name: &str, manifest: &Value) -> Result<Result<(), String>>;

    /// Whether its launcher `pod` on that node may be evicted. If not, it may be marked for evacuation.
    async fn admit_eviction(&self, name: &str, pod: &str, node: &str) -> Result<bool>;

    /// Takes that mark back, unless the VM has left `node` already.
    async fn cancel_evacuation(&self, name: &str, node: &str) -> Result;
}
