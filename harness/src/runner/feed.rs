//! Feeds a trial's history from the API server, with that trial's objects and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::summaries::{self, change};
use super::trial::Trial;
use super::watch::{Sight, Watch};
use crate::error::Result;
use crate::history::{Attachment, Change, Event, Life, NodeVolumes};
use crate::objects::{
    ATTACHMENTS, CLAIMS, EVENTS, Kind, NODES, Objects, PODS, PVS, text, uid_of, version_of,
};
use crate::scenario::{CsiMethod, Mode};
use crate::subject::{VM_KINDS, summarise_pod, summarise_vm};
use crate::system::lock;

/// A VolumeAttachment or a Node's entry can arrive before the PV that shows it to be ours, so the
/// newest of everyone's is kept.
#[derive(Default)]
pub struct Feed {
    strangers: BTreeMap<String, Change<Attachment>>,
    nodes: BTreeMap<String, NodeVolumes>,
    events: BTreeSet<(String, u64)>,
}

impl Trial {
    pub(super) async fn open_watches(self: &Arc<Self>) -> Result {
        let own = [PODS, CLAIMS, EVENTS]
            .into_iter()
            .chain(
                self.plan
                    .uses_subject()
                    .then_some(self.env.implementation.vms()),
            )
            .map(|kind| self.watch(kind, self.objects(kind)));
        let shared = [PVS, ATTACHMENTS, NODES]
            .map(|kind| self.watch(kind, kind.all(&self.env.probed.run.client)));
        futures::future::try_join_all(own.chain(shared))
            .await
            .map(drop)
    }

    async fn watch(self: &Arc<Self>, kind: Kind, objects: Objects) -> Result {
        let (trial, seer) = (self.clone(), self.clone());
        let see = move |sight: Sight| seer.see(kind, sight);
        let watch = Watch::open(objects, &see).await?;
        self.spawn(async move {
            Err(watch
                .follow(see, || trial.has_crashed_the_api_server())
                .await)
        });
        Ok(())
    }

    /// An event that is still on its way would otherwise be missed.
    pub(super) async fn catch_up_on_events(&self) -> Result {
        let (events, _) = self.objects(EVENTS).list("").await?;
        events
            .iter()
            .for_each(|event| self.see(EVENTS, Sight::There(event)));
        Ok(())
    }

    fn see(&self, kind: Kind, sight: Sight) {
        match sight {
            Sight::There(object) => self.see_object(kind, object, false),
            Sight::Gone(object) => self.see_object(kind, object, true),
            Sight::Gap(after, until) if self.has_crashed_the_api_server() => {
                // No invariant judges the order of the others, and their gaps would excuse too much.
                if [PODS, CLAIMS].contains(&kind) || VM_KINDS.contains(&kind) {
                    self.record(Event::Relisted { after, until })
                }
            }
            Sight::Gap(..) => self.record(Event::Broken {
                reason: format!(
                    "the watch of {} fell behind, so the record has a gap",
                    kind.1
                ),
            }),
        }
    }

    fn see_object(&self, kind: Kind, object: &Value, is_gone: bool) {
        let feed = &mut *lock(&self.feed);
        match kind {
            _ if VM_KINDS.contains(&kind) => {
                let vm = self.recorder.look(|world| {
                    summarise_vm(object, world.vms.get(uid_of(object)).map(|it| &it.object))
                });
                self.record_new(Event::Vm(change(object, is_gone, vm)));
            }
            CLAIMS => self.record_new(Event::Claim(change(
                object,
                is_gone,
                summaries::claim(object),
            ))),
            PODS => {
                let is_filesystem = |claim: &str| {
                    (self.plan.volumes.values())
                        .any(|it| it.claim == claim && it.mode == Mode::Filesystem)
                };
                let pod = (self.recorder).look(|world| summarise_pod(object, world, is_filesystem));
                let probe = self.env.probed.probes.iter().find(|it| it.node == pod.node);
                let pod_tasks = self.errands_for(object, pod.role);
                self.record_new(Event::Pod(change(object, is_gone, pod)));
                if let Some(probe) = probe {
                    pod_tasks.into_iter().for_each(|it| probe.tell(it));
                }
            }
            PVS if text(object, "/spec/claimRef/namespace") == self.namespace => {
                let pv = change(object, is_gone, summaries::pv(object));
                self.must_have_seen(CsiMethod::CreateVolume);
                let early: Vec<_> = feed
                    .strangers
                    .extract_if(.., |_, it| it.pv == pv.name)
                    .collect();
                self.record_new(Event::Pv(pv));
                early
                    .into_iter()
                    .for_each(|(_, it)| self.record(Event::Attachment(it)));
                feed.nodes
                    .values()
                    .for_each(|volumes| self.record_own_part(volumes.clone()));
            }
            ATTACHMENTS => match change(object, is_gone, summaries::attachment(object)) {
                it if self
                    .recorder
                    .look(|world| world.all_pvs.contains_key(&it.pv)) =>
                {
                    self.record_new(Event::Attachment(it))
                }
                it if it.life == Life::Gone => drop(feed.strangers.remove(&it.name)),
                it => drop(feed.strangers.insert(it.name.clone(), it)),
            },
            NODES => {
                let volumes = summaries::node_volumes(object, &self.env.storage.driver.name);
                feed.nodes.insert(volumes.node.clone(), volumes.clone());
                self.record_own_part(volumes);
            }
            EVENTS
                if !is_gone
                    && feed
                        .events
                        .insert((uid_of(object).to_owned(), version_of(object))) =>
            {
                self.record(Event::ApiEvent(summaries::event(object)));
            }
            _ => {}
        }
    }

    fn record_own_part(&self, mut volumes: NodeVolumes) {
        self.recorder.look(|world| {
            for handles in [&mut volumes.attached, &mut volumes.in_use] {
                handles.retain(|handle| world.volume_of_handle(handle).is_some());
            }
        });
        self.record_new(Event::NodeVolumes(volumes));
    }

    /// Leaves out a change to fields that the history does not keep.
    fn record_new(&self, mut event: Event) {
        // What is known is blanked, and the same error again is no change.
        self.env.probed.secrets.blank_event(&mut event);
        fn is_known<T: PartialEq>(known: Option<&Change<T>>, new: &Change<T>) -> bool {
            known.is_some_and(|known| {
                (&known.uid, known.life, &known.object) == (&new.uid, new.life, &new.object)
            })
        }
        let is_known = self.recorder.look(|world| match &event {
            Event::Vm(it) => is_known(world.vms.get(&it.uid), it),
            Event::Pod(it) => is_known(world.pods.get(&it.uid), it),
            Event::Claim(it) => is_known(world.claims.get(&it.name), it),
            Event::Pv(it) => is_known(world.pvs.get(&it.name), it),
            Event::Attachment(it) => is_known(world.attachments.get(&it.name), it),
            Event::NodeVolumes(it) => world
                .nodes
                .get(&it.node)
                .map_or(it.attached.is_empty() && it.in_use.is_empty(), |known| {
                    known == it
                }),
            _ => false,
        });
        if !is_known {
            self.record(event);
        }
    }
}
