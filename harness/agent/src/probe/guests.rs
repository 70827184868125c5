//! Follows the guests' results in their pods' directories, so that kubelet may be down meanwhile.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use plugfest_contract::layout::{
    GUEST_RESULTS, KUBEVIRT_PRIVATE_VOLUME, PRIVATE_VOLUME, empty_dir,
};

use crate::protocol::ProbeEvent;

#[derive(Default)]
pub struct Guests(BTreeMap<String, Results>);

struct Results {
    /// It is at one of these.
    paths: [PathBuf; 2],
    /// Kept open, so that the last lines can be read after the pod's directory is gone.
    file: Option<File>,
    unfinished_line: Vec<u8>,
}

impl Guests {
    pub fn follow(&mut self, pods: &Path, pod: String) {
        let paths = [PRIVATE_VOLUME, KUBEVIRT_PRIVATE_VOLUME]
            .map(|volume| pods.join(empty_dir(&pod, volume)).join(GUEST_RESULTS));
        self.0.entry(pod).or_insert(Results {
            paths,
            file: None,
            unfinished_line: Vec::new(),
        });
    }

    pub fn unfollow(&mut self, pods: &[String]) {
        self.0.retain(|pod, _| !pods.contains(pod));
    }

    /// For guests that will never run again. The next probe must not report what this one has.
    pub fn remove_results(&mut self) {
        for results in std::mem::take(&mut self.0)
            .into_values()
            .filter(|it| it.file.is_some())
        {
            results
                .paths
                .iter()
                .for_each(|it| drop(std::fs::remove_file(it)));
        }
    }

    pub fn drain(&mut self, tell: impl Fn(ProbeEvent)) {
        for (pod, results) in &mut self.0 {
            let unreadable = |why: String| ProbeEvent::Blind {
                pod: pod.clone(),
                reason: format!("cannot read the guest's results: {why}"),
            };
            if results.file.is_none() {
                results.file = results.paths.iter().find_map(|it| File::open(it).ok());
            }
            let bytes = &mut results.unfinished_line;
            if let Some(Err(error)) = results.file.as_mut().map(|file| file.read_to_end(bytes)) {
                tell(unreadable(error.to_string()));
            }
            let is_an_end = |byte: &u8| *byte == b'\n';
            let whole = bytes.iter().rposition(is_an_end).map_or(0, |end| end + 1);
            for line in bytes.drain(..whole).as_slice().split_inclusive(is_an_end) {
                let pod = pod.clone();
                tell(match serde_json::from_slice(line) {
                    Ok(report) => ProbeEvent::Io { pod, report },
                    Err(error) => unreadable(error.to_string()),
                });
            }
        }
    }
}
