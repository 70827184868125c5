//! What a node's probe is asked to do for each of a trial's pods.

use plugfest_contract::layout::REGION_ANNOTATION;
use serde_json::Value;

use super::trial::Trial;
use crate::history::Role;
use crate::objects::{text, uid_of};
use crate::probe::{QemuTaskSpec, Request};

impl Trial {
    /// What the probe on a pod's node is to do for it.
    pub(super) fn errands_for(&self, pod: &Value, role: Role) -> Vec<Request> {
        let uid = uid_of(pod).to_owned();
        let prepare = Request::PrepareImages {
            pod: uid.clone(),
            for_qemu: role == Role::Launcher,
        };
        match (role, self.env.implementation.installed()) {
            (Role::Launcher, Some(_)) => {
                let attend = self.attendance(pod).map(Request::Attend);
                attend.into_iter().chain([prepare]).collect()
            }
            (Role::Attachment, Some(_)) => vec![prepare],
            (Role::Launcher | Role::Plain, _) => vec![Request::Follow(uid)],
            (Role::Attachment | Role::Trigger, _) => Vec::new(),
        }
    }

    /// A launcher has the annotations of its VM.
    fn attendance(&self, launcher: &Value) -> Option<QemuTaskSpec> {
        let vm = text(launcher, "/metadata/annotations/kubevirt.io~1domain");
        let region = launcher["metadata"]["annotations"][REGION_ANNOTATION].as_str()?;
        let (region, state) = (region.parse().ok()?, self.plan.vms.get(vm)?.state.as_ref());
        Some(self.recorder.look(|world| {
            let volumes = world.header.volumes.values();
            QemuTaskSpec {
                pod: uid_of(launcher).to_owned(),
                domain: format!("{}_{vm}", self.namespace),
                region,
                identities: volumes.map(|it| it.identity.clone()).collect(),
                state: state.map(|it| world.identity_of(it).to_owned()),
            }
        }))
    }
}
