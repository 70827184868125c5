//! Which implementation is under test, and what a scenario cannot ask of it.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::invariant::known_bugs::Origin;
use crate::scenario::{self, Action, CsiMethod, Gate, Mode, Plan, Point, Step};
use crate::system::is_executable;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "subject-options")]
#[command(next_help_heading = "Under test")]
pub struct Options {
    /// The hotplug implementation under test: reference or kubevirt
    #[arg(long, env = "PLUGFEST_SUBJECT", value_name = "NAME", default_value = "reference", value_parser = parse_subject)]
    subject: scenario::Subject,
    /// With `--subject kubevirt`: run this build of the controller, on a cluster with no KubeVirt
    #[arg(long, env = "PLUGFEST_VIRT_CONTROLLER", value_name = "FILE")]
    virt_controller: Option<PathBuf>,
}

fn parse_subject(text: &str) -> Result<scenario::Subject, &'static str> {
    (text.to_ascii_lowercase().parse()).map_err(|_| "expected `reference` or `kubevirt`")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Choice {
    #[default]
    Reference,
    /// This program, with the reference's mounter and guest.
    VirtController(PathBuf),
    /// The KubeVirt that the cluster has.
    Installed,
}

impl Options {
    pub fn choose(&self) -> Result<Choice> {
        match (self.subject, &self.virt_controller) {
            (scenario::Subject::Reference, None) => Ok(Choice::Reference),
            (scenario::Subject::Reference, Some(_)) => Err(Error::Usage(
                "--virt-controller needs --subject kubevirt".to_owned(),
            )),
            (scenario::Subject::Kubevirt, None) => Ok(Choice::Installed),
            (scenario::Subject::Kubevirt, Some(file)) => match file.canonicalize() {
                Ok(file) if is_executable(&file) => Ok(Choice::VirtController(file)),
                _ => Err(Error::Usage(format!(
                    "{} is not an executable file: give --virt-controller a build of KubeVirt's cmd/virt-controller",
                    file.display()
                ))),
            },
        }
    }
}

impl Choice {
    pub fn name(&self) -> scenario::Subject {
        match self {
            Self::Reference => scenario::Subject::Reference,
            Self::VirtController(_) | Self::Installed => scenario::Subject::Kubevirt,
        }
    }

    /// Any scenario runs into some of these programs' bugs, so those are waived.
    pub fn programs_of_kubevirt(&self) -> &'static [Origin] {
        match self {
            Self::Reference => &[],
            Self::VirtController(_) => &[Origin::VirtController],
            Self::Installed => &[Origin::VirtController, Origin::VirtHandler],
        }
    }

    /// Why the plan cannot run with it.
    pub fn obstacle(&self, plan: &Plan) -> Option<&'static str> {
        let gates_it = plan.gated().iter().any(|it| !it.component.is_shared());
        let mut states = plan.volumes.values().filter(|it| it.state_of.is_some());
        match self {
            Self::Reference => None,
            _ if gates_a_later_publish(plan) => Some(
                "it has a gate on a filesystem's publish for a later attachment pod, which KubeVirt never asks for",
            ),
            _ if states.any(|it| !it.create) => Some(
                "it lets the controller create a state claim, whose name and class KubeVirt chooses itself",
            ),
            Self::Installed if gates_it => {
                Some("no API gate can go in front of the programs of an installed KubeVirt")
            }
            Self::Installed if plan.all_steps().into_iter().any(refuses_several) => Some(
                "it wants several volumes turned down as one, and KubeVirt takes one at a time",
            ),
            _ => None,
        }
    }

    /// Whether the plan would disturb other trials on its cluster. An installed KubeVirt serves all.
    pub fn is_disrupted_by(&self, plan: &Plan) -> bool {
        plan.is_disruptive() || (*self == Self::Installed && !plan.needs.crashes.is_empty())
    }
}

fn refuses_several(step: &Step) -> bool {
    match &step.action {
        Action::Plug { disks, refused, .. } => *refused && disks.len() > 1,
        Action::Unplug { names, refused, .. } => *refused && names.len() > 1,
        _ => false,
    }
}

fn gates_a_later_publish(plan: &Plan) -> bool {
    let is_one = |gate: &Gate| match &gate.point {
        Point::Csi {
            method: CsiMethod::NodePublishVolume,
            volume: Some(volume),
            ..
        } => gate.first > 1 && plan.volumes[volume].mode == Mode::Filesystem,
        _ => false,
    };
    let mut steps = plan.all_steps().into_iter();
    !plan.vms.is_empty() && steps.any(|it| matches!(&it.action, Action::Arm(gate) if is_one(gate)))
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let suite = scenario::load(&[]).unwrap();
        let plan = suite.iter().find(|it| it.name == trial).unwrap();
        let forms = [Choice::VirtController(PathBuf::new()), Choice::Installed];
        assert_eq!(forms.each_ref().map(|it| it.obstacle(plan).is_none()), runs);
        assert_eq!(
            forms.map(|it| it.is_disrupted_by(plan)),
            [false, disrupts_an_installation]
        );
    }
}
