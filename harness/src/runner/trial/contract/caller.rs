//! Makes a `contract` step's calls, records their answers, and keeps track of what they may have left.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use plugfest_core::rule::Rule;
use plugfest_fixtures::csi::{self, Capabilities, Empty};
use prost::Message;
use sha2::{Digest, Sha256};

use super::data::Data;
use super::ids::are_random;
use crate::error::Result;
use crate::history::{Event, Held};
use crate::probe::{Probe, Request};
use crate::runner::trial::current_step::{CurrentStep, Halt, Taken};
use crate::runner::trial::faults::Crashes;
use crate::runner::trial::volumes::class_of;
use crate::runner::trial::wait_budget::WaitBudget;
use crate::scenario::{GrpcCode, NodeNumber, Process};
use crate::storage::{CONTROLLER, Reply, Requests, Rpc, Storage, node_plugin};
use crate::system::lock;

const BETWEEN_TRIES: Duration = Duration::from_millis(250);
/// A driver has surely begun a call that it has had for this long.
const HEAD_START: Duration = Duration::from_millis(500);
/// A second try would come after the call that it raced with.
const RACES: [Rule; 4] = [
    Rule::AttachAtOnce,
    Rule::DetachOvertakes,
    Rule::UnstageOvertakes,
    Rule::UnpublishOvertakes,
];

pub struct Caller<'a> {
    pub step: &'a CurrentStep,
    /// The scenario's name for it.
    pub volume: &'a str,
    pub requests: Requests,
    /// Where it is staged and published.
    pub node: NodeNumber,
    pub folder: String,
    pub data: Mutex<Data>,
    /// Of the volumes that it has asked for.
    pub names: Mutex<Vec<String>>,
    pub ids: Mutex<Vec<String>>,
    crashes: Option<&'a Crashes>,
}

/// A flaw, unless all is well.
pub fn unless(is_well: bool, flaw: impl Into<String>) -> Option<String> {
    (!is_well).then(|| flaw.into())
}

/// A request with one thing changed.
pub fn with<T>(mut request: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut request);
    request
}

impl<'a> Caller<'a> {
    pub async fn new(step: &'a CurrentStep, volume: &'a str, crashes: Option<&'a Crashes>) -> Self {
        let (env, it) = (&step.cx.env, &step.cx.plan.volumes[volume]);
        let (class, kind) = (class_of(&step.cx, it), (it.mode, it.access_mode, &*it.size));
        Self {
            requests: Requests::new(&env.storage, &env.probed, &class, kind).await,
            step,
            volume,
            node: 1,
            folder: String::new(),
            data: Mutex::default(),
            names: Mutex::default(),
            ids: Mutex::default(),
            crashes,
        }
    }

    pub fn storage(&self) -> &'a Storage {
        &self.step.cx.env.storage
    }

    pub fn probe(&self) -> &'a Probe {
        self.step.cx.env.probed.probe(self.node)
    }

    pub fn node_id(&self, node: NodeNumber) -> &'a str {
        self.storage().nodes.get(node - 1).map_or("", |it| &it.id)
    }

    /// Of a provisioner's form, which some drivers count on.
    pub fn name(&self, purpose: impl std::fmt::Display) -> String {
        let (namespace, line) = (&self.step.cx.namespace, self.step.line);
        let own = format!("{namespace}/{}/{line}/{purpose}", self.volume);
        let it = hex::encode(Sha256::digest(own));
        let parts = [&it[..8], &it[8..12], &it[12..16], &it[16..20], &it[20..32]];
        format!("pvc-{}", parts.join("-"))
    }

    /// It asks again while the driver says that it is busy, as CSI tells a caller to, unless the rule names that code.
    pub async fn send<T: Message + Default>(
        &self,
        to: Process,
        rule: Rule,
        rpc: Rpc,
        request: &impl Message,
    ) -> Result<Reply<T>> {
        let (probed, time) = (&self.step.cx.env.probed, self.step.timeout());
        let (endpoint, budget) = (
            self.storage().plugins.endpoint(probed, to)?,
            WaitBudget::new(time),
        );
        loop {
            let reply: Reply<T> = endpoint.call(probed, rpc, request, 4 * time).await?;
            if !reply.code.is_uncertain()
                || RACES.contains(&rule)
                || rule.demand().codes.contains(&reply.code)
                || budget.is_over()
            {
                return Ok(reply);
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }

    /// To the controller, or to the plugin on this step's node. Only harm to a volume in use is recorded.
    pub async fn call<T: Message + Default>(
        &self,
        rule: Rule,
        rpc: Rpc,
        request: &impl Message,
    ) -> Result<Reply<T>> {
        let reply: Reply<T> = self.send(rpc.callee(self.node), rule, rpc, request).await?;
        self.check_data(rule, reply.code).await?;
        Ok(reply)
    }

    pub async fn check_data(&self, rule: Rule, code: GrpcCode) -> Result {
        let Some(path) = lock(&self.data).target.clone() else {
            return Ok(());
        };
        let (path, identity) = (path.into(), self.name("data"));
        let used = self
            .probe()
            .ask(Request::UseDisk { path, identity })
            .await?;
        if let Some(harm) = lock(&self.data).note(used) {
            let flaw = format!("when it had answered {code} and the volume was used, {harm}");
            self.record_flaw(rule, code, flaw);
        }
        Ok(())
    }

    /// `flaw` counts only for an answer that is OK.
    pub fn record<T>(&self, rule: Rule, reply: &Reply<T>, flaw: Option<String>) {
        let tested = |rule, flaw| Event::Tested {
            rule,
            volume: self.volume.to_owned(),
            code: reply.code,
            message: reply.message.clone(),
            flaw,
        };
        let history = &self.step.cx.history;
        history.record(tested(rule, flaw.filter(|_| reply.is_ok())));
        if !reply.is_ok() && (reply.message.is_empty() || reply.has_details) {
            let fault = if reply.has_details {
                "details"
            } else {
                "no message"
            };
            let flaw = format!("it answered {} with {} and {fault}", reply.rpc, reply.code);
            history.record(tested(Rule::ErrorForm, Some(flaw)));
        }
    }

    /// Of what a call did, whatever its answer.
    pub fn record_flaw(&self, rule: Rule, code: GrpcCode, flaw: String) {
        let (volume, message, flaw) = (self.volume.to_owned(), String::new(), Some(flaw));
        (self.step.cx.history).record(Event::Tested {
            rule,
            volume,
            code,
            message,
            flaw,
        });
    }

    /// For a rule that is about the code alone.
    pub async fn test(&self, rule: Rule, rpc: Rpc, request: impl Message) -> Result<Reply<Empty>> {
        let reply = self.call(rule, rpc, &request).await?;
        self.record(rule, &reply, None);
        Ok(reply)
    }

    /// Makes a call and, if it is slow, the one that undoes it. Returns that one's answer if it was OK
    /// before the first was answered.
    pub async fn overtake(
        &self,
        rule: Rule,
        first: (Rpc, &impl Message),
        undo: (Rpc, &impl Message),
    ) -> Result<Option<Reply<Empty>>> {
        let mut first = std::pin::pin!(self.call::<Empty>(rule, first.0, first.1));
        if let Ok(reply) = tokio::time::timeout(HEAD_START, &mut first).await {
            return reply.map(|_| None);
        }
        let mut undo = std::pin::pin!(self.call::<Empty>(rule, undo.0, undo.1));
        tokio::select! {
            biased;
            reply = &mut first => reply.and(undo.await).map(|_| None),
            reply = &mut undo => first.await.and(reply).map(|it| Some(it).filter(Reply::is_ok)),
        }
    }

    pub async fn restart_if_asked(&self) -> Result {
        let Some(crashes) = self.crashes else {
            return Ok(());
        };
        crashes.restart(CONTROLLER).await?;
        crashes.restart(node_plugin(self.node)).await?;
        self.check_data(Rule::KeepsPublished, GrpcCode::Ok).await
    }

    /// For a call that the later ones build on.
    pub fn must_succeed<T>(
        &self,
        rule: Rule,
        reply: Reply<T>,
        flaw: Option<String>,
    ) -> Result<T, Halt> {
        // A driver may need what only Kubernetes adds to a request, such as a pod's name or token.
        let may_lack_something = match reply.code {
            GrpcCode::InvalidArgument => [Rule::Create, Rule::Publish].contains(&rule),
            GrpcCode::Unauthenticated | GrpcCode::PermissionDenied => true,
            _ => false,
        };
        if reply.code != GrpcCode::ResourceExhausted && !may_lack_something {
            self.record(rule, &reply, flaw);
        }
        (reply.into_result()).map_err(|it| self.step.impossible(&it.explain()))
    }

    pub async fn can(&self, rpc: Rpc, capability: impl Into<i32>) -> Result<bool> {
        let reply = self
            .call::<Capabilities>(Rule::Probe, rpc, &Empty {})
            .await?;
        Ok(reply.response.has(capability))
    }

    /// Whatever the driver makes is noted, even if it should have refused.
    pub async fn create(
        &self,
        rule: Rule,
        request: &csi::CreateVolumeRequest,
    ) -> Result<Reply<csi::CreateVolumeResponse>> {
        let own = &self.step.cx.own_volumes;
        lock(own)
            .asked
            .insert(request.name.clone(), request.clone());
        let reply = self.call(rule, Rpc::CreateVolume, request).await?;
        lock(own).note(&request.name, &reply);
        lock(&self.names).push(request.name.clone());
        lock(&self.ids).extend(reply.response.volume.iter().map(|it| it.volume_id.clone()));
        Ok(reply)
    }

    /// Before a call that may give the volume to a node.
    pub fn may_hold(&self, node: NodeNumber, change: impl FnOnce(&mut Held)) {
        if let Some(volume) = lock(&self.step.cx.own_volumes)
            .made
            .get_mut(&self.requests.id())
        {
            change((volume.held.entry(self.step.cx.node_name(node).to_owned())).or_default());
        }
    }

    pub async fn delete(&self) -> Taken {
        let reply = self
            .call::<Empty>(Rule::Delete, Rpc::DeleteVolume, &self.requests.delete())
            .await?;
        self.must_succeed(Rule::Delete, reply, None)?;
        self.forget();
        Ok(())
    }

    /// The volume is deleted, and its id may be given to another.
    pub fn forget(&self) {
        (lock(&self.step.cx.own_volumes).made).remove(&self.requests.id());
    }

    /// By its own ids and those of the pod's volumes. Other ids may be given to a second volume.
    pub fn has_random_ids(&self) -> bool {
        let mut ids = BTreeSet::from_iter(lock(&self.ids).clone());
        (self.step.cx.history)
            .look(|it| ids.extend(it.volumes.all_pvs.values().map(|it| it.handle.clone())));
        are_random(&Vec::from_iter(ids))
    }
}
