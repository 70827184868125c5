//! What holds for Kubernetes' own components on every kind of cluster.

use crate::scenario::Component;

/// Nothing for a component that is not Kubernetes' own.
pub fn program_of(component: Component) -> Option<&'static str> {
    match component {
        Component::Kubelet => Some("kubelet"),
        Component::ControllerManager => Some("kube-controller-manager"),
        Component::Scheduler => Some("kube-scheduler"),
        Component::ApiServer => Some("kube-apiserver"),
        _ => None,
    }
}

/// More of kubelet's settings under fast timers: a driver's container that a step has killed comes
/// back at once, however often that was done.
pub fn fast_restarts(release: &str) -> &'static str {
    match semver::Version::parse(release).map_or(0, |it| it.minor) {
        ..32 => "",
        32..35 => {
            "crashLoopBackOff: {maxContainerRestartPeriod: 1s}\nfeatureGates: {KubeletCrashLoopBackOffMax: true}\n"
        }
        _ => "crashLoopBackOff: {maxContainerRestartPeriod: 1s}\n",
    }
}
