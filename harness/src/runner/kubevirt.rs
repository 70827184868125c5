//! What a trial does only for KubeVirt.

use plugfest_reference::layout::REGION_ANNOTATION;
use serde_json::Value;

use super::trial::Trial;
use crate::history::{Event, Intent, Role};
use crate::objects::{text, uid_of};
use crate::probe::{Attendance, Request};
use crate::scenario::Component;
use crate::subject::virt_controller::LEASE_LOST;

impl Trial {
    /// What the probe on a pod's node is to do for it.
    pub(super) fn errand_for(&self, pod: &Value, role: Role) -> Option<Request> {
        let uid = uid_of(pod).to_owned();
        match (role, self.site.implementation.installed()) {
            (Role::Launcher, Some(_)) => self.attendance(pod).map(Request::Attend),
            (Role::Attachment, Some(_)) => Some(Request::PrepareImages(uid)),
            (Role::Launcher | Role::Plain, _) => Some(Request::Follow(uid)),
            (Role::Attachment | Role::Trigger, _) => None,
        }
    }

    /// A launcher has the annotations of its VM.
    fn attendance(&self, launcher: &Value) -> Option<Attendance> {
        let vm = text(launcher, "/metadata/annotations/kubevirt.io~1domain");
        let region = launcher["metadata"]["annotations"][REGION_ANNOTATION].as_str()?;
        let (region, state) = (region.parse().ok()?, self.plan.vms.get(vm)?.state.as_ref());
        Some(self.recorder.look(|world| {
            let volumes = world.header.volumes.values();
            Attendance {
                pod: uid_of(launcher).to_owned(),
                domain: format!("{}_{vm}", self.namespace),
                region,
                identities: volumes.map(|it| it.identity.clone()).collect(),
                state: state.map(|it| world.identity_of(it).to_owned()),
            }
        }))
    }

    /// virt-controller ends when it cannot renew its lease, and counts on kubelet to start it again.
    /// That is done here if a step took the API server away. Returns whether it was.
    pub(super) fn revive_if_deposed(&self, name: &str, log: &str) -> bool {
        let deposed = self.process_named(name).filter(|it| {
            it.component == Component::Controller
                && log.contains(LEASE_LOST)
                && self.has_crashed_the_api_server()
        });
        if let Some(process) = deposed.filter(|it| !self.faults.is_down(*it)) {
            self.record(Event::Intent(Intent::Restart(process)));
            (self.site.stage.probe(process.node)).tell(Request::Start(name.to_owned()));
        }
        deposed.is_some()
    }
}
