//! KubeVirt's open bugs that any scenario runs into. Each waives one kind of violation, and not its
//! whole invariant as an entry of `knownFailures` would.

use super::Choice;
use crate::invariant::Invariant::{self, NoSyncFailed, PhaseOrder, StaysAttached};
use crate::invariant::{
    FELL_BACK, MOUNTS_FROM_THE_GONE, MOUNTS_THE_REMOVED, ONLY_LISTED, REMOUNTED,
};
use crate::scenario::Waiver;

#[rustfmt::skip]
const OF_THE_CONTROLLER: [(Invariant, &str, &str); 2] = [
    (StaysAttached, ONLY_LISTED, "https://github.com/kubevirt/kubevirt/pull/5649"),
    (StaysAttached, FELL_BACK, "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-controller/watch/vmi/storage.go#L137"),
];
#[rustfmt::skip]
const OF_THE_HANDLER: [(Invariant, &str, &str); 3] = [
    (PhaseOrder, REMOUNTED, "https://github.com/kubevirt/kubevirt/pull/18044"),
    (NoSyncFailed, MOUNTS_THE_REMOVED, "https://github.com/kubevirt/kubevirt/pull/18044"),
    (NoSyncFailed, MOUNTS_FROM_THE_GONE, "https://github.com/kubevirt/kubevirt/blob/v1.9.0/pkg/virt-handler/vm.go#L2075"),
];

impl Choice {
    pub fn known_failures(&self) -> Vec<Waiver> {
        let bugs = match self {
            Self::Reference => Vec::new(),
            Self::VirtController(_) => OF_THE_CONTROLLER.to_vec(),
            Self::Installed => [&OF_THE_CONTROLLER[..], &OF_THE_HANDLER].concat(),
        };
        let waiver = |(invariant, words, url): (_, &str, &str)| Waiver {
            invariant,
            volume: None,
            words: Some(words.to_owned()),
            why: url.to_owned(),
        };
        bugs.into_iter().map(waiver).collect()
    }
}
