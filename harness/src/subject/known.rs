//! KubeVirt's open bugs that any scenario runs into. Each waives one kind of violation, and not its
//! whole invariant as an entry of `knownFailures` would.

use crate::invariant::{Invariant, MOUNTS_THE_REMOVED, ONLY_LISTED, REMOUNTED};
use crate::scenario::{Subject, Waiver};

const FILESYSTEM_NOT_MOUNTED: &str = "https://github.com/kubevirt/kubevirt/pull/5649";
const REMOVED_DISK_MOUNTED: &str = "https://github.com/kubevirt/kubevirt/pull/18044";

const OF_KUBEVIRT: [(Invariant, &str, &str); 3] = [
    (
        Invariant::StaysAttached,
        ONLY_LISTED,
        FILESYSTEM_NOT_MOUNTED,
    ),
    (Invariant::PhaseOrder, REMOUNTED, REMOVED_DISK_MOUNTED),
    (
        Invariant::NoSyncFailed,
        MOUNTS_THE_REMOVED,
        REMOVED_DISK_MOUNTED,
    ),
];

pub fn known_failures(subject: Subject) -> impl Iterator<Item = Waiver> {
    let bugs = (OF_KUBEVIRT.into_iter()).filter(move |_| subject == Subject::Kubevirt);
    bugs.map(|(invariant, words, url)| Waiver {
        invariant,
        volume: None,
        words: Some(words.to_owned()),
        why: url.to_owned(),
    })
}
