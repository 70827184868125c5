//! Feeds a trial's history from the API server and the nodes, with that trial's objects and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use plugfest_contract::IoReport;

use super::context::Context;
use super::faults::Faults;
use super::snapshots::take_snapshots;
use super::summaries;
use super::watch::{Observation, Version, Watch};
use crate::error::Result;
use crate::history::{Attachment, Change, Event, Life, NodeVolumes, Role, World};
use crate::invariant::Judge;
use crate::objects::{ATTACHMENTS, CLAIMS, EVENTS, Kind, NODES, Objects, PODS, PVS, Pod, Pv};
use crate::probe::Request;
use crate::scenario::{CsiMethod, Mode};
use crate::subject::{summarise_migration, summarise_pod, summarise_virtual_machine, summarise_vm};
use crate::system::lock;

pub struct Observer {
    cx: Arc<Context>,
    faults: Arc<Faults>,
    seen: Mutex<Seen>,
}

/// A VolumeAttachment or a Node's entry can arrive before the PV that shows it to be ours, so the
/// newest of everyone's is kept.
#[derive(Default)]
struct Seen {
    attachments: BTreeMap<String, Change<Attachment>>,
    nodes: BTreeMap<String, NodeVolumes>,
    events: BTreeSet<(String, u64)>,
}

impl Observer {
    pub fn new(cx: &Arc<Context>, faults: &Arc<Faults>) -> Self {
        Self {
            cx: cx.clone(),
            faults: faults.clone(),
            seen: Mutex::default(),
        }
    }

    pub async fn start(self: &Arc<Self>) -> Result {
        let cx = self.cx.clone();
        let own = [PODS, CLAIMS, EVENTS].into_iter().chain(cx.vm_kinds());
        let own = own.map(|kind| self.watch(kind, cx.objects(kind)));
        let shared = [PVS, ATTACHMENTS, NODES].map(|kind| self.watch(kind, cx.all(kind)));
        try_join_all(own.chain(shared)).await?;
        self.cx.spawn(async move {
            let is_due = |it: &Judge| it.needs_snapshot().then_some(());
            loop {
                cx.history.until(is_due).await;
                take_snapshots(&cx).await?;
            }
        });
        Ok(())
    }

    async fn watch(self: &Arc<Self>, kind: Kind, objects: Objects) -> Result {
        let (observer, faults) = (self.clone(), self.faults.clone());
        let see = move |observation: Observation| observer.see(kind, observation);
        let watch = Watch::open(objects, &see).await?;
        let is_excused = move || faults.crashes.has_crashed_the_api_server();
        (self.cx).spawn(async move { Err(watch.follow(see, is_excused).await) });
        Ok(())
    }

    /// An event that is still on its way would otherwise be missed.
    pub async fn catch_up_on_events(&self) -> Result {
        let events = self.cx.objects(EVENTS);
        for event in events.list("").await?.0 {
            self.see_object(EVENTS, &Version::of(&events, event)?)?;
        }
        Ok(())
    }

    pub fn see_io(&self, node: &str, pod: String, report: IoReport) {
        self.must_have_seen(CsiMethod::NodePublishVolume);
        let node = node.to_owned();
        self.cx.history.record(Event::Io { node, pod, report });
    }

    /// For when such a call has had an effect. Had it gone past the gate, the checks on calls would
    /// hold for lack of evidence.
    fn must_have_seen(&self, method: CsiMethod) {
        let is_unseen = |world: &World| {
            world.broken.is_none() && !world.calls.iter().any(|it| it.method == method)
        };
        if self.cx.env.storage.capabilities.gated.is_ok() && self.cx.history.look(is_unseen) {
            self.cx.history.mark_broken(format!("{method} reached the driver without passing its gate: check `pods` in the driver file"));
        }
    }

    fn see(&self, kind: Kind, observation: Observation) {
        let history = &self.cx.history;
        match observation {
            Observation::Version(object) => history.break_on_error(self.see_object(kind, object)),
            Observation::Gap(after, until) if self.faults.crashes.has_crashed_the_api_server() => {
                // No invariant judges the order of the others, and their gaps would excuse too much.
                if [PODS, CLAIMS].contains(&kind) || self.cx.kinds().of_vms().contains(&kind) {
                    history.record(Event::Relisted { after, until })
                }
            }
            Observation::Gap(..) => history.mark_broken(format!(
                "the watch of {} fell behind, so the record has a gap",
                kind.1
            )),
        }
    }

    fn see_object(&self, kind: Kind, object: &Version) -> Result {
        let (history, seen) = (&self.cx.history, &mut *lock(&self.seen));
        let kinds = self.cx.kinds();
        match kind {
            _ if kind == kinds.virtual_machines => {
                let vm = summarise_virtual_machine(object.parse(kind)?);
                history.record_change(Event::VirtualMachine(object.change(vm)));
            }
            _ if kind == kinds.migrations => {
                let migration = summarise_migration(object.parse(kind)?);
                history.record_change(Event::Migration(object.change(migration)));
            }
            _ if kind == kinds.instances => {
                let (vm, uid) = (object.parse(kind)?, &object.metadata.uid);
                let vm = history.look(|world| summarise_vm(vm, world.vms.get(uid).map(|it| &**it)));
                history.record_change(Event::Vm(object.change(vm)));
            }
            PODS => self.see_pod(object, object.parse(kind)?),
            CLAIMS => {
                let claim = summaries::claim(object.parse(kind)?);
                history.record_change(Event::Claim(object.change(claim)));
            }
            PVS => self.see_pv(object, object.parse(kind)?, seen),
            ATTACHMENTS => {
                let attachment = summaries::attachment(object.parse(kind)?);
                let pv = attachment.as_ref().map(|it| &it.pv);
                let is_ours =
                    history.look(|it| pv.is_some_and(|pv| it.volumes.all_pvs.contains_key(pv)));
                match attachment.map(|it| object.change(it)) {
                    Some(it) if is_ours => history.record_change(Event::Attachment(it)),
                    Some(it) if it.life == Life::Gone => drop(seen.attachments.remove(&it.name)),
                    Some(it) => drop(seen.attachments.insert(it.name.clone(), it)),
                    None => {}
                }
            }
            NODES => {
                let driver = &self.cx.env.storage.driver.name;
                let volumes = summaries::node_volumes(object.parse(kind)?, driver);
                seen.nodes.insert(volumes.node.clone(), volumes.clone());
                self.record_own_part(volumes);
            }
            EVENTS => {
                let version = (object.metadata.uid.clone(), object.metadata.version);
                if !object.is_gone && seen.events.insert(version) {
                    history.record(Event::ApiEvent(summaries::event(object.parse(kind)?)));
                }
            }
            _ => {}
        }
        self.cx.record_what_follows();
        Ok(())
    }

    fn see_pod(&self, object: &Version, pod: Pod) {
        let (cx, volumes) = (&self.cx, &self.cx.plan.volumes);
        let is_filesystem = |claim: &str| {
            (volumes.values()).any(|it| it.claim == claim && it.mode == Mode::Filesystem)
        };
        let summary = (cx.history).look(|world| summarise_pod(&pod, world, is_filesystem));
        let tasks = match summary.role {
            Role::Plain => vec![Request::Follow(pod.metadata.uid)],
            role => (cx.history).look(|world| cx.subject.pod_tasks(&pod, role, &cx.plan, world)),
        };
        let (node, uid) = (summary.node.clone(), object.metadata.uid.clone());
        cx.history.record_change(Event::Pod(object.change(summary)));
        self.faults.nodes.tell_for_pod(&node, uid, tasks);
    }

    fn see_pv(&self, object: &Version, pv: Pv, seen: &mut Seen) {
        if pv.namespace() != Some(&self.cx.namespace) {
            return;
        }
        self.must_have_seen(CsiMethod::CreateVolume);
        let pv = self.cx.history.look(|world| summaries::pv(pv, world));
        (self.cx.history).record_change(Event::Pv(object.change(pv)));
        for (_, early) in (seen.attachments).extract_if(.., |_, it| it.pv == object.metadata.name) {
            self.cx.history.record(Event::Attachment(early));
        }
        for volumes in seen.nodes.values() {
            self.record_own_part(volumes.clone());
        }
    }

    fn record_own_part(&self, mut volumes: NodeVolumes) {
        self.cx.history.look(|world| {
            for handles in [&mut volumes.attached, &mut volumes.in_use] {
                handles.retain(|handle| world.volumes.of_handle(handle).is_some());
            }
        });
        self.cx.history.record_change(Event::NodeVolumes(volumes));
    }
}
