//! A drain, as `kubectl drain` makes it with KubeVirt's webhook in its way.
//!
//! Only plain pods and the launchers that have a guest are evicted. The webhook protects the others
//! while their VM runs, and after that they are the subject's to remove.

use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::history::{Life, Role, Seen, World};
use crate::objects::{NODES, PODS};
use crate::runner::trial::context::{API_TIME, Context};
use crate::scenario::{Action, Consumer, DeleteTarget};
use crate::system::until;

const BETWEEN_ROUNDS: Duration = Duration::from_millis(200);

pub struct Drain {
    cx: Arc<Context>,
    node: String,
    /// Held for the length of a round, so that none goes on after the end.
    round: tokio::sync::Mutex<()>,
    ended: CancellationToken,
}

pub fn cordon(is_cordoned: bool) -> Value {
    json!({"spec": {"unschedulable": is_cordoned.then_some(true)}})
}

pub fn is_empty(world: &World, node: &str) -> Seen {
    let left = world
        .pods
        .values()
        .find(|it| it.node == node && !it.has_ended());
    left.map_or(Ok(()), |it| {
        Err(format!("{} pod {} is still there", it.role, it.name))
    })
}

impl Drain {
    pub async fn begin(cx: &Arc<Context>, node: &str) -> Result<Arc<Self>> {
        cx.all(NODES)
            .patch(node, Patch::Merge(&cordon(true)))
            .await?;
        let drain = Arc::new(Self {
            cx: cx.clone(),
            node: node.to_owned(),
            round: Default::default(),
            ended: CancellationToken::new(),
        });
        let it = drain.clone();
        cx.spawn(async move {
            while until(API_TIME, || it.evict_all()).await? {
                tokio::time::sleep(BETWEEN_ROUNDS).await;
            }
            Ok(())
        });
        Ok(drain)
    }

    /// Returns whether the drain goes on.
    async fn evict_all(&self) -> Result<bool> {
        let (cx, _round) = (&self.cx, self.round.lock().await);
        if self.ended.is_cancelled() {
            return Ok(false);
        }
        let pods = cx.history.look(|world| {
            let here = world
                .pods
                .values()
                .filter(|it| it.node == self.node && it.life == Life::Live);
            let guests = here.filter(|it| [Role::Plain, Role::Launcher].contains(&it.role));
            Vec::from_iter(
                guests.filter_map(|it| Some((it.name.clone(), world.owner_of(&it.uid)?.0.clone()))),
            )
        });
        for (pod, consumer) in pods {
            let what = match consumer {
                Consumer::Pod(name) => DeleteTarget::Pod(name),
                Consumer::Vm(vm)
                    if cx
                        .subject
                        .virt_api()
                        .admit_eviction(&vm, &pod, &self.node)
                        .await? =>
                {
                    DeleteTarget::LauncherPodOf(vm, None)
                }
                Consumer::Vm(_) => continue,
            };
            let intents = cx.intents(&Action::Delete { what, force: false });
            intents.into_iter().for_each(|it| cx.history.intend(it));
            let pods = cx.objects(PODS);
            until(API_TIME, || pods.evict(&pod)).await?;
        }
        Ok(true)
    }

    /// It takes back the marks of the VMs that have not left, as `virtctl evacuate-cancel` does.
    pub async fn end(&self) -> Result {
        self.ended.cancel();
        let (cx, _round) = (&self.cx, self.round.lock().await);
        for vm in cx.plan.vms.keys() {
            cx.subject
                .virt_api()
                .cancel_evacuation(vm, &self.node)
                .await?;
        }
        let uncordoned = cx
            .all(NODES)
            .patch(&self.node, Patch::Merge(&cordon(false)))
            .await;
        uncordoned.map(drop)
    }
}
