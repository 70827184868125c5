//! Which of a scenario's volumes a claim, a PV, a handle, a call or a path is about.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::calls::Call;
use super::event::VolumeInfo;
use super::names::{Names, mentions};
use super::objects::{Change, Claim, Pv};
use crate::scenario::CsiMethod;

#[derive(Default)]
pub struct Volumes {
    declared: BTreeMap<String, VolumeInfo>,
    by_claim: BTreeMap<String, String>,
    /// Every PV that there ever was, as last seen.
    pub all_pvs: BTreeMap<String, Pv>,
    pvs_by_handle: BTreeMap<String, BTreeSet<String>>,
    /// By what a PV's paths on a node have in them.
    pvs_by_mark: Names,
    /// The handle that each claim has, or last had.
    handles: BTreeMap<String, String>,
    /// The first claim of every handle, and the name of every claim's UID, that there ever was.
    claims_by_handle: BTreeMap<String, String>,
    claims_by_uid: Names,
}

const PRIME: &str = "prime-";

/// The name of the second claim, through which a populator fills the claim with this UID.
pub fn prime_of(uid: &str) -> String {
    format!("{PRIME}{uid}")
}

/// A short name, such as a number, would be found in paths that have nothing to do with it.
fn is_distinctive(name: &str) -> bool {
    name.len() >= 12
}

pub fn names_a_handle(text: &str, handle: &str) -> bool {
    text == handle || (is_distinctive(handle) && mentions(text, handle))
}

/// kubelet names a staging path after the PV, or from 1.24 after a hash of the handle.
fn marks_of(pv: &str, handle: &str) -> Vec<String> {
    let mut marks = vec![format!("/{pv}"), hex::encode(Sha256::digest(handle))];
    marks.extend(is_distinctive(handle).then(|| handle.to_owned()));
    marks
}

impl Volumes {
    pub(super) fn new(declared: BTreeMap<String, VolumeInfo>) -> Self {
        // Where volumes share a claim, the first has it.
        let by_claim = declared
            .iter()
            .rev()
            .map(|(name, it)| (it.claim.clone(), name.clone()));
        Self {
            by_claim: by_claim.collect(),
            declared,
            ..Default::default()
        }
    }

    pub(super) fn see_claim(&mut self, claim: &Change<Claim>) {
        let name = self.claim_behind(&claim.name).to_owned();
        self.claims_by_uid.entry(&claim.uid).insert_entry(name);
    }

    /// The claim that gets this one's PV in the end, which is itself unless it is a populator's.
    pub fn claim_behind<'a>(&'a self, claim: &'a str) -> &'a str {
        let uid = claim.strip_prefix(PRIME);
        uid.and_then(|it| self.claims_by_uid.get(it))
            .unwrap_or(claim)
    }

    pub(super) fn see_pv(&mut self, pv: &Change<Pv>) {
        if self
            .all_pvs
            .insert(pv.name.clone(), pv.object.clone())
            .is_none()
        {
            self.give_handle(&pv.claim, &pv.handle);
            for mark in marks_of(&pv.name, &pv.handle) {
                // Of the PVs that share a mark, the one with the first name stands for it.
                let first = self.pvs_by_mark.entry(&mark).or_insert(pv.name.clone());
                *first = pv.name.clone().min(first.clone());
            }
        }
        let pvs = self.pvs_by_handle.entry(pv.handle.clone());
        pvs.or_default().insert(pv.name.clone());
    }

    /// The driver has made a volume under this name.
    pub(super) fn see_handle(&mut self, name: &str, handle: &str) {
        if let Some(claim) = self.claim_named_in(name).map(str::to_owned) {
            self.give_handle(&claim, handle);
        }
    }

    fn give_handle(&mut self, claim: &str, handle: &str) {
        self.handles.insert(claim.to_owned(), handle.to_owned());
        let first = self.claims_by_handle.entry(handle.to_owned());
        first.or_insert_with(|| claim.to_owned());
    }

    /// Provisioners name a volume after its claim's UID.
    pub fn claim_named_in(&self, name: &str) -> Option<&str> {
        Some(self.claims_by_uid.within(name).min()?.1)
    }

    pub fn claim_of(&self, volume: &str) -> &str {
        self.declared.get(volume).map_or("", |it| &it.claim)
    }

    pub fn identity_of(&self, volume: &str) -> &str {
        self.declared.get(volume).map_or("", |it| &it.identity)
    }

    pub fn handle_of(&self, volume: &str) -> Option<&str> {
        self.handles.get(self.claim_of(volume)).map(String::as_str)
    }

    pub fn handle_of_pv(&self, pv: &str) -> &str {
        self.all_pvs.get(pv).map_or("", |pv| &pv.handle)
    }

    pub fn handle_in(&self, path: &str) -> Option<&str> {
        // Of `disk-1` and `disk-1-copy`, the longer is meant.
        let marks = self.pvs_by_mark.within(path);
        let (_, pv) = marks.min_by_key(|(mark, pv)| (std::cmp::Reverse(mark.len()), *pv))?;
        Some(self.handle_of_pv(pv))
    }

    /// Every PV that there ever was for it.
    pub(super) fn pvs_of(&self, handle: &str) -> impl Iterator<Item = &String> {
        let pvs = self.pvs_by_handle.get(handle).into_iter().flatten();
        pvs.filter(move |pv| self.handle_of_pv(pv) == handle)
    }

    pub fn of_claim(&self, claim: &str) -> Option<&str> {
        self.by_claim
            .get(self.claim_behind(claim))
            .map(String::as_str)
    }

    pub fn of_handle(&self, handle: &str) -> Option<&str> {
        self.of_claim(self.claims_by_handle.get(handle)?)
    }

    /// Nothing if the call is not about this trial.
    pub fn of_call(&self, call: &Call) -> Option<&str> {
        match call.method {
            CsiMethod::CreateVolume => self.of_claim(self.claim_named_in(&call.volume)?),
            _ => self.of_handle(&call.volume),
        }
    }

    /// The volume whose handle this is, or whose handle or name it mentions.
    pub fn named_in(&self, text: &str) -> Option<&str> {
        let mut handles = self.claims_by_handle.keys();
        let handle = handles.find(|it| names_a_handle(text, it));
        (handle.and_then(|it| self.of_handle(it)))
            .or(self.of_claim(self.claim_named_in(text).unwrap_or_default()))
    }

    /// What the paths of this volume's mounts have in them.
    pub(super) fn marks_of_handle(&self, handle: &str) -> Vec<String> {
        self.pvs_of(handle)
            .flat_map(|pv| marks_of(pv, handle))
            .collect()
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = &String> {
        self.pvs_by_mark.all()
    }
}
