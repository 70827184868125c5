//! Saves the logs of the programs that a trial involves, without the driver's secrets.

use super::test_environment::TestEnvironment;
use super::trial::Trial;
use crate::error::Result;
use crate::excerpt;
use crate::history::World;
use crate::probe::Request;
use crate::results::Folder;
use crate::scenario::{Component, Process};
use crate::system::blocking;

impl TestEnvironment {
    async fn save_log(&self, results: &Folder, folder: &str, name: &str, log: String) -> Result {
        // With a long value this takes seconds, which the other trials must not lose.
        let secrets = self.probed.secrets.clone();
        let log = blocking(move || Ok(secrets.blank_or_withhold(&log))).await?;
        results.write_log(folder, name, &log)
    }

    /// The driver's, its sidecars' and its backends'.
    pub(super) async fn save_storage_logs(&self, results: &Folder, folder: &str) -> Result {
        let plugins = self.storage.plugins.logs(&self.probed);
        let (plugins, backends) = tokio::join!(plugins, self.driver_resources.backends.logs());
        for (name, log) in plugins.into_iter().chain(backends) {
            self.save_log(results, folder, &name, log).await?;
        }
        Ok(())
    }
}

impl Trial {
    async fn save_kubevirts_logs(&self, results: &Folder, folder: &str) -> Result {
        let Some(kubevirt) = self.env.implementation.installed() else {
            return Ok(());
        };
        let mounters = (1..=self.plan.nodes).map(|it| (Component::Mounter, it));
        for (component, node) in [(Component::Controller, 1)].into_iter().chain(mounters) {
            let process = Process { component, node };
            let log = kubevirt.log(&self.env.probed, process, &self.namespace);
            self.env
                .save_log(results, folder, &process.to_string(), log.await)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn save_logs(
        &self,
        results: &Folder,
        folder: &str,
        of_everything: bool,
    ) -> Result {
        use Component::{ApiServer, ControllerManager, Kubelet, Scheduler};
        let (probed, mut processes) = (&self.env.probed, self.subject.processes().to_vec());
        if of_everything {
            self.learn_secrets().await;
            let central = [ApiServer, ControllerManager, Scheduler].map(|it| (it, 1));
            let all = central
                .into_iter()
                .chain((1..=self.plan.nodes).map(|it| (Kubelet, it)));
            processes.extend(all.map(|(component, node)| Process { component, node }));
            self.env.save_storage_logs(results, folder).await?;
            self.save_kubevirts_logs(results, folder).await?;
        }
        for process in processes {
            if let Some(process_control) = self.process_control(process)
                && let Some(probe) = probed.probes.get(process_control.node - 1)
            {
                let mut log = excerpt::fetched(probe.ask(process_control.log.clone())).await;
                if matches!(process_control.log, Request::Run(_)) {
                    log = excerpt::end_of(&log);
                }
                // Kubernetes' own logs, on a cluster that others may use, are about their volumes too.
                if matches!(process_control.log, Request::Run(_))
                    && !probed.cluster.facts().is_throwaway
                {
                    let marks = self.recorder.look(World::marks);
                    let is_ours = |line: &str| {
                        line.contains(&probed.run.id) || marks.iter().any(|it| line.contains(it))
                    };
                    log = excerpt::only_ours(&log, is_ours);
                }
                self.env
                    .save_log(results, folder, &process.to_string(), log)
                    .await?;
            }
        }
        Ok(())
    }
}
