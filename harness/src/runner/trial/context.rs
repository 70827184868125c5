//! What the parts of a trial share: where it runs, its plan, its history, and its tasks.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;

use super::recorder::Recorder;
use crate::error::Result;
use crate::objects::{Kind, Objects};
use crate::runner::job::Job;
use crate::runner::test_environment::TestEnvironment;
use crate::scenario::{NodeNumber, Plan};
use crate::storage::OwnVolumes;
use crate::subject::{Defect, Subject};
use crate::system::lock;

pub struct Context {
    pub env: Arc<TestEnvironment>,
    pub plan: Arc<Plan>,
    pub namespace: String,
    pub subject: Box<dyn Subject>,
    pub history: Arc<Recorder>,
    pub defect: Option<Defect>,
    pub own_volumes: Mutex<OwnVolumes>,
    back_off: Mutex<Duration>,
    tasks: Mutex<JoinSet<()>>,
}

impl Context {
    pub fn new(env: Arc<TestEnvironment>, job: &Job, namespace: String, history: Recorder) -> Self {
        let plan = job.plan.clone();
        let nodes = if plan.uses_subject() { plan.nodes } else { 0 };
        Self {
            subject: env.implementation.subject(&namespace, nodes),
            history: Arc::new(history),
            defect: job.defect,
            own_volumes: Mutex::default(),
            back_off: Mutex::default(),
            tasks: Mutex::default(),
            env,
            plan,
            namespace,
        }
    }

    /// Runs until the trial ends. An error breaks the trial.
    pub fn spawn(&self, task: impl Future<Output = Result> + Send + 'static) {
        let history = self.history.clone();
        lock(&self.tasks).spawn(async move { history.break_on_error(task.await) });
    }

    pub fn end_tasks(&self) {
        lock(&self.tasks).abort_all();
    }

    pub fn timeout(&self, within: Option<Duration>) -> Duration {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        let slowness = (self.env.storage.spec.timeouts).allowance(self.plan.volumes.len());
        let time = within.unwrap_or(self.plan.timeout) + slowness + *lock(&self.back_off);
        let scaled = Duration::try_from_secs_f64(time.as_secs_f64() * self.env.timeout_scale);
        scaled.unwrap_or(LONGEST).min(LONGEST)
    }

    /// While kubelet keeps a driver's container down, its callers' back-off grows to about that time.
    pub fn allow_for_back_off(&self, time_down: Duration) {
        let mut back_off = lock(&self.back_off);
        *back_off = Duration::from_secs(time_down.as_secs()).max(*back_off);
    }

    /// Those of the trial's namespace.
    pub fn objects(&self, kind: Kind) -> Objects {
        kind.within(self.env.client(), &self.namespace)
    }

    /// Those of the whole cluster.
    pub fn all(&self, kind: Kind) -> Objects {
        kind.all(self.env.client())
    }

    pub fn node_name(&self, node: NodeNumber) -> &str {
        &self.env.probed.cluster.facts().nodes[node - 1]
    }
}
