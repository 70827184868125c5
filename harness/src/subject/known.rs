//! KubeVirt's open bugs that any scenario runs into. Each waives one kind of violation, and not its
//! whole invariant as an entry of `knownFailures` would.

use super::Choice;
use crate::invariant::{Invariant, MOUNTS_THE_REMOVED, ONLY_LISTED, REMOUNTED};
use crate::scenario::Waiver;

const FILESYSTEM_NOT_MOUNTED: &str = "https://github.com/kubevirt/kubevirt/pull/5649";
const REMOVED_DISK_MOUNTED: &str = "https://github.com/kubevirt/kubevirt/pull/18044";

const OF_THE_CONTROLLER: [(Invariant, &str, &str); 1] = [(
    Invariant::StaysAttached,
    ONLY_LISTED,
    FILESYSTEM_NOT_MOUNTED,
)];
const OF_THE_HANDLER: [(Invariant, &str, &str); 2] = [
    (Invariant::PhaseOrder, REMOUNTED, REMOVED_DISK_MOUNTED),
    (
        Invariant::NoSyncFailed,
        MOUNTS_THE_REMOVED,
        REMOVED_DISK_MOUNTED,
    ),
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
