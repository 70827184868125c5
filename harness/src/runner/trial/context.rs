//! What the parts of a trial share: where it runs, its plan, its history, and its tasks.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::task::JoinSet;

use super::recorder::Recorder;
use crate::error::Result;
use crate::history::{Intent, World};
use crate::objects::{Kind, Objects};
use crate::runner::job::Job;
use crate::runner::test_environment::TestEnvironment;
use crate::scenario::{Action, Consumer, NodeNumber, Plan};
use crate::storage::OwnVolumes;
use crate::subject::{Defect, Kinds, Launch, Subject};
use crate::system::lock;

/// How long a task beside the steps tries a request, since a step may keep the API server down.
pub const API_TIME: Duration = Duration::from_secs(180);

pub struct Context {
    pub env: Arc<TestEnvironment>,
    pub plan: Arc<Plan>,
    pub namespace: String,
    pub subject: Box<dyn Subject>,
    pub history: Arc<Recorder>,
    pub defect: Option<Defect>,
    /// What the subject was started with.
    pub launch: OnceLock<Launch>,
    pub own_volumes: Mutex<OwnVolumes>,
    back_off: Mutex<Duration>,
    following: Mutex<()>,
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
            launch: OnceLock::new(),
            own_volumes: Mutex::default(),
            back_off: Mutex::default(),
            following: Mutex::default(),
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

    pub fn kinds(&self) -> Kinds {
        self.subject.api().kinds()
    }

    /// Those of [`Kinds::of_vms`] that it can have.
    pub fn vm_kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        let plan = &self.plan;
        let has = [
            plan.has_virtual_machines(),
            plan.moves_vms() && plan.uses_subject(),
            plan.uses_subject(),
        ];
        (self.kinds().of_vms().into_iter().zip(has)).filter_map(|(kind, has)| has.then_some(kind))
    }

    /// What that would change of the wanted state now.
    pub fn intents(&self, action: &Action) -> Vec<Intent> {
        let name_of = |node| self.node_name(node).to_owned();
        (self.history).look(|world| Intent::of(action, &self.plan.vms, &world.desired, name_of))
    }

    /// Records what the history shows to be due, whatever a step has asked for.
    pub fn record_what_follows(&self) {
        let _turn = lock(&self.following);
        let name_of = |node| self.node_name(node).to_owned();
        while let Some(lost) = self.history.look(|it| it.lost_consumer().cloned()) {
            let again = Intent::after_the_loss_of(&lost, &self.plan.vms, name_of);
            [Intent::Lose(lost)]
                .into_iter()
                .chain(again)
                .for_each(|it| self.history.intend(it));
        }
        while let Some(event) = self.history.look(World::due_record) {
            self.history.record(event);
        }
    }

    /// The part of each disk that a guest writes, by the number of its start. One that is started
    /// again can overlap its last run, so the two take turns.
    pub fn region(&self, consumer: &Consumer, start: usize) -> String {
        let all = &self.plan.consumers;
        let index = all.iter().position(|it| it == consumer).unwrap_or(0);
        format!("{}/{}", 2 * index + start % 2, 2 * all.len().max(1))
    }

    pub fn node_number(&self, name: &str) -> Option<NodeNumber> {
        (1..=self.plan.nodes).find(|it| self.node_name(*it) == name)
    }

    pub fn node_name(&self, node: NodeNumber) -> &str {
        &self.env.probed.cluster.facts().nodes[node - 1]
    }
}
