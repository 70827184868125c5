//! Who left an orphan behind.

use std::collections::BTreeSet;
use std::path::Path;

use super::case::{Case, undone_by};
use super::trail::Exchange;
use super::{Blame, Party};
use crate::history::{Detail, Life, NodeResource};
use crate::invariant::Invariant;
use crate::scenario::{Component, CsiMethod, Subject};

impl<'a> Case<'a> {
    pub(super) fn leftover(&self) -> Option<Blame> {
        let of_the_node = |node| self.stuck_call().or_else(|| self.never_undone(node));
        match &self.breach.finding.detail {
            Detail::DiskLeftInLauncher { .. } | Detail::DeviceRuleLeft { .. } => {
                self.left_by_the_subject()
            }
            Detail::PodLeft { .. } | Detail::StatusEntryLeft { .. } => {
                self.stuck_call().or_else(|| self.left_by_the_subject())
            }
            Detail::VolumeAttachmentLeft { node, .. }
            | Detail::NodeStatusLeft { node, .. }
            | Detail::AttachLeft { node, .. }
            | Detail::StageLeft { node, .. }
            | Detail::PublishLeft { node, .. } => of_the_node(node),
            Detail::MountLeft { node, path } => match self.last_call_at(node, path) {
                Some(undo) if undo.is_ok() && undone_by(undo.call.method).is_some() => {
                    self.undone_in_word_only(undo)
                }
                Some(_) => of_the_node(node),
                None => self.drivers_own(path).or_else(|| of_the_node(node)),
            },
            Detail::LoopDeviceLeft { node, backing, .. } => {
                self.drivers_own(backing).or_else(|| of_the_node(node))
            }
            Detail::VolumeLeft { .. } => self.stuck_call(),
            Detail::VolumeKept { .. } => self.kept(),
            Detail::OverAttachLimit { .. } => {
                let why = "it alone puts pods on a node and attaches their volumes";
                self.accuse(Party::Kubernetes, why, [])
            }
            _ => None,
        }
    }

    /// Without an answer that named it, nobody could have asked for a volume's deletion.
    fn kept(&self) -> Option<Blame> {
        let calls = || {
            self.trail
                .calls
                .iter()
                .filter(|it| self.is_about_its_volume(it))
        };
        let is_deleted = |it: &Exchange| it.call.method == CsiMethod::DeleteVolume && it.is_ok();
        calls().any(is_deleted).then_some(())?;
        let why = "it answered OK to the deletion of every volume that it had named, and kept this";
        self.accuse(
            Party::Driver,
            why,
            calls().filter(|it| it.call.node.is_empty()),
        )
    }

    /// With a pod that has yet to start or to go, the subject may be right to wait.
    fn left_by_the_subject(&self) -> Option<Blame> {
        let is_free = self.world.pods.values().all(|it| it.is_running());
        (is_free && !self.trail.is_cleaning_up).then_some(())?;
        let why = "it is the subject's to remove, and no pod was starting or ending";
        self.accuse(Party::Subject, why, [])
    }

    fn last_call_at(&self, node: &str, path: &str) -> Option<&'a Exchange> {
        self.calls_on(self.handle()?).rfind(|it| {
            it.call.node == node
                && !it.call.path.is_empty()
                && Path::new(path).starts_with(&it.call.path)
        })
    }

    fn undone_in_word_only(&self, undo: &'a Exchange) -> Option<Blame> {
        self.is_final(undo).then_some(())?;
        let why = format!("it answered OK to {}, and left this", undo.call.method);
        self.accuse(Party::Driver, why, self.trail.beside(undo))
    }

    /// What is outside kubelet's folders, and bears the volume's name, only the driver has made.
    fn drivers_own(&self, path: &str) -> Option<Blame> {
        let handle = self.handle().filter(|_| !self.is_kubelets(path))?;
        let mut resources = self.world.snapshots.values().flat_map(|it| &it.resources);
        let targets = self.calls_on(handle).map(|it| &it.call.path);
        let targets: BTreeSet<_> = targets.filter(|it| !it.is_empty()).map(Path::new).collect();
        // kubelet's own mount and loop device of a block volume keep the driver's device busy.
        let is_pinned = resources.any(|resource| match resource {
            NodeResource::Loop { backing: path, .. } | NodeResource::Mount { path } => {
                self.is_kubelets(path)
                    && self.world.volumes.handle_in(path) == Some(handle)
                    && !Path::new(path).ancestors().any(|it| targets.contains(it))
            }
            _ => false,
        });
        let is_held = self.world.ledger.is_held(handle);
        let undo = self.calls_on(handle).next_back()?;
        // A virt-handler that starts keeps its own copy of each mount that the pods have just then.
        let may_be_copied = self.world.header.subject == Subject::Kubevirt
            && self.trail.crashed.contains(&Component::Mounter);
        (!is_pinned && !is_held && !may_be_copied && !self.is_in_a_launcher(handle))
            .then_some(())?;
        (undo.is_ok() && undone_by(undo.call.method).is_some()).then_some(())?;
        self.is_final(undo).then_some(())?;
        let why = "it answered OK to every call that undoes its work, and left this";
        self.accuse(Party::Driver, why, self.calls_on(handle))
    }

    fn is_kubelets(&self, path: &str) -> bool {
        path.contains("/plugins/kubernetes.io/")
            || (path.split('/')).any(|part| self.world.all_pods.contains_key(part))
    }

    /// The nodes were looked at after its answer, and no call that it undoes was still running.
    fn is_final(&self, undo: &'a Exchange) -> bool {
        let Some(answered) = undo.answered else {
            return false;
        };
        let overlaps = |it: &Exchange| {
            Some(it.call.method) == undone_by(undo.call.method)
                && it.answered.is_none_or(|it| it > undo.asked)
        };
        self.was_treated_well(&undo.call.volume)
            && (self.world.snapshots.values()).all(|it| it.began >= answered.t)
            && !self.trail.beside(undo).any(overlaps)
    }

    /// No pod has the volume, and the next call that would undo its set-up never came.
    fn never_undone(&self, node: &str) -> Option<Blame> {
        let (world, handle) = (self.world, self.handle()?);
        let held = world
            .ledger
            .held
            .get(&(handle.to_owned(), node.to_owned()))?;
        let is_in_a_pod = (world.pods.values().flat_map(|it| &it.claims)).any(|claim| {
            world
                .volumes
                .of_claim(claim)
                .and_then(|it| world.volumes.handle_of(it))
                == Some(handle)
        });
        let is_in_use = (world.nodes.get(node)).is_some_and(|it| it.in_use.contains(handle));
        let mut attachments = (world.attachments.values())
            .filter(|it| it.node == node && world.volumes.handle_of_pv(&it.pv) == handle);
        let owed = if !held.published.is_empty() {
            CsiMethod::NodeUnpublishVolume
        } else if !held.staged.is_empty() {
            // Until kubelet says that it is done, the driver or a stray mount may be holding it up.
            (world.header.driver.attaches && !is_in_use).then_some(CsiMethod::NodeUnstageVolume)?
        } else {
            // Once the VolumeAttachment is deleted, the call is up to the vendor's attacher.
            (attachments.any(|it| it.life == Life::Live) && !is_in_use)
                .then_some(CsiMethod::ControllerUnpublishVolume)?
        };
        let calls = || self.calls_on(handle).filter(|it| it.call.node == node);
        let was_tried = calls().any(|it| it.call.method == owed && !it.is_ok());
        let is_explained = is_in_a_pod
            || was_tried
            || self.trail.withheld.contains(&owed)
            || self.trail.may_have_misled_kubelet
            || self.trail.has_crashed_the_driver()
            || self.trail.has_broken(Invariant::CsiContract);
        (!is_explained).then_some(())?;
        let why = format!("no pod has the volume, and {owed} never came");
        self.accuse(Party::Kubernetes, why, calls())
    }
}
