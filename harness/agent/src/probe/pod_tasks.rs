//! What a probe does, again and again, for the pods of a real KubeVirt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use plugfest_contract::layout::{CSI_VOLUMES, QEMU};
use plugfest_reference::mounter::image_in;

use super::inspect::unless_gone;
use super::qemu::QemuTask;
use crate::protocol::{ProbeEvent, QemuTaskSpec};
use crate::reporter::Reporter;
use crate::system::lock;

const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// Far less than the time from a volume's mount to its pod being ready.
const BETWEEN_LOOKS_FOR_MOUNTS: Duration = Duration::from_millis(20);

/// By pod. A task ends when it is dropped.
#[derive(Default)]
pub struct PodTasks {
    qemu_tasks: BTreeMap<String, Arc<Mutex<QemuTask>>>,
    /// The PVs that have their image.
    image_tasks: BTreeMap<String, Arc<Mutex<BTreeSet<PathBuf>>>>,
}

/// `work` says whether to go on.
fn repeat<T: Send + 'static>(
    state: T,
    pause: Duration,
    work: impl Fn(&mut T) -> bool + Send + 'static,
) -> Arc<Mutex<T>> {
    let state = Arc::new(Mutex::new(state));
    let weak = Arc::downgrade(&state);
    std::thread::spawn(move || {
        while weak.upgrade().is_some_and(|it| work(&mut lock(&it))) {
            std::thread::sleep(pause);
        }
    });
    state
}

impl PodTasks {
    pub fn start_qemu_task(&mut self, task: QemuTaskSpec, pods: PathBuf, reporter: Reporter) {
        let work = |task: &mut QemuTask| {
            task.run_once();
            true
        };
        let entry = self.qemu_tasks.entry(task.pod.clone());
        entry.or_insert_with(|| repeat(QemuTask::new(task, pods, reporter), BETWEEN_ROUNDS, work));
    }

    /// virt-handler makes no `disk.img` for a hotplugged claim, and for a boot disk one that a small
    /// claim has no room for. A pod of ours that made it would bind and stage the volume ahead of the
    /// scenario's steps.
    pub fn prepare_images(&mut self, pod: String, for_qemu: bool, pods: PathBuf, to: Reporter) {
        // kubelet makes it once all of the pod's volumes are mounted.
        let started = pods.join(&pod).join("containers");
        let uid = pod.clone();
        let prepare = move |done: &mut BTreeSet<PathBuf>| -> io::Result<bool> {
            let has_started = started.exists();
            let volumes = unless_gone(fs::read_dir(pods.join(&uid).join(CSI_VOLUMES)))?;
            for volume in volumes.into_iter().flatten().flatten() {
                let name = volume.file_name();
                if !done.contains(&volume.path())
                    && let Some(image) = image_in(&pods, &uid, &name.to_string_lossy())?
                {
                    let owner = for_qemu.then_some(QEMU);
                    std::os::unix::fs::fchown(image, owner, owner)?;
                    done.insert(volume.path());
                }
            }
            Ok(!has_started)
        };
        self.image_tasks.entry(pod.clone()).or_insert_with(|| {
            repeat(BTreeSet::new(), BETWEEN_LOOKS_FOR_MOUNTS, move |done| {
                prepare(done).unwrap_or_else(|error| {
                    let (pod, reason) = (pod.clone(), format!("cannot make disk.img: {error}"));
                    to.tell(ProbeEvent::Blind { pod, reason });
                    false
                })
            })
        });
    }

    pub fn qemu_tasks_of(&self, pods: &[String]) -> Vec<Arc<Mutex<QemuTask>>> {
        let tasks = pods.iter().filter_map(|it| self.qemu_tasks.get(it));
        tasks.cloned().collect()
    }

    pub fn end(&mut self, pods: &[String]) {
        self.qemu_tasks.retain(|pod, _| !pods.contains(pod));
        self.image_tasks.retain(|pod, _| !pods.contains(pod));
    }
}
