//! Checks what a job needs against what its subject, its cluster and its driver can do. Nothing
//! else in the runner skips a trial.

use std::sync::Arc;

use super::job::Job;
use super::test_environment::TestEnvironment;
use crate::cluster::ClusterCapabilities;
use crate::scenario::{
    Action, Component, CsiMethod, Feature, Gate, Hotplug, Mode, Plan, Point, Step,
};
use crate::storage::{Plugins, Skip, Spec};
use crate::subject::{Defect, SubjectCapabilities};

/// As far as they are known before a cluster starts.
pub struct Capabilities {
    pub subject: SubjectCapabilities,
    pub cluster: ClusterCapabilities,
    pub storage: Arc<Spec>,
}

pub fn takes(defect: Defect, subject: &SubjectCapabilities, storage: &Spec) -> bool {
    match defect {
        Defect::Driver(_) => storage.is_loop(),
        Defect::Reference(_) => subject.takes_defects,
    }
}

impl Capabilities {
    pub fn check(&self, job: &Job) -> Result<(), Skip> {
        self.storage.obstacle(&job.plan).map_or(Ok(()), Err)?;
        let unfit = (job.defect).filter(|it| !takes(*it, &self.subject, &self.storage));
        let of_the_run = match unfit {
            Some(Defect::Driver(_)) => Err("its defect is the loop driver's".to_owned()),
            Some(Defect::Reference(_)) => Err("its defect is the reference's".to_owned()),
            None => self.check_without_storage(&job.plan),
        };
        of_the_run.map_err(Skip::Untestable)
    }

    pub fn check_without_storage(&self, plan: &Plan) -> Result<(), String> {
        check_subject(plan, &self.subject)?;
        check_cluster(plan, &self.cluster, &self.subject)
    }

    /// Whether the plan would disturb other trials on its cluster.
    pub fn is_disrupted_by(&self, plan: &Plan) -> bool {
        // KubeVirt lets only two migrations leave a node at once, and keeps the others waiting.
        disrupts(plan, &self.subject) || (self.subject.is_shared && plan.moves_vms())
    }
}

/// With what only an open cluster shows. A plan that counts on the driver's volume limit is
/// expanded again with it.
pub fn fit(job: &Job, env: &TestEnvironment) -> Result<Job, Skip> {
    let (mut job, driver) = (job.clone(), &env.storage.capabilities);
    match (driver.obstacle(&job.plan), check_open(&job.plan, env)) {
        (Some(Skip::Untestable(_)) | None, Err(why)) => return Err(Skip::Untestable(why)),
        (of_the_driver, _) => of_the_driver.map_or(Ok(()), Err)?,
    }
    if let Some(limit) = driver.room
        && job.plan.needs.features.contains(&Feature::VolumeLimit)
    {
        let plan = job.plan.with_volume_limit(limit);
        job.plan = Arc::new(plan.map_err(Skip::Inapplicable)?);
        env.storage.spec.obstacle(&job.plan).map_or(Ok(()), Err)?;
    }
    Ok(job)
}

fn needs(is_needed: bool, capability: &Result<(), String>) -> Result<(), String> {
    if is_needed {
        capability.clone()
    } else {
        Ok(())
    }
}

fn check_subject(plan: &Plan, subject: &SubjectCapabilities) -> Result<(), String> {
    let has_step = |is_one: &dyn Fn(&Step) -> bool| plan.all_steps().into_iter().any(is_one);
    let publishes_again = !plan.vms.is_empty() && has_step(&|it| gates_a_later_publish(it, plan));
    let leaves_a_state_claim =
        (plan.volumes.values()).any(|it| it.state_of.is_some() && !it.create);
    let is_gated = plan.gated().iter().any(|it| !it.component.is_shared());
    needs(publishes_again, &subject.publish_again)?;
    needs(leaves_a_state_claim, &subject.create_state_claim)?;
    needs(plan.hotplug == Hotplug::Declarative, &subject.declarative)?;
    let is_temporary = |it: &Step| plugs_for_one_instance(it, plan);
    needs(has_step(&is_temporary), &subject.temporary_plugs)?;
    needs(plan.has_data_volumes(), &subject.data_volumes)?;
    needs(is_gated, &subject.gate)?;
    needs(!plan.lost_nodes().is_empty(), &subject.lose_nodes)?;
    let resizes = has_step(&|it| matches!(it.action, Action::Resize { .. }));
    needs(resizes && !plan.vms.is_empty(), &subject.resize)?;
    needs(has_step(&refuses_several), &subject.refuse_several)
}

fn check_cluster(
    plan: &Plan,
    cluster: &ClusterCapabilities,
    subject: &SubjectCapabilities,
) -> Result<(), String> {
    if let Some(nodes) = cluster.nodes.filter(|it| *it < plan.nodes) {
        let why = format!("it needs {} nodes, and the cluster has {nodes}", plan.nodes);
        return Err(why);
    }
    needs(!plan.lost_nodes().is_empty(), &cluster.lose_nodes)?;
    let is_gated =
        (plan.gated().iter()).any(|it| it.component.is_shared() && !it.component.is_a_sidecar());
    needs(is_gated, &cluster.gate_kubernetes)?;
    needs(disrupts(plan, subject), &cluster.disrupt)
}

fn check_open(plan: &Plan, env: &TestEnvironment) -> Result<(), String> {
    let (cluster, subject) = (&env.probed.cluster, &env.implementation.capabilities);
    let capabilities = &cluster.facts().capabilities;
    check_subject(plan, subject)?;
    check_cluster(plan, capabilities, subject)?;
    needs(plan.uses_subject(), &capabilities.reach_nodes)
        .map_err(|why| format!("no VM can be judged: {why}"))?;
    let mut resized = plan
        .all_steps()
        .into_iter()
        .filter_map(|it| match &it.action {
            Action::Resize { volume, .. } => Some(plan.volumes[volume].mode),
            _ => None,
        });
    needs(
        resized.any(|it| it == Mode::Filesystem),
        &capabilities.reach_nodes,
    )
    .map_err(|why| format!("no disk image can be grown: {why}"))?;
    let has_a_block_disk = plan.volumes.values().any(|it| it.mode == Mode::Block);
    if env.hides_device_filters && has_a_block_disk && plan.uses_subject() && !subject.is_shared {
        return Err("the mounter cannot grant a block device, since the kernel hides device filters (net.core.bpf_jit_harden=2)".to_owned());
    }
    let plugins = &*env.storage.plugins;
    let gated = Vec::from_iter(
        plan.gated()
            .into_iter()
            .map(|it| it.component)
            .filter(|it| it.is_a_sidecar()),
    );
    (gated.iter()).try_for_each(|it| plugins.check_sidecar(&env.probed, *it, true))?;
    let is_in_pods = matches!(plugins, Plugins::Pods(_));
    if (plan.has_a_partition() || (is_in_pods && !gated.is_empty())) && !env.has_ip {
        return Err("it needs the program `ip` on the nodes: install iproute2".to_owned());
    }
    for node in plan.lost_nodes() {
        let name = &cluster.facts().nodes[node - 1];
        if matches!(plugins, Plugins::Pods(it) if it.has_a_controller_on(name)) {
            return Err(format!(
                "it takes {name} away, which has a part of the driver's controller"
            ));
        }
    }
    for (process, stays_down) in plan.victims() {
        let component = process.component;
        match cluster.process_control(process) {
            None if component == Component::Node => {}
            None if component.is_a_sidecar() => {
                plugins.check_sidecar(&env.probed, component, false)?
            }
            None if component.is_shared() && !component.is_storage() => {
                let form = match component {
                    Component::Kubelet => "a systemd unit of that name",
                    _ => "kubeadm's static pod on a single control plane",
                };
                return Err(format!(
                    "{process} cannot be crashed on this cluster, where it is not {form}"
                ));
            }
            None if component == Component::Controller => subject.crash_controller.clone()?,
            Some(it) if it.carries_probe && stays_down => {
                let why = "can only be restarted here, since the probe is reached through it";
                return Err(format!("{process} {why}"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn disrupts(plan: &Plan, subject: &SubjectCapabilities) -> bool {
    plan.is_disruptive() || (subject.is_shared && !plan.needs.crashes.is_empty())
}

fn refuses_several(step: &Step) -> bool {
    match &step.action {
        Action::Plug { disks, refused, .. } => *refused && disks.len() > 1,
        Action::Unplug { disks, refused, .. } => *refused && disks.len() > 1,
        _ => false,
    }
}

fn plugs_for_one_instance(step: &Step, plan: &Plan) -> bool {
    match &step.action {
        Action::Plug { vm, persist, .. } | Action::Unplug { vm, persist, .. } => {
            !persist && plan.vms[vm].run_strategy.is_some()
        }
        _ => false,
    }
}

fn gates_a_later_publish(step: &Step, plan: &Plan) -> bool {
    match &step.action {
        Action::Arm(Gate {
            point, first: 2.., ..
        }) => matches!(
            point,
            Point::Csi { method: CsiMethod::NodePublishVolume, volume: Some(volume), .. }
                if plan.volumes[volume].mode == Mode::Filesystem
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::Choice;

    #[rstest::rstest]
    #[case("basics::one-disk::block", [true, true], false)]
    #[case("crashes::unplug-while-mounter-down::block::immediate", [true, true], true)]
    #[case("mounter::late-to-unplug::block::immediate", [true, false], false)]
    #[case("gates::handover-publish-fails::block", [true, true], false)]
    #[case("gates::handover-publish-fails::filesystem", [false, false], false)]
    #[case("state::created-by-the-controller::block", [false, false], false)]
    fn each_form_of_kubevirt_runs_what_it_can(
        #[case] trial: &str,
        #[case] runs: [bool; 2],
        #[case] disrupts_an_installation: bool,
    ) {
        let suite = crate::scenario::load(&[]).unwrap();
        let plan = suite.iter().find(|it| it.name == trial).unwrap();
        let forms = [Choice::VirtController("".into()), Choice::Installed];
        let forms = forms.each_ref().map(SubjectCapabilities::of);
        let checked = forms.each_ref().map(|it| check_subject(plan, it).is_ok());
        assert_eq!(checked, runs);
        let disrupted = forms.map(|it| disrupts(plan, &it));
        assert_eq!(disrupted, [false, disrupts_an_installation]);
    }
}
