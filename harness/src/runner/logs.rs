//! Saves the logs of the programs that a trial involves, without the driver's secrets.

use std::time::Duration;

use super::site::Site;
use super::trial::Trial;
use crate::error::Result;
use crate::history::World;
use crate::probe::Request;
use crate::report::Folder;
use crate::scenario::{Component, Process};

/// A node that has died has no logs to give.
const LOG_TIME: Duration = Duration::from_secs(10);

impl Site {
    fn save_log(&self, results: &Folder, folder: &str, name: &str, log: &str) -> Result {
        let log = self.storage.spec.secrets.blank(log);
        results.write_log(folder, name, &log)
    }

    /// The driver's, its sidecars' and its backends'.
    pub(super) async fn save_storage_logs(&self, results: &Folder, folder: &str) -> Result {
        let plugins = tokio::time::timeout(3 * LOG_TIME, self.storage.plugins.logs(&self.stage));
        let backends = tokio::time::timeout(LOG_TIME, self.fittings.backends.logs());
        let (plugins, backends) = tokio::join!(plugins, backends);
        let mut logs = [plugins, backends].into_iter().flatten().flatten();
        logs.try_for_each(|(name, log)| self.save_log(results, folder, &name, &log))
    }
}

impl Trial {
    async fn save_kubevirts_logs(&self, results: &Folder, folder: &str) -> Result {
        let Some(kubevirt) = self.site.implementation.installed() else {
            return Ok(());
        };
        let mounters = (1..=self.plan.nodes).map(|it| (Component::Mounter, it));
        for (component, node) in [(Component::Controller, 1)].into_iter().chain(mounters) {
            let process = Process { component, node };
            let log = kubevirt.log(&self.site.stage, process, &self.namespace);
            if let Ok(log) = tokio::time::timeout(LOG_TIME, log).await {
                self.site
                    .save_log(results, folder, &process.to_string(), &log)?;
            }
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
        let (stage, mut processes) = (&self.site.stage, self.subject.processes().to_vec());
        if of_everything {
            let central = [ApiServer, ControllerManager, Scheduler].map(|it| (it, 1));
            let all = central
                .into_iter()
                .chain((1..=self.plan.nodes).map(|it| (Kubelet, it)));
            processes.extend(all.map(|(component, node)| Process { component, node }));
            self.site.save_storage_logs(results, folder).await?;
            self.save_kubevirts_logs(results, folder).await?;
        }
        for process in processes {
            if let Some(switch) = self.switch(process)
                && let Some(probe) = stage.probes.get(switch.node - 1)
                && let Ok(Ok(mut log)) =
                    tokio::time::timeout(LOG_TIME, probe.ask::<String>(switch.log.clone())).await
            {
                // Kubernetes' own logs, on a cluster that others may use, are about their volumes too.
                if matches!(switch.log, Request::Run(_)) && !stage.cluster.facts().is_throwaway {
                    let marks = self.recorder.look(World::marks);
                    let is_ours = |line: &&str| {
                        line.contains(&stage.run.id) || marks.iter().any(|it| line.contains(it))
                    };
                    log = log.split_inclusive('\n').filter(is_ours).collect();
                }
                self.site
                    .save_log(results, folder, &process.to_string(), &log)?;
            }
        }
        Ok(())
    }
}
