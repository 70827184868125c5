//! The faults that a trial injects, and lifting them again.

mod crashes;
mod terminating;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use super::nodes::{plan_repair, repair_nodes, reverse};
use super::steps::Taken;
use super::trial::Trial;
use crate::error::{Doing, Result};
use crate::gate::{Match, Rules};
use crate::history::{Event, Role};
use crate::objects::{NAMESPACES, NODES};
use crate::probe::{Probe, Request};
use crate::scenario::{Code, DamageKind, Disk, Effect, Gate, NodeNumber, Point, Process, Step};
use crate::system::lock;

/// Nothing while a gate is armed; then the error, if any, that its parked calls get.
type Release = Option<Option<Code>>;

#[derive(Default)]
pub struct Faults {
    state: Mutex<State>,
    /// Crashes that a gate has begun.
    crashing: TaskTracker,
    node_edits: AtomicUsize,
}

#[derive(Default)]
struct State {
    rules: Rules,
    releases: BTreeMap<String, watch::Sender<Release>>,
    damages: BTreeMap<String, NodeNumber>,
    down: BTreeSet<Process>,
    ever_down: BTreeSet<Process>,
    /// What ends the crash of an installed KubeVirt's program, and who is to carry it out.
    frozen: BTreeMap<Process, Vec<(Probe, Request)>>,
    slowest_revival: Duration,
}

/// A gate's claim on one call.
pub struct Fault {
    pub gate: Gate,
    release: watch::Receiver<Release>,
    _crashing: Option<TaskTrackerToken>,
}

impl Fault {
    pub async fn released(&mut self) -> Option<Code> {
        self.release
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|it| it.flatten())
    }
}

impl Faults {
    pub fn fault_for(&self, call: &Match) -> Option<Fault> {
        let mut state = lock(&self.state);
        let gate = state.rules.judge(call)?;
        let crashes = matches!(gate.effect, Effect::CrashBefore(_) | Effect::CrashAfter(_));
        Some(Fault {
            release: state.releases.get(&gate.name)?.subscribe(),
            _crashing: crashes.then(|| self.crashing.token()),
            gate,
        })
    }

    /// While kubelet keeps a driver's container down, its callers' back-off grows to about that time.
    pub fn back_off(&self) -> Duration {
        lock(&self.state).slowest_revival
    }

    pub fn is_down(&self, process: Process) -> bool {
        lock(&self.state).down.contains(&process)
    }

    pub fn has(&self, point: &Point) -> bool {
        lock(&self.state)
            .rules
            .armed()
            .any(|gate| gate.point == *point)
    }
}

impl Trial {
    pub(super) async fn arm(self: &Arc<Self>, gate: &Gate) -> Result {
        self.record(Event::Armed(gate.clone()));
        let (release, released) = watch::channel(None);
        {
            let mut state = lock(&self.faults.state);
            state.releases.insert(gate.name.clone(), release);
            state.rules.arm(gate.clone());
        }
        match gate.point {
            Point::Terminating => self.delay_terminations(gate.name.clone(), released).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn damage(
        &self,
        step: &Step,
        gate: &str,
        vm: &str,
        disk: &Disk,
        harm: DamageKind,
    ) -> Taken {
        let launcher = self.recorder.look(|world| {
            let mut launchers = world.pods_of(&world.vm(vm)?.uid, Role::Launcher);
            launchers.next().cloned()
        });
        let node = self.plan.vms[vm].node;
        self.record(Event::Damage {
            gate: gate.to_owned(),
            vm: vm.to_owned(),
            disk: disk.clone(),
            harm,
        });
        lock(&self.faults.state)
            .damages
            .insert(gate.to_owned(), node);
        let launcher = launcher.ok_or_else(|| self.impossible(step, "the VM has no launcher"))?;
        let damage = Request::Damage {
            key: self.key(gate),
            record: (self.subject).record_of(&self.env.probed, node, &launcher.owner),
            pod: launcher.uid,
            disk: disk.name.clone(),
            harm,
        };
        // A disk that is not there cannot be damaged, so its gate has not fired.
        self.env
            .probed
            .probe(node)
            .run([damage])
            .await
            .map_err(|error| self.impossible(step, &error.explain()))?;
        // After it, all that the guest did before the damage is in the history.
        self.take_snapshots().await?;
        self.record(Event::Hit {
            gate: gate.to_owned(),
            what: format!("disk {} of VM {vm}", disk.name),
        });
        Ok(())
    }

    fn key(&self, gate: &str) -> String {
        format!("{}/{gate}", self.namespace)
    }

    pub(super) async fn release(&self, gate: &str, answer: Option<Code>) -> Result {
        self.record(Event::Released {
            gate: gate.to_owned(),
        });
        let damaged = {
            let mut state = lock(&self.faults.state);
            state.rules.release(gate);
            state
                .releases
                .remove(gate)
                .map(|release| release.send_replace(Some(answer)));
            state.damages.remove(gate)
        };
        match damaged {
            Some(node) => {
                self.env
                    .probed
                    .probe(node)
                    .run([Request::Mend(self.key(gate))])
                    .await
            }
            None => Ok(()),
        }
    }

    pub(super) async fn remember_node(&self, name: &str, patch: &Value) -> Result {
        let client = &self.env.probed.run.client;
        let node = NODES.all(client).get(name).await?.unwrap_or_default();
        let number = self.faults.node_edits.fetch_add(1, Ordering::Relaxed);
        plan_repair(
            client,
            &self.namespace,
            number,
            name,
            &reverse(patch, &node),
        )
        .await
    }

    /// Releases every gate, restarts what is down, and puts edited Nodes back.
    pub(super) async fn lift_faults(self: &Arc<Self>) -> Result {
        let gates: Vec<_> = {
            let state = lock(&self.faults.state);
            state
                .releases
                .keys()
                .chain(state.damages.keys())
                .cloned()
                .collect()
        };
        for gate in gates {
            self.release(&gate, None).await?;
        }
        self.faults.crashing.close();
        let crashed = tokio::time::timeout(self.timeout(None), self.faults.crashing.wait()).await;
        crashed.doing("get the answer that a crash was to follow")?;
        self.restart_all().await?;
        let client = &self.env.probed.run.client;
        repair_nodes(
            client,
            &NAMESPACES
                .all(client)
                .get(&self.namespace)
                .await?
                .unwrap_or_default(),
        )
        .await
    }
}
