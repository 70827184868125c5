//! One trial from beginning to end: set up, take the steps, come to rest, clean up.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use plugfest_contract::layout::identity;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::faults::Faults;
use super::feed::Feed;
use super::job::Job;
use super::recorder::Recorder;
use super::steps::Halt;
use super::test_environment::TestEnvironment;
use crate::console::warn;
use crate::error::Result;
use crate::history::{self, ApiCall, Event, Header, Role, Snapshot, VolumeInfo, World};
use crate::invariant::{Judge, Judgement, known_bugs};
use crate::objects::{ACCOUNTS, Kind, NAMESPACES, Objects};
use crate::probe::Request;
use crate::progress::activity;
use crate::report::{Verdict, files_of_trial};
use crate::results::Folder;
use crate::scenario::{Action, Consumer, KnownFailure, NodeNumber, Plan, Process};
use crate::subject::{Choice, Defect, Launch, Subject};
use crate::system::lock;

pub struct Trial {
    pub(super) env: Arc<TestEnvironment>,
    pub(super) plan: Arc<Plan>,
    pub(super) namespace: String,
    pub(super) recorder: Recorder,
    pub(super) subject: Subject,
    pub(super) defect: Option<Defect>,
    pub(super) feed: Mutex<Feed>,
    pub(super) faults: Faults,
    /// How often each consumer has been started.
    pub(super) incarnations: Mutex<BTreeMap<Consumer, usize>>,
    pub(super) first_claims: tokio::sync::OnceCell<()>,
    is_alone: bool,
    timeout_scale: f64,
    tasks: Mutex<JoinSet<()>>,
}

pub struct Setting<'a> {
    pub results: &'a Folder,
    pub subject: &'a Choice,
    pub timeout_scale: f64,
    pub keep: bool,
    pub is_strict: bool,
    pub stop: &'a CancellationToken,
}

pub struct Ended {
    pub judgement: Judgement,
    /// In a vendor's storage.
    pub has_left_volumes: bool,
    /// Its objects are left for the user to look at.
    pub is_kept: bool,
    /// Whether all of its results are on disk.
    pub saved: Result,
}

pub async fn run(env: Arc<TestEnvironment>, job: &Job, setting: &Setting<'_>) -> Result<Ended> {
    let (plan, namespace) = (job.plan.clone(), env.new_namespace());
    let _running = activity(format!("running {}", job.name));
    let (results, folder) = (setting.results, job.folder());
    let [history, scenario] = files_of_trial(&folder);
    results.must_allow([&history, &scenario])?;
    results.remove(&folder)?;
    results.write(&scenario, &plan.source.text)?;
    let trial = Arc::new(Trial {
        recorder: Recorder::create(
            results,
            &history,
            header(&env, job, setting.subject, &namespace),
        )?,
        subject: Subject::new(
            env.implementation.clone(),
            &env.probed,
            &namespace,
            if plan.uses_subject() { plan.nodes } else { 0 },
        ),
        defect: job.defect,
        feed: Mutex::default(),
        faults: Faults::default(),
        incarnations: Mutex::default(),
        first_claims: Default::default(),
        is_alone: plan.is_disruptive(),
        timeout_scale: setting.timeout_scale,
        tasks: Mutex::default(),
        env,
        plan,
        namespace,
    });
    trial.env.router.join(&trial);
    let has_shown_enough = |judge: &Judge| job.has_shown_enough(judge.violations()).then_some(());
    let ended = tokio::select! {
        biased;
        reason = trial.env.router.breaks() => Err(reason),
        reason = trial.recorder.until(|judge| judge.world().broken.clone()) => Err(reason),
        () = setting.stop.cancelled() => Err(super::STOPPED.to_owned()),
        () = trial.recorder.until(has_shown_enough) => Err("the trial was ended at the expected violation".to_owned()),
        ended = trial.play() => ended.map_err(|error| error.explain()),
    };
    let was_cut_short = ended.is_err();
    trial.record(ended.map_or_else(|reason| Event::Broken { reason }, |()| Event::End {}));
    let judgement = trial.recorder.conclude();
    let was_expected = job.has_shown_enough(&judgement.violations);
    let went_wrong = match judgement.verdict {
        Verdict::Failed | Verdict::Inconclusive => !was_expected,
        Verdict::KnownFailure => setting.is_strict && !was_expected,
        Verdict::Passed | Verdict::Skipped => false,
    };
    let is_kept = setting.keep && went_wrong && !setting.stop.is_cancelled();
    let _cleaning = activity(format!("cleaning up after {}", job.name));
    let saved = (results.seal(&history)).and(trial.save_logs(results, &folder, went_wrong).await);
    if let Err(error) = trial.tear_down(was_cut_short, is_kept).await {
        let warning = trial.env.storage.spec.secrets.blank(&error.explain());
        warn(format_args!("after trial {}: {warning}", job.name));
    }
    let has_left_volumes = !is_kept && !trial.sweep().await;
    trial.env.router.leave(&trial);
    lock(&trial.tasks).abort_all();
    Ok(Ended {
        judgement,
        has_left_volumes,
        is_kept,
        saved,
    })
}

fn header(env: &TestEnvironment, job: &Job, subject: &Choice, namespace: &str) -> Header {
    let (plan, release, driver) = (&job.plan, &env.probed.release, &env.storage.driver);
    let volumes = plan.volumes.iter().map(|(name, volume)| {
        let origin = volume
            .same_disk_as
            .as_ref()
            .and_then(|it| plan.volumes.get(it))
            .unwrap_or(volume);
        (
            name.clone(),
            VolumeInfo {
                claim: volume.claim.clone(),
                identity: identity(namespace, &origin.claim),
            },
        )
    });
    // A range never takes in a pre-release by itself, and a vendor's suffix would read as one.
    let plain_release = semver::Version::new(release.major, release.minor, release.patch);
    let applies = |it: &&KnownFailure| {
        it.kubernetes
            .as_ref()
            .is_none_or(|range| range.matches(&plain_release))
            && it.subject.is_none_or(|it| it == subject.name())
    };
    Header {
        version: history::VERSION,
        trial: job.name.clone(),
        file: plan.source.label.clone(),
        kubernetes: release.to_string(),
        subject: subject.name(),
        defect: job.defect.map(|it| it.to_string()),
        driver: history::Driver {
            attaches: driver.attaches,
            stages: driver.stages,
        },
        volumes: volumes.collect(),
        allow: plan.allow.clone(),
        known_failures: plan
            .known_failures
            .iter()
            .filter(applies)
            .map(|it| it.waiver.clone())
            .collect(),
        waived_bugs: known_bugs::of(&[subject.programs_of_kubevirt(), job.waived].concat()),
        nodes: env.probed.cluster.facts().nodes.clone(),
        pods_with_a_claim_twice: (plan.all_steps().into_iter())
            .filter_map(|step| match &step.action {
                Action::Pod { name, twice, .. } if !twice.is_empty() => Some(name.clone()),
                _ => None,
            })
            .collect(),
        not_checked: env.not_checked(),
        partly_checked: (env.implementation.installed())
            .map_or_else(BTreeMap::new, |it| it.blind_spots()),
        nodes_not_checked: env.why_nodes_are_unreachable(),
    }
}

impl Trial {
    async fn play(self: &Arc<Self>) -> Result {
        self.set_up().await?;
        if let Err(Halt::Broken(error)) = self.take_steps(&self.plan.steps).await {
            return Err(error);
        }
        self.lift_faults().await?;
        self.come_to_rest().await?;
        self.clean_up().await
    }

    async fn set_up(self: &Arc<Self>) -> Result {
        let (probed, gated) = (&self.env.probed, self.plan.gated());
        NAMESPACES
            .all(&probed.run.client)
            .create(&probed.run.named(&self.namespace))
            .await?;
        // No pod can be made before it is there, and the controller manager takes its time.
        self.objects(ACCOUNTS)
            .ensure(&json!({"metadata": {"name": "default"}}))
            .await?;
        if let Some(secret) = &probed.installed.pull_secret {
            self.share_pull_secret(secret).await?;
        }
        for process in gated.iter().filter(|it| it.component.is_shared()) {
            self.put_gate_before(*process).await?;
        }
        let state_class = self.create_classes().await?;
        let launch = Launch {
            gated,
            state_class: state_class.as_deref(),
            defect: self.defect,
        };
        self.subject.start(probed, &launch).await?;
        if let Some(kubevirt) = self.env.implementation.installed() {
            let nodes = self
                .plan
                .vms
                .values()
                .map(|it| self.node_name(it.node).to_owned());
            let ready = kubevirt.await_nodes(&Vec::from_iter(nodes)).await;
            ready.inspect_err(|error| self.env.router.mark_broken(error.explain()))?;
        }
        self.open_watches().await?;
        let trial = self.clone();
        self.spawn(async move {
            loop {
                trial
                    .recorder
                    .until(|judge| judge.needs_snapshot().then_some(()))
                    .await;
                trial.take_snapshots().await?;
            }
        });
        Ok(())
    }

    async fn share_pull_secret(&self, secret: &serde_json::Value) -> Result {
        self.objects(crate::objects::SECRETS).create(secret).await?;
        let patch = json!({"imagePullSecrets": [{"name": crate::objects::name_of(secret)}]});
        self.objects(ACCOUNTS)
            .patch("default", kube::api::Patch::Merge(&patch))
            .await
            .map(drop)
    }

    pub(super) async fn take_snapshots(&self) -> Result {
        let (marks, launchers) = self.recorder.look(|world| {
            let launchers = world
                .all_pods
                .values()
                .filter(|pod| pod.role == Role::Launcher);
            (
                world.marks(),
                launchers.map(|pod| pod.uid.clone()).collect(),
            )
        });
        let request = Request::Inspect { marks, launchers };
        for (index, node) in self.env.probed.cluster.facts().nodes[..self.plan.nodes]
            .iter()
            .enumerate()
        {
            let began = self.recorder.now();
            // With no probe it finds nothing, and the header says that nothing was looked for.
            let resources = match self.env.probed.probes.get(index) {
                Some(probe) => probe.ask(request.clone()).await?,
                None => Vec::new(),
            };
            self.record(Event::Snapshot(Snapshot {
                node: node.clone(),
                began,
                resources,
            }));
        }
        Ok(())
    }

    pub(super) fn record(&self, mut event: Event) {
        self.env.probed.secrets.blank_event(&mut event);
        self.recorder.record(event);
    }

    /// Runs until the trial ends. An error breaks the trial.
    pub(super) fn spawn(self: &Arc<Self>, task: impl Future<Output = Result> + Send + 'static) {
        let trial = self.clone();
        lock(&self.tasks).spawn(async move { trial.break_on_error(task.await) });
    }

    pub(super) fn break_on_error(&self, outcome: Result) {
        if let Err(error) = outcome {
            self.record(Event::Broken {
                reason: error.explain(),
            });
        }
    }

    pub(super) fn timeout(&self, within: Option<Duration>) -> Duration {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
        let slowness = (self.env.storage.spec.timeouts).allowance(self.plan.volumes.len());
        let time = within.unwrap_or(self.plan.timeout) + slowness + self.faults.back_off();
        let seconds = time.as_secs_f64() * self.timeout_scale;
        Duration::try_from_secs_f64(seconds)
            .unwrap_or(LONGEST)
            .min(LONGEST)
    }

    pub(super) fn objects(&self, kind: Kind) -> Objects {
        kind.within(&self.env.probed.run.client, &self.namespace)
    }

    pub(super) fn node_name(&self, node: NodeNumber) -> &str {
        &self.env.probed.cluster.facts().nodes[node - 1]
    }

    pub(super) fn process_control(
        &self,
        process: Process,
    ) -> Option<crate::cluster::ProcessControl> {
        self.subject
            .process_control(process)
            .or_else(|| self.env.process_control(process))
    }

    /// One of this trial's own, by the name that its probe and its gate know it by.
    pub(super) fn process_named(&self, name: &str) -> Option<Process> {
        self.subject
            .processes()
            .iter()
            .copied()
            .find(|it| self.subject.name_of(*it) == name)
    }

    /// Whether a shared component's call is this trial's to record and to act on.
    pub(super) fn is_about(&self, call: &ApiCall) -> bool {
        let is_our_volume = |world: &World| {
            world.attachments.contains_key(&call.name) || world.all_pvs.contains_key(&call.name)
        };
        let is_about_a_volume = ["persistentvolumes", "volumeattachments"]
            .iter()
            .any(|it| call.resource.starts_with(it));
        match call.namespace.as_str() {
            "" if is_about_a_volume && !call.name.is_empty() => {
                self.is_alone && self.recorder.look(is_our_volume)
            }
            "" | "kube-node-lease" => self.is_alone,
            namespace => namespace == self.namespace,
        }
    }
}
