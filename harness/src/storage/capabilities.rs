//! What the storage can do, and which trials that lets run.

use std::collections::BTreeSet;

use plugfest_agent::protocol::Description;
use plugfest_contract::layout::STATE_SIZE;

use super::spec::{Source, Spec};
use crate::document::parse_quantity;
use crate::scenario::{
    AccessMode, Action, Component, CsiMethod, Feature, Mode, Plan, RuleGroup, Step,
};

/// Why a trial is skipped.
#[derive(Clone, Debug, PartialEq)]
pub enum Skip {
    /// The driver lacks something that a driver may lack.
    Inapplicable(String),
    /// With other means the trial could run.
    Untestable(String),
}

#[derive(Clone, Debug)]
pub struct DriverCapabilities {
    pub attaches: bool,
    /// Nothing where nobody says.
    pub stages: Option<bool>,
    /// Likewise.
    pub expands: Option<bool>,
    /// What it says of itself, if it can be asked.
    pub description: Option<Description>,
    pub grows_mounted_filesystems: bool,
    /// The modes that have ReadWriteMany.
    pub rwx: Vec<Mode>,
    pub modes: BTreeSet<Mode>,
    /// How many of the first nodes can use one volume, and why no more can.
    pub reach: Option<(usize, Skip)>,
    /// Its volumes cannot leave their node.
    pub is_node_local: bool,
    pub volume_limit: Option<usize>,
    /// How many more volumes a node takes.
    pub room: Option<usize>,
    /// Its calls pass gates, and its plugins can be crashed. `Err` says why not.
    pub gated: Result<(), String>,
}

/// The disks that a trial has at one time.
pub fn disks_of(plan: &Plan) -> usize {
    let volumes = plan.volumes.values();
    volumes.filter(|it| it.same_disk_as.is_none()).count()
}

/// A claim that is made again may find the earlier one's volume still there.
pub fn volumes_of(plan: &Plan) -> usize {
    let mut made: BTreeSet<_> = (plan.volumes.iter())
        .filter_map(|(name, it)| it.create.then_some(name))
        .collect();
    let steps = plan.all_steps().into_iter();
    let again =
        steps.filter(|it| matches!(&it.action, Action::CreateClaim(it) if !made.insert(it)));
    disks_of(plan) + again.count()
}

fn tests_fencing(step: &Step) -> bool {
    matches!(step.action, Action::Contract { rules, .. } if rules == RuleGroup::SecondNode)
}

fn lacks(what: &str) -> Skip {
    Skip::Inapplicable(format!("it needs a driver that {what}"))
}

impl Spec {
    /// As far as that is known before the driver runs.
    pub fn obstacle(&self, plan: &Plan) -> Option<Skip> {
        let minimum = self.minimum_size.as_deref().and_then(parse_quantity);
        let mut volumes = plan.volumes.values();
        let has_no_limit = matches!(self.source, Source::Loop);
        if has_no_limit && plan.needs.features.contains(&Feature::VolumeLimit) {
            Some(lacks("has a volume limit"))
        } else if self.is_loop()
            && (plan.volumes.values()).any(|it| it.is_read_only && it.mode == Mode::Block)
        {
            Some(lacks("publishes block volumes read-only"))
        } else if self.access_mode == Some(AccessMode::ReadWriteMany)
            && plan.all_steps().into_iter().any(tests_fencing)
        {
            Some(lacks("has single-node volumes"))
        } else if self.backends.is_empty() && plan.needs.crashes.contains(&Component::Backend) {
            Some(lacks("has `backends` in its driver file"))
        } else if minimum > parse_quantity(STATE_SIZE)
            && volumes.any(|it| it.state_of.is_some() && !it.create)
        {
            Some(lacks(
                "makes volumes as small as the controller's state claim",
            ))
        } else {
            let needed = volumes_of(plan);
            self.most_volumes.filter(|most| needed > *most).map(|most| {
                Skip::Untestable(format!(
                    "it needs {needed} volumes, and `mostVolumes` is {most}"
                ))
            })
        }
    }
}

impl DriverCapabilities {
    /// What the driver lacks comes first, since no other means would help.
    pub fn obstacle(&self, plan: &Plan) -> Option<Skip> {
        let needs = |feature| plan.needs.features.contains(&feature);
        let volumes = || plan.volumes.values();
        let missing_mode = volumes().find(|it| !self.modes.contains(&it.mode));
        let beyond_reach = self.reach.as_ref().filter(|(most, _)| plan.nodes > *most);
        let disks = disks_of(plan);
        let untestable = |why: &str| Some(Skip::Untestable(why.to_owned()));
        let crashes_a_plugin = [Component::CsiController, Component::CsiNode]
            .iter()
            .any(|it| plan.needs.crashes.contains(it));
        let unshareable = volumes()
            .find(|it| it.access_mode == AccessMode::ReadWriteMany && !self.rwx.contains(&it.mode));
        let overfills = |most| disks > most && !needs(Feature::VolumeLimit);
        match (self.volume_limit, &self.gated) {
            _ if let Some(volume) = missing_mode => {
                Some(lacks(&format!("has {} mode", volume.mode)))
            }
            _ if needs(Feature::Attach) && !self.attaches => Some(lacks("attaches")),
            _ if needs(Feature::Stage) && self.stages == Some(false) => Some(lacks("stages")),
            _ if let Some(lack) = self.lack_for_expansion(plan) => Some(lacks(lack)),
            _ if needs(Feature::Rwx) && self.rwx.is_empty() => Some(lacks("is said to have `rwx`")),
            _ if let Some(volume) = unshareable => Some(lacks(&format!(
                "is said to have `rwx` in {} mode",
                volume.mode
            ))),
            (None, _) if needs(Feature::VolumeLimit) => Some(lacks("has a volume limit")),
            (Some(limit), _) if overfills(limit) => Some(lacks(&format!(
                "takes {disks} volumes on a node, not {limit}"
            ))),
            _ if self.room.is_some_and(|room| room == 0 || overfills(room)) => {
                untestable("other volumes take up too much of the node's volume limit")
            }
            _ if let Some((_, why)) = beyond_reach => Some(why.clone()),
            (_, Err(why)) if plan.needs_the_drivers_sockets() => {
                untestable(&format!("it acts on CSI calls, and {why}"))
            }
            (_, Err(why)) if crashes_a_plugin => {
                untestable(&format!("it crashes the driver, and {why}"))
            }
            (_, Err(_)) if plan.tampers_with().next().is_some() => {
                untestable("it could leave a disk behind in your storage")
            }
            _ if needs(Feature::Stage) && self.stages.is_none() => untestable(
                "nothing says whether the driver stages: a driver file's `capabilities` can",
            ),
            _ if needs(Feature::Expansion) && self.expands.is_none() => untestable(
                "nothing says whether the driver expands volumes: a driver file's `capabilities` can",
            ),
            _ if plan.grows_a_mounted_filesystem() && !self.grows_mounted_filesystems => {
                untestable(
                    "it grows a mounted filesystem, which this kernel refuses for ext4 without CAP_SYS_RESOURCE",
                )
            }
            _ => None,
        }
    }

    fn lack_for_expansion(&self, plan: &Plan) -> Option<&'static str> {
        let says = |test: fn(&Description) -> bool| self.description.as_ref().is_some_and(test);
        let names = |method| plan.names_the_call(method);
        Some(match () {
            () if !plan.needs.features.contains(&Feature::Expansion) => return None,
            () if self.expands == Some(false) => "expands volumes",
            () if !plan.needs.grows_in_use.is_empty() && says(|it| it.expands_offline) => {
                "expands a volume that is in use"
            }
            () if names(CsiMethod::ControllerExpandVolume)
                && says(|it| !it.expands_in_controller) =>
            {
                "has ControllerExpandVolume"
            }
            () if names(CsiMethod::NodeExpandVolume) && says(|it| !it.expands_on_node) => {
                "has NodeExpandVolume"
            }
            () => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_DISKS: &str = "volumes: {a: {}, b: {}}";
    const SHARED: &str = "volumes: {a: {accessMode: ReadWriteMany}, b: {}}";

    #[rstest::rstest]
    #[case::fits(TWO_DISKS, 2, 2, &[], "None")]
    #[case::over_the_limit(TWO_DISKS, 1, 1, &[], "Some(Inapplicable")]
    #[case::crowded_out(TWO_DISKS, 2, 1, &[], "Some(Untestable")]
    #[case::shared(SHARED, 2, 2, &[Mode::Block], "None")]
    #[case::shared_in_another_mode(SHARED, 2, 2, &[Mode::Filesystem], "Some(Inapplicable")]
    fn only_what_the_driver_itself_lacks_excuses_it(
        #[case] volumes: &str,
        #[case] limit: usize,
        #[case] room: usize,
        #[case] rwx: &[Mode],
        #[case] expected: &str,
    ) {
        let capabilities = DriverCapabilities {
            attaches: true,
            stages: Some(true),
            expands: None,
            description: None,
            grows_mounted_filesystems: true,
            rwx: rwx.to_vec(),
            modes: [Mode::Block].into(),
            reach: None,
            is_node_local: false,
            volume_limit: Some(limit),
            room: Some(room),
            gated: Ok(()),
        };
        let text = format!("version: 1\ndescription: d\n{volumes}\nsteps: [plug: [a, b]]");
        let plans = crate::scenario::compile("file", "file".to_owned(), text.as_bytes());
        let found = format!("{:?}", capabilities.obstacle(&plans.unwrap()[0]));
        assert!(found.starts_with(expected), "{found}");
    }
}
