//! Saves the logs of the programs that a trial involves.

use super::context::Context;
use super::volumes;
use crate::error::Result;
use crate::excerpt;
use crate::history::World;
use crate::probe::Request;
use crate::results::Folder;
use crate::scenario::{Component, Process};
use crate::subject::processes_on;

/// Those of the storage and of Kubernetes are saved only if the trial `went_wrong`.
pub async fn save(cx: &Context, results: &Folder, folder: &str, went_wrong: bool) -> Result {
    use Component::{ApiServer, ControllerManager, Kubelet, Scheduler};

    let save =
        async |it: Process, log| (cx.env.save_log(results, folder, &it.to_string(), log)).await;
    if went_wrong {
        volumes::learn_secrets(cx).await;
        cx.env.save_storage_logs(results, folder).await?;
    }
    // The logs of a shared subject are slow to fetch.
    let is_wanted = went_wrong || !cx.env.implementation.capabilities.is_shared;
    if is_wanted && cx.plan.uses_subject() {
        for process in processes_on(cx.plan.nodes) {
            save(process, excerpt::fetched(cx.subject.log(process)).await).await?;
        }
    }
    let component = Kubelet;
    let kubelets = (1..=cx.plan.nodes).map(|node| Process { component, node });
    let central = [ApiServer, ControllerManager, Scheduler].map(Process::only);
    for process in central.into_iter().chain(kubelets) {
        if went_wrong && let Some(log) = log_of_kubernetes(cx, process).await {
            save(process, log).await?;
        }
    }
    Ok(())
}

async fn log_of_kubernetes(cx: &Context, process: Process) -> Option<String> {
    let probed = &cx.env.probed;
    let control = probed.cluster.process_control(process)?;
    let probe = probed.probes.get(control.node - 1)?;
    let log = excerpt::fetched(probe.ask(control.log.clone())).await;
    if !matches!(control.log, Request::Run(_)) {
        return Some(log);
    }
    let (log, marks) = (excerpt::end_of(&log), cx.history.look(World::marks));
    // On a cluster that others may use, it is about their volumes too.
    let is_ours =
        |line: &str| line.contains(&probed.run.id) || marks.iter().any(|it| line.contains(it));
    Some(match cx.env.is_throwaway() {
        true => log,
        false => excerpt::only_ours(&log, is_ours),
    })
}
