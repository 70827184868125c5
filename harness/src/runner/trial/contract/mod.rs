//! The `contract` step: calls to the driver that Kubernetes would never make. Each answer is recorded
//! with the rule that it tests, and `csi-contract` judges it.
//!
//! A wrong request differs from a right one in one thing, and names only this step's own volume.

mod caller;
mod controller;
mod data;
mod identity;
mod ids;
mod in_use;
mod leftovers;
mod mounts;
mod node;
mod options;
mod second_node;
mod usage;
mod volume;

use self::caller::Caller;
use super::current_step::{CurrentStep, Taken};
use super::faults::Crashes;
use crate::scenario::{Consumer, RuleGroup};
use crate::storage::sweep;

/// With `crashes`, it restarts the driver on the way.
pub async fn test(
    step: &CurrentStep,
    rules: RuleGroup,
    volume: &str,
    pod: Option<&str>,
    crashes: Option<&Crashes>,
) -> Taken {
    let mut caller = Caller::new(step, volume, crashes).await;
    // Every node plugin can mount in a pod's folder, and kubelet removes that with the pod.
    if let Some(pod) = pod {
        let place = step.cx.history.look(|world| {
            let pod = world
                .pods
                .get(world.uid_of(&Consumer::Pod(pod.to_owned())))?;
            let node = world.header.nodes.iter().position(|it| *it == pod.node)?;
            pod.is_running().then(|| (node + 1, pod.uid.clone()))
        });
        let (node, uid) = place.ok_or_else(|| step.impossible("that pod does not run"))?;
        caller.node = node;
        let kubelet_dir = step.cx.env.probed.kubelet_dir().display();
        caller.folder = format!("{kubelet_dir}/pods/{uid}/plugfest/{volume}");
    }
    let taken = match rules {
        RuleGroup::Identity => identity::test(&caller).await,
        RuleGroup::Lifecycle => controller::lifecycle(&mut caller).await,
        RuleGroup::InUse => in_use::test(&mut caller).await,
        RuleGroup::Options => options::test(&mut caller).await,
        RuleGroup::SecondNode => second_node::test(&mut caller).await,
    };
    // Before the clean-up deletes the pod.
    let env = &step.cx.env;
    sweep::own(&env.storage, &env.probed, &step.cx.own_volumes).await;
    taken?;
    Ok(leftovers::test(&caller).await?)
}
