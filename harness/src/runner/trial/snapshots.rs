//! Records what each of a trial's nodes holds.

use super::context::Context;
use crate::error::Result;
use crate::history::{Event, Role, Snapshot};
use crate::probe::{Request, unless_powered_off};

pub async fn take_snapshots(cx: &Context) -> Result {
    let request = cx.history.look(|world| {
        let launchers = (world.all_pods.values()).filter(|pod| pod.role == Role::Launcher);
        Request::Inspect {
            marks: world.marks(),
            launchers: launchers.map(|pod| pod.uid.clone()).collect(),
        }
    });
    for node in 1..=cx.plan.nodes {
        let began = cx.history.now();
        // With no probe it finds nothing, and the header says that nothing was looked for.
        let resources = match cx.env.probed.probes.get(node - 1) {
            Some(probe) => {
                unless_powered_off(probe.ask(request.clone()).await)?.unwrap_or_default()
            }
            None => Vec::new(),
        };
        cx.history.record(Event::Snapshot(Snapshot {
            node: cx.node_name(node).to_owned(),
            began,
            resources,
        }));
    }
    Ok(())
}
