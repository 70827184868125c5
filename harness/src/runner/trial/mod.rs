//! One trial from beginning to end: set up, take the steps, come to rest, clean up.

mod backend;
mod clean_up;
mod conditions;
mod context;
mod contract;
mod current_step;
mod data_volumes;
mod disks;
mod expansion;
mod faults;
mod guest_logs;
mod guest_pod;
mod header;
mod interception;
mod logs;
mod migrations;
mod observer;
mod parts;
mod recorder;
mod room;
mod snapshots;
mod steps;
mod summaries;
mod tear_down;
mod virtual_machines;
mod volumes;
mod wait_budget;
mod watch;
mod workloads;

use std::sync::Arc;

use self::context::Context;
use self::current_step::Halt;
use self::header::header;
use self::parts::Trial;
use self::recorder::Recorder;
use super::event_router::Listener;
use super::job::Job;
use super::options::Options;
use super::test_environment::TestEnvironment;
use crate::console::warn;
use crate::error::{Error, Result};
use crate::history::Event;
use crate::invariant::{Judge, Judgement};
use crate::progress::activity;
use crate::report::{Verdict, files_of_trial};
use crate::results::Folder;
use crate::scenario::Hotplug;
use crate::subject::Launch;

pub struct Ended {
    pub judgement: Judgement,
    /// In a vendor's storage.
    pub has_left_volumes: bool,
    /// Its objects are left for the user to look at.
    pub is_kept: bool,
    /// Whether all of its results are on disk.
    pub saved: Result,
}

pub async fn run(
    env: &Arc<TestEnvironment>,
    job: &Job,
    options: &Options,
    results: &Folder,
) -> Result<Ended> {
    let (namespace, folder) = (env.new_namespace(), job.folder());
    let (stop, secrets) = (&env.probed.stop, &env.probed.secrets);
    let _running = activity(format!("running {}", job.name));
    let [history_file, scenario_file] = files_of_trial(&folder);
    results.must_allow([&history_file, &scenario_file])?;
    results.remove(&folder)?;
    results.write(&scenario_file, &job.plan.source.text)?;
    let header = header(env, job, &namespace);
    let recorder = Recorder::create(results, &history_file, header, secrets)?;
    let cx = Context::new(env.clone(), job, namespace, recorder);
    let trial = Arc::new(Trial::new(cx));
    let (history, listener) = (&trial.cx.history, trial.clone() as Arc<dyn Listener>);
    env.router.join(&listener);
    let has_shown_enough = |judge: &Judge| job.has_shown_enough(judge.violations()).then_some(());
    let ended = tokio::select! {
        biased;
        error = env.health.breaks() => Err(error.explain()),
        reason = history.until(|judge| judge.world().broken.clone()) => Err(reason),
        () = stop.cancelled() => Err(Error::Stopped.to_string()),
        () = history.until(has_shown_enough) => Err("the trial was ended at the expected violation".to_owned()),
        ended = play(&trial) => ended.map_err(|error| error.explain()),
    };
    let was_cut_short = ended.is_err();
    history.record(ended.map_or_else(|reason| Event::Broken { reason }, |()| Event::End {}));
    let judgement = history.conclude();
    let was_expected = job.has_shown_enough(&judgement.violations);
    let went_wrong = match judgement.verdict {
        Verdict::Failed | Verdict::Inconclusive => !was_expected,
        Verdict::KnownFailure => options.is_strict && !was_expected,
        Verdict::Passed | Verdict::Skipped => false,
    };
    let is_kept = options.keep && went_wrong && !stop.is_cancelled();
    let _cleaning = activity(format!("cleaning up after {}", job.name));
    let sealed = results.seal(&history_file);
    let saved = sealed.and(logs::save(&trial.cx, results, &folder, went_wrong).await);
    if let Err(error) = tear_down::tear_down(&trial, was_cut_short, is_kept).await {
        let warning = secrets.blank(&error.explain());
        warn(format_args!("after trial {}: {warning}", job.name));
    }
    let has_left_volumes = !is_kept && !tear_down::sweep(&trial.cx).await;
    env.router.leave(&listener);
    trial.cx.end_tasks();
    Ok(Ended {
        judgement,
        has_left_volumes,
        is_kept,
        saved,
    })
}

async fn play(trial: &Trial) -> Result {
    set_up(trial).await?;
    let taken = steps::take_all(trial, &trial.cx.plan.steps).await;
    trial.disks.end_deadlines();
    if let Err(Halt::Broken(error)) = taken {
        return Err(error);
    }
    trial.faults.lift().await?;
    workloads::delete_lost_pods(&trial.cx).await?;
    clean_up::come_to_rest(&trial.cx).await?;
    clean_up::clean_up(trial).await
}

async fn set_up(trial: &Trial) -> Result {
    let (cx, gated) = (&trial.cx, trial.cx.plan.gated());
    cx.env.probed.create_namespace(&cx.namespace).await?;
    if cx.env.pod_slots.is_some() {
        cx.spawn(room::watch(cx.clone()));
    }
    for process in gated.iter().filter(|it| it.component.is_shared()) {
        if cx.env.gate(*process).await? {
            trial.faults.crashes.await_restart(*process).await?;
        }
    }
    let nodes = cx.plan.vms.values().map(|it| cx.node_name(it.node));
    let launch = Launch {
        state_class: volumes::create_classes(cx).await?,
        nodes: nodes.map(str::to_owned).collect(),
        is_declarative: cx.plan.hotplug == Hotplug::Declarative,
        gated,
        defect: cx.defect,
    };
    let launch = cx.launch.get_or_init(|| launch);
    cx.env.depends_on_subject(cx.subject.start(launch).await)?;
    trial.observer.start().await
}
