//! The gates that are armed, and which of them acts on a call.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::sync::watch;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use crate::gate::{Match, Rules};
use crate::scenario::{Code, Gate, Point, Process};
use crate::system::lock;

/// Nothing while a gate is armed; then the error, if any, that its parked calls get.
pub type Release = Option<Option<Code>>;

#[derive(Default)]
pub struct Gates {
    state: Mutex<State>,
    /// Crashes that a gate has begun.
    crashing: TaskTracker,
}

#[derive(Default)]
struct State {
    rules: Rules,
    releases: BTreeMap<String, watch::Sender<Release>>,
}

/// A gate's claim on one call.
pub struct Hit {
    pub gate: Gate,
    release: watch::Receiver<Release>,
    _crashing: Option<TaskTrackerToken>,
}

impl Hit {
    pub async fn released(&mut self) -> Option<Code> {
        self.release.wait_for(Option::is_some).await.ok()?.flatten()
    }
}

impl Gates {
    pub(super) fn arm(&self, gate: &Gate) -> watch::Receiver<Release> {
        let ((release, released), mut state) = (watch::channel(None), lock(&self.state));
        state.releases.insert(gate.name.clone(), release);
        state.rules.arm(gate.clone());
        released
    }

    pub(super) fn release(&self, gate: &str, answer: Option<Code>) {
        let mut state = lock(&self.state);
        state.rules.release(gate);
        if let Some(release) = state.releases.remove(gate) {
            release.send_replace(Some(answer));
        }
    }

    pub(super) fn names(&self) -> Vec<String> {
        lock(&self.state).releases.keys().cloned().collect()
    }

    pub(super) async fn await_crashes(&self) {
        self.crashing.close();
        self.crashing.wait().await
    }

    pub fn hit_by(&self, call: &Match) -> Option<Hit> {
        let mut state = lock(&self.state);
        let gate = state.rules.judge(call)?;
        let crashes = gate.effect.victim().is_some();
        Some(Hit {
            release: state.releases.get(&gate.name)?.subscribe(),
            _crashing: crashes.then(|| self.crashing.token()),
            gate,
        })
    }

    pub fn give_back(&self, gate: &str) {
        lock(&self.state).rules.give_back(gate);
    }

    /// A gate that has had its last call counts, since it may give that back.
    pub fn may_interrupt(&self, call: &Match) -> bool {
        let is_it = |gate: &Gate| gate.effect.interrupts() && call.is_at(&gate.point);
        lock(&self.state).rules.armed().any(is_it)
    }

    pub fn will_interrupt(&self, call: &Match) -> bool {
        let is_it = |gate: &Gate| gate.effect.interrupts() && call.is_at(&gate.point);
        lock(&self.state).rules.in_the_way().any(is_it)
    }

    pub fn has(&self, point: &Point) -> bool {
        (lock(&self.state).rules.armed()).any(|gate| gate.point == *point)
    }

    pub(super) fn are_in_the_way_of(&self, process: Process) -> bool {
        let is_its = |gate: &Gate| matches!(gate.point, Point::Api { from, .. } if from == process);
        lock(&self.state).rules.in_the_way().any(is_its)
    }
}
